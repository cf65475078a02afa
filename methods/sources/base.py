"""`SourceMethod`, the base of the methods that score sources and no tokens."""

from abc import abstractmethod

from benchmark.errors import InapplicableError
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.methods.attribution.base import TokenMethod
from benchmark.models.activations import Indices
from benchmark.models.removal import Inputs
from benchmark.models.responses import ByStatement, Response


class SourceMethod(TokenMethod):
    """Scores the sources of a context for each statement of a response."""

    @abstractmethod
    def score_sources(self, response: Response) -> ByStatement:
        """Return a signed score for each statement and source."""

    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        raise InapplicableError(f"{type(self).__name__} scores the sources of a context, and no tokens.")
