"""`Forecaster`, the base of methods that predict how each model of a population behaves out of distribution."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from benchmark.kinds.forecasts.explanation import Forecasts
from benchmark.methods.base import Method
from benchmark.progress import progress
from benchmark.tasks.parentheses.heads import Head
from benchmark.tasks.parentheses.members import InDistribution

Measured = TypeVar("Measured")


class Forecaster(Method):
    """Describes each model from its settings and from in-distribution strings, which is all that `explain` is given.

    It fits nothing itself: the evaluator fits its learner, since that alone knows which models are held out.
    """

    @abstractmethod
    def explain(self, inputs: InDistribution, targets: None = None) -> Forecasts:
        """Return the features from which each model's behaviour is forecast.

        Args:
            inputs: The models, and in-distribution strings to run them on.
            targets: Always None. What the models do out of distribution is kept from the method.
        """

    def inputs(self, subject: Any) -> tuple[InDistribution, None]:
        return subject.familiar, None

    def predict_step(self, batch: InDistribution, *_: Any) -> Forecasts:
        return self.explain(batch)


def measure_heads(measure: Callable[[Head], Measured], inputs: InDistribution) -> list[list[Measured]]:
    """Return `measure(head)` for each head, in a list for each model. Only one model's attention is held at a time."""
    measured = []
    with progress("Reading attention", len(inputs.members)) as advance:
        for member in inputs.members:
            measured.append([measure(head) for head in inputs.heads_of(member)])
            advance(1)
    return measured
