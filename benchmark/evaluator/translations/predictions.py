"""How close predicted maps Q come to the teacher's, P."""

import numpy as np
from jaxtyping import Float, Int
from scipy.special import entr, rel_entr

from benchmark.core.errors import require
from benchmark.core.scores import Scores
from benchmark.core.statistics import DRAWS_AT_ONCE, estimate, ratio, weight_blocks
from benchmark.core.translations import PredictedMaps
from benchmark.evaluator.translations.samples import map_samples
from benchmark.tasks.translation.scaling import Map, distributions
from benchmark.tasks.translation.settings import Guidance
from benchmark.tasks.translation.subject import TranslationSubject

TOP = 3
SMALLEST_SHARE = 1e-30  # a prediction that underflows would make the KL infinite
FLAT = 1e-6  # a KL from uniform below this is rounding


def compare_maps(wanted: Map, predicted: Map) -> dict[str, float]:
    """Return one sentence's figures: means over its rows, but for the Frobenius norm."""
    p, q = wanted.astype(float), predicted.astype(float)
    top, predicted_top = _top(p), _top(q)
    entropy = entr(p).sum(axis=1).mean()
    return {
        "kl": rel_entr(p, q.clip(min=SMALLEST_SHARE)).sum(axis=1).mean(),
        "kl_uniform": np.log(p.shape[1]) - entropy,
        "overlap_at_3": (top[:, :, None] == predicted_top[:, None]).any(axis=2).mean(),
        "tau_at_3": tau_b(*(np.take_along_axis(own, top, axis=1) for own in (p, q))).mean(),
        "frobenius": float(np.linalg.norm(p - q)),
        "map_entropy": entropy,
    }


def tau_b(first: Float[np.ndarray, "row item"], second: Float[np.ndarray, "row item"]) -> Float[np.ndarray, "row"]:
    """Kendall's, for each row. It is 0 where a side is constant."""
    one, other = (np.sign(own[:, :, None] - own[:, None]) for own in (first, second))
    untied = np.sqrt(np.abs(one).sum(axis=(1, 2)) * np.abs(other).sum(axis=(1, 2)))
    return (one * other).sum(axis=(1, 2)) / untied.clip(min=1)


def score_predictions(
    subject: TranslationSubject, guidance: Guidance, predicted: PredictedMaps, resamples: int
) -> Scores:
    pairs = subject.pairs("test")
    require(
        [own.shape for own in predicted.maps] == pairs.shapes,
        "Predict one map for each test pair, with a row for each target token and a column for each source token.",
    )
    wanted = list(map(distributions, subject.raw_maps(pairs, guidance)))
    by_sentence = list(map(compare_maps, wanted, predicted.maps))
    figures = {name: np.array([own[name] for own in by_sentence]) for name in by_sentence[0]}
    rows = np.array([len(own) for own in wanted])

    # A sentence counts by its rows in the KL and the entropy, as in the loss, and once in the others.
    counts = np.column_stack([rows if name.startswith(("kl", "map")) else np.ones(len(rows)) for name in figures])
    values = np.column_stack(list(figures.values())) * counts
    blocks = weight_blocks(len(rows), resamples, DRAWS_AT_ONCE)
    draws = dict(zip(figures, np.concatenate([own @ values / (own @ counts) for own in blocks]).T, strict=True))
    uniform = draws.pop("kl_uniform")
    draws = {"kl": draws["kl"], "skill": 1 - ratio(draws["kl"], uniform * (uniform > FLAT))} | draws
    metrics = {name: estimate(name, own, len(rows), if_undefined="the maps are uniform") for name, own in draws.items()}
    panels = {"The teacher's map": (pairs, wanted), "Predicted": (pairs, predicted.maps)}
    return Scores(metrics, figures, details={"samples": map_samples(subject.codec, panels)})


def _top(shares: Map) -> Int[np.ndarray, "target top"]:
    """A tie goes to the earlier token."""
    return np.argsort(-shares, axis=1, kind="stable")[:, :TOP]
