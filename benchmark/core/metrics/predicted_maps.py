"""The metrics of predicted maps. P is the teacher's map with rows that sum to 1, and Q the prediction."""

import math

from benchmark.core.metrics.base import SIGNED, Definition
from benchmark.core.metrics.translations import ALIGNMENT

UNBOUNDED = (0, math.inf)
DEFINITIONS = {
    "kl": Definition(
        "KL", "lower", "KL(P ‖ Q) of a row, in nats. Flat maps get a low one for free.", headline=True, bounds=UNBOUNDED
    ),
    "skill": Definition(
        "Skill",
        "higher",
        "1 − KL(P ‖ Q) / KL(P ‖ uniform): 0 for a uniform guess, 1 for a perfect one.",
        ours=True,
        headline=True,
        bounds=(-math.inf, 1),
    ),
    "overlap_at_3": Definition(
        "Overlap@3", "higher", "The share of a row's top three source tokens that Q's top three hold.", headline=True
    ),
    "tau_at_3": Definition(
        "τ@3", "higher", "Kendall's τ-b between P and Q on P's top three.", headline=True, bounds=SIGNED
    ),
    "frobenius": Definition("Frobenius", "lower", "The norm of P − Q for one sentence.", bounds=UNBOUNDED),
    "map_entropy": Definition(
        "Entropy of P", "neither", "Of a row, in nats.", ours=True, headline=True, ranked=False, bounds=UNBOUNDED
    ),
    **ALIGNMENT,
}
