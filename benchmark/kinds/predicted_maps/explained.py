"""`ExplainedMaps`, which a metric of predicted maps is given, and the comparison of one map with the teacher's."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from scipy.special import entr, rel_entr

from benchmark.errors import require
from benchmark.evaluator.bootstrap import Draws, Values
from benchmark.evaluator.explained import Explained
from benchmark.kinds.predicted_maps.explanation import PredictedMaps
from benchmark.kinds.translations.maps import AlignmentCheck, map_samples
from benchmark.tasks.translation.scaling import Map, distributions

TOP = 3
SMALLEST_SHARE = 1e-30  # a prediction that underflows would make the KL infinite


def compare_maps(teacher: Map, predicted: Map) -> dict[str, float]:
    """Return one sentence's value of each metric. All but the Frobenius norm are means over the map's rows."""
    p, q = teacher.astype(float), predicted.astype(float)
    top, predicted_top = _top_tokens(p), _top_tokens(q)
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
    """Return Kendall's τ-b between the two arrays, row by row. It is 0 where a side is constant."""
    one, other = (np.sign(side[:, :, None] - side[:, None]) for side in (first, second))
    untied = np.sqrt(np.abs(one).sum(axis=(1, 2)) * np.abs(other).sum(axis=(1, 2)))
    return (one * other).sum(axis=(1, 2)) / untied.clip(min=1)


@dataclass(eq=False, repr=False)
class ExplainedMaps(Explained):
    """What a metric of predicted maps is given: the predictions in `explanation.maps`, beside `teacher_maps`."""

    explanation: PredictedMaps
    alignment: AlignmentCheck = field(kw_only=True)

    explanation_type = PredictedMaps
    no_value = "the maps are uniform"

    @cached_property
    def teacher_maps(self) -> list[Map]:
        """The teacher's map of each test pair, with rows that sum to 1."""
        pairs = self.subject.pairs("test")
        require(
            [predicted.shape for predicted in self.explanation.maps] == pairs.shapes,
            "Predict one map for each test pair, with a row for each target token and a column for each source token.",
        )
        return list(map(distributions, self.subject.raw_maps(pairs, self.explainer.guidance)))

    @cached_property
    def by_sentence(self) -> dict[str, Values]:
        """Each sentence's values of `compare_maps`, by name."""
        compared = list(map(compare_maps, self.teacher_maps, self.explanation.maps))
        return {name: np.array([values[name] for values in compared]) for name in compared[0]}

    def mean_over_rows(self, name: str) -> Draws:
        """Return the mean of one of those values over all maps' rows, as in the loss, so long sentences weigh more."""
        rows = np.array(list(map(len, self.teacher_maps)))
        return self.weights @ (self.by_sentence[name] * rows) / (self.weights @ rows)

    def summarise(self) -> None:
        """Record each sentence's values."""
        self.scores.per_example |= self.by_sentence

    def describe(self) -> None:
        pairs = self.subject.pairs("test")
        panels = {"The teacher's map": (pairs, self.teacher_maps), "Predicted": (pairs, self.explanation.maps)}
        self.scores.details["samples"] = map_samples(self.subject.codec, panels)


def _top_tokens(shares: Map) -> Int[np.ndarray, "target top"]:
    """Return each row's three highest source tokens. A tie goes to the earlier one."""
    return np.argsort(-shares, axis=1, kind="stable")[:, :TOP]
