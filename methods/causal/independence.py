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
DEGENERATE = 1.0  # the strength given to a test that cannot be computed, so that it counts as dependence


def attention_correlation(attention: ArrayLike, noise: Square | None = None) -> Square:
    """Return the correlations among the outputs A·V of an attention head, with the rows of V taken as noise.

    With independent rows that is the cosine between the rows of A: no mean is subtracted.

    Args:
        attention: The square matrix A, with a row for each query and no padding.
        noise: The covariance among the rows of V. None takes them as independent, with equal variances.
    """
    weights = _square("An attention matrix", attention)
    require(weights.any(axis=1).all(), "An attention matrix must have no row of zeros. Cut the padding from it.")
    covariance = weights @ weights.T if noise is None else weights @ noise @ weights.T
    deviations = np.sqrt(covariance.diagonal())
    return covariance / np.outer(deviations, deviations)


class IndependenceTest(ABC):
    """A test of conditional independence: it holds where the strength of two nodes' dependence is below a threshold.

    A subclass needs only `given` and `threshold`. It may override the other two forms to make them faster.
    """

    nodes: int
    max_order: float = math.inf
    """The largest set that it can condition on."""

    @abstractmethod
    def given(self, x: int, y: int, sets: Int[np.ndarray, "set member"]) -> Float[np.ndarray, "set"]:
        """Return the strength of the dependence between x and y, given each of the `sets` of nodes."""

    @abstractmethod
    def threshold(self, order: int, alpha_times: float = 1) -> float:
        """Return the threshold for sets of `order` nodes, at `alpha_times` the test's level."""

    def given_none(self) -> Square:
        """Return the strength between every two nodes, given no others."""
        nodes, empty = range(self.nodes), np.empty((1, 0), dtype=int)
        return np.array([[self.given(x, y, empty)[0] for y in nodes] for x in nodes])

    def given_one(self, x: int) -> Square:
        """Return the strength between x and each y (a row) given each z (a column)."""
        return np.array([self.given(x, y, np.arange(self.nodes)[:, None]) for y in range(self.nodes)])


class FisherZ(IndependenceTest):
    """Fisher's z test at level `alpha`, as if the correlations came from `n_eff` samples.

    The strength is the size of the partial correlation. With `one_sided`, a negative one counts as none.
    """

    def __init__(self, correlation: ArrayLike, n_eff: float, alpha: float, one_sided: bool = False) -> None:
        self.correlation = matrix = _square("A correlation matrix", correlation)
        require(
            np.allclose(matrix, matrix.T, atol=1e-5) and np.allclose(matrix.diagonal(), 1, atol=1e-5),
            "A correlation matrix is symmetric, with ones on its diagonal. For attention, use attention_correlation.",
        )
        require(n_eff >= 4, f"n_eff must be at least 4, not {n_eff}.")
        require(0 < alpha < 1, f"alpha must lie between 0 and 1, not {alpha}.")
        self.nodes = len(matrix)
        self.max_order = n_eff - 4
        self.n_eff = n_eff
        self.alpha = alpha
        self.one_sided = one_sided

    def threshold(self, order: int, alpha_times: float = 1) -> float:
        quantile = -NormalDist().inv_cdf(min(self.alpha * alpha_times, 1) / 2)
        return math.tanh(quantile / math.sqrt(self.n_eff - order - 3))

    def p_value(self, x: int, y: int, given: list[int]) -> float:
        """Return the p-value of the hypothesis that x and y are independent, `given` these nodes."""
        strength = self.given(x, y, np.array([given], dtype=int))[0]
        return math.erfc(math.atanh(strength) * math.sqrt((self.n_eff - len(given) - 3) / 2)) if strength < 1 else 0.0

    @np.errstate(all="ignore")
    def given(self, x: int, y: int, sets: Int[np.ndarray, "set member"]) -> Float[np.ndarray, "set"]:
        # Cholesky's elimination written out, since a library's batched one raises if any matrix is singular.
        nodes = np.concatenate([sets, np.broadcast_to([x, y], (len(sets), 2))], axis=1)
        rest = self.correlation[nodes[:, :, None], nodes[:, None, :]]
        is_defined = np.ones(len(sets), dtype=bool)
        for _ in range(sets.shape[1]):
            is_defined &= rest[:, 0, 0] > SMALLEST_VARIANCE
            rest = rest[:, 1:, 1:] - rest[:, 1:, :1] * rest[:, :1, 1:] / rest[:, :1, :1]
        return np.where(is_defined, self._strength(rest[:, 0, 1], rest[:, 0, 0], rest[:, 1, 1]), DEGENERATE)

    def given_none(self) -> Square:
        return self._strength(self.correlation, np.ones(1), np.ones(1))

    def given_one(self, x: int) -> Square:
        with_x = self.correlation[x]
        return self._strength(with_x[:, None] - with_x * self.correlation, 1 - with_x**2, 1 - self.correlation**2)

    @np.errstate(all="ignore")
    def _strength(self, covariance: np.ndarray, x_variance: np.ndarray, y_variance: np.ndarray) -> np.ndarray:
        partial = covariance / np.sqrt(x_variance * y_variance)
        is_defined = (np.minimum(x_variance, y_variance) > SMALLEST_VARIANCE) & (np.abs(partial) < 1)
        return np.where(is_defined, partial.clip(min=0) if self.one_sided else np.abs(partial), DEGENERATE)


def _square(what: str, values: ArrayLike) -> Square:
    matrix = np.asarray(values, dtype=np.float64)
    require(matrix.ndim == 2 and 0 < len(matrix) == matrix.shape[1], f"{what} must be square, not {matrix.shape}.")
    require(np.isfinite(matrix).all(), f"{what} must be finite.")
    return matrix
