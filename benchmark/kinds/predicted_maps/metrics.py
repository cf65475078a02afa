"""The metrics of predicted maps.

P is the teacher's map with rows that sum to 1, and Q is the prediction.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from benchmark.evaluator.bootstrap import Values, ratio
from benchmark.evaluator.catalogue import built_in_metric, catalogue_of
from benchmark.evaluator.metric import POSITIVE, SIGNED, Metric
from benchmark.kinds.translations.metrics import aer

if TYPE_CHECKING:
    from benchmark.kinds.predicted_maps.explained import ExplainedMaps

DEFINITIONS = catalogue_of("predicted_maps")
metric = built_in_metric("predicted_maps", "sentences")
FLAT = 1e-6  # a KL from uniform below this is rounding


@metric("kl", label="KL", better="lower", bounds=POSITIVE, headline=True)
def kl(maps: ExplainedMaps) -> Metric:
    """KL divergence of a predicted row from the teacher's, in nats. Flat maps get a low one for free.

    KL(P ‖ Q).
    """
    return maps.estimate("kl", maps.mean_over_rows("kl"))


@metric("skill", label="Skill", better="higher", bounds=(-np.inf, 1), ours=True, headline=True, margin=0.02)
def skill(maps: ExplainedMaps) -> Metric:
    """How much of a uniform guess's KL the prediction removes: 0 for none, and 1 for a perfect prediction.

    1 − KL(P ‖ Q) / KL(P ‖ uniform).
    """
    uniform = maps.mean_over_rows("kl_uniform")
    return maps.estimate("skill", 1 - ratio(maps.mean_over_rows("kl"), np.where(uniform > FLAT, uniform, 0)))


@metric("overlap_at_3", label="Overlap@3", better="higher", headline=True)
def overlap_at_3(maps: ExplainedMaps) -> Values:
    """Share of the teacher's top three source tokens in a row that are also among the predicted top three."""
    return maps.by_sentence["overlap_at_3"]


@metric("tau_at_3", label="τ@3", better="higher", bounds=SIGNED, headline=True)
def tau_at_3(maps: ExplainedMaps) -> Values:
    """Kendall's τ-b between the teacher's and the predicted order of the teacher's top three source tokens."""
    return maps.by_sentence["tau_at_3"]


@metric("frobenius", label="Frobenius", better="lower", bounds=POSITIVE)
def frobenius(maps: ExplainedMaps) -> Values:
    """Frobenius norm of the difference between a sentence's predicted map and the teacher's."""
    return maps.by_sentence["frobenius"]


@metric("map_entropy", label="Entropy of P", better="neither", bounds=POSITIVE, ours=True, headline=True, ranked=False)
def map_entropy(maps: ExplainedMaps) -> Metric:
    """Entropy of a row of the teacher's map, in nats."""
    return maps.estimate("map_entropy", maps.mean_over_rows("map_entropy"))


metric("aer", label="AER", better="lower", ours=True)(aer)
