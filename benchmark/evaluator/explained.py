"""What a metric function is given, and how its answer becomes a figure with an interval."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from benchmark.errors import UserError, require
from benchmark.evaluator.bootstrap import Draws, Weights, bootstrap_weights, estimate, mean_where_defined, undefined
from benchmark.evaluator.metric import Definition, Metric, NotMeasuredError
from benchmark.evaluator.scores import Scores
from benchmark.evaluator.settings import EvaluatorSettings

Values = Float[np.ndarray, "example"]


class Explained:
    """A method's explanation of a subject's test rows. A kind's subclass adds the work that its metrics share.

    Attributes:
        subject: The model with its data. `subject.examples` has a row for each distinct test text.
        explainer: The fitted method, and `explanation` what it returned.
        settings: The `evaluator.*` keys.
    """

    no_value = "no example has a value"
    """The reason that a metric gets if its function returns only NaN."""

    def __init__(
        self,
        subject: Any,
        explainer: Any,
        explanation: Any,
        settings: EvaluatorSettings,
        extras: Sequence[str] | None = (),
    ) -> None:
        self.subject, self.explainer, self.explanation, self.settings = subject, explainer, explanation, settings
        self.extras, self.is_control = extras or (), extras is None
        self.scores = Scores()

    @cached_property
    def rows(self) -> Int[np.ndarray, "example"]:
        """The test rows that were explained."""
        return np.arange(len(self.subject.examples))

    @cached_property
    def weights(self) -> Weights:
        """How often each of those rows is drawn: once in the first draw, and then by the bootstrap."""
        return bootstrap_weights(len(self.rows), self.settings.resamples)

    @property
    def lean_weights(self) -> Any:
        """`weights`, or `CompactWeights` in their place, for code that only multiplies and indexes them."""
        return self.weights

    def score(self, definitions: Mapping[str, Definition]) -> Scores:
        """Return these metrics and, unless this is a control, all else that a result keeps."""
        self.measure(definitions)
        if not self.is_control:
            self.describe()
        for name in definitions.keys() & {*self.subject.examples, *self.scores.explanation}:
            require(
                not definitions[name].source, f"The metric {name} has the name of a column of the examples. Rename it."
            )
        return self.scores

    def describe(self) -> None:
        """Add the explanation itself to `scores.explanation`, and what the page shows to `scores.details`."""

    def measure(self, definitions: Mapping[str, Definition]) -> Scores:
        """Add these metrics to `scores`. Those against controls only take their places."""
        for name, definition in definitions.items():
            try:
                if (figure := self._figure(name, definition)) is not None:
                    self.scores.metrics[name] = figure
            except NotMeasuredError as why:
                self.scores.metrics[name] = undefined(name, str(why))
        return self.scores

    def for_all_rows(self, values: Values) -> Float[np.ndarray, "row"]:
        """Spread the explained rows' values over all test rows, with NaN in the others."""
        spread = np.full(len(self.subject.examples), np.nan)
        spread[self.rows] = values
        return spread

    def mean_over_all_rows(self, name: str, values: Float[np.ndarray, "row"], why: str) -> Metric:
        """Return the mean of a figure that every test row has, explained or not."""
        self.scores.per_example[name] = values
        return mean_where_defined(name, values, self.settings.resamples, why)

    def estimate(self, name: str, draws: Draws, n: int | None = None, *, centre: bool = False, why: str = "") -> Metric:
        """Return a statistic that is no mean, from its value under each row of `weights`."""
        return estimate(name, draws, n or len(self.rows), centre=centre, if_undefined=why or self.no_value)

    def answer(self, name: str, definition: Definition) -> Values | Metric | None:
        """Call a metric's function, and check what it returns."""
        assert definition.function is not None
        answer = definition.function(self)
        return answer if answer is None or isinstance(answer, Metric) else self._checked(name, definition, answer)

    def _figure(self, name: str, definition: Definition) -> Metric | None:
        if definition.against_controls:
            raise NotMeasuredError("not measured for a control" if self.is_control else "it needs controls")
        for need in sorted(definition.needs):
            if why := self._lacks(need):
                raise NotMeasuredError(why)
        if (answer := self.answer(name, definition)) is None or isinstance(answer, Metric):
            return answer
        self.scores.per_example[name] = self.for_all_rows(answer)
        return mean_where_defined(name, answer, self.lean_weights, self.no_value)

    def _lacks(self, need: str) -> str | None:
        return self.subject.why_not(need) if hasattr(self.subject, "why_not") else None

    def _checked(self, name: str, definition: Definition, answer: Any) -> Values:
        wanted = f"The metric {name} must return one number for each of the {len(self.rows)} explained examples"
        try:
            values = np.array([np.nan if value is None else float(value) for value in answer])
        except (TypeError, ValueError) as error:
            raise UserError(f"{wanted} ({error}).") from None
        require(len(values) == len(self.rows), f"{wanted}, not {len(values)}.")
        if definition.source:
            low, high = definition.bounds
            for row in np.flatnonzero(np.isinf(values) | (values < low - 1e-6) | (values > high + 1e-6))[:1]:
                raise UserError(
                    f"The metric {name} gives {values[row]:g} for test row {self.rows[row]}, and its values must be "
                    f"finite and within its bounds, {low:g} to {high:g}. Return NaN where it has no value."
                )
        return values
