"""Hold all that we do to a model against the reference: its own tokenizer call and `forward`, a text at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from benchmark.errors import InapplicableError, UserError, describe, is_out_of_memory
from benchmark.models.anatomy import on_input
from benchmark.models.hooked import HookedModel
from benchmark.models.patches import evaluating
from benchmark.models.prefix import SHORTEST, shared_start
from benchmark.models.relevance import CP_LRP, propagating, without_offsets
from benchmark.models.tokens import Batch, Tokenized
from benchmark.runtime.cards import tf32
from benchmark.runtime.device import replaced
from benchmark.runtime.onednn import frozen_weights, prefers_onednn

if TYPE_CHECKING:
    from benchmark.models.classifier import TextClassifier

VERSION = 2
# The largest difference that rounding explains, as a share of the largest value.
TOLERANCE = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 6e-2}
ENTRY_TOLERANCE = {torch.float32: 1e-3, torch.float16: 5e-2, torch.bfloat16: 0.3}  # for vectors and gradients
NUDGE = 2e-6  # a few roundings of float32. Pythia magnifies them a thousandfold, which is no shortcut's fault
SPARE = 4  # one nudge is only one draw of that noise
OFFSET_ROUNDING = 2e-5  # of the logits' common offset, which changes no probability but costs digits


@dataclass
class Check:
    """What a model's comparison with its reference has shown. A result stores it."""

    offers: list[str] = field(default_factory=list)
    """The needs that were checked and met."""
    lacking: dict[str, str] = field(default_factory=dict)
    shortcuts: list[str] = field(default_factory=list)
    switched_off: dict[str, str] = field(default_factory=dict)
    largest_difference: float = 0.0
    """In a logit, with the shortcuts that stay on."""
    largest_gradient_difference: float | None = None
    """As a share of the largest entry."""
    by_embeddings: bool = False
    """Whether gradients are taken at the word embeddings, as some of the text goes round the first block."""
    layer: int | None = None
    """Where activations were last checked."""
    notes: list[str] = field(default_factory=list)


class Difference(NamedTuple):
    what: str
    size: float
    allowed: float


class Checker:
    """Compares on a few of `texts`. It switches off the shortcuts that disagree, and writes to the model's `check`."""

    def __init__(self, classifier: TextClassifier, texts: Sequence[str]) -> None:
        self.classifier, self.model, self.check, self.texts = classifier, classifier.backbone, classifier.check, texts
        self.tolerance = TOLERANCE[classifier.dtype]
        self.pads_longest = True
        """Whether memory allows a second row beside the longest text."""

    def run(self, need: str, layer: int | None = None) -> None:
        """Find out whether the model offers `need`; activations are read at `layer`."""
        steps = {"removal": self._removal, "gradients": self._gradients, "attention": self._attention}
        steps |= {"relevance": self._relevance, "activations": partial(self._activations, layer)}
        with evaluating(self.classifier), torch.inference_mode(False), torch.no_grad(), tf32(False):
            try:
                fault = steps[need]()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                self.pads_longest = False
            if not self.pads_longest:  # outside the handler, whose traceback keeps the failed batch alive
                fault = steps[need]()
        if fault and need == "removal":
            raise InapplicableError(
                f"{type(self.model.model).__name__} does not run on ids as its tokenizer would call it: {fault}. "
                + cure_for(self.classifier.dtype)
            )
        if fault:
            self.check.lacking[need] = fault

    def _removal(self) -> str | None:
        def differences() -> Iterator[Difference]:
            for rows, batch in self._batches():
                yield self._in_logits(self.classifier(batch), self._logits[rows])
            if shared_start(self._rows) >= SHORTEST:
                rows, batch = next(self._batches())
                with replaced(self.model, "prefix", self.classifier.prefix_of(self._rows)):
                    yield self._in_logits(self.classifier(batch), self._logits[rows], "logits after a cached prompt")

        if not prefers_onednn(self.classifier.device):
            self.model.shortcuts.discard("onednn")
        if "packing" in self.model.shortcuts and not self.model._packs:
            self._switch_off("packing", "the model holds hooks, patches or modules that it would pass over")
        return self._sift(differences, exempt="tail")

    def _gradients(self) -> str | None:
        def differences() -> Iterator[Difference]:
            rows, batch = next(self._batches(shortest=True))
            with torch.enable_grad():
                states = self.classifier.first_states(batch).detach().requires_grad_()
                logits = self.classifier.from_first_states(states, batch.mask)
                (found,) = torch.autograd.grad(logits[:, 0].sum(), states)
            yield self._in_logits(logits.detach(), self._logits[rows])
            for gradient, mask, row in zip(found, batch.mask, rows, strict=True):
                expected = reference_gradient(row, self.model.entry)[: int(mask.sum())]
                yield self._relative("gradients", gradient[mask], expected)

        def reference_gradient(row: int, entry: int) -> Tensor:
            leaves: list[Tensor] = []

            def as_leaf(states: Tensor) -> Tensor:
                leaves.append(states.detach().requires_grad_())
                return leaves[-1].clone()

            if (row, entry) not in known:
                with torch.enable_grad(), self.model.tap(entry, as_leaf):
                    (gradient,) = torch.autograd.grad(self.classifier.reference(self._inputs[row])[0, 0], leaves[0])
                known[row, entry] = gradient.flatten(0, 1)[self.classifier.blueprint.prompt_length :]
            return known[row, entry]

        known: dict[tuple[int, int], Tensor] = {}
        if self.model.config.is_encoder_decoder:
            return "an encoder-decoder reads a text twice, so a token has no one state to take a gradient by"
        fault = self._sift(differences, exempt="tail")
        if (
            fault and self.model.entry == 0 and self.classifier.soft_prompt is None
        ):  # some of the text goes round block 0
            self.model.by_embeddings = True
            fault = self._sift(differences, exempt="tail")
            self.model.by_embeddings = self.check.by_embeddings = not fault
        return fault and f"this model does not run as itself from its first states ({fault})"

    def _relevance(self) -> str | None:
        """The sum rule: with no biases, CP-LRP's scores add up to the logit if the rules cover every operation."""
        classifier, model = self.classifier, self.model
        batch = self._rows.batch([2], classifier.device)
        try:
            with without_offsets(model.model), classifier.autocast():
                states = model.enter(batch).requires_grad_()
                with torch.enable_grad(), propagating(classifier, CP_LRP):
                    logit = model.from_first_states(states, batch.mask)[0, 0]
                scores = (torch.autograd.grad(logit, states)[0].double() * states).sum(dim=2)
        except Exception as error:
            return f"the rules of relevance propagation fail on this model ({_fault(error)})"
        if not (gap := float((scores.sum() - logit).abs() / scores.abs().sum())) <= self.tolerance:
            return (
                "this model has operations that the rules of relevance propagation do not cover: with no biases, "
                f"the scores miss the logit by {gap:.2g} of their size, where rounding explains {self.tolerance:.2g}"
            )
        return None

    def _attention(self) -> str | None:
        no_map = "this model has no one attention map over its tokens in each block"
        if not len(self.model.blocks):
            return no_map
        try:
            rows, batch = next(self._batches(shortest=True))
            weights, _, logits = self.classifier.attention(batch)
        except Exception as error:
            return _fault(error)
        tokens = batch.mask.shape[1] + self.classifier.blueprint.prompt_length
        if any(maps.shape[2:] != (tokens, tokens) for maps in weights):
            return no_map
        _, size, allowed = self._in_logits(logits, self._logits[rows])
        if size > allowed:
            with self._nudging(max(NUDGE, torch.finfo(self.classifier.dtype).eps)):
                allowed += SPARE * self._in_logits(self.classifier(batch), self._logits[rows]).size
        if size > allowed:
            return (
                f"the only kernel that gives this model's attention weights computes another model: a logit moves by "
                f"{size:.2g}, where rounding explains {allowed:.2g}"
            )
        return None

    def _activations(self, layer: int | None) -> str | None:
        def differences() -> Iterator[Difference]:
            for rows, batch in self._batches():
                hidden, _, context = self.classifier.run(batch, at, with_context=at < blocks)
                yield self._relative("vectors", hidden, torch.cat([reference_vector(row) for row in rows]))
                with self.classifier.autocast():
                    alone = model.isolated(hidden, at)
                    yield self._in_logits(alone, HookedModel.isolated(model, hidden, at), "the isolated tail's logits")
                    logits = model.in_context(hidden, context.padded_left(), at) if context else alone
                yield self._in_logits(logits, self._logits[rows], "the tail's logits")

        def reference_vector(row: int) -> Tensor:
            if row not in known:
                with model.watch(at) as seen:
                    self.classifier.reference(self._inputs[row])
                length = int(self._rows.batch([row], seen[0].device).mask.sum())
                states = seen[0][:, : length + self.classifier.blueprint.prompt_length]
                known[row] = model.vector(states, torch.ones_like(states[..., 0], dtype=torch.bool))
            return known[row]

        model, blocks = self.model, len(self.model.blocks)
        known: dict[int, Tensor] = {}
        if not blocks:
            return "this model has no one list of blocks that pass on a state for each token"
        at = layer or blocks
        fault = self._sift(differences)
        return fault and f"this model does not run as itself from layer {at} ({fault}); another model.layer may work"

    def _sift(self, differences: Callable[[], Iterator[Difference]], exempt: str = "") -> str | None:
        """Keep the shortcuts that agree. Return what is wrong if the model disagrees with none of them on."""

        def measure(shortcuts: set[str]) -> list[Difference]:
            model.shortcuts = shortcuts | (before & {exempt})
            with frozen_weights(self.classifier.device):
                return list(differences())

        @cache
        def rounding() -> list[Difference]:
            with self._nudging(NUDGE):
                return measure(set())

        def fault(shortcuts: set[str]) -> str | None:
            try:
                found = measure(shortcuts)
                for index, (what, size, allowed) in enumerate(found):
                    if shortcuts and not size <= allowed:
                        allowed += SPARE * rounding()[index].size
                    if not size <= allowed:  # which NaN is not either
                        return f"{what} differ by {size:.2g}, where rounding explains {allowed:.2g}"
            except Exception as error:
                return _fault(error)
            agreed[:] = found
            return None

        model, check, before = self.model, self.check, set(self.model.shortcuts)
        names = [name for name in model.offered_shortcuts if name in before - {exempt}]
        agreed: list[Difference] = []
        try:
            if why := fault(set()):
                return why
            # Those of every model mostly agree, so they are first tried together.
            kept = set(names) & set(HookedModel.offered_shortcuts)
            kept = set() if kept and fault(kept) else kept
            for name in (name for name in names if name not in kept):
                if why := fault(kept | {name}):
                    self._switch_off(name, why)
                else:
                    kept.add(name)
        finally:
            model.shortcuts = before - check.switched_off.keys()
        check.shortcuts += [name for name in names if name in kept and name not in check.shortcuts]
        check.largest_difference = max(
            [check.largest_difference, *(size for what, size, _ in agreed if "logits" in what)]
        )
        if gradients := [size for what, size, _ in agreed if what == "gradients"]:
            check.largest_gradient_difference = max(gradients)
        return None

    @contextmanager
    def _nudging(self, share: float) -> Iterator[None]:
        """Move each block's input by this share of itself, to show how far the model magnifies rounding."""
        with ExitStack() as hooks:
            for block in self.model.blocks:
                hooks.enter_context(on_input(block, partial(_nudged, share=share)))
            yield

    def _switch_off(self, name: str, why: str) -> None:
        self.model.shortcuts.discard(name)
        self.check.switched_off[name] = why
        self.check.shortcuts = [other for other in self.check.shortcuts if other != name]

    def _in_logits(self, found: Tensor, expected: Tensor, what: str = "logits") -> Difference:
        sizes = torch.cat([self._logits, expected]).nan_to_num(0, 0, 0)
        spread = (sizes - sizes.mean(dim=1, keepdim=True)).abs().max()
        rounding = OFFSET_ROUNDING * self.tolerance / TOLERANCE[torch.float32] * sizes.abs().max()
        return Difference(what, _largest_gap(found, expected), float(self.tolerance * spread + rounding))

    def _relative(self, what: str, found: Tensor, expected: Tensor) -> Difference:
        largest = float(expected.nan_to_num(0, 0, 0).abs().max())
        return Difference(what, _largest_gap(found, expected) / (largest or 1), ENTRY_TOLERANCE[self.classifier.dtype])

    def _batches(self, *, shortest: bool = False) -> Iterator[tuple[list[int], Batch]]:
        """Yield two rows at a time: unequal ones, which need padding, and a text with its edited copy."""
        edited = len(self._rows) - 1
        first = [1, 2] if shortest else [0, 1]
        pairs = [first[: 1 + self.pads_longest], *([] if shortest else [[2, edited], [min(3, edited - 1), 1]])]
        return ((rows, self._rows.batch(rows, self.classifier.device)) for rows in pairs)

    @cached_property
    def _rows(self) -> Tokenized:
        """The texts, then the third with two tokens replaced by padding, as removal methods edit it."""
        rows = self.classifier.tokenize(self.texts).select([*range(len(self.texts)), 2])
        return replace(rows, ids=[*rows.ids[:-1], rows.ids[-1].index_fill(0, _edited(rows), rows.pad_id)])

    @cached_property
    def _inputs(self) -> list[dict[str, Tensor]]:
        inputs = [self.classifier.encode(text) for text in self.texts]
        ids = inputs[2]["input_ids"]
        return [*inputs, inputs[2] | {"input_ids": ids.index_fill(1, _edited(self._rows).to(ids), self._rows.pad_id)}]

    @cached_property
    def _logits(self) -> Tensor:
        return torch.cat([self.classifier.reference(inputs) for inputs in self._inputs])


def cure_for(dtype: torch.dtype) -> str:
    """Say what to do about a model that does not run."""
    if dtype != torch.float32:
        return "Try model.precision=float32."
    return (
        "Check its config.json. If it takes further inputs, wrap it in a class that needs only ids, token types and a "
        "mask, and save that with register_for_auto_class()."
    )


def telling_texts(texts: Sequence[str], special_tokens: Sequence[str]) -> list[str]:
    """Pick the longest text, the shortest, a short one, and any that holds a special token."""
    ordered = sorted(texts, key=len)
    marked = (text for text in ordered if any(token in text for token in special_tokens))
    return [ordered[-1], ordered[0], ordered[len(ordered) // 4], *filter(None, [next(marked, None)])]


def _edited(rows: Tokenized) -> Tensor:
    """Return the middle and the last content position of the last row."""
    positions = rows.content[-1].nonzero()[:, 0]
    return positions[[len(positions) // 2, -1]] if len(positions) else positions


def _nudged(states: Tensor, share: float) -> Tensor:
    signs = torch.arange(states.numel(), device=states.device).view(states.shape).sin().sign()
    return states * (1 + share * signs).to(states.dtype)


def _largest_gap(found: Tensor, expected: Tensor) -> float:
    """Where the reference itself overflows, the stage that meets the text says so."""
    if found.shape != expected.shape:
        return torch.inf
    return float((found.float() - expected.float()).abs().where(expected.isfinite(), 0).max())


def _fault(error: Exception) -> str:
    """Any error of a model's code shows that it cannot be run this way. Lack of memory and bad settings do not."""
    if is_out_of_memory(error) or (isinstance(error, UserError) and not isinstance(error, InapplicableError)):
        raise error
    return f"{describe(error):.200}".rstrip(".")
