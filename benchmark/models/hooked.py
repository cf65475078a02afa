"""Any Hugging Face model, run through its own `forward`. Hooks read its states at a layer, and replace them.

Layer ℓ is the state after ℓ blocks. The *first states* are those that attributions refer to: usually layer 0.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn
from transformers import DynamicCache
from transformers.activations import NewGELUActivation

from benchmark.models.activations import Hidden, Indices, Logits
from benchmark.models.anatomy import Anatomy, Position, find_anatomy, has_capacity, is_packable, steady_length
from benchmark.models.attention import Attention, join_weights, recording_weights
from benchmark.models.hooks import (
    Edit,
    evaluating,
    has_global_hook_or_transform,
    is_patched,
    is_untouched,
    on_input,
    on_output,
    recording,
)
from benchmark.models.packing import Attended, Packing, SharedStart, attending, own_value, sorted_by_start
from benchmark.models.read_out import head_logits, last_position, next_token_logits
from benchmark.models.tokens import Batch, BatchParts, Ids, Mask
from benchmark.runtime import onednn
from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.runtime.contexts import attention_kernels, replaced

States = Float[Tensor, "batch token hidden"]
EMBEDDINGS = -1  # as a layer: the word embeddings, before positions are added
BASIC_FAST_PATHS = ("batching", "padding", "onednn")
FAST_PATHS = (*BASIC_FAST_PATHS, "packing", "tail")
QUERIES_AND_KEYS = ("query", "key", "q_lin", "k_lin", "q_proj", "k_proj")  # the usual names of their layers
LOGITS_PER_CHANNEL = 8  # this many logits for each channel of a state take about the memory of a token that runs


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
    """A Hugging Face model seen as blocks and a head. Its `anatomy` is found by watching it run, unless it is given."""

    def __init__(self, model: Any, anatomy: Anatomy | None = None) -> None:
        super().__init__()
        self.model = model
        self.config = model.config.get_text_config()
        model.config.return_dict = True
        for name, module in list(model.named_modules()):
            # The same function, in one pass over the memory and not eight.
            if type(module) is NewGELUActivation and is_untouched(module) and not is_patched(NewGELUActivation):
                model.set_submodule(name, nn.GELU("tanh").train(module.training))
        self.is_language_model: bool = model.can_generate()
        self.own_head: nn.Sequential | None = None
        """The head that `replace_head` has put in place of the model's."""
        self.by_embeddings = False
        """Whether the first states are the word embeddings, even if there is a first block."""
        self.lowest_layer = 0
        """The blocks below it have been cut away."""
        self.known_modules = {type(module) for module in self.trunk.modules()}
        """A pass is packed only while the trunk holds modules of no other type."""
        self.steady_length = steady_length(self.config)
        """Longer rows are never padded or packed."""
        self.shared_start: SharedStart | None = None
        """What one batch leaves to the next, during `in_batches`."""
        self._attention_weights: list[Attention] | None = None
        if anatomy is None:
            vocabulary = self.vocabulary or 2**31
            first, second = (min(token, vocabulary - 1) for token in islice(self._ordinary_ids(), 2))
            with evaluating(model):
                anatomy = find_anatomy(model, self._run_one_row, (first, second))
                anatomy = replace(anatomy, packable=is_packable(model, anatomy, self._run_one_row, first))
        self.anatomy = anatomy
        batches = not has_capacity(model)
        is_possible = {
            "batching": batches,
            "padding": batches,
            "onednn": onednn.prefers_onednn(model.device),
            "packing": batches and anatomy.packable,
            "tail": batches and bool(anatomy.blocks),
        }
        self.fast_paths = {name for name in FAST_PATHS if is_possible[name]}
        """Those that are on. The check at load removes each that disagrees with `reference`."""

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
        """Whether the next pass will be packed.

        Dropout, gradient checkpoints, `torch.func` and whatever a user has put into the model all expect a plain pass.
        """
        return (
            {"batching", "packing"} <= self.fast_paths
            and self.first_layer == 0
            and self._attention_weights is None
            and len(set(self.blocks)) == len(self.blocks)
            and not has_global_hook_or_transform()
            and not any(map(is_patched, self.known_modules))
            and all(
                type(module) in self.known_modules and not module.training and is_untouched(module)
                for module in self.trunk.modules()
            )
        )

    def replace_head(self, head: nn.Sequential) -> None:
        """Drop the model's head for good, and give each text's vector after the last block to `head`."""
        blocks = self.blocks
        self.model = self.trunk
        self.own_head = head
        (name,) = (name for name, module in self.model.named_modules() if module is blocks)
        self.anatomy = replace(self.anatomy, blocks=name)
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
        mask = batch.mask
        if not with_context and self._packs(mask):
            if self.causal and batch.types is None:
                return self._packed_pass(batch, EMBEDDINGS, embeddings, layer, read)
            return self._packed_pass(batch, 0, self.first_states(batch, embeddings), layer, read)
        has_keys = with_context and self.causal and "tail" in self.fast_paths and self.steady_length == np.inf
        cache: Any = DynamicCache() if has_keys else None
        options = self._using(cache) if has_keys else {}
        logits, states = self._pass(batch, EMBEDDINGS, embeddings, layer, read=read, **options)
        if states is None:
            return Reading(logits[:, :0], logits, None)
        context = Context(states, mask) if with_context else None
        if has_keys:
            pairs = torch.stack([torch.stack([block.keys, block.values]) for block in cache.layers[layer:]])
            is_before = torch.arange(pairs.shape[4], device=pairs.device) < mask.sum(dim=1, keepdim=True) - 1
            context = Context(pairs.permute(2, 4, 0, 1, 3, 5), is_before)  # batch token block pair head channel
        return Reading(self.vector(states, mask), logits, context)

    def first_states(self, batch: Batch, embeddings: States | None = None) -> States:
        """Return the word embeddings, or `embeddings`, with the positions and token types that the model adds."""
        _, states = self._pass(batch, EMBEDDINGS, embeddings, self.first_layer, stop_at_layer=True)
        assert states is not None
        return states

    def from_first_states(self, states: States, mask: Mask, read: Mask | None = None) -> Logits:
        """Return the logits of `run`, from states such as `first_states` returns."""
        if self._packs(mask):
            return self._packed_pass(self.dummy_batch(mask), 0, states, None, read).logits
        return self._pass(self.dummy_batch(mask), self.first_layer, states, read=read)[0]

    def isolated(self, hidden: Hidden, layer: int | None = None) -> Logits:
        """Run the model above `layer`, or else above `lowest_layer`, on each vector as a text of one token."""
        layer = self.lowest_layer if layer is None else layer
        batch = self.dummy_batch(hidden.new_ones(len(hidden), 1, dtype=torch.bool))
        if "tail" not in self.fast_paths:
            return self._pass(batch, layer, hidden[:, None])[0]
        # This is a step of concept methods' training, so it never waits for the device.
        with (
            self._running(layer, hidden[:, None]),
            attending(self.config, own_value),
            _without_queries_and_keys(self.blocks[layer:]),
        ):
            return self._call(_inputs(batch.ids))

    def in_context(self, hidden: Hidden, context: Context, layer: int | None = None) -> Logits:
        """As `isolated`, but with each vector in its place in its text. A pooled vector moves all tokens alike."""
        layer = self.lowest_layer if layer is None else layer
        states, mask = context
        if states.dim() > 3:
            return self._after_keys(hidden, context)
        if self.position == "mean":
            states = states + (hidden - self.vector(states, mask))[:, None]
        else:
            states = hidden[:, None].where(self._read_tokens(mask)[..., None], states)
        if layer == self.first_layer:
            return self.from_first_states(states, mask)
        return self._pass(self.dummy_batch(mask), layer, states)[0]

    def cut(self, layer: int) -> None:
        """Free the embeddings and the blocks below `layer`. Only `isolated` and `in_context` work after this."""
        self.blocks[:layer].to("meta")
        self.lowest_layer = layer
        words = self.model.get_input_embeddings()
        words.weight = nn.Parameter(words.weight[:1].clone(), requires_grad=False)
        words.padding_idx = None
        on_input(words, torch.zeros_like)  # for good: what it returns is replaced anyway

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
        """Call `process` with each batch of rows, as `RowRunner.in_batches` says. `added` tokens precede each row.

        A batch may run `budget` tokens. In a decoder, those that a row shares with the one before it do not count.
        """
        lengths = np.array([len(row) + added for row in rows], dtype=int)
        last = np.ones_like(lengths) if reads is None else np.array(reads, dtype=int)
        of_logits = (last - 1) * self.vocabulary // (LOGITS_PER_CHANNEL * getattr(self.config, "hidden_size", 1024))
        shares = self.causal and (constant is None or constant + added > 0)
        if not (shares and lengths.max(initial=0) <= self.steady_length and self.packs):
            with self.frozen_weights():
                return in_token_batches(lengths + of_logits, budget, process)
        if constant is None:
            order, shared = sorted_by_start(rows)
        else:
            order, shared = np.argsort(-lengths, kind="stable"), np.full_like(lengths, constant)
        shared = np.minimum(shared + added, (lengths - last)[order])
        shared[:1] = 0
        start = SharedStart(added + (constant or 0))

        def process_in_order(places: Rows) -> None:
            start.wanted = shared[places[-1] + 1] if places[-1] + 1 < len(rows) else 0
            process(order[places])

        with self.frozen_weights(), replaced(self, "shared_start", start):
            return in_token_batches(lengths[order], budget, process_in_order, (lengths + of_logits)[order] - shared)

    def frozen_weights(self) -> AbstractContextManager[Any]:
        """Promise that no weight changes in the block, which lets the `onednn` fast path work. Put it around a loop."""
        return onednn.frozen_weights(self.model.device)

    def _packs(self, mask: Mask) -> bool:
        """Return whether to pack a batch with this mask."""
        return mask.shape[1] <= self.steady_length and self.packs and bool((mask[:, :-1] >= mask[:, 1:]).all())

    def _packed_pass(
        self, batch: Batch, start: int, given: States | None, layer: int | None, read: Mask | None
    ) -> Reading:
        """Run the model on packed tokens, with any `given` states at the layer `start`. See `run` for the rest.

        That takes two calls. The first ends with the last block's attention. The second runs that block and the head on
        the tokens that are read, each as a text of its own, whose attention returns what the first call has found.
        """
        mask, last = batch.mask, len(self.blocks) - 1
        read = self._read_tokens(mask) if read is None else read
        shared = (self.shared_start or SharedStart()) if self.causal else None
        if shared and shared.constant and shared.tokens is None and given is not None and given.requires_grad:
            constant = slice(1), slice(shared.constant)  # in a pass of its own, this needs no backward pass
            with torch.no_grad(), replaced(shared, "wanted", shared.constant):
                self._packed_pass(self.dummy_batch(mask[constant]), start, given[constant].detach(), None, None)
        packing = Packing(batch.ids if given is None else given, mask, read, shared, self.config._attn_implementation)
        pools = self.position == "mean"
        slots = packing.slots[read]
        attended: list[Attended] = []

        def attend(*arguments: Any, **options: Any) -> Attended:
            if not entering_last:
                return packing.attend(*arguments, **options)
            if not pools:
                attended.append(packing.attend(*arguments, **options)[0, slots, None])
            raise _StopPassError

        with (
            self._running(start, None if given is None else packing.pack(given)),
            self.recording_states(last if layer is None else min(layer, last)) as at_layer,
            self.recording_states(last) as entering_last,
            attending(self.config, attend),
        ):
            self._call(_inputs(packing.pack(batch.ids)) | {"position_ids": packing.positions[None]})
        packing.finish()
        is_top = layer == len(self.blocks)
        if pools:  # all tokens are read, so the last block runs as in a plain pass
            states = packing.unpack(entering_last[0], packing.slots)
            logits, top = self._pass(self.dummy_batch(mask), last, states, layer if is_top else None)
            hidden = self.vector(packing.unpack(at_layer[0], packing.slots) if top is None else top, mask)
        else:
            with (
                self._running(last, entering_last[0][0, slots, None]),
                self.recording_states(len(self.blocks)) as tops,
                attending(self.config, lambda *_, **__: attended[0]),
            ):
                logits = self._call(_inputs(self.dummy_batch(read.new_ones(len(slots), 1)).ids))
            hidden = tops[0][:, 0] if is_top else at_layer[0][0, slots]
        return Reading(logits[:, :0] if layer is None else hidden, logits, None)

    def _after_keys(self, hidden: Hidden, context: Context) -> Logits:
        """Run each vector as a decoder's last token, against the keys and values of those before it."""
        cache = DynamicCache()
        pairs = context.values.permute(2, 3, 0, 4, 1, 5)  # block pair batch head token channel
        skipped = len(self.blocks) - len(pairs)  # these blocks' entries only tell the model the length
        for index, (keys, values) in enumerate([*[pairs[0]] * skipped, *pairs]):
            cache.update(keys, values, index)
        inputs = {
            "input_ids": self.dummy_batch(context.mask.new_ones(len(hidden), 1)).ids,
            "attention_mask": F.pad(context.mask, (0, 1), value=True).long(),
            "position_ids": context.mask.sum(dim=1, keepdim=True),
        }
        with self._running(skipped, hidden[:, None]):
            return self._call(inputs | self._using(cache))

    def _using(self, cache: DynamicCache) -> dict[str, Any]:
        """Return the options with which the model uses a cache. Their names depend on transformers' version."""
        is_renamed = "cache" in inspect.signature(self.model.forward).parameters
        return {"cache" if is_renamed else "past_key_values": cache, "use_cache": True}

    def _pass(
        self,
        batch: Batch,
        start: int,
        given: States | None,
        layer: int | None = None,
        *,
        stop_at_layer: bool = False,
        read: Mask | None = None,
        **options: Any,
    ) -> tuple[Logits, States | None]:
        """Run the model with any `given` states at the layer `start`. Return its logits and its states at `layer`.

        `read` is as in `run`, and `options` go to its `forward`. With `stop_at_layer`, the logits are empty.
        """
        mask = batch.mask
        pad = self._padding_id(batch)
        inputs = {"input_ids": batch.ids.masked_fill(~mask, pad), "attention_mask": mask.long()}
        if batch.types is not None:
            inputs["token_type_ids"] = batch.types
        groups = self._groups(inputs["input_ids"])
        padded = "padding" in self.fast_paths and mask.shape[1] <= self.steady_length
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
                logits.append(states[:, 0, :0])
                raise _StopPassError
            return states

        for part in parts.indices:
            with (
                self._running(start, None if given is None else given[part], pad),
                self._logits_only_at(mask[part], None if read is None else read[part]),
                nullcontext() if layer is None else self.editing(layer, keep),
            ):
                logits.append(self._call({name: values[part] for name, values in inputs.items()} | options))
        if self._attention_weights is not None:
            of_parts = self._attention_weights[earlier_weights:]
            self._attention_weights[earlier_weights:] = join_weights(of_parts, parts, self.config.num_hidden_layers)
        states = None if layer is None else parts.join(kept, token_axes=1)
        if read is None:
            return parts.join(logits, token_axes=0), states
        numbers = read.flatten().cumsum(dim=0).view_as(read)
        return torch.cat(logits)[torch.cat([numbers[part][read[part]] for part in parts.indices]).argsort()], states

    def _run_one_row(self, ids: list[int], **options: Any) -> Logits:
        return self._call(_inputs(torch.tensor([ids], device=self.model.device)) | options)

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
        with attention_kernels():
            if self.own_head is not None:
                with self.recording_states(len(self.blocks)) as last:
                    self.model(**inputs)
                return self.own_head(self.vector(last[0], mask))
            output = self.model(**inputs)
        if not self.is_language_model:
            return head_logits(output).float()
        return (output.logits[:, 0] if output.logits.shape[1] == 1 else next_token_logits(output.logits, mask)).float()

    @contextmanager
    def _running(self, layer: int, states: States | None, pad: int = -1) -> Iterator[None]:
        """Prepare a call: put any `states` in at `layer`, and skip the blocks below. `pad` is the id of padding."""
        length = self.anatomy.block_outputs
        output = (states, *[None] * (length - 1)) if length else states
        with ExitStack() as hooks, suppress(_StopPassError):
            hooks.enter_context(replaced(self.config, "pad_token_id", pad))
            hooks.enter_context(self._float32_head())
            if "onednn" not in self.fast_paths:
                hooks.enter_context(onednn.plain_products())
            if states is not None:
                for block in islice(self.blocks, max(layer, 0)):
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

    def _read_tokens(self, mask: Mask) -> Mask:
        """Return a mask that is true at the `read_positions`."""
        return torch.arange(mask.shape[1], device=mask.device) == self.read_positions(mask)[:, None]

    def _logits_only_at(self, mask: Mask, read: Mask | None) -> AbstractContextManager[Any]:
        """Have a language model with its whole vocabulary compute logits only at `read`, or else at each row's end."""
        output = self.model.get_output_embeddings() if self.own_head is None and self.is_language_model else None
        if read is not None:
            return on_input(output, lambda states: states[read][:, None])  # type: ignore[arg-type]
        if output is None or len(output.weight) < self.vocabulary:
            return nullcontext()
        return on_input(output, lambda states: states.take_along_dim(last_position(mask)[:, None, None], dim=1))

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


def _inputs(ids: Ids) -> dict[str, Any]:
    """Return a model's inputs for ids with no padding. Given no mask, it would search them for packed texts itself."""
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


@contextmanager
def _without_queries_and_keys(blocks: nn.Module) -> Iterator[None]:
    """Skip the layers for queries and keys in these blocks: a text of one token attends to itself whatever they are."""
    with ExitStack() as skipped:
        for name, module in blocks.named_modules():
            if name.rpartition(".")[2] in QUERIES_AND_KEYS and isinstance(module, nn.Linear):
                skipped.enter_context(replaced(module, "forward", partial(_zeros, module.out_features)))
            elif hasattr(module, "value_proj"):  # DeBERTa would copy all its relative positions for each text
                skipped.enter_context(replaced(module, "forward", partial(_values_only, module)))
        yield


def _zeros(width: int, states: States) -> States:
    return states.new_zeros(*states.shape[:-1], width)


def _values_only(attention: Any, states: States, *_: Any, **__: Any) -> tuple[States, None]:
    return attention.value_proj(states), None


def _restore_sparse_attention(trunk: Any, length: int) -> None:
    """Undo what BigBird does to itself: after one short text, it would give all long ones full attention."""
    config = trunk.config
    if getattr(config, "attention_type", None) == "block_sparse":
        owner = trunk.encoder if config.is_encoder_decoder else trunk
        if length > (5 + 2 * config.num_random_blocks) * config.block_size:
            owner.set_attention_type("block_sparse")
