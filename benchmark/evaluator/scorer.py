"""The evaluator's part for one kind of explanation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from benchmark.cost import Cost
from benchmark.errors import require, require_choice
from benchmark.evaluator.catalogue import catalogues
from benchmark.evaluator.metric import Definition, Metric, NotMeasuredError
from benchmark.evaluator.scores import Scores
from benchmark.evaluator.settings import EvaluatorSettings
from benchmark.runtime.device import Runtime

if TYPE_CHECKING:
    from benchmark.evaluator.explained import Explained


class Scorer:
    """Runs a kind's metric functions. Its constructor and `recipe` import no torch."""

    kind: str
    version = 2
    """Raise it when a metric's value changes."""
    extras: tuple[str, ...] = ()
    """What `method.extras` may ask for."""
    extras_of_controls: tuple[str, ...] = ()
    """Those of them that a method's controls get too. `prepare` tells the scorer of them."""

    def __init__(self, runtime: Runtime, settings: EvaluatorSettings) -> None:
        self.runtime, self.settings = runtime, settings
        self.facts: dict[str, Any] = {}
        """What `prepare` has found, for a result's provenance."""

    @property
    def definitions(self) -> dict[str, Definition]:
        return catalogues()[self.kind]

    @property
    def provenance(self) -> dict[str, Any]:
        return self.facts

    def recipe(self, extras: Sequence[str]) -> dict[str, Any]:
        """Return all that decides the built-in metrics' values."""
        self.require_known(extras)
        return {"kind": self.kind, "version": self.version, "resamples": self.settings.resamples}

    def require_known(self, extras: Sequence[str]) -> None:
        require(self.extras or not extras, "Methods of this kind have no extras. Set method.extras=[].")
        for extra in extras:
            require_choice("method.extras entry", extra, self.extras)

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        """Compute what all methods on the subject share, so that no method's cost includes it."""
        return {}

    def explained(self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str] | None) -> Explained:
        """Return what the metric functions are given."""
        from benchmark.evaluator.explained import Explained

        return Explained(subject, explainer, explanation, self.settings, extras)

    def score(self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str] | None) -> Scores:
        """Score an explanation. With `extras=None`, as for a control, leave out all but the metrics."""
        return self.explained(subject, explainer, explanation, extras).score(self.definitions)

    def contrast(self, scores: Scores, controls: dict[str, Scores]) -> None:
        """Add the metrics that set the method against its controls."""
        measure_against_controls(self.definitions, scores, controls)


def measure_against_controls(definitions: dict[str, Definition], scores: Scores, controls: dict[str, Scores]) -> None:
    from benchmark.evaluator.bootstrap import undefined

    for name, definition in definitions.items():
        if definition.against_controls and definition.function:
            try:
                figure = definition.function(scores, controls)
            except NotMeasuredError as why:
                figure = undefined(name, str(why))
            if figure is None:
                scores.metrics.pop(name, None)
            else:
                require(
                    isinstance(figure, Metric), f"The metric {name} is against_controls, so it must return a Metric."
                )
                scores.metrics[name] = figure
    for control in controls.values():  # tables expect the same metrics of all
        control.metrics = {
            name: control.metrics.get(name) or undefined(name, "not measured") for name in scores.metrics
        }


def require_kind(explainer: Any, explanation: Any, kind: type) -> None:
    require(
        isinstance(explanation, kind),
        f"{type(explainer).__name__}.explain returned {type(explanation).__name__}, not {kind.__name__}.",
    )
