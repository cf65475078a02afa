"""What methods return. The evaluator picks its metrics by the kind.

None is frozen, as Lightning rebuilds whatever `predict_step` returns.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from jaxtyping import Float
from torch import Tensor

Codes = Float[Tensor, "batch concept"]


@dataclass
class Concepts:
    codes: Codes
    strengths: Codes
    """Rank the examples for each concept: the codes, unless their signs are arbitrary or most of them tie."""
    directions: Float[Tensor, "concept hidden"]
    """Unit vectors."""
    decode: Callable[[Codes], Float[Tensor, "batch hidden"]] | None
    """None for a control that only ranks examples."""


@dataclass
class TokenScores:
    scores: list[Float[Tensor, "token"]]
    """For each text, a signed score at every position, special tokens too. On the CPU."""
    adds_up_to: Literal["logit", "relative_logit", "change"] | None = None
    """The sum that the method promises, which the evaluator checks. `change` is the logit less that at `baseline`."""
    baseline: int | None = None
    """The id that stood in for removed tokens."""
    further_draws: list[list[Float[Tensor, "token"]]] = field(default_factory=list)
    """A random control's other draws. Each metric is the mean over all of them."""
    forward_passes: int = 0
    backward_passes: int = 0
    along_path: bool = False
    """Whether `baseline` entered as states, at the start of a path, and not as ids."""
