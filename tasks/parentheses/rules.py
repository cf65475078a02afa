"""Which rule a model follows, judged by the strings that it accepts."""

import numpy as np
from jaxtyping import Bool

from benchmark.tasks.parentheses.strings import Steps, lengths_of

UNCONVERGED, FIRST_SYMBOL, EQUAL_COUNT, MIXED, NESTED = RULES = (
    "UNCONVERGED",
    "FIRST-SYMBOL",
    "EQUAL-COUNT",
    "MIXED",
    "NESTED",
)
CONVERGED = 0.99  # in-distribution accuracy


def rule_of(id_accuracy: float, accepts: Bool[np.ndarray, "string"], ood: Steps) -> str:
    """Convergence is tested first: a model that rejects nearly everything would pass for NESTED."""
    if id_accuracy < CONVERGED:
        return UNCONVERGED
    opens = ood[:, 0] > 0
    if all(side.any() and (accepts == opens)[side].mean() >= 0.9 for side in (opens, ~opens)):
        return FIRST_SYMBOL
    accuracy = (~accepts).mean()
    return EQUAL_COUNT if accuracy <= 0.2 else NESTED if accuracy >= 0.8 else MIXED


def is_hard(ood: Steps) -> Bool[np.ndarray, "string"]:
    """It starts with `(` and ends with `)`, so neither end gives it away."""
    return (ood[:, 0] > 0) & (ood[np.arange(len(ood)), lengths_of(ood) - 1] < 0)
