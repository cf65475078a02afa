"""What a cell says about concepts that have failed, or that mislead, with what to try."""

from collections.abc import Iterator, Mapping

from benchmark.evaluator.metric import Metric
from benchmark.models.activations import MOSTLY_MEAN

LOW_RACC = 0.9
NO_DETAIL = 0.01  # with an interval that ends below twice this
# What to try for a low RAcc, by the method's class.
REMEDIES = {
    "ClassifSAE": "Try +method=classifsae_refit, which finds the same concepts and decodes them better.",
    "RefitClassifSAE": "Raise dataset.train_size, method.rate or method.concepts.",
    "Subclasses": "Raise dataset.train_size or method.concepts.",
    "TopKSAE": "Raise method.concepts or method.steps.",
    "ConceptSHAP": "Lower method.threshold, or train for longer.",
    "HIConcept": "Lower method.causal_weight, or train for longer.",
}


def of_metrics(metrics: Mapping[str, Metric], method_class: str, cause: str = "") -> Iterator[str]:
    """Yield a sentence for each flaw that the metrics show. None quotes a score, so all seeds get the same ones.

    `cause` is that of `likely_cause`.
    """

    def is_under(name: str, limit: float) -> bool:
        value = metrics[name].value if name in metrics else None
        return value is not None and value < limit

    if is_under("tail_agreement", LOW_RACC):
        yield (
            f"Even with no concepts, the layers above this vector reproduce under {LOW_RACC:.0%} of the model's "
            "predictions, so RAcc and the ablations are not about your model. Set model.layer=null, or "
            "model.tail=context."
        )
    elif is_under("racc", LOW_RACC):
        remedy = cause or REMEDIES.get(method_class, "Raise method.concepts, or try +method=subclasses.")
        yield f"RAcc is under {LOW_RACC}, so these concepts miss much of what decides the predictions. {remedy}"
    if is_under("detail", NO_DETAIL) and (metrics["detail"].high or 0) < 2 * NO_DETAIL:
        remedy = cause or "Raise method.concepts, or try another method or model.layer."
        yield f"These concepts say no more than the predicted class: Detail is under {NO_DETAIL}. {remedy}"


def likely_cause(method: object, mean_share: float) -> str:
    """Return why a fitted method may have failed on vectors that are this much mean, or else nothing."""
    if mean_share > 1 - 1e-6:
        return "The model gives all texts nearly the same vector. Check its tokenizer and its tuning."
    centring = getattr(method, "centring", None)
    if mean_share > MOSTLY_MEAN and centring is not None and not centring.is_on:
        return f"The vectors' mean is {mean_share:.0%} of their norm, and was not subtracted. Set method.centre=true."
    return ""
