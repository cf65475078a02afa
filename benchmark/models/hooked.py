"""Any Hugging Face model, run through its own `forward`. Hooks read its states at a layer, and replace them.

Layer ℓ is the state after ℓ blocks. The *first states* are those that attributions refer to: usually layer 0.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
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
from benchmark.models.activations import Hidden, Indices, Logits
from benchmark.models.anatomy import Position, find_anatomy
from benchmark.models.attention import Attention, join_weights, recording_weights
from benchmark.models.hooks import Edit, evaluating, on_input, on_output, recording
from benchmark.models.prefix import PrefixCache
from benchmark.models.read_out import head_logits, last_position, next_token_logits
from benchmark.models.tokens import Batch, BatchParts, Ids, Mask
from benchmark.runtime import onednn
from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.runtime.contexts import replaced

States = Float[Tensor, "batch token hidden"]
EMBEDDINGS = -1  # as a layer: the word embeddings, before positions are added


class Context(NamedTuple):
    """What the blocks above a layer need of a text's tokens, to run again with a changed vector in its place."""

    values: Float[Tensor, "batch token ..."]
    """The states at that layer, or a decoder's keys and values in the blocks above."""
    mask: Mask

    def padded_left(self) -> "Context":
        """Return it padded on the left, as `in_context` takes it, so that distances to the last token are true."""
        order = self.mask.long().argsort(dim=1, stable=True)
        rows = torch.arange(len(order), device=order.device)[:, None]
        return Context(self.values[rows, order], self.mask[rows, order])


class Reading(NamedTuple):
    """What one pass gives: each text's vector at the layer that was asked for, its logits, and any context."""

    hidden: Hidden
    logits: Logits
    context: Context | None


class _StopPassError(Exception):
    """Ends a pass once the wanted states have been read."""


class HookedModel(nn.Module):
    """A Hugging Face model seen as blocks and a head. The adapters in `fast/` subclass it to add fast paths."""

    auto_class: ClassVar[Any] = AutoModelForSequenceClassification
    offered_fast_paths: ClassVar[tuple[str, ...]] = ("batching", "padding", "onednn")

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.config = model.config.get_text_config()
        model.config.return_dict = True
        self.is_language_model: bool = model.can_generate()
        self.own_head: nn.Sequential | None = None
        """The head that `replace_head` has put in place of the model's."""
        self.fast_paths = set(self.offered_fast_paths)
        """Those that are on. The check at load removes each that disagrees with `reference`."""
        if not onednn.prefers_onednn(model.device):
            self.fast_paths.remove("onednn")
        self.by_embeddings = False
        """Whether the first states are the word embeddings, even if there is a first block."""
        self.lowest_layer = 0
        """The blocks below it have been cut away."""
        self.prefix: PrefixCache | None = None
        """Set while all rows begin with the same prompt, if the model `caches_prefixes`."""
        self._attention_weights: list[Attention] | None = None
        vocabulary = self.vocabulary or 2**31  # a saved tail embeds only one token for each class
        first, second = (min(token, vocabulary - 1) for token in islice(self._ordinary_ids(), 2))
        with evaluating(model):
            self.anatomy = find_anatomy(model, self._run_one_row, (first, second))

    @property
    def trunk(self) -> Any:
        """The model without its head."""
        return self.model.base_model

    @property
    def blocks(self) -> nn.ModuleList:
        """The transformer layers. Empty if they could not be found."""
        return self.model.get_submodule(self.anatomy.blocks) if self.anatomy.blocks else nn.ModuleList()

    @property
    def head(self) -> Any:
        """The model's modules between the last block and the class logits, in order."""
        return nn.ModuleList(map(self.model.get_submodule, self.anatomy.head))

    @property
    def current_head(self) -> Any:
        """The head that runs: `own_head` if there is one."""
        return self.head if self.own_head is None else self.own_head

    @property
    def position(self) -> Position:
        """The token whose state the head reads, or `mean` if it pools them all."""
        return self.anatomy.position

    @property
    def causal(self) -> bool:
        return self.anatomy.causal

    @property
    def vocabulary(self) -> int:
        """The number of tokens that the model embeds, or 0 if its config does not say."""
        return getattr(self.config, "vocab_size", None) or 0

    @property
    def positions(self) -> int | None:
        """The longest input, if the model reserves positions for padding as RoBERTa does."""
        table: Any = getattr(getattr(self.trunk, "embeddings", None), "position_embeddings", None)
        return None if getattr(table, "padding_idx", None) is None else len(table.weight) - table.padding_idx - 1

    @property
    def first_layer(self) -> int:
        """The layer of the first states."""
        return EMBEDDINGS if self.by_embeddings or not len(self.blocks) else 0

    @property
    def packs(self) -> bool:
        """Whether the next pass will take the `packing` fast path, which only an adapter has."""
        return False

    @property
    def caches_prefixes(self) -> bool:
        return self.causal and self.packs

    def replace_head(self, head: nn.Sequential) -> None:
        """Drop the model's head for good, and give each text's vector after the last block to `head`."""
        self.model = self.trunk
        self.own_head = head
        if hasattr(self.model, "pooler"):
            self.model.pooler = None

    def read_positions(self, mask: Mask) -> Indices:
        """Return the position that the head reads in each row, whichever side is padded; the first if it pools."""
        return last_position(mask) if self.position == "last" else mask.long().argmax(dim=1)

    def vector(self, states: States, mask: Mask) -> Hidden:
        """Return one vector for each text: the state that the head reads, or the mean if it pools."""
        if self.position == "mean":
            return states.float().where(mask[..., None], 0).sum(dim=1) / mask.sum(dim=1, keepdim=True)
        return states[torch.arange(len(states), device=states.device), self.read_positions(mask)]

    def dummy_batch(self, mask: Mask) -> Batch:
        """Return ids for a pass whose states come from elsewhere. Models still derive positions from the ids."""
        return Batch(torch.full_like(mask, next(self._ordinary_ids()), dtype=torch.long), mask, mask)

    def reference(self, inputs: dict[str, Any]) -> Logits:
        """Return the logits of the model's own `forward` on a tokenizer's output, with no fast path."""
        if self.is_language_model and "logits_to_keep" in inspect.signature(self.model.forward).parameters:
            inputs = inputs | {"logits_to_keep": 1}  # a long text's logits would take gigabytes
        with self._float32_head(), onednn.plain_products():
            return self._call(inputs)

    def run(
        self,
        batch: Batch,
        layer: int | None = None,
        *,
        embeddings: States | None = None,
        with_context: bool = False,
        read: Mask | None = None,
    ) -> Reading:
        """Return the logits and, from the same pass, the vectors at `layer`. `embeddings` replace those of the ids.

        With `read`, the logits are a language model's after each token at which it is true, row by row.
        """
        if read is not None:
            last = self._pass(batch, EMBEDDINGS, embeddings, len(self.blocks), stop_at_layer=True)[1][read]
            return Reading(last, self.run_head(last), None)
        logits, states = self._pass(batch, EMBEDDINGS, embeddings, layer)
        if states is None:
            return Reading(logits[:, :0], logits, None)
        return Reading(self.vector(states, batch.mask), logits, Context(states, batch.mask) if with_context else None)

    def first_states(self, batch: Batch, embeddings: States | None = None) -> States:
        """Return the word embeddings, or `embeddings`, with the positions and token types that the model adds."""
        _, states = self._pass(batch, EMBEDDINGS, embeddings, self.first_layer, stop_at_layer=True)
        assert states is not None
        return states

    def from_first_states(self, states: States, mask: Mask, read: Mask | None = None) -> Logits:
        """Return the logits of `run`, from states such as `first_states` returns."""
        if read is not None:
            _, last = self._pass(self.dummy_batch(mask), self.first_layer, states, len(self.blocks), stop_at_layer=True)
            return self.run_head(last[read])
        return self._pass(self.dummy_batch(mask), self.first_layer, states)[0]

    def isolated(self, hidden: Hidden, layer: int | None = None) -> Logits:
        """Run the model above `layer`, or else above `lowest_layer`, on each vector as a text of one token."""
        layer = self.lowest_layer if layer is None else layer
        mask = hidden.new_ones(len(hidden), 1, dtype=torch.bool)
        return self._pass(self.dummy_batch(mask), layer, hidden[:, None])[0]

    def in_context(self, hidden: Hidden, context: Context, layer: int | None = None) -> Logits:
        """As `isolated`, but with each vector in its place in its text. A pooled vector moves all tokens alike."""
        layer = self.lowest_layer if layer is None else layer
        states, mask = context
        if self.position == "mean":
            states = states + (hidden - self.vector(states, mask))[:, None]
        else:
            is_read = torch.arange(mask.shape[1], device=mask.device) == self.read_positions(mask)[:, None]
            states = hidden[:, None].where(is_read[..., None], states)
        if layer == self.first_layer:
            return self.from_first_states(states, mask)
        return self._pass(self.dummy_batch(mask), layer, states)[0]

    def run_head(self, hidden: Hidden) -> Logits:
        """Return the logits of vectors from the last layer."""
        return self.isolated(hidden, len(self.blocks))

    def cut(self, layer: int) -> None:
        """Free the embeddings and the blocks below `layer`. Only `isolated` and `in_context` work after this."""
        self.blocks[:layer].to("meta")
        self.lowest_layer = layer
        words = self.model.get_input_embeddings()
        words.weight = nn.Parameter(words.weight[:1].clone(), requires_grad=False)
        words.padding_idx = None
        on_input(words, torch.zeros_like)  # for good: what it returns is replaced anyway

    def save_tail(self, layer: int, folder: Path) -> None:
        """Save the blocks above `layer` and the head as a checkpoint of their own. Only an adapter can."""
        raise InapplicableError(f"{type(self.model).__name__} cannot be saved without its lower blocks.")

    def editing(self, layer: int, edit: Edit) -> AbstractContextManager[Any]:
        """Pass the states at `layer` through `edit`. For a head that pools, the last layer is its pooled vector."""
        if layer == EMBEDDINGS:
            return on_output(self.model.get_input_embeddings(), edit)
        if layer < len(self.blocks):
            return on_input(self.blocks[layer], edit)
        if self.position == "mean" and self.anatomy.pooled:
            receiver = self.model.get_submodule(self.anatomy.pooled)
            return on_input(receiver, lambda vectors: edit(vectors[:, None])[:, 0])
        return on_output(self.blocks[-1], edit)

    def recording_states(self, layer: int) -> AbstractContextManager[list[States]]:
        """Yield a list to which each call of the model adds its states at `layer`."""
        return recording(partial(self.editing, layer))

    @contextmanager
    def recording_attention(self) -> Iterator[list[Attention]]:
        """Yield a list to which each pass adds the attention weights of its blocks."""
        with (
            self.eager_attention(),
            recording_weights(self.trunk, self.config.num_hidden_layers) as weights,
            replaced(self, "_attention_weights", weights),
        ):
            yield weights

    @contextmanager
    def eager_attention(self) -> Iterator[None]:
        """Use plain attention for the block, since fused kernels never form the weights."""
        kernel = self.model.config._attn_implementation
        self.model.set_attn_implementation("eager")
        try:
            yield
        finally:
            self.model.set_attn_implementation(kernel)

    def in_batches(
        self,
        rows: Sequence[Tensor],
        budget: int,
        process: Callable[[Rows], None],
        *,
        added: int = 0,
        reads: Sequence[int] | None = None,
        constant: int | None = None,
    ) -> None:
        """Call `process` with each batch of rows, as `RowRunner.in_batches` says. `added` tokens precede each row."""
        with self.frozen_weights():
            in_token_batches([len(row) + added for row in rows], budget, process)

    def frozen_weights(self) -> AbstractContextManager[Any]:
        """Promise that no weight changes in the block, which lets the `onednn` fast path work. Put it around a loop."""
        return onednn.frozen_weights(self.model.device)

    def _pass(
        self,
        batch: Batch,
        start: int,
        given: States | None,
        layer: int | None = None,
        *,
        stop_at_layer: bool = False,
        **options: Any,
    ) -> tuple[Logits, States | None]:
        """Run the model with any `given` states at the layer `start`. Return its logits and its states at `layer`.

        `options` go to its `forward`. With `stop_at_layer`, the logits are empty.
        """
        mask = batch.mask
        pad = self._padding_id(batch)
        inputs = {"input_ids": batch.ids.masked_fill(~mask, pad), "attention_mask": mask.long()}
        if batch.types is not None:
            inputs["token_type_ids"] = batch.types
        groups = self._groups(inputs["input_ids"])
        padded = "padding" in self.fast_paths
        if given is not None and start == self.first_layer == EMBEDDINGS:
            # The model may reshape its embeddings. With no ids many heads read the last position, so none is padded.
            inputs = {"inputs_embeds": given, "attention_mask": mask.long()}
            given = None
            padded = False
        parts = BatchParts(mask, groups, padded=padded)
        earlier_weights = len(self._attention_weights or ())
        logits: list[Logits] = []
        kept: list[States] = []

        def keep(states: States) -> States:
            kept.append(states.expand(-1, mask[part].shape[1], -1))
            if stop_at_layer:
                raise _StopPassError
            return states

        for part in parts.indices:
            with ExitStack() as hooks:
                hooks.enter_context(replaced(self.config, "pad_token_id", pad))
                hooks.enter_context(self._allowed_kernels())
                hooks.enter_context(self._float32_head())
                hooks.enter_context(self._last_logits_only(mask[part]))
                if given is not None:
                    hooks.enter_context(self._starting_at(start, given[part]))
                if layer is not None:
                    hooks.enter_context(self.editing(layer, keep))
                try:
                    logits.append(self._call({name: values[part] for name, values in inputs.items()} | options))
                except _StopPassError:
                    logits.append(kept[-1][:, 0, :0])
        if self._attention_weights is not None:
            of_parts = self._attention_weights[earlier_weights:]
            self._attention_weights[earlier_weights:] = join_weights(of_parts, parts, self.config.num_hidden_layers)
        return parts.join(logits, token_axes=0), None if layer is None else parts.join(kept, token_axes=1)

    def _run_one_row(self, ids: list[int]) -> Logits:
        row = torch.tensor([ids], device=self.model.device)
        return self._call({"input_ids": row, "attention_mask": torch.ones_like(row)})

    def _call(self, inputs: dict[str, Any]) -> Logits:
        """Call the model's `forward` with those of `inputs` that it accepts, and return each row's logits."""
        mask = inputs.get("attention_mask")
        mask = torch.ones_like(inputs["input_ids"], dtype=torch.bool) if mask is None else mask.bool()
        _restore_sparse_attention(self.trunk, mask.shape[1])
        accepted = inspect.signature(self.model.forward).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
            inputs = {name: value for name, value in inputs.items() if name in accepted}
        if "use_cache" in accepted:
            inputs = {"use_cache": False} | inputs
        if self.own_head is not None:
            with self.recording_states(len(self.blocks)) as last:
                self.model(**inputs)
            return self.own_head(self.vector(last[0], mask))
        output = self.model(**inputs)
        logits = next_token_logits(output.logits, mask) if self.is_language_model else head_logits(output)
        return logits.float()

    @contextmanager
    def _starting_at(self, layer: int, states: States) -> Iterator[None]:
        """Put `states` in at `layer`, and skip the blocks below it."""
        length = self.anatomy.block_outputs
        output = (states, *[None] * (length - 1)) if length else states
        with ExitStack() as hooks:
            for block in self.blocks[:layer] if layer > 0 else ():
                hooks.enter_context(replaced(block, "forward", lambda *_, **__: output))
            hooks.enter_context(self.editing(layer, lambda _: states))
            yield

    @contextmanager
    def _float32_head(self) -> Iterator[None]:
        """Run the head in float32: logits can lie near 1,000 and differ by less than half precision resolves."""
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
        """Have a language model with its whole vocabulary compute logits after each row's last token alone."""
        output = self.model.get_output_embeddings() if self.own_head is None and self.is_language_model else None
        if output is None or len(output.weight) < self.vocabulary:
            return nullcontext()
        return on_input(output, lambda states: states.take_along_dim(last_position(mask)[:, None, None], dim=1))

    def _allowed_kernels(self) -> AbstractContextManager[Any]:
        """Keep to PyTorch's usual matrix products for the block, unless the `onednn` fast path is on."""
        return nullcontext() if "onednn" in self.fast_paths else onednn.plain_products()

    def _groups(self, ids: Ids) -> Indices:
        """Return a number for each row, which is the same for rows that may run together."""
        if "batching" not in self.fast_paths:
            return torch.arange(len(ids), device=ids.device)
        if self.config.is_encoder_decoder:  # its head wants equally many end tokens in all rows
            return (ids == self.config.eos_token_id).sum(dim=1)
        return torch.zeros_like(ids[:, 0])

    def _padding_id(self, batch: Batch) -> int:
        """Return the model's padding id, or else an id that no row has: without one, a decoder refuses batches."""
        pad = getattr(self.config, "pad_token_id", None)
        if pad is not None and 0 <= pad < (self.vocabulary or pad + 1):
            return pad
        present = set(batch.ids[batch.mask].tolist())
        return next(token for token in count() if token not in present)

    def _ordinary_ids(self) -> Iterator[int]:
        """Yield, from 0 up, the ids to which the config gives no special role."""
        named = (value for name, value in vars(self.config).items() if name.endswith(("_token_id", "_index")))
        special = [token for value in named for token in (value if isinstance(value, list) else [value])]
        return (token for token in count() if token not in special)


def _restore_sparse_attention(trunk: Any, length: int) -> None:
    """Undo what BigBird does to itself: after one short text, it would give all long ones full attention."""
    config = trunk.config
    if getattr(config, "attention_type", None) == "block_sparse":
        owner = trunk.encoder if config.is_encoder_decoder else trunk
        if length > (5 + 2 * config.num_random_blocks) * config.block_size:
            owner.set_attention_type("block_sparse")
