"""All that is needed to add a method, a metric or a kind of explanation. docs/extending.md shows how.

Each name loads its module when it is first used, so a module that only defines metrics imports no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchmark.evaluator.catalogue import metric as metric
    from benchmark.evaluator.explained import Explained as Explained
    from benchmark.evaluator.kind import Kind as Kind
    from benchmark.evaluator.metric import NotMeasuredError as NotMeasuredError
    from benchmark.evaluator.metric import Scores as Scores
    from benchmark.evaluator.scorer import Scorer as Scorer
    from benchmark.kinds.concepts.explained import ExplainedConcepts as ExplainedConcepts
    from benchmark.kinds.concepts.explanation import Concepts as Concepts
    from benchmark.kinds.forecasts.explanation import Forecasts as Forecasts
    from benchmark.kinds.predicted_maps.explanation import PredictedMaps as PredictedMaps
    from benchmark.kinds.token_scores.explained import ExplainedTexts as ExplainedTexts
    from benchmark.kinds.token_scores.explanation import TokenScores as TokenScores
    from benchmark.kinds.token_sets.explained import ExplainedSets as ExplainedSets
    from benchmark.kinds.token_sets.explanation import TokenSet as TokenSet
    from benchmark.kinds.token_sets.explanation import TokenSets as TokenSets
    from benchmark.kinds.translations.explanation import Translations as Translations
    from benchmark.methods.attribution.base import TokenMethod as TokenMethod
    from benchmark.methods.attribution.gradients import gradient_scores as gradient_scores
    from benchmark.methods.attribution.perturbing import PerturbingMethod as PerturbingMethod
    from benchmark.methods.base import Method as Method
    from benchmark.methods.causal.base import SetMethod as SetMethod
    from benchmark.methods.concepts.base import ConceptMethod as ConceptMethod
    from benchmark.methods.concepts.linear import LinearConcepts as LinearConcepts
    from benchmark.methods.forecast.base import Forecaster as Forecaster
    from benchmark.models.removal import Inputs as Inputs
    from benchmark.report.coloured import Explanation as Explanation
    from benchmark.report.table import Exhibit as Exhibit
    from benchmark.report.table import Overview as Overview

_HOMES = {
    "Method": "methods.base",
    "TokenMethod": "methods.attribution.base",
    "PerturbingMethod": "methods.attribution.perturbing",
    "gradient_scores": "methods.attribution.gradients",
    "ConceptMethod": "methods.concepts.base",
    "LinearConcepts": "methods.concepts.linear",
    "SetMethod": "methods.causal.base",
    "Forecaster": "methods.forecast.base",
    "TokenScores": "kinds.token_scores.explanation",
    "Concepts": "kinds.concepts.explanation",
    "TokenSet": "kinds.token_sets.explanation",
    "TokenSets": "kinds.token_sets.explanation",
    "Translations": "kinds.translations.explanation",
    "PredictedMaps": "kinds.predicted_maps.explanation",
    "Forecasts": "kinds.forecasts.explanation",
    "Inputs": "models.removal",
    "metric": "evaluator.catalogue",
    "NotMeasuredError": "evaluator.metric",
    "Scores": "evaluator.metric",
    "Explained": "evaluator.explained",
    "ExplainedTexts": "kinds.token_scores.explained",
    "ExplainedConcepts": "kinds.concepts.explained",
    "ExplainedSets": "kinds.token_sets.explained",
    "Kind": "evaluator.kind",
    "Scorer": "evaluator.scorer",
    "Exhibit": "report.table",
    "Overview": "report.table",
    "Explanation": "report.coloured",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'benchmark.extend' has no attribute '{name}'")
    return getattr(import_module(f"benchmark.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
