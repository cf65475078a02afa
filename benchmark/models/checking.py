"""The check at load: compare our ways of running a model with its *reference*, and switch off those that disagree.

The reference is the tokenizer's own call and the model's own `forward`, on one text at a time.

Half precision rounds by as much as a fault of a few percent would change. So such a model is checked twice: first as it
computes in float32 on the same weights, which shows small faults, and then as it will run, which shows those of the
precision itself, such as an overflow in the padding.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from benchmark.errors import InapplicableError, UserError, describe, is_out_of_memory
from benchmark.models.activations import Indices, Logits
from benchmark.models.attention import Attention
from benchmark.models.classifier_config import ClassifierConfig
from benchmark.models.hooked import BASIC_FAST_PATHS, FAST_PATHS, HookedModel, Reading, States
from benchmark.models.hooks import evaluating, on_input
from benchmark.models.relevance import CP_LRP, propagating, without_offsets
from benchmark.models.tokens import Batch, Mask, Tokenized
from benchmark.models.widening import widened
from benchmark.runtime.batching import Rows
from benchmark.runtime.contexts import replaced, tf32

VERSION = 3
# The largest difference that rounding explains, as a share of the largest value.
TOLERANCE = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 6e-2}
ENTRY_TOLERANCE = {torch.float32: 1e-3, torch.float16: 5e-2, torch.bfloat16: 0.3}  # for vectors and gradients
OFFSET_ROUNDING = 2e-5  # of the logits' common offset, which changes no probability but costs digits
# Some models magnify rounding, Pythia a thousandfold. We measure that by adding noise of this relative size,
NOISE = 2e-6  # or in half precision of one step,
NOISE_MARGIN = 4  # and allow this many times its effect, since it is only one draw
MOST_WIDENED_TOKENS = 8192  # a longer text is checked in half precision alone, for the sake of time and memory
# The rows of a check: those of `pick_check_texts`, and last a copy of the short one with two tokens removed.
LONGEST, SHORTEST, SHORT = 0, 1, 2


@dataclass
class Check:
    """What the comparison of a model with its reference has shown. A result stores it under these field names."""

    offers: list[str] = field(default_factory=list)
    """The needs that were checked and met."""
    lacking: dict[str, str] = field(default_factory=dict)
    """The reason for each need that is not met."""
    shortcuts: list[str] = field(default_factory=list)
    """The fast paths that have agreed with the reference."""
    switched_off: dict[str, str] = field(default_factory=dict)
    """The reason for each fast path that is off."""
    largest_difference: float = 0.0
    """In a logit, with the fast paths that stay on."""
    largest_gradient_difference: float | None = None
    """As a share of the largest entry."""
    by_embeddings: bool = False
    """Whether gradients are taken at the word embeddings, because some of the text bypasses the first block."""
    layer: int | None = None
    """Where activations were last checked."""
    notes: list[str] = field(default_factory=list)
    """Warnings for the user."""

    def forget_activations(self, layer: int | None) -> None:
        """Drop the outcome for activations, which are to be checked again at `layer`."""
        self.layer = layer
        self.offers = [need for need in self.offers if need != "activations"]
        self.lacking.pop("activations", None)


class Checkable(Protocol):
    """What the checker uses of a `Classifier`, whose docstrings explain these."""

    config: ClassifierConfig
    backbone: HookedModel
    check: Check
    device: torch.device
    dtype: torch.dtype

    def tokenize(self, texts: Sequence[str]) -> Tokenized: ...
    def encode(self, text: str) -> dict[str, Tensor]: ...
    def reference(self, inputs: dict[str, Tensor]) -> Logits: ...
    def run(self, batch: Batch, layer: int | None = None, *, with_context: bool = False) -> Reading: ...
    def first_states(self, batch: Batch) -> States: ...
    def from_first_states(self, states: States, mask: Mask) -> Logits: ...
    def attention(self, batch: Batch) -> tuple[list[Attention], Indices, Logits]: ...
    def autocast(self) -> torch.autocast: ...


class Difference(NamedTuple):
    """How far `what` lies from the reference, and how far rounding may explain."""

    what: str
    size: float
    allowed: float


class Checker:
    """Checks one need of a classifier on the `texts` from `pick_check_texts`, and writes to its `check`.

    Each `_check_...` method returns why the need is not met, or None if it is.
    """

    def __init__(self, classifier: Checkable, texts: Sequence[str]) -> None:
        self.classifier = classifier
        self.texts = texts
        self.model = classifier.backbone
        self.check = classifier.check
        self.tolerance = TOLERANCE[classifier.dtype]
        self.is_short_of_memory = False

    def run(self, need: str, layer: int | None = None) -> None:
        """Record whether the model offers `need`, for activations at `layer`. Raise if even `removal` fails."""
        self.check.offers.append(need)  # for now, or the classifier would ask for this check again during it
        try:
            with (
                evaluating(self.model),
                replaced(self.model, "shared_start", None),  # the first of a loop's batches may be what asks
                torch.inference_mode(False),
                torch.no_grad(),
                tf32(False),
            ):
                fault = self._fault_in_float32(need, layer) or self._fault(need, layer)
        finally:
            self.check.offers.remove(need)
        if not fault:
            self.check.offers.append(need)
        elif need == "removal":
            raise InapplicableError(
                f"{type(self.model.model).__name__} does not run on ids as its tokenizer would call it: {fault}. "
                + advice_for(self.classifier.dtype)
            )
        else:
            self.check.lacking[need] = fault

    def _fault(self, need: str, layer: int | None) -> str | None:
        """Return why `need` is not met. If memory runs out, try again with no second row beside the longest text."""
        steps: dict[str, Callable[[], str | None]] = {
            "removal": self._check_removal,
            "gradients": self._check_gradients,
            "relevance": self._check_relevance,
            "attention": self._check_attention,
            "activations": partial(self._check_activations, layer),
        }
        try:
            return steps[need]()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        self.is_short_of_memory = True
        return steps[need]()  # outside the handler, whose traceback keeps the failed batch alive

    def _fault_in_float32(self, need: str, layer: int | None) -> str | None:
        """As `_fault`, while a half-precision model computes in float32. Leave a note if it cannot."""
        if self.classifier.dtype == torch.float32:
            return None
        texts = list(self.texts)
        if self._rows.lengths[LONGEST] > MOST_WIDENED_TOKENS:
            texts[LONGEST] = texts[SHORT]
        with widened(self.model), replaced(self.classifier, "dtype", torch.float32):
            checker = Checker(self.classifier, texts)
            try:
                _ = checker._logits  # within `_fault`, a failure of the reference would count against our code
                return checker._fault(need, layer)
            except UserError:
                raise
            except Exception as error:  # lack of memory, or a kernel that takes half precision alone
                cause = "lack of memory" if is_out_of_memory(error) else _as_fault(error)
        note = f"the fast paths were checked only to the rounding of half precision, since float32 failed ({cause})."
        if note not in self.check.notes:
            self.check.notes.append(note)
        return None

    def _check_removal(self) -> str | None:
        classifier, model = self.classifier, self.model

        def differences() -> Iterator[Difference]:
            for rows, batch in self._batches():
                yield self._logit_difference(classifier.run(batch).logits, self._logits[rows])
            if model.causal and model.packs:
                yield after_a_shared_start()

        def after_a_shared_start() -> Difference:
            pair, found = [SHORT, len(self._rows) - 1], {}

            def process(rows: Rows) -> None:
                row = pair[rows[0]]
                found[row] = classifier.run(self._rows.batch([row], classifier.device)).logits

            model.in_batches([self._rows.ids[row] for row in pair], 1, process, added=classifier.config.prompt_length)
            return self._logit_difference(torch.cat([found[row] for row in pair]), self._logits[pair])

        if "packing" in model.fast_paths and not model.packs:
            self._switch_off("packing", "the model holds hooks or patches, which expect whole texts")
        fault = self._keep_agreeing_paths(differences, unused={"tail"})
        if "packing" in model.fast_paths and "batching" not in model.fast_paths:
            self._switch_off("packing", "it needs batching")
        return fault

    def _check_gradients(self) -> str | None:
        classifier, model = self.classifier, self.model

        def differences() -> Iterator[Difference]:
            rows, batch = next(self._batches(short_only=True))
            with torch.enable_grad():
                states = classifier.first_states(batch).detach().requires_grad_()
                logits = classifier.from_first_states(states, batch.mask)
                (gradients,) = torch.autograd.grad(logits[:, 0].sum(), states)
            yield self._logit_difference(logits.detach(), self._logits[rows])
            for gradient, mask, row in zip(gradients, batch.mask, rows, strict=True):
                expected = reference_gradient(row, model.first_layer)[: int(mask.sum())]
                yield self._entry_difference("gradients", gradient[mask], expected)

        @cache
        def reference_gradient(row: int, layer: int) -> Tensor:
            leaves: list[Tensor] = []

            def as_leaf(states: Tensor) -> Tensor:
                leaves.append(states.detach().requires_grad_())
                return leaves[-1].clone()

            with torch.enable_grad(), model.editing(layer, as_leaf):
                (gradient,) = torch.autograd.grad(classifier.reference(self._inputs[row])[0, 0], leaves[0])
            return gradient.flatten(0, 1)[classifier.config.prompt_length :]

        if model.config.is_encoder_decoder:
            return "an encoder-decoder reads a text twice, so a token has no single state to take a gradient by"
        fault = self._keep_agreeing_paths(differences, unused={"tail"})
        if fault and model.first_layer == 0 and not classifier.config.prompt_length:
            model.by_embeddings = True  # some of the text may bypass the first block
            fault = self._keep_agreeing_paths(differences, unused={"tail"})
            model.by_embeddings = self.check.by_embeddings = not fault
        return f"this model gives other results when it is run from its first states ({fault})" if fault else None

    def _check_relevance(self) -> str | None:
        """Test the sum rule: with no biases, CP-LRP's scores add up to the logit if the rules cover every operation."""
        model = self.model
        batch = self._rows.batch([SHORT], self.classifier.device)
        try:
            with without_offsets(model.model), self.classifier.autocast():
                states = model.first_states(batch).requires_grad_()
                with torch.enable_grad(), propagating(model, CP_LRP):
                    logit = model.from_first_states(states, batch.mask)[0, 0]
                scores = (torch.autograd.grad(logit, states)[0].double() * states).sum(dim=2)
        except Exception as error:
            return f"the rules of relevance propagation fail on this model ({_as_fault(error)})"
        gap = float((scores.sum() - logit).abs() / scores.abs().sum())
        if gap <= self.tolerance:
            return None
        return (
            "this model has operations that the rules of relevance propagation do not cover: with no biases, "
            f"the scores miss the logit by {gap:.2g} of their size, where rounding explains {self.tolerance:.2g}"
        )

    def _check_attention(self) -> str | None:
        no_map = "this model does not have one attention map over its tokens in each block"
        if not len(self.model.blocks):
            return no_map
        try:
            rows, batch = next(self._batches(short_only=True))
            weights, _, logits = self.classifier.attention(batch)
        except Exception as error:
            return _as_fault(error)
        tokens = batch.mask.shape[1] + self.classifier.config.prompt_length
        if any(maps.shape[2:] != (tokens, tokens) for maps in weights):
            return no_map
        _, size, allowed = self._logit_difference(logits, self._logits[rows])
        if size > allowed:
            with self._adding_noise():
                noisy = self.classifier.run(batch).logits
                allowed += NOISE_MARGIN * self._logit_difference(noisy, self._logits[rows]).size
        if size > allowed:
            return (
                f"the only kernel that gives this model's attention weights computes another model: a logit moves by "
                f"{size:.2g}, where rounding explains {allowed:.2g}"
            )
        return None

    def _check_activations(self, asked_layer: int | None) -> str | None:
        classifier, model = self.classifier, self.model
        blocks = len(model.blocks)
        layer = asked_layer or blocks

        def differences() -> Iterator[Difference]:
            for rows, batch in self._batches():
                hidden, _, context = classifier.run(batch, layer, with_context=layer < blocks)
                yield self._entry_difference("vectors", hidden, torch.cat([reference_vector(row) for row in rows]))
                with classifier.autocast():
                    alone = model.isolated(hidden, layer)
                    with replaced(model, "fast_paths", model.fast_paths - {"tail"}):
                        by_forward = model.isolated(hidden, layer)
                    yield self._logit_difference(alone, by_forward, "the isolated tail's logits")
                    logits = model.in_context(hidden, context.padded_left(), layer) if context else alone
                yield self._logit_difference(logits, self._logits[rows], "the tail's logits")
            if layer < blocks and model.packs:  # a pass that gives a context is not packed
                hidden = classifier.run(batch, layer).hidden
                yield self._entry_difference("vectors", hidden, torch.cat([reference_vector(row) for row in rows]))

        @cache
        def reference_vector(row: int) -> Tensor:
            with model.recording_states(layer) as seen:
                classifier.reference(self._inputs[row])
            length = int(self._rows.batch([row], seen[0].device).mask.sum())
            states = seen[0][:, : length + classifier.config.prompt_length]
            return model.vector(states, torch.ones_like(states[..., 0], dtype=torch.bool))

        if not blocks:
            return "this model has no list of transformer layers that pass on a state for each token"
        fault = self._keep_agreeing_paths(differences, unused=set())
        if not fault:
            return None
        return (
            f"this model gives other results when it is run from layer {layer} ({fault}); another model.layer may work"
        )

    def _keep_agreeing_paths(self, differences: Callable[[], Iterator[Difference]], unused: set[str]) -> str | None:
        """Switch off each fast path under which one of the `differences` is too large. Leave the `unused` ones be.

        Return what is wrong if the model differs from its reference even with all of them off.
        """
        model, check = self.model, self.check
        before = set(model.fast_paths)
        candidates = [name for name in FAST_PATHS if name in before - unused]
        plain: frozenset[str] = frozenset()
        measured: dict[frozenset[str], list[Difference]] = {}

        def measure(paths: frozenset[str]) -> list[Difference]:
            model.fast_paths = (before & unused) | paths
            with model.frozen_weights():
                return list(differences())

        @cache
        def effects_of_noise() -> list[Difference]:
            with self._adding_noise():
                return measure(plain)

        @cache
        def fault_with(paths: frozenset[str]) -> str | None:
            try:
                measured[paths] = measure(paths)
                for what, size, allowed in measured[paths]:
                    if paths and not size <= allowed and not fault_with(plain):  # `not <=` also catches NaN
                        allowed += NOISE_MARGIN * max(other.size for other in effects_of_noise() if other.what == what)
                    if not size <= allowed:
                        return f"{what} differ by {size:.2g}, where rounding explains {allowed:.2g}"
            except Exception as error:
                return _as_fault(error)
            return None

        try:
            # The paths mostly agree, so they are first tried together: those that every model has, and then all.
            kept = frozenset(candidates) & set(BASIC_FAST_PATHS)
            if fault_with(kept):
                if fault := fault_with(plain):
                    return fault
                kept = plain
            elif not fault_with(frozenset(candidates)):
                kept = frozenset(candidates)
            for name in [name for name in candidates if name not in kept]:
                if fault := fault_with(kept | {name}):
                    self._switch_off(name, fault)
                else:
                    kept |= {name}
        finally:
            model.fast_paths = before - check.switched_off.keys()

        check.shortcuts += [name for name in candidates if name in kept and name not in check.shortcuts]
        in_logits = [size for what, size, _ in measured[kept] if "logits" in what]
        check.largest_difference = max([check.largest_difference, *in_logits])
        in_gradients = [size for what, size, _ in measured[kept] if what == "gradients"]
        if in_gradients:
            check.largest_gradient_difference = max(in_gradients)
        return None

    def _switch_off(self, fast_path: str, reason: str) -> None:
        self.model.fast_paths.discard(fast_path)
        self.check.switched_off[fast_path] = reason
        self.check.shortcuts = [other for other in self.check.shortcuts if other != fast_path]

    @contextmanager
    def _adding_noise(self) -> Iterator[None]:
        """Move each block's input up or down in its last digits, to show how far the model magnifies rounding."""
        dtype = self.classifier.dtype
        share = NOISE if dtype == torch.float32 else torch.finfo(dtype).eps

        def add_noise(states: Tensor) -> Tensor:
            signs = torch.arange(states.numel(), device=states.device).view(states.shape).sin().sign()
            return states * (1 + share * signs).to(states.dtype)

        with ExitStack() as hooks:
            for block in self.model.blocks:
                hooks.enter_context(on_input(block, add_noise))
            yield

    def _logit_difference(self, found: Logits, expected: Logits, what: str = "logits") -> Difference:
        """Return the largest gap in a logit. What is allowed grows with the logits' spread, and their size."""
        logits = torch.cat([self._logits, expected]).nan_to_num(0, 0, 0)
        spread = (logits - logits.mean(dim=1, keepdim=True)).abs().max()
        rounding = OFFSET_ROUNDING * self.tolerance / TOLERANCE[torch.float32] * logits.abs().max()
        return Difference(what, _largest_gap(found, expected), float(self.tolerance * spread + rounding))

    def _entry_difference(self, what: str, found: Tensor, expected: Tensor) -> Difference:
        """Return the largest gap in an entry, as a share of the largest entry."""
        largest = float(expected.nan_to_num(0, 0, 0).abs().max())
        return Difference(what, _largest_gap(found, expected) / (largest or 1), ENTRY_TOLERANCE[self.classifier.dtype])

    def _batches(self, *, short_only: bool = False) -> Iterator[tuple[list[int], Batch]]:
        """Yield two rows at a time, with their batch: unequal ones, which need padding, and a text with its copy."""
        first = [SHORTEST, SHORT] if short_only else [LONGEST, SHORTEST]
        pairs = [first[:1] if self.is_short_of_memory else first]
        if not short_only:
            edited = len(self._rows) - 1
            pairs += [[SHORT, edited], [edited - 1, SHORTEST]]
        return ((rows, self._rows.batch(rows, self.classifier.device)) for rows in pairs)

    @cached_property
    def _rows(self) -> Tokenized:
        """The texts, and then the short one with two tokens replaced by padding, as removal methods edit it."""
        rows = self.classifier.tokenize(self.texts).select([*range(len(self.texts)), SHORT])
        return replace(rows, ids=[*rows.ids[:-1], rows.ids[-1].index_fill(0, _edited_positions(rows), rows.pad_id)])

    @cached_property
    def _inputs(self) -> list[dict[str, Tensor]]:
        """The same rows, as the reference takes them."""
        inputs = [self.classifier.encode(text) for text in self.texts]
        ids = inputs[SHORT]["input_ids"]
        edited = ids.index_fill(1, _edited_positions(self._rows).to(ids), self._rows.pad_id)
        return [*inputs, inputs[SHORT] | {"input_ids": edited}]

    @cached_property
    def _logits(self) -> Logits:
        """The reference's logits for each row."""
        return torch.cat([self.classifier.reference(inputs) for inputs in self._inputs])


def pick_check_texts(texts: Sequence[str], special_tokens: Sequence[str]) -> list[str]:
    """Return the longest text, the shortest, a short one, and one that spells a special token if there is any."""
    ordered = sorted(texts, key=len)
    picked = [ordered[-1], ordered[0], ordered[len(ordered) // 4]]
    with_special_token = next((text for text in ordered if any(token in text for token in special_tokens)), None)
    return [*picked, with_special_token] if with_special_token else picked


def advice_for(dtype: torch.dtype) -> str:
    """Return what a user can do about a model that does not run in this precision."""
    if dtype != torch.float32:
        return "Try model.precision=float32."
    return (
        "Check its config.json. If it takes further inputs, wrap it in a class that needs only ids, token types and a "
        "mask, and save that with register_for_auto_class()."
    )


def _edited_positions(rows: Tokenized) -> Tensor:
    """Return the middle and the last content position of the last row."""
    positions = rows.content[-1].nonzero()[:, 0]
    return positions[[len(positions) // 2, -1]] if len(positions) else positions


def _largest_gap(found: Tensor, expected: Tensor) -> float:
    """Return the largest absolute difference. Skip overflows of the reference: the stage that meets them says so."""
    if found.shape != expected.shape:
        return torch.inf
    return float((found.float() - expected.float()).abs().where(expected.isfinite(), 0).max())


def _as_fault(error: Exception) -> str:
    """Return an error of the model's code as the reason why a check fails. Raise lack of memory and bad settings."""
    if is_out_of_memory(error) or (isinstance(error, UserError) and not isinstance(error, InapplicableError)):
        raise error
    return f"{describe(error):.200}".rstrip(".")
