"""Any Hugging Face classifier, run through its own `forward`. Hooks read and replace its states."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification

from benchmark.errors import InapplicableError
from benchmark.models import parts
from benchmark.models.activations import Hidden, Indices, Logits
from benchmark.models.anatomy import Edit, Position, examine, on_input, on_output, watching
from benchmark.models.patches import evaluating, restore_sparse_attention
from benchmark.models.prefix import PrefixCache
from benchmark.models.read_out import ReadOut, class_head, last_position, next_token
from benchmark.models.tokens import Batch, Ids, Mask
from benchmark.runtime.device import replaced
from benchmark.runtime.onednn import plain_products

States = Float[Tensor, "batch token hidden"]
Attention = Float[Tensor, "batch head query key"]
EMBEDDINGS = -1  # as a layer: the word embeddings, before positions are added


class Context(NamedTuple):
    """What the blocks above a layer need to know of a text's tokens to run on a changed read-out vector."""

    values: Float[Tensor, "batch token ..."]
    mask: Mask

    def padded_left(self) -> "Context":
        """Return it as `in_context` takes it, with true distances to the last token."""
        order = self.mask.long().argsort(dim=1, stable=True)
        rows = torch.arange(len(order), device=order.device)[:, None]
        return Context(self.values[rows, order], self.mask[rows, order])


class Reading(NamedTuple):
    hidden: Hidden
    logits: Logits
    context: Context | None


class _ReachedError(Exception):
    """Ends a pass whose states have been read."""


class HookedModel(nn.Module):
    """A model as blocks, a read-out position and a head. Layer ℓ is the state after ℓ blocks."""

    auto_class: ClassVar[Any] = AutoModelForSequenceClassification
    offered_shortcuts: ClassVar[tuple[str, ...]] = ("batching", "padding", "onednn")
    packed_kernels: tuple[str, ...] = ()
    """The attention kernels under which an adapter packs its passes. With none, every pass is the model's own."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.config = model, model.config.get_text_config()
        model.config.return_dict = True
        self.own_head: nn.Sequential | None = None
        self.explained: ReadOut = next_token if model.can_generate() else class_head
        self.shortcuts = set(self.offered_shortcuts)
        self.by_embeddings = False
        """Whether gradients are taken at the word embeddings, even if there is a first block."""
        self.lowest_layer = 0
        """The blocks below it have been cut away."""
        self.prefix: PrefixCache | None = None
        """Set for a piece of work whose rows all begin alike, if the model `caches_prefixes`."""
        self._recorded: list[Attention] | None = None
        rows = getattr(self.config, "vocab_size", None) or 2**31  # a saved tail embeds one token for each class
        first, second = (min(token, rows - 1) for token in islice(self._ordinary_ids(), 2))
        with evaluating(model):
            self.anatomy = examine(model, self._on_one_row, (first, second))

    @property
    def trunk(self) -> Any:
        return self.model.base_model

    @property
    def blocks(self) -> nn.ModuleList:
        return self.model.get_submodule(name) if (name := self.anatomy.blocks) else nn.ModuleList()

    @property
    def head(self) -> Any:
        """The modules between the last block and the class logits, in order."""
        return nn.ModuleList(map(self.model.get_submodule, self.anatomy.head))

    @property
    def current_head(self) -> Any:
        return self.head if self.own_head is None else self.own_head

    @property
    def position(self) -> Position:
        return self.anatomy.position

    @property
    def causal(self) -> bool:
        return self.anatomy.causal

    @property
    def caches_prefixes(self) -> bool:
        return False

    @property
    def entry(self) -> int:
        """The layer of the first states, to which attributions refer."""
        return EMBEDDINGS if self.by_embeddings or not len(self.blocks) else 0

    @property
    def positions(self) -> int | None:
        """The longest input, if the model reserves positions for padding as RoBERTa does."""
        table: Any = getattr(getattr(self.trunk, "embeddings", None), "position_embeddings", None)
        return None if getattr(table, "padding_idx", None) is None else len(table.weight) - table.padding_idx - 1

    def replace_head(self, head: nn.Sequential) -> None:
        """Drop the model's head for good, and give the read-out vector of the last block to `head`."""
        self.model, self.own_head = self.trunk, head
        if hasattr(self.model, "pooler"):
            self.model.pooler = None

    def keep_label_rows(self, tokens: Sequence[int]) -> None:
        """Replace a language model's output matrix by a copy of these rows; tied input embeddings stay as they are."""
        whole = self.model.get_output_embeddings().state_dict()
        self.model.set_output_embeddings(_linear({name: value[list(tokens)] for name, value in whole.items()}))

    @contextmanager
    def with_output_layer(self, weights: dict[str, Tensor]) -> Iterator[None]:
        """Give a language model these weights as its output layer for the block, in float32."""
        rows = self.model.get_output_embeddings()
        self.model.set_output_embeddings(_linear({name: value.to(rows.weight) for name, value in weights.items()}))
        try:
            yield
        finally:
            self.model.set_output_embeddings(rows)

    def mix_outputs(self, mixing: Float[Tensor, "class output"], classes: Sequence[str]) -> None:
        """Change the head's last layer so that it gives these weighted sums of its outputs."""
        last = self.head[-1]
        if not isinstance(last, nn.Linear):
            raise InapplicableError(f"The head of {type(self.model).__name__} does not end in a linear layer.")
        rows = {name: mixing.to(value) @ value for name, value in last.state_dict().items()}
        (name,) = (name for name, module in self.model.named_modules() if module is last)
        self.model.set_submodule(name, _linear(rows))
        self.model.config.id2label, self.model.config.problem_type = dict(enumerate(classes)), None
        self.model.config.label2id = {name: index for index, name in enumerate(classes)}

    def read_out(self, mask: Mask) -> Indices:
        """Return the position that the head reads in each row, whichever side is padded; the first if it pools."""
        return last_position(mask) if self.position == "last" else mask.long().argmax(dim=1)

    def vector(self, states: States, mask: Mask) -> Hidden:
        """Return what stands for each text: the state that the head reads, or the mean if it pools."""
        if self.position == "mean":
            return states.float().where(mask[..., None], 0).sum(dim=1) / mask.sum(dim=1, keepdim=True)
        return states[torch.arange(len(states), device=states.device), self.read_out(mask)]

    def position_ids(self, mask: Mask) -> Ids:
        return (mask.cumsum(dim=1) - 1).clamp(min=0)

    def second_segment_shift(self) -> Float[Tensor, "hidden"] | None:
        """Return what token type 1 adds to an embedding, over type 0, if the model embeds token types."""
        types = getattr(getattr(self.trunk, "embeddings", None), "token_type_embeddings", None)
        return None if types is None or len(types.weight) < 2 else types.weight[1] - types.weight[0]

    def blank(self, mask: Mask) -> Batch:
        """Return ids for a pass whose states come from elsewhere. Models find positions and read-outs from ids."""
        return Batch(torch.full_like(mask, next(self._ordinary_ids()), dtype=torch.long), mask, mask)

    def reference(self, inputs: dict[str, Any]) -> Logits:
        """Call the model's own `forward` on what the tokenizer returned."""
        if self.explained is next_token and "logits_to_keep" in inspect.signature(self.model.forward).parameters:
            inputs = inputs | {"logits_to_keep": 1}  # a long text's logits would take gigabytes
        with self._float32_head(), plain_products():
            return self._call(inputs)

    def run(
        self, batch: Batch, layer: int | None = None, *, embeddings: States | None = None, with_context: bool = False
    ) -> Reading:
        """Return the logits and, from the same pass, the vector at `layer`. `embeddings` replace those of the ids."""
        logits, states = self._pass(batch, EMBEDDINGS, embeddings, layer)
        hidden = logits[:, :0] if states is None else self.vector(states, batch.mask)
        return Reading(hidden, logits, Context(states, batch.mask) if with_context and states is not None else None)

    def read(self, embeddings: States, mask: Mask, layer: int, *, with_context: bool = False) -> Reading:
        """As `run`, from word embeddings alone."""
        known = layer if len(self.blocks) else None
        return self.run(self.blank(mask), known, embeddings=embeddings, with_context=with_context)

    def enter(self, batch: Batch, embeddings: States | None = None) -> States:
        """Return the first states: the word embeddings, with positions and token types if the model adds them."""
        return self._states(batch, EMBEDDINGS, embeddings, self.entry)

    def first_states(self, embeddings: States, mask: Mask) -> States:
        return self.enter(self.blank(mask), embeddings)

    def from_first_states(self, states: States, mask: Mask) -> Logits:
        return self._pass(self.blank(mask), self.entry, states)[0]

    def isolated(self, hidden: Hidden, layer: int | None = None) -> Logits:
        """Run the blocks above `layer` and the head on each vector as a text of one token."""
        mask = hidden.new_ones(len(hidden), 1, dtype=torch.bool)
        return self._pass(self.blank(mask), self.lowest_layer if layer is None else layer, hidden[:, None])[0]

    def in_context(self, hidden: Hidden, context: Context, layer: int | None = None) -> Logits:
        """As `isolated`, with each vector in its place in its text. A pooled vector moves all tokens alike."""
        states, mask = context
        if self.position == "mean":
            states = states + (hidden - self.vector(states, mask))[:, None]
        else:
            is_read_out = torch.arange(mask.shape[1], device=mask.device) == self.read_out(mask)[:, None]
            states = hidden[:, None].where(is_read_out[..., None], states)
        if (layer := self.lowest_layer if layer is None else layer) == self.entry:
            return self.from_first_states(states, mask)
        return self._pass(self.blank(mask), layer, states)[0]

    def lone_token(self, block: Any, hidden: Hidden) -> Hidden:
        """Run one block on sequences of one token."""
        layer, mask = list(self.blocks).index(block), hidden.new_ones(len(hidden), 1, dtype=torch.bool)
        return self._states(self.blank(mask), layer, hidden[:, None], layer + 1)[:, 0]

    def logits(self, hidden: Hidden) -> Logits:
        """Run the head on vectors of the last layer."""
        return self.isolated(hidden, len(self.blocks))

    def cut(self, layer: int) -> None:
        """Free the embeddings and the blocks below `layer`. Only the tails work after this."""
        self.blocks[:layer].to("meta")
        words, self.lowest_layer = self.model.get_input_embeddings(), layer
        words.weight, words.padding_idx = nn.Parameter(words.weight[:1].clone(), requires_grad=False), None
        on_input(words, torch.zeros_like)  # for good: what it returns is replaced anyway

    def save_tail(self, layer: int, folder: Path) -> None:
        """Save the blocks above `layer` and the head as a checkpoint of their own, which takes an adapter."""
        raise InapplicableError(f"{type(self.model).__name__} cannot be saved without its lower blocks.")

    def tap(self, layer: int, edit: Edit) -> AbstractContextManager[Any]:
        """Pass the states at `layer` through `edit`. The last layer of a head that pools is its pooled vector."""
        if layer == EMBEDDINGS:
            return on_output(self.model.get_input_embeddings(), edit)
        if layer < len(self.blocks):
            return on_input(self.blocks[layer], edit)
        if self.position == "mean" and (pooled := self.anatomy.pooled):
            return on_input(self.model.get_submodule(pooled), lambda vectors: edit(vectors[:, None])[:, 0])
        return on_output(self.blocks[-1], edit)

    def watch(self, layer: int) -> AbstractContextManager[list[States]]:
        """Yield a list to which each call of the model adds its states at `layer`."""
        return watching(partial(self.tap, layer))

    @contextmanager
    def eager_attention(self) -> Iterator[None]:
        """Set fused attention kernels aside for the block, as they never form the weights."""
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
            maps = [block for block in getattr(output, "attentions", None) or () if block is not None]
            if len(maps) != self.config.num_hidden_layers:
                raise InapplicableError(f"{type(self.trunk).__name__} does not give its attention weights")
            weights.extend(block.to(maps[-1].device) for block in maps)  # a spread model's last block is at home

        with (
            self.eager_attention(),
            replaced(self, "_recorded", weights),
            self.trunk.register_forward_pre_hook(ask, with_kwargs=True),
            self.trunk.register_forward_hook(keep),
        ):
            yield weights

    def _states(self, batch: Batch, start: int, given: States | None, layer: int) -> States:
        """Run from `start` to `layer`, and no further."""
        states = self._pass(batch, start, given, layer, to_the_end=False)[1]
        assert states is not None
        return states

    def _pass(
        self,
        batch: Batch,
        start: int,
        given: States | None,
        layer: int | None = None,
        *,
        to_the_end: bool = True,
        **options: Any,
    ) -> tuple[Logits, States | None]:
        """Run the model with the `given` states at the layer `start`. Return its logits and its states at `layer`."""
        pad, mask, logits, kept = self._padding_id(batch), batch.mask, [], []
        inputs = {"input_ids": batch.ids.masked_fill(~mask, pad), "attention_mask": mask.long()}
        inputs |= {} if batch.types is None else {"token_type_ids": batch.types}
        groups, padded = self._groups(inputs["input_ids"]), "padding" in self.shortcuts
        if given is not None and start == self.entry == EMBEDDINGS:
            # The model may reshape its embeddings. With no ids many heads read the last position, so none is padded.
            inputs, given, padded = {"inputs_embeds": given, "attention_mask": mask.long()}, None, False
        pieces = parts.split(mask, groups, padded=padded)
        recorded = len(self._recorded or ())

        def keep(states: States) -> States:
            kept.append(states.expand(-1, mask[part].shape[1], -1))
            if not to_the_end:
                raise _ReachedError
            return states

        for part in pieces:
            with ExitStack() as hooks:
                hooks.enter_context(replaced(self.config, "pad_token_id", pad))
                hooks.enter_context(self._kernels())
                hooks.enter_context(self._float32_head())
                hooks.enter_context(self._last_logits_only(mask[part]))
                if given is not None:
                    hooks.enter_context(self._starting_at(start, given[part]))
                if layer is not None:
                    hooks.enter_context(self.tap(layer, keep))
                try:
                    logits.append(self._call({name: values[part] for name, values in inputs.items()} | options))
                except _ReachedError:
                    logits.append(kept[-1][:, 0, :0])
        if self._recorded is not None:
            maps, blocks = self._recorded[recorded:], self.config.num_hidden_layers
            by_block = ([weights.movedim(1, -1) for weights in maps[block::blocks]] for block in range(blocks))
            self._recorded[recorded:] = [parts.join(pieces, maps, mask, 2).movedim(-1, 1) for maps in by_block if maps]
        return parts.join(pieces, logits, mask, 0), None if layer is None else parts.join(pieces, kept, mask, 1)

    def _on_one_row(self, ids: list[int]) -> Logits:
        row = torch.tensor([ids], device=self.model.device)
        return self._call({"input_ids": row, "attention_mask": torch.ones_like(row)})

    def _call(self, inputs: dict[str, Any]) -> Logits:
        mask = inputs.get("attention_mask")
        mask = torch.ones_like(inputs["input_ids"], dtype=torch.bool) if mask is None else mask.bool()
        restore_sparse_attention(self.trunk, mask.shape[1])
        accepted = inspect.signature(self.model.forward).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
            inputs = {name: value for name, value in inputs.items() if name in accepted}
        inputs = ({"use_cache": False} if "use_cache" in accepted else {}) | inputs
        if self.own_head is None:
            return self.explained(self.model(**inputs), mask).float()
        with self.watch(len(self.blocks)) as last:
            self.model(**inputs)
        return self.own_head(self.vector(last[0], mask))

    @contextmanager
    def _starting_at(self, layer: int, states: States) -> Iterator[None]:
        """Have `states` stand at `layer`, and the blocks below it do no work."""
        with ExitStack() as hooks:
            for block in self.blocks[:layer] if layer > 0 else ():
                output = (states, *[None] * (length - 1)) if (length := self.anatomy.block_outputs) else states
                hooks.enter_context(replaced(block, "forward", lambda *_, output=output, **__: output))
            hooks.enter_context(self.tap(layer, lambda _: states))
            yield

    @contextmanager
    def _float32_head(self) -> Iterator[None]:
        """Leave half precision at the head: logits can lie near 1,000 and differ by less than it resolves."""
        device = self.model.device.type

        def widen(states: Tensor) -> Tensor:
            torch.set_autocast_enabled(device, False)
            return states.float()

        with ExitStack() as hooks:
            if torch.is_autocast_enabled(device):
                hooks.callback(torch.set_autocast_enabled, device, True)
                for module in self.current_head:
                    hooks.enter_context(on_input(module, widen))
            yield

    def _last_logits_only(self, mask: Mask) -> AbstractContextManager[Any]:
        """Spare a language model the whole vocabulary's logits at the positions that nobody reads."""
        output = self.model.get_output_embeddings() if self.own_head is None and self.explained is next_token else None
        if output is None or len(output.weight) < getattr(self.config, "vocab_size", 0):
            return nullcontext()
        return on_input(output, lambda states: states.take_along_dim(last_position(mask)[:, None, None], dim=1))

    def _kernels(self) -> AbstractContextManager[Any]:
        return nullcontext() if "onednn" in self.shortcuts else plain_products()

    def _groups(self, ids: Ids) -> Indices:
        """Number the rows that may run together. An encoder-decoder's head wants as many end tokens in each."""
        if "batching" not in self.shortcuts:
            return torch.arange(len(ids), device=ids.device)
        return (ids == self.config.eos_token_id).sum(dim=1) if self.config.is_encoder_decoder else 0 * ids[:, 0]

    def _padding_id(self, batch: Batch) -> int:
        """Return the model's padding id. Without one a decoder refuses batches, so it borrows an id that none has."""
        pad = getattr(self.config, "pad_token_id", None)
        if pad is not None and 0 <= pad < getattr(self.config, "vocab_size", pad + 1):
            return pad
        present = set(batch.ids[batch.mask].tolist())
        return next(token for token in count() if token not in present)

    def _ordinary_ids(self) -> Iterator[int]:
        named = (value for name, value in vars(self.config).items() if name.endswith(("_token_id", "_index")))
        special = [token for value in named for token in (value if isinstance(value, list) else [value])]
        return (token for token in count() if token not in special)


def _linear(weights: dict[str, Tensor]) -> nn.Linear:
    outputs, inputs = weights["weight"].shape
    layer = nn.Linear(inputs, outputs, bias="bias" in weights, device="meta")
    layer.load_state_dict(weights, assign=True)
    return layer
