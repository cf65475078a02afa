"""A case: one input with its prediction, from which the searches for token sets and their metrics remove tokens."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from benchmark.errors import require
from benchmark.models.activations import Logits
from benchmark.models.attention import recording_values
from benchmark.models.removal import Inputs

Maps = Float[np.ndarray, "map query key"]
Head = int | str  # a head's number, "mean" or "all"
Positions = tuple[int, ...]
LARGEST_KEPT_ATTENTION = 128 * 128  # weights; more would fill the memory over many inputs

_cases: WeakKeyDictionary[Any, list["Case"]] = WeakKeyDictionary()


def cases_of(subject: Any) -> list["Case"]:
    """Return a subject's cases. A method, its controls and the evaluator get the same ones, and so share outcomes."""
    if subject not in _cases:
        _cases[subject] = subject.cases()
    return _cases[subject]


def text_cases(inputs: Inputs, logits: Logits | None = None) -> list["Case"]:
    """Return a case for each text. The `logits` of the intact texts are computed, unless they are given."""
    logits = inputs.logits() if logits is None else logits
    cases = [Case(inputs.select([row]), int(text_logits.argmax())) for row, text_logits in enumerate(logits)]
    for case, text_logits in zip(cases, logits, strict=True):
        case._outcomes[None] = {(): case._to_outcomes(text_logits[None])[0]}  # what `intact` looks up
    return cases


def require_in_model(layer: int | None, head: Head, blocks: int, heads: int) -> None:
    """Raise unless `method.layer` and `method.head` exist in a model with so many `blocks` and `heads`."""
    require(layer is None or 1 <= layer <= blocks, f"method.layer must be from 1 to {blocks} for this model.")
    require(head in ("mean", "all", *range(heads)), f"method.head must be mean, all, or from 0 to {heads - 1} here.")


class Outcome(NamedTuple):
    """What the model predicts once some tokens are removed."""

    prediction: int
    gap: float
    """The logit of the original prediction minus the best other one: negative once it has flipped."""
    probability: float
    """The probability of the original prediction."""


class Case:
    """One text and its classifier. It remembers the outcome of every removal.

    A `removal` says how tokens are removed: `pad`, `mask` or `delete`. A `layer` counts from 1, and None is the last.
    """

    target: int
    """The position from which the prediction is read."""
    removable: Positions
    """The positions of the text's own tokens, without special tokens, the prompt and the target."""

    def __init__(self, inputs: Inputs, prediction: int) -> None:
        self.inputs = inputs.titled(None)
        self.prediction = prediction
        self.model = inputs.engine.classifier
        self.ids: list[int] = inputs.texts.ids[0].tolist()
        read = int(inputs.texts.batch([0], torch.device("cpu")).mask.sum())  # a head may pass over closing padding
        self.target = read - 1 if self.reads_last else 0
        content = np.flatnonzero(inputs.texts.content[0][:read]).tolist()
        self.removable = tuple(position for position in content if position != self.target)
        self._outcomes: dict[int | None, dict[Positions, Outcome]] = {}  # by the id that replaces a token
        self._attention: dict[tuple[int, Head], Maps] = {}
        self._distort: Callable[[Maps], Maps] = lambda maps: maps

    @property
    def config(self) -> Any:
        """The model's Hugging Face config."""
        return self.model.backbone.config

    @property
    def causal(self) -> bool:
        """Whether a token attends only to those before it."""
        return self.model.backbone.causal

    @property
    def reads_last(self) -> bool:
        """Whether the prediction is read from the last token, and not from the first."""
        return self.model.backbone.position == "last"

    @property
    def tokens(self) -> list[str]:
        """The tokens as the tokenizer spells them."""
        return self.model.tokenizer.convert_ids_to_tokens(self.ids)

    @property
    def labels(self) -> list[str]:
        """The tokens as a reader knows them, without the tokenizer's spelling of spaces."""
        return [self.model.tokenizer.decode([token]).strip() or "␣" for token in self.ids]

    @property
    def class_names(self) -> Sequence[str]:
        return self.model.config.class_names

    def removal(self, name: str) -> str:
        """Return the name of the removal that this model gets: `delete` where it has no blank token of that name."""
        name = "pad" if name == "auto" else name
        return "delete" if self.replacement(name) is None else name

    def replacement(self, removal: str) -> int | None:
        """Return the id that replaces a removed token, or None if it is deleted."""
        return self.inputs.engine.replacement(removal)

    def logits(self, sets: Sequence[Positions], removal: str) -> Logits:
        """Return the model's logits with each set of positions removed."""
        removed = np.zeros((len(sets), len(self.ids)), dtype=bool)
        for row, positions in zip(removed, sets, strict=True):
            row[list(positions)] = True
        (logits,) = self.inputs.perturbed([removed], self.replacement(removal))
        return logits

    def run(self, sets: Sequence[Positions], removal: str) -> list[Outcome]:
        """Return the outcome of removing each set, computed afresh."""
        return self._to_outcomes(self.logits(sets, removal))

    def outcomes(self, sets: Sequence[Positions], removal: str) -> list[Outcome]:
        """Return the outcome of removing each set. The model runs only for sets that are new."""
        known = self._outcomes.setdefault(self.replacement(removal), {})
        new = [positions for positions in sets if positions not in known]
        if new:
            known.update(zip(new, self.run(new, removal), strict=True))
        return [known[positions] for positions in sets]

    @property
    def intact(self) -> Outcome:
        """The outcome with nothing removed."""
        return self.outcomes([()], "delete")[0]

    def attention(self, layer: int | None, head: Head) -> Maps:
        """Return one attention map, or one for each head if `head` is `all`. A soft prompt's positions come last."""
        block = self._block(layer, head)
        maps = self._attention.get((block, head))
        if maps is None:
            with torch.no_grad():
                weights = self._weights(block)
            self.inputs.require_finite(weights[None], [0], "attention weights")
            maps = self._of_head(weights.double().cpu().numpy(), head, lambda heads: heads.mean(axis=0))
            maps = np.roll(maps, len(self.ids) - maps.shape[1], axis=(1, 2))
            if maps.size <= LARGEST_KEPT_ATTENTION:
                self._attention[block, head] = maps
        return self._distort(maps)

    @torch.no_grad()
    def values(self, layer: int | None, head: Head) -> Float[np.ndarray, "map token channel"]:
        """Return the vectors that each map of `attention` mixes; for the mean, those of all heads side by side."""
        values = self._of_head(self._values(self._block(layer, head)).double().cpu().numpy(), head, np.hstack)
        return np.roll(values, len(self.ids) - values.shape[1], axis=1)

    def recovered_share(self) -> float:
        """Return the share of last-layer outputs that predict their own input. A classifier predicts no tokens."""
        return np.nan

    def generator(self, seed: int) -> np.random.Generator:
        """Return random numbers that depend on the input, but not on which others are explained."""
        return np.random.default_rng([seed, *self.ids])

    def with_attention(self, distort: Callable[[Maps], Maps]) -> Self:
        """Return the same case, whose `attention` passes through `distort`."""
        other = copy.copy(self)
        other._distort = distort
        return other

    def with_token(self, position: int, token: int) -> Self:
        """Return the input with one token swapped. Its `prediction` is still this one's: check `intact`."""
        ids = self.inputs.texts.ids[0].clone()
        ids[position] = token
        other = copy.copy(self)
        Case.__init__(other, replace(self.inputs, texts=replace(self.inputs.texts, ids=[ids])), self.prediction)
        return other

    def _to_outcomes(self, logits: Logits) -> list[Outcome]:
        others = logits.index_fill(1, torch.tensor(self.prediction), -torch.inf)
        gaps = logits[:, self.prediction] - others.amax(dim=1)
        probabilities = logits.softmax(dim=1)[:, self.prediction]
        return list(map(Outcome, logits.argmax(dim=1).tolist(), gaps.tolist(), probabilities.tolist()))

    def _weights(self, block: int) -> Float[Tensor, "head query key"]:
        batch = self.inputs.texts.batch(np.arange(1), self.model.device)
        return self.model.attention(batch).weights[block][0]

    def _values(self, block: int) -> Float[Tensor, "head token channel"]:
        with recording_values() as values_of:
            weights = self._weights(block)
        return values_of(weights)

    def _block(self, layer: int | None, head: Head) -> int:
        """Return the index of a layer's block. Raise if the model lacks that layer or head."""
        require_in_model(layer, head, self.config.num_hidden_layers, self.config.num_attention_heads)
        return (layer or self.config.num_hidden_layers) - 1

    def _of_head(self, heads: np.ndarray, head: Head, merge: Callable[[Any], np.ndarray]) -> np.ndarray:
        """Select along the first axis, which stays: one head, all of them, or for `mean` what `merge` makes of them."""
        if isinstance(head, str):
            return heads if head == "all" else merge(heads)[None]
        return heads[head, None]
