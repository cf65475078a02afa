"""The base of all adapters: hooked models that know one architecture's insides, and so have two more fast paths.

`packing` runs a batch with no padding, and shared tokens once. `tail` runs the upper blocks without `forward`.
"""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import nn

from benchmark.models.activations import Hidden, Indices, Logits
from benchmark.models.fast.packing import Packing, Slots, packed_attention
from benchmark.models.hooked import Context, HookedModel, Reading, States
from benchmark.models.hooks import has_global_hook_or_transform, is_patched, is_untouched
from benchmark.models.prefix import PrefixCache
from benchmark.models.pretrained import quiet
from benchmark.models.tokens import Batch, Ids, Mask


class Adapter(HookedModel, ABC):
    """A hooked model with the fast paths `packing` and `tail`. A subclass names its blocks and its head."""

    offered_fast_paths = (*HookedModel.offered_fast_paths, "packing", "tail")
    blocks_name: ClassVar[str]
    """The name of the list of blocks in the trunk."""
    packed_kernels: tuple[str, ...] = ("sdpa",)
    """The attention kernels under which passes are packed."""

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
        """Run a block on texts of one token. Attention then returns the token's own value, with no queries or keys."""

    @property
    def packs(self) -> bool:
        """Whether the next pass will be packed.

        Dropout, gradient checkpoints, `torch.func` and whatever a user has put into the model all expect its own pass.
        """
        return (
            "packing" in self.fast_paths
            and self.config._attn_implementation in self.packed_kernels
            and self.first_layer == 0
            and self._attention_weights is None
            and not has_global_hook_or_transform()
            and not any(map(is_patched, self.known_modules))
            and all(
                type(module) in self.known_modules and not module.training and is_untouched(module)
                for module in self.trunk.modules()
            )
        )

    def position_ids(self, mask: Mask) -> Ids:
        """Return each token's position in its text, whichever side is padded."""
        return (mask.cumsum(dim=1) - 1).clamp(min=0)

    def run(
        self,
        batch: Batch,
        layer: int | None = None,
        *,
        embeddings: States | None = None,
        with_context: bool = False,
        read: Mask | None = None,
    ) -> Reading:
        if read is None and self.packs and not (with_context and layer == len(self.blocks)):
            return self._read_packed(self.first_states(batch, embeddings), batch.mask, layer, with_context=with_context)
        return super().run(batch, layer, embeddings=embeddings, with_context=with_context, read=read)

    def from_first_states(self, states: States, mask: Mask, read: Mask | None = None) -> Logits:
        return (
            self._read_packed(states, mask).logits
            if read is None and self.packs
            else super().from_first_states(states, mask, read)
        )

    def isolated(self, hidden: Hidden, layer: int | None = None) -> Logits:
        if "tail" not in self.fast_paths:
            return super().isolated(hidden, layer)
        for block in self.blocks[self.lowest_layer if layer is None else layer :]:
            hidden = self.lone_token(block, hidden)
        return self.run_head(hidden)

    def run_head(self, hidden: Hidden) -> Logits:
        with torch.autocast(hidden.device.type, enabled=False):
            return self.current_head(hidden.float())

    def save_tail(self, layer: int, folder: Path) -> None:
        """Cut this model down to the blocks above `layer` and the head, and save it as a checkpoint."""
        config = self.config
        classes = len(self.head[-1].get_parameter("weight"))
        self.trunk.set_submodule(self.blocks_name, self.blocks[layer:])
        self.model.set_input_embeddings(nn.Embedding.from_pretrained(torch.zeros(classes, config.hidden_size)))
        config.num_hidden_layers = len(self.blocks)
        config.vocab_size = classes  # so that a language model's output layer has the right size when it is loaded
        config.tie_word_embeddings = False
        config.pad_token_id = 0
        config.bos_token_id = config.eos_token_id = None
        with quiet():
            self.model.save_pretrained(folder)

    def _read_packed(
        self, states: States, mask: Mask, layer: int | None = None, *, with_context: bool = False
    ) -> Reading:
        """Run a packed pass from the first states. If the rows start with `prefix`, that runs only once."""
        prefix = self.prefix
        positions = self.position_ids(mask)
        if prefix is None or with_context or not prefix.is_start_of(states, mask):
            return self._read_slots(states, mask, positions, layer, with_context=with_context)
        if prefix.states is None:  # fill the cache, from the first row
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
        """Pack the states into slots, and run the blocks and the head on them, after any cached `prefix`."""
        packing = Packing.of(states, mask, self.causal)
        slots = packing.pack(states)[None]
        read_out = packing.slots_at(self.read_positions(mask))
        hidden = context = None
        with packed_attention(self.config) as kernel, self._allowed_kernels():
            options = {"packing": packing, "kernel": kernel}
            if prefix:
                options["prefix"] = prefix
            if rotary := getattr(self.trunk, "rotary_emb", None):
                options["position_embeddings"] = rotary(slots, packing.pack(positions)[None])
            for index, block in enumerate(self.blocks):
                if index == layer:
                    hidden = slots[0, read_out]
                    context = Context(packing.unpack(slots[0]), mask) if with_context else None
                if index < len(self.blocks) - 1:
                    slots = block(slots, **options)
            last = self._last_block(self.blocks[-1], slots[0], read_out, options)
            return Reading(last if hidden is None else hidden, self.run_head(last), context)

    def _last_block(self, block: Any, slots: Slots, read_out: Indices, options: dict[str, Any]) -> Hidden:
        """Return the block's output in the `read_out` slots. A subclass skips the work that only the others need."""
        return block(slots[None], **options)[0, read_out]
