"""One input with its prediction, as the searches for token sets and their metrics see it."""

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
from benchmark.models.mixing import recording_values
from benchmark.models.removal import Inputs
from benchmark.models.tokens import Batch

Maps = Float[np.ndarray, "map query key"]
Head = int | str
Positions = tuple[int, ...]
LARGEST_KEPT_ATTENTION = 128 * 128  # weights; more would fill the memory over many inputs

_cases: WeakKeyDictionary[Any, list["Case"]] = WeakKeyDictionary()


def cases_of(subject: Any) -> list["Case"]:
    """Return the inputs to explain. A method, its controls and the evaluator share them, and so all outcomes."""
    if subject not in _cases:
        _cases[subject] = subject.cases()
    return _cases[subject]


def text_cases(inputs: Inputs, logits: Logits | None = None) -> list["Case"]:
    """Give the `logits` of the intact texts if they are known."""
    logits = inputs.logits() if logits is None else logits
    cases = [Case(inputs.select([row]), int(text_logits.argmax())) for row, text_logits in enumerate(logits)]
    for case, text_logits in zip(cases, logits, strict=True):
        case._outcomes[None] = {(): case._read(text_logits[None])[0]}
    return cases


def require_in_model(layer: int | None, head: Head, blocks: int, heads: int) -> None:
    require(layer is None or 1 <= layer <= blocks, f"method.layer must be from 1 to {blocks} for this model.")
    require(head in ("mean", "all", *range(heads)), f"method.head must be mean, all, or from 0 to {heads - 1} here.")


class Outcome(NamedTuple):
    prediction: int
    gap: float
    """The logit of the original prediction less the best other one: negative once it has flipped."""
    probability: float
    """Of the original prediction."""


class Case:
    """A text and its classifier. It remembers the outcome of every removal."""

    def __init__(self, inputs: Inputs, prediction: int) -> None:
        self.inputs, self.prediction, self.model = inputs.titled(None), prediction, inputs.engine.classifier
        self.ids: list[int] = inputs.texts.ids[0].tolist()
        read = int(inputs.texts.batch([0], torch.device("cpu")).mask.sum())  # a head may pass over closing padding
        self.target = read - 1 if self.reads_last else 0
        content = np.flatnonzero(inputs.texts.content[0][:read]).tolist()
        self.removable = tuple(at for at in content if at != self.target)
        self._outcomes: dict[int | None, dict[Positions, Outcome]] = {}
        self._attention: dict[tuple[int, Head], Maps] = {}
        self._distort: Callable[[Maps], Maps] = lambda maps: maps

    @property
    def config(self) -> Any:
        return self.model.backbone.config

    @property
    def causal(self) -> bool:
        return self.model.backbone.causal

    @property
    def reads_last(self) -> bool:
        return self.model.backbone.position == "last"

    @property
    def tokens(self) -> list[str]:
        return self.model.tokenizer.convert_ids_to_tokens(self.ids)

    @property
    def labels(self) -> list[str]:
        """The tokens as a reader knows them, without the tokenizer's spelling of spaces."""
        return [self.model.tokenizer.decode([token]).strip() or "␣" for token in self.ids]

    @property
    def class_names(self) -> Sequence[str]:
        return self.model.blueprint.class_names

    def removal(self, name: str) -> str:
        """Return the name of the removal that this model gets: `delete` where it has no blank token of that name."""
        name = "pad" if name == "auto" else name
        return "delete" if self.replacement(name) is None else name

    def replacement(self, removal: str) -> int | None:
        return self.inputs.engine.replacement(removal)

    def logits(self, sets: Sequence[Positions], removal: str) -> Logits:
        """Run the model with each set removed."""
        removed = np.zeros((len(sets), len(self.ids)), dtype=bool)
        for row, positions in zip(removed, sets, strict=True):
            row[list(positions)] = True
        (logits,) = self.inputs.perturbed([removed], self.replacement(removal))
        return logits

    def run(self, sets: Sequence[Positions], removal: str) -> list[Outcome]:
        return self._read(self.logits(sets, removal))

    def outcomes(self, sets: Sequence[Positions], removal: str) -> list[Outcome]:
        """As `run`, for only the sets that are new."""
        known = self._outcomes.setdefault(self.replacement(removal), {})
        if new := [positions for positions in sets if positions not in known]:
            known.update(zip(new, self.run(new, removal), strict=True))
        return [known[positions] for positions in sets]

    @property
    def intact(self) -> Outcome:
        return self.outcomes([()], "delete")[0]

    def attention(self, layer: int | None, head: Head) -> Maps:
        """Return one map, or one for each head if `head` is `all`. A soft prompt's positions come last."""
        key = self._block(layer, head), head
        if (maps := self._attention.get(key)) is None:
            with torch.no_grad():
                weights = self._weights(key[0])
            self.inputs.require_finite(weights[None], [0], "attention weights")
            maps = self._of_head(weights.double().cpu().numpy(), head, lambda every: every.mean(axis=0))
            maps = np.roll(maps, len(self.ids) - maps.shape[1], axis=(1, 2))
            if maps.size <= LARGEST_KEPT_ATTENTION:
                self._attention[key] = maps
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

    def _read(self, logits: Logits) -> list[Outcome]:
        others = logits.index_fill(1, torch.tensor(self.prediction), -torch.inf)
        gaps = logits[:, self.prediction] - others.amax(dim=1)
        columns = logits.argmax(dim=1), gaps, logits.softmax(dim=1)[:, self.prediction]
        return [Outcome(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]

    def _batch(self) -> Batch:
        return self.inputs.texts.batch(np.arange(1), self.model.device)

    def _weights(self, block: int) -> Float[Tensor, "head query key"]:
        return self.model.attention(self._batch()).weights[block][0]

    def _values(self, block: int) -> Float[Tensor, "head token channel"]:
        with recording_values() as values_of:
            weights = self._weights(block)
        return values_of(weights)

    def _block(self, layer: int | None, head: Head) -> int:
        require_in_model(layer, head, self.config.num_hidden_layers, self.config.num_attention_heads)
        return (layer or self.config.num_hidden_layers) - 1

    def _of_head(self, every: np.ndarray, head: Head, merge: Callable[[Any], np.ndarray]) -> np.ndarray:
        if isinstance(head, str):
            return every if head == "all" else merge(every)[None]
        return every[head, None]
