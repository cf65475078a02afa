from types import SimpleNamespace

import pytest
import torch
from sklearn.metrics import adjusted_rand_score

from benchmark.errors import InapplicableError
from benchmark.methods.concepts.subclasses import allot
from tests.synthetic import activations, clustered, method


def stretched(classes, seed):
    """Three groups in each class, under a class direction whose confidence varies far more than they differ."""
    generator = torch.Generator().manual_seed(seed)
    groups = torch.arange(600) % (3 * classes)
    hidden = 0.1 * torch.randn(600, 16, generator=generator)
    hidden[torch.arange(600), groups // 3] += 20 + 20 * torch.rand(600, generator=generator)
    hidden[torch.arange(600), 4 + groups] += 1
    return activations(hidden, classes, lambda vectors, rows: vectors[:, :classes]), groups


@pytest.mark.parametrize("classes", [2, 3])
def test_it_finds_the_groups_that_confidence_hides_from_k_means(classes):
    (train, _), (test, groups) = stretched(classes, 0), stretched(classes, 1)
    agreement = {}
    for name in ("kmeans", "subclasses"):
        fitted = method(name, concepts=3 * classes)
        fitted.fit(SimpleNamespace(train=train))
        agreement[name] = adjusted_rand_score(groups, fitted.encode(test.hidden).argmax(dim=1))
    assert agreement["kmeans"] < 0.5 < 0.8 < agreement["subclasses"]
    assert torch.equal(fitted.owners[fitted.encode(test.hidden).argmax(dim=1)], test.predicted)


def test_a_concept_decodes_to_its_mean_and_ranks_other_classes_last():
    subject, fitted = clustered(), method("subclasses", concepts=12)
    fitted.fit(subject)
    hidden, predicted = subject.train.hidden, subject.train.predicted
    explanation = fitted.explain(hidden, predicted)
    means = explanation.codes.T @ hidden / explanation.codes.sum(dim=0)[:, None]
    torch.testing.assert_close(explanation.decode(torch.eye(12)), means, atol=1e-4, rtol=0)
    torch.testing.assert_close(explanation.decode(torch.zeros(1, 12))[0], hidden.mean(dim=0))
    is_own = predicted[:, None] == fitted.owners
    assert explanation.strengths[is_own].min() > explanation.strengths[~is_own].max()


@pytest.mark.parametrize(
    ("sizes", "concepts", "expected"),
    [([50, 30, 20], 10, [5, 3, 2]), ([97, 0, 3], 4, [3, 0, 1]), ([2, 3], 5, [2, 3]), ([0, 9], 3, [0, 3])],
)
def test_concepts_go_to_the_classes_by_their_size(sizes, concepts, expected):
    assert allot(torch.tensor(sizes), concepts).tolist() == expected


def test_fewer_concepts_than_classes_do_not_apply():
    with pytest.raises(InapplicableError, match="each of the 3 predicted classes"):
        method("subclasses", concepts=2).fit(clustered())


@pytest.mark.parametrize("present", [[1], [0, 2]])
def test_a_class_that_is_never_predicted_gets_no_text(present):
    subject = clustered()
    kept = torch.isin(subject.train.predicted, torch.tensor(present))
    fitted = method("subclasses", concepts=6)
    fitted.fit(SimpleNamespace(train=activations(subject.train.hidden[kept], 3, subject.train.tail)))
    owners = fitted.owners[fitted.encode(subject.train.hidden).argmax(dim=1)]
    assert owners.unique().tolist() == present
    assert torch.equal(owners[kept], subject.train.predicted[kept])
