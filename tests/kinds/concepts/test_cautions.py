from types import SimpleNamespace

import pytest

from benchmark.evaluator.metric import Metric
from benchmark.kinds.concepts.cautions import likely_cause, of_metrics


@pytest.mark.parametrize(
    ("method", "values", "said"),
    [
        ("ClassifSAE", {"racc": 0.9, "detail": 0.02}, []),
        ("ClassifSAE", {"racc": 0.89}, ["classifsae_refit"]),
        ("Mine", {"racc": 0.5}, ["method.concepts"]),
        ("ClassifSAE", {"racc": 0.5, "tail_agreement": 0.6}, ["model.tail=context"]),
        ("ConceptSHAP", {"racc": 1.0, "tail_agreement": 0.6}, ["not about your model"]),
        ("ClassifSAE", {"racc": 1.0, "detail": 0.003}, ["no more than the predicted class"]),
    ],
)
def test_each_flaw_is_said_with_what_to_try(method, values, said):
    metrics = {name: Metric(value, value - 0.005, value + 0.005, 9, "higher") for name, value in values.items()}
    for caution, part in zip(of_metrics(metrics, method), said, strict=True):
        assert part in caution


def test_too_few_texts_do_not_show_that_concepts_repeat_the_classes():
    assert not list(of_metrics({"detail": Metric(0.003, -0.04, 0.05, 40, "higher")}, "ClassifSAE"))


@pytest.mark.parametrize(("is_on", "share", "blamed"), [(False, 0.99, True), (False, 0.5, False), (True, 0.99, False)])
def test_the_mean_is_blamed_only_where_it_was_left_in(is_on, share, blamed):
    method = SimpleNamespace(centring=SimpleNamespace(is_on=is_on))
    assert ("method.centre=true" in likely_cause(method, share)) == blamed
    assert not likely_cause(SimpleNamespace(), share)
