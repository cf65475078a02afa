"""A check of the number of concepts, and advice for a low RAcc."""

from collections.abc import Iterator, Mapping
from typing import Any

from benchmark.errors import require
from benchmark.evaluator.metric import Metric

LOW_RACC = 0.9
REMEDIES = {
    "ClassifSAE": "Try +method=classifsae_refit, which finds the same concepts and decodes them better.",
    "RefitClassifSAE": "Raise method.steps, method.rate or method.concepts.",
    "TopKSAE": "Raise method.concepts or method.steps.",
    "ConceptSHAP": "Lower method.threshold, or train for longer.",
    "HIConcept": "Lower method.causal_weight, or train for longer.",
}


def check_count(explainer: Any, count: int) -> None:
    """Refuse a method that gives another number of concepts than its controls, since more raise most scores."""
    stated = getattr(explainer, "hparams", {}).get("concepts")
    require(
        stated in (None, count) or getattr(explainer, "counts_by_classes", False),
        f"{type(explainer).__name__} gives {count} concepts, and method.concepts is {stated}, as for its controls. "
        f"Set method.concepts={count}.",
    )


def of_metrics(metrics: Mapping[str, Metric], method_class: str) -> Iterator[str]:
    """Yield advice if RAcc is low. It has no measured figure, so that it is the same for every seed."""

    def is_below(name: str, bound: float) -> bool:
        return name in metrics and (value := metrics[name].value) is not None and value < bound

    if is_below("racc", LOW_RACC):
        remedy = REMEDIES.get(method_class, "Raise method.concepts, or try +method=subclasses.")
        if is_below("tail_agreement", LOW_RACC):
            remedy = "The tail alone is that low too: try model.tail=context, or a later model.layer."
        yield f"RAcc is under {LOW_RACC}, so these concepts miss much of what decides the predictions. {remedy}"
