"""The adapter's contract, and the parts that all families share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.autograd import forward_ad
from transformers.utils import logging

from benchmark.core.activations import Hidden, Indices, Logits
from benchmark.core.errors import InapplicableError
from benchmark.tasks.backbones.packing import Packing, Slots, packed_attention

States = Float[Tensor, "batch token hidden"]
Mask = Bool[Tensor, "batch token"]
Attention = Float[Tensor, "batch head query key"]


class Context(NamedTuple):
    """What the blocks above a layer need to know of a text's tokens to run on a changed read-out vector."""

    values: Float[Tensor, "batch token ..."]
    mask: Mask


class Reading(NamedTuple):
    hidden: Hidden
    logits: Logits
    context: Context | None


class Backbone(nn.Module, ABC):
    """A stock model as blocks, a read-out position and a head. Layer ℓ is the state after ℓ blocks."""

    auto_class: ClassVar[Any]
    blocks_name: ClassVar[str]
    causal: ClassVar[bool] = False
    packed_kernels: tuple[str, ...] = ()
    """The attention kernels under which passes are packed. With none, every pass is the stock model's."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.own_head: nn.Sequential | None = None
        self.known_modules = {type(module) for module in self.trunk.modules()}
        """A pass is packed only while the trunk holds modules of no other type."""

    @property
    def trunk(self) -> Any:
        return self.model.base_model

    @property
    def blocks(self) -> nn.ModuleList:
        return self.trunk.get_submodule(self.blocks_name)

    @property
    @abstractmethod
    def head(self) -> nn.Sequential:
        """The stock modules between the last block and the class logits."""

    @property
    def current_head(self) -> nn.Sequential:
        return self.head if self.own_head is None else self.own_head

    def replace_head(self, head: nn.Sequential) -> None:
        """Drop the stock head for good."""
        self.model, self.own_head = self.trunk, head
        if hasattr(self.model, "pooler"):
            self.model.pooler = None

    @abstractmethod
    def read_out(self, mask: Mask) -> Indices:
        """Return the position that the head reads in each row, whichever side is padded."""

    @abstractmethod
    def lone_token(self, block: Any, hidden: Hidden) -> Hidden:
        """Run a block on sequences of one token, whose attention is just its own value: no queries, keys or mask."""

    @abstractmethod
    def in_context(self, hidden: Hidden, context: Context) -> Logits:
        """Run all blocks and the head on `hidden` as the read-out token of a text, given its left-padded context."""

    @abstractmethod
    def read(self, embeddings: States, mask: Mask, layer: int, *, with_context: bool = False) -> Reading:
        """Return the read-out vector at `layer` and the logits, from one pass."""

    def position_ids(self, mask: Mask) -> Int[Tensor, "batch token"]:
        return (mask.cumsum(dim=1) - 1).clamp(min=0)

    def second_segment_shift(self) -> Float[Tensor, "hidden"] | None:
        """Return what token type 1 adds to an embedding, over type 0, if the family has token types."""
        types = getattr(getattr(self.trunk, "embeddings", None), "token_type_embeddings", None)
        return None if types is None or len(types.weight) < 2 else types.weight[1] - types.weight[0]

    def first_states(self, embeddings: States, mask: Mask) -> States:
        """Return what the first block receives: the word embeddings, with positions if the family adds them."""
        return embeddings

    def from_first_states(self, states: States, mask: Mask) -> Logits:
        if self._packs:
            return self._read_packed(states, mask, layer=0).logits
        with self._entering_with(states):
            return self.read(states.detach(), mask, layer=0).logits

    @contextmanager
    def eager_attention(self) -> Iterator[None]:
        """Fused attention kernels never form the weights, so set them aside for the block."""
        kernel = self.model.config._attn_implementation
        self.model.set_attn_implementation("eager")
        try:
            yield
        finally:
            self.model.set_attn_implementation(kernel)

    @contextmanager
    def recording_attention(self) -> Iterator[list[Attention]]:
        """Yield a list to which each pass adds the attention weights of its blocks."""
        weights: list[Attention] = []

        def ask(_trunk: nn.Module, arguments: Any, options: dict[str, Any]) -> Any:
            return arguments, options | {"output_attentions": True}

        def keep(_trunk: nn.Module, _inputs: Any, output: Any) -> None:
            if len([own for own in output.attentions or () if own is not None]) != len(self.blocks):
                raise InapplicableError(f"{type(self.trunk).__name__} does not give its attention weights.")
            weights.extend(output.attentions)

        with (
            self.eager_attention(),
            self.trunk.register_forward_pre_hook(ask, with_kwargs=True),
            self.trunk.register_forward_hook(keep),
        ):
            yield weights

    def logits(self, hidden: Hidden) -> Logits:
        # Always float32: label logits can lie near 1,000 and differ by less than half precision resolves.
        with torch.autocast(hidden.device.type, enabled=False):
            return self.current_head(hidden.float())

    def save_tail(self, layer: int, folder: Path) -> None:
        """Cut this model down to the blocks above `layer` and the head, and save it as a stock checkpoint."""
        config, classes = self.model.config, len(self.head[-1].get_parameter("weight"))
        self.trunk.set_submodule(self.blocks_name, self.blocks[layer:])
        self.model.set_input_embeddings(nn.Embedding.from_pretrained(torch.zeros(classes, config.hidden_size)))
        config.num_hidden_layers, config.vocab_size, config.tie_word_embeddings = len(self.blocks), classes, False
        config.pad_token_id, config.bos_token_id, config.eos_token_id = 0, None, None
        with quiet():
            self.model.save_pretrained(folder)

    @property
    def _packs(self) -> bool:
        """Dropout, checkpoints, `torch.func` and whatever a user has put into the model all expect the stock pass."""
        return (
            self.model.config._attn_implementation in self.packed_kernels
            and len(self.blocks) > 0
            and not _is_watched()
            and all(type(module) in self.known_modules and _is_plain(module) for module in self.trunk.modules())
        )

    def _read_packed(self, states: States, mask: Mask, layer: int, *, with_context: bool = False) -> Reading:
        """Read from the first states, with no padding, and the last block for the read-out tokens only."""
        packing = Packing.of(states, mask, self.causal)
        slots, read_out = packing.pack(states)[None], packing.at(self.read_out(mask))
        hidden, context = None, None
        with packed_attention(self.model.config) as kernel:
            options = {"packing": packing, "kernel": kernel}
            if rotary := getattr(self.trunk, "rotary_emb", None):
                options["position_embeddings"] = rotary(slots, packing.pack(self.position_ids(mask))[None])
            for index, block in enumerate(self.blocks):
                if index == layer:
                    hidden, context = (
                        slots[0, read_out],
                        Context(packing.unpack(slots[0]), mask) if with_context else None,
                    )
                if index < len(self.blocks) - 1:
                    slots = block(slots, **options)
            last = self._last_block(self.blocks[-1], slots[0], read_out, options)
        return Reading(last if hidden is None else hidden, self.logits(last), context)

    def _last_block(self, block: Any, slots: Slots, read_out: Indices, options: dict[str, Any]) -> Hidden:
        """Return the block's output in the `read_out` slots. A family spares itself what it can of the others."""
        return block(slots[None], **options)[0, read_out]

    def _states(self, embeddings: States, mask: Mask, layer: int, **options: Any) -> tuple[States, States]:
        """Return the states at `layer` and after the last block, keeping no others."""
        kept: dict[str, States] = {}

        def keep_output(_block: nn.Module, _inputs: Any, output: Any) -> None:
            kept["last"] = output[0] if isinstance(output, tuple) else output

        hooks = [self.blocks[-1].register_forward_hook(keep_output)]
        if layer < len(self.blocks):
            hooks.append(self.blocks[layer].register_forward_pre_hook(lambda _, inputs: kept.update(layer=inputs[0])))
        options.setdefault("position_ids", self.position_ids(mask))
        try:
            self.trunk(inputs_embeds=embeddings, attention_mask=mask.long(), **options)
        finally:
            for hook in hooks:
                hook.remove()
        return kept.get("layer", kept["last"]), kept["last"]

    def _at_read_out(self, states: States, mask: Mask) -> Hidden:
        return states[torch.arange(len(states), device=states.device), self.read_out(mask)]

    @contextmanager
    def _entering_with(self, states: States) -> Iterator[None]:
        """Have the first block receive `states` as they are, whatever the embedding layer made of them."""
        with self.blocks[0].register_forward_pre_hook(lambda _, inputs: (states, *inputs[1:])):
            yield


def _is_plain(module: nn.Module) -> bool:
    """transformers leaves hooks of its own behind, which do nothing unless it asks them to."""
    kinds = module._forward_hooks, module._forward_pre_hooks, module._backward_hooks, module._backward_pre_hooks
    makers = (getattr(hook, "__module__", None) or "" for hooks in kinds for hook in hooks.values())
    is_hooked = any(not maker.startswith("transformers.") for maker in makers)
    return not (module.training or is_hooked or "forward" in vars(module))


def _is_watched() -> bool:
    """By a hook on all modules, or by a transform under which equal states may carry different tangents."""
    is_transformed = torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
    return is_transformed or bool(nn.modules.module._has_any_global_hook())


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back transformers' report on a new head, and its progress bars for work that is over at once."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, arguments, options: bar(*arguments, **options | {"delay": 2}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(verbosity)
