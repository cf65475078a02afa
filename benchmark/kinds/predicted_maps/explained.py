"""How close predicted maps Q come to the teacher's, P."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from scipy.special import entr, rel_entr

from benchmark.errors import require
from benchmark.evaluator.bootstrap import Draws
from benchmark.evaluator.explained import Explained, Values
from benchmark.evaluator.metric import Definition
from benchmark.evaluator.scores import Scores
from benchmark.kinds.translations.alignment import AlignmentCheck
from benchmark.kinds.translations.samples import map_samples
from benchmark.tasks.translation.scaling import Map, distributions

TOP = 3
SMALLEST_SHARE = 1e-30  # a prediction that underflows would make the KL infinite


def compare_maps(wanted: Map, predicted: Map) -> dict[str, float]:
    """Return one sentence's figures: means over its rows, but for the Frobenius norm."""
    p, q = wanted.astype(float), predicted.astype(float)
    top, predicted_top = _top(p), _top(q)
    entropy = entr(p).sum(axis=1).mean()
    return {
        "kl": rel_entr(p, q.clip(min=SMALLEST_SHARE)).sum(axis=1).mean(),
        "kl_uniform": np.log(p.shape[1]) - entropy,
        "overlap_at_3": (top[:, :, None] == predicted_top[:, None]).any(axis=2).mean(),
        "tau_at_3": tau_b(*(np.take_along_axis(side, top, axis=1) for side in (p, q))).mean(),
        "frobenius": float(np.linalg.norm(p - q)),
        "map_entropy": entropy,
    }


def tau_b(first: Float[np.ndarray, "row item"], second: Float[np.ndarray, "row item"]) -> Float[np.ndarray, "row"]:
    """Kendall's, for each row. It is 0 where a side is constant."""
    one, other = (np.sign(side[:, :, None] - side[:, None]) for side in (first, second))
    untied = np.sqrt(np.abs(one).sum(axis=(1, 2)) * np.abs(other).sum(axis=(1, 2)))
    return (one * other).sum(axis=(1, 2)) / untied.clip(min=1)


class ExplainedMaps(Explained):
    """What a metric of predicted maps is given: the teacher's maps are `wanted`, beside `explanation.maps`."""

    no_value = "the maps are uniform"
    alignment: AlignmentCheck | None = None

    @cached_property
    def wanted(self) -> list[Map]:
        pairs = self.subject.pairs("test")
        require(
            [predicted.shape for predicted in self.explanation.maps] == pairs.shapes,
            "Predict one map for each test pair, with a row for each target token and a column for each source token.",
        )
        return list(map(distributions, self.subject.raw_maps(pairs, self.explainer.guidance)))

    @cached_property
    def by_sentence(self) -> dict[str, Values]:
        compared = list(map(compare_maps, self.wanted, self.explanation.maps))
        return {name: np.array([figures[name] for figures in compared]) for name in compared[0]}

    def mean_over_rows(self, name: str) -> Draws:
        """A sentence counts by its rows, as in the loss."""
        rows = np.array(list(map(len, self.wanted)))
        return self.weights @ (self.by_sentence[name] * rows) / (self.weights @ rows)

    def score(self, definitions: Mapping[str, Definition]) -> Scores:
        self.scores.per_example |= self.by_sentence
        return super().score(definitions)

    def describe(self) -> None:
        pairs = self.subject.pairs("test")
        panels = {"The teacher's map": (pairs, self.wanted), "Predicted": (pairs, self.explanation.maps)}
        self.scores.details["samples"] = map_samples(self.subject.codec, panels)


def _top(shares: Map) -> Int[np.ndarray, "target top"]:
    """A tie goes to the earlier token."""
    return np.argsort(-shares, axis=1, kind="stable")[:, :TOP]
