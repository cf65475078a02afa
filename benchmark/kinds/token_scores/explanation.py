"""`TokenScores`, which an attribution method returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Literal

from jaxtyping import Float
from torch import Tensor


@dataclass  # not frozen, since Lightning rebuilds whatever `predict_step` returns
class TokenScores:
    """A score for every position of every text.

    Args:
        scores: One tensor for each text.
        adds_up_to: What each text's scores sum to, if the method promises that.
        baseline: The token id that the method put for removed tokens.
        further_draws: A random control's other draws of `scores`. Each metric is the mean over all of them.
        forward_passes: The sequences that were run through the model, for all texts together.
        backward_passes: Those that were also run backwards.
        along_path: Whether `baseline` entered as embeddings, at the start of a path, and not as ids.
        is_order: Whether the scores only order the tokens. A word then has the score of its first token, since a sum
            would favour long words.
        from_outside: Whether code outside the benchmark ran the model, so that its passes were not counted.
    """

    scores: list[Float[Tensor, "token"]]
    """For each text, a signed score at every position, special tokens too. On the CPU."""
    adds_up_to: Literal["logit", "relative_logit", "change"] | None = None
    """The sum that the method promises, which is checked. `change` is the logit minus that at `baseline`."""
    baseline: int | None = None
    further_draws: list[list[Float[Tensor, "token"]]] = field(default_factory=list)
    forward_passes: int = 0
    backward_passes: int = 0
    along_path: bool = False
    is_order: bool = field(default=False, kw_only=True)
    from_outside: bool = field(default=False, kw_only=True)

    @staticmethod
    def joined(parts: Sequence["TokenScores"]) -> "TokenScores":
        """Return one explanation of the texts of all `parts`, in their order."""
        draws_by_part = [[part.scores, *part.further_draws] for part in parts]
        scores, *further_draws = (list(chain(*draw)) for draw in zip(*draws_by_part, strict=True))
        return replace(
            parts[0],
            scores=scores,
            further_draws=further_draws,
            forward_passes=sum(part.forward_passes for part in parts),
            backward_passes=sum(part.backward_passes for part in parts),
        )
