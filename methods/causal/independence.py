"""From attention to a correlation matrix, and the tests of conditional independence on it."""

import math
from abc import ABC, abstractmethod
from statistics import NormalDist

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from benchmark.errors import require

Square = Float[np.ndarray, "node node"]
SMALLEST_VARIANCE = 1e-12
DEGENERATE = 1.0  # the strength of a test that cannot be computed, which so counts as dependent


def attention_correlation(attention: ArrayLike, noise: Square | None = None) -> Square:
    """Return the correlation of A·V if the rows of V have the covariance `noise`.

    With independent rows that is the cosine between the rows of A: no mean is subtracted.
    """
    weights = _square("An attention matrix", attention)
    require(weights.any(axis=1).all(), "An attention matrix must have no row of zeros. Cut the padding from it.")
    covariance = weights @ weights.T if noise is None else weights @ noise @ weights.T
    deviations = np.sqrt(covariance.diagonal())
    return covariance / np.outer(deviations, deviations)


class IndependenceTest(ABC):
    """Two nodes are independent given a set if the strength of their dependence is below the threshold.

    A test needs only `given` and `threshold`; the other two forms are there to be made faster.
    """

    nodes: int
    max_order: float = math.inf

    @abstractmethod
    def given(self, x: int, y: int, sets: Int[np.ndarray, "set member"]) -> Float[np.ndarray, "set"]: ...

    @abstractmethod
    def threshold(self, order: int, alpha_times: float = 1) -> float: ...

    def given_none(self) -> Square:
        nodes, empty = range(self.nodes), np.empty((1, 0), dtype=int)
        return np.array([[self.given(x, y, empty)[0] for y in nodes] for x in nodes])

    def given_one(self, x: int) -> Square:
        """Return the strength between x and each y (a row) given each z (a column)."""
        return np.array([self.given(x, y, np.arange(self.nodes)[:, None]) for y in range(self.nodes)])


class FisherZ(IndependenceTest):
    """The strength is the size of the partial correlation. With `one_sided`, a negative one counts as none."""

    def __init__(self, correlation: ArrayLike, n_eff: float, alpha: float, one_sided: bool = False) -> None:
        self.correlation = matrix = _square("A correlation matrix", correlation)
        require(
            np.allclose(matrix, matrix.T, atol=1e-5) and np.allclose(matrix.diagonal(), 1, atol=1e-5),
            "A correlation matrix is symmetric, with ones on its diagonal. For attention, use attention_correlation.",
        )
        require(n_eff >= 4, f"n_eff must be at least 4, not {n_eff}.")
        require(0 < alpha < 1, f"alpha must lie between 0 and 1, not {alpha}.")
        self.nodes, self.max_order = len(matrix), n_eff - 4
        self.n_eff, self.alpha, self.one_sided = n_eff, alpha, one_sided

    def threshold(self, order: int, alpha_times: float = 1) -> float:
        quantile = -NormalDist().inv_cdf(min(self.alpha * alpha_times, 1) / 2)
        return math.tanh(quantile / math.sqrt(self.n_eff - order - 3))

    def p_value(self, x: int, y: int, given: list[int]) -> float:
        strength = self.given(x, y, np.array([given], dtype=int))[0]
        return math.erfc(math.atanh(strength) * math.sqrt((self.n_eff - len(given) - 3) / 2)) if strength < 1 else 0.0

    @np.errstate(all="ignore")
    def given(self, x: int, y: int, sets: Int[np.ndarray, "set member"]) -> Float[np.ndarray, "set"]:
        # Cholesky's elimination written out, since a library's batched one raises if any matrix is singular.
        nodes = np.concatenate([sets, np.broadcast_to([x, y], (len(sets), 2))], axis=1)
        rest, sound = self.correlation[nodes[:, :, None], nodes[:, None, :]], np.ones(len(sets), dtype=bool)
        for _ in range(sets.shape[1]):
            sound &= rest[:, 0, 0] > SMALLEST_VARIANCE
            rest = rest[:, 1:, 1:] - rest[:, 1:, :1] * rest[:, :1, 1:] / rest[:, :1, :1]
        return np.where(sound, self._strength(rest[:, 0, 1], rest[:, 0, 0], rest[:, 1, 1]), DEGENERATE)

    def given_none(self) -> Square:
        return self._strength(self.correlation, np.ones(1), np.ones(1))

    def given_one(self, x: int) -> Square:
        every, of_x = self.correlation, self.correlation[x]
        return self._strength(of_x[:, None] - of_x * every, 1 - of_x**2, 1 - every**2)

    @np.errstate(all="ignore")
    def _strength(self, covariance: np.ndarray, x_variance: np.ndarray, y_variance: np.ndarray) -> np.ndarray:
        partial = covariance / np.sqrt(x_variance * y_variance)
        sound = (np.minimum(x_variance, y_variance) > SMALLEST_VARIANCE) & (np.abs(partial) < 1)
        return np.where(sound, partial.clip(min=0) if self.one_sided else np.abs(partial), DEGENERATE)


def _square(what: str, values: ArrayLike) -> Square:
    matrix = np.asarray(values, dtype=np.float64)
    require(matrix.ndim == 2 and 0 < len(matrix) == matrix.shape[1], f"{what} must be square, not {matrix.shape}.")
    require(np.isfinite(matrix).all(), f"{what} must be finite.")
    return matrix
