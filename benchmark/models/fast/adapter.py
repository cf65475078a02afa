"""What all adapters share: the packed pass, and a tail that needs neither the lower blocks nor `forward`."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import nn

from benchmark.models.activations import Hidden, Indices, Logits
from benchmark.models.fast.packing import Packing, Slots, packed_attention
from benchmark.models.hooked import Context, HookedModel, Reading, States
from benchmark.models.patches import is_patched, is_plain, is_watched
from benchmark.models.prefix import PrefixCache
from benchmark.models.tokens import Batch, Ids, Mask


class Adapter(HookedModel, ABC):
    """The hooked model of an architecture whose insides we know, with the shortcuts `packing` and `tail`."""

    offered_shortcuts = (*HookedModel.offered_shortcuts, "packing", "tail")
    blocks_name: ClassVar[str]
    packed_kernels: tuple[str, ...] = ("sdpa",)

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.known_modules = {type(module) for module in self.trunk.modules()}
        """A pass is packed only while the trunk holds modules of no other type."""

    @property
    def blocks(self) -> nn.ModuleList:
        return self.trunk.get_submodule(self.blocks_name)

    @property
    @abstractmethod
    def head(self) -> nn.Sequential: ...

    @abstractmethod
    def lone_token(self, block: Any, hidden: Hidden) -> Hidden:
        """A lone token's attention is just its own value, so it needs no queries, keys or mask."""

    def run(
        self, batch: Batch, layer: int | None = None, *, embeddings: States | None = None, with_context: bool = False
    ) -> Reading:
        if self._packs and not (with_context and layer == len(self.blocks)):
            return self._read_packed(self.enter(batch, embeddings), batch.mask, layer, with_context=with_context)
        return super().run(batch, layer, embeddings=embeddings, with_context=with_context)

    def from_first_states(self, states: States, mask: Mask) -> Logits:
        return self._read_packed(states, mask).logits if self._packs else super().from_first_states(states, mask)

    def isolated(self, hidden: Hidden, layer: int | None = None) -> Logits:
        if "tail" not in self.shortcuts:
            return super().isolated(hidden, layer)
        for block in self.blocks[self.lowest_layer if layer is None else layer :]:
            hidden = self.lone_token(block, hidden)
        return self.logits(hidden)

    def logits(self, hidden: Hidden) -> Logits:
        with torch.autocast(hidden.device.type, enabled=False):
            return self.current_head(hidden.float())

    def save_tail(self, layer: int, folder: Path) -> None:
        """Cut this model down to the blocks above `layer` and the head, and save it as a checkpoint."""
        from benchmark.models.loading import quiet

        config, classes = self.config, len(self.head[-1].get_parameter("weight"))
        self.trunk.set_submodule(self.blocks_name, self.blocks[layer:])
        self.model.set_input_embeddings(nn.Embedding.from_pretrained(torch.zeros(classes, config.hidden_size)))
        config.num_hidden_layers, config.vocab_size, config.tie_word_embeddings = len(self.blocks), classes, False
        config.pad_token_id, config.bos_token_id, config.eos_token_id = 0, None, None
        with quiet():
            self.model.save_pretrained(folder)

    @property
    def caches_prefixes(self) -> bool:
        return self.causal and self._packs

    @property
    def _packs(self) -> bool:
        """Dropout, checkpoints, `torch.func` and whatever a user has put into the model all expect its own pass."""
        return (
            "packing" in self.shortcuts
            and self.config._attn_implementation in self.packed_kernels
            and self.entry == 0
            and self._recorded is None
            and not is_watched()
            and not any(map(is_patched, self.known_modules))
            and all(
                type(module) in self.known_modules and not module.training and is_plain(module)
                for module in self.trunk.modules()
            )
        )

    def _read_packed(
        self, states: States, mask: Mask, layer: int | None = None, *, with_context: bool = False
    ) -> Reading:
        """Read from the first states, with no padding, and the last block for the read-out tokens only."""
        prefix, positions = self.prefix, self.position_ids(mask)
        if prefix is None or with_context or not prefix.begins(states, mask):
            return self._read_slots(states, mask, positions, layer, with_context=with_context)
        if prefix.states is None:
            start = slice(1), slice(prefix.length)
            with torch.no_grad():
                self._read_slots(states[start], mask[start], positions[start], prefix=prefix)
            prefix.states = states[0, : prefix.length].detach().clone()
        rest = slice(prefix.length, None)
        return self._read_slots(states[:, rest], mask[:, rest], positions[:, rest], layer, prefix=prefix)

    def _read_slots(
        self,
        states: States,
        mask: Mask,
        positions: Ids,
        layer: int | None = None,
        *,
        with_context: bool = False,
        prefix: PrefixCache | None = None,
    ) -> Reading:
        packing = Packing.of(states, mask, self.causal)
        slots, read_out = packing.pack(states)[None], packing.at(self.read_out(mask))
        hidden, context = None, None
        with packed_attention(self.config) as kernel, self._kernels():
            options = {"packing": packing, "kernel": kernel} | ({"prefix": prefix} if prefix else {})
            if rotary := getattr(self.trunk, "rotary_emb", None):
                options["position_embeddings"] = rotary(slots, packing.pack(positions)[None])
            for index, block in enumerate(self.blocks):
                if index == layer:
                    hidden = slots[0, read_out]
                    context = Context(packing.unpack(slots[0]), mask) if with_context else None
                if index < len(self.blocks) - 1:
                    slots = block(slots, **options)
            last = self._last_block(self.blocks[-1], slots[0], read_out, options)
            return Reading(last if hidden is None else hidden, self.logits(last), context)

    def _last_block(self, block: Any, slots: Slots, read_out: Indices, options: dict[str, Any]) -> Hidden:
        """Return the block's output in the `read_out` slots. An adapter spares itself what it can of the others."""
        return block(slots[None], **options)[0, read_out]
