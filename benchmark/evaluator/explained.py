"""`Explained`, which a metric function is given, and the functions that turn its answer into a `Metric`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Float, Int

from benchmark.errors import UserError, require
from benchmark.evaluator.bootstrap import (
    Draws,
    Values,
    Weights,
    bootstrap_weights,
    estimate,
    mean_where_defined,
    undefined,
)
from benchmark.evaluator.kind import SharedSettings
from benchmark.evaluator.metric import Definition, Metric, NotMeasuredError, Scores


@dataclass(eq=False, repr=False)
class Explained:
    """What a metric function is given: one method's explanation of the test rows, with the model and the data.

    A kind's subclass adds what several of its metrics need, mostly as cached properties.

    Args:
        subject: The model with its data. `subject.examples` has a row for each distinct test text.
        explainer: The fitted method.
        explanation: What its `explain` returned.
        settings: The `evaluator.*` keys.
        extras: The optional measurements that were asked for.
    """

    subject: Any
    explainer: Any
    explanation: Any
    settings: SharedSettings
    extras: Sequence[str] = ()

    explanation_type: ClassVar[type] = object
    """What the `explain` of this kind's methods must return."""
    no_value: ClassVar[str] = "no example has a value"
    """The note that a metric gets if its function returns only NaN."""

    def __post_init__(self) -> None:
        require(
            isinstance(self.explanation, self.explanation_type),
            f"{type(self.explainer).__name__}.explain returned {type(self.explanation).__name__}, "
            f"not {self.explanation_type.__name__}.",
        )
        self.is_control = False
        self.scores = Scores()

    @cached_property
    def rows(self) -> Int[np.ndarray, "example"]:
        """The test rows that were explained."""
        return np.arange(len(self.subject.examples))

    @cached_property
    def weights(self) -> Weights:
        """How often each explained row counts in each draw: once in the first, and then as the bootstrap has it."""
        return bootstrap_weights(len(self.rows), self.settings.resamples)

    @cached_property
    def further_draws(self) -> Sequence["Explained"]:
        """A random control's other explanations of the same rows. Each row's value is the mean over all of them."""
        return ()

    def summarise(self) -> None:
        """Add to `scores` what is kept of methods and controls alike, beside their metrics. It runs before those."""

    def describe(self) -> None:
        """Add the explanation itself to `scores.explanation`, and what its page shows to `scores.details`.

        It runs after the metrics, and not for a control.
        """

    def estimate(self, name: str, draws: Draws, n: int | None = None, *, centre: bool = False, why: str = "") -> Metric:
        """Return a metric that is no mean, with its interval.

        Args:
            name: The metric's name.
            draws: Its value under each row of `weights`.
            n: Its sample size, if that is not the number of explained rows.
            centre: Centre the resamples on the value, as a statistic that picks a maximum or a best fit needs.
            why: Its note if the value is NaN.
        """
        return estimate(name, draws, n or len(self.rows), centre=centre, if_undefined=why or self.no_value)

    def mean(self, name: str, values: Values) -> Metric:
        """Return a metric that is a mean over the explained rows, with its interval.

        Args:
            name: The metric's name.
            values: Its value on each explained row, or NaN.
        """
        return mean_where_defined(name, values, self.weights, self.no_value)

    def mean_over_all_rows(self, name: str, values: Float[np.ndarray, "row"], why: str) -> Metric:
        """Return a metric that is a mean over all test rows, explained or not.

        Args:
            name: The metric's name.
            values: Its value on each test row, or NaN.
            why: Its note if all values are NaN.
        """
        self.scores.per_example[name] = values
        return mean_where_defined(name, values, self.settings.resamples, why)

    def for_all_rows(self, values: Values) -> Float[np.ndarray, "row"]:
        """Return an array over all test rows, with `values` in the explained ones and NaN in the others."""
        spread = np.full(len(self.subject.examples), np.nan)
        spread[self.rows] = values
        return spread


def measure(explained: Explained, definitions: Mapping[str, Definition]) -> Scores:
    """Run these metrics on an explanation, and return them with all else that a result keeps.

    A metric against controls only takes its place in the order here; `measure_against_controls` gives it its value.
    """
    scores = explained.scores
    explained.summarise()
    for name, definition in definitions.items():
        try:
            metric = _run_metric(explained, name, definition)
        except NotMeasuredError as why:
            metric = undefined(name, str(why))
        if metric is not None:
            scores.metrics[name] = metric
    if not explained.is_control:
        explained.describe()
    for name in definitions.keys() & {*explained.subject.examples, *scores.explanation}:
        require(not definitions[name].source, f"The metric {name} has the name of a column of the examples. Rename it.")
    return scores


def measure_against_controls(
    definitions: Mapping[str, Definition], scores: Scores, controls: dict[str, Scores]
) -> None:
    """Run those metrics that compare a method with its controls, and add them to the method's `scores`."""
    for name, definition in definitions.items():
        if not (definition.against_controls and definition.function):
            continue
        try:
            metric = definition.function(scores, controls)
        except NotMeasuredError as why:
            metric = undefined(name, str(why))
        if metric is None:
            scores.metrics.pop(name, None)
        else:
            require(isinstance(metric, Metric), f"The metric {name} is against_controls, so it must return a Metric.")
            scores.metrics[name] = metric
    for control in controls.values():  # tables expect the same metrics in every row
        control.metrics = {
            name: control.metrics.get(name) or undefined(name, "not measured") for name in scores.metrics
        }


def _run_metric(explained: Explained, name: str, definition: Definition) -> Metric | None:
    """Call a metric's function. If it gives a value for each example, record those and return their mean."""
    if definition.against_controls:
        raise NotMeasuredError("not measured for a control" if explained.is_control else "it needs controls")
    for need in sorted(definition.needs):
        if why := explained.subject.why_not(need):
            raise NotMeasuredError(why)
    assert definition.function is not None
    answer = definition.function(explained)
    if answer is None or isinstance(answer, Metric):
        return answer
    values = _checked_values(answer, explained, name, definition)
    if explained.further_draws:
        others = [
            _checked_values(definition.function(draw), draw, name, definition) for draw in explained.further_draws
        ]
        values = np.mean([values, *others], axis=0)
    explained.scores.per_example[name] = explained.for_all_rows(values)
    return explained.mean(name, values)


def _checked_values(answer: Any, explained: Explained, name: str, definition: Definition) -> Values:
    """Return a metric function's answer as floats, or raise if it is not one number for each explained row."""
    rows = explained.rows
    wanted = f"The metric {name} must return one number for each of the {len(rows)} explained examples"
    try:
        values = np.array([np.nan if value is None else float(value) for value in answer])
    except (TypeError, ValueError) as error:
        raise UserError(f"{wanted} ({error}).") from None
    require(len(values) == len(rows), f"{wanted}, not {len(values)}.")
    low, high = definition.bounds
    is_outside = np.isinf(values) | (values < low - 1e-6) | (values > high + 1e-6)
    if definition.source and is_outside.any():
        first = is_outside.argmax()
        raise UserError(
            f"The metric {name} gives {values[first]:g} for test row {rows[first]}, and its values must be "
            f"finite and within its bounds, {low:g} to {high:g}. Return NaN where it has no value."
        )
    return values
