"""ContextCite: a sparse linear model of how a statement's probability depends on the sources that are kept."""

import warnings

from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso
from sklearn.preprocessing import StandardScaler

from benchmark.methods.sources.base import SourceMethod
from benchmark.methods.sources.settings import ContextCiteSettings
from benchmark.models.responses import ByStatement, Masks, Response


class ContextCite(SourceMethod):
    """Cohen-Wang et al. (2024): the Lasso's coefficients for a statement's log-odds, on random masks of the sources.

    As in their package, the masks' columns are standardised, and the penalty applies to the log-odds for each token.
    Unlike there, each context has masks of its own, and the log-odds stay finite for a near-certain statement.
    """

    settings: ContextCiteSettings

    def masks(self, response: Response) -> Masks:
        """Return the random masks for one response, which all its statements share."""
        shape = self.settings.masks, len(response.context)
        return self.generator(response.ids).random(shape) < self.settings.keep_probability

    def score_sources(self, response: Response) -> ByStatement:
        masks, scaler = self.masks(response), StandardScaler()
        lasso = Lasso(self.settings.alpha)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # as with more sources than masks
            lasso.fit(scaler.fit_transform(masks.astype(float)), response.log_odds(masks) / response.lengths)
        return response.lengths[:, None] * lasso.coef_ / scaler.scale_
