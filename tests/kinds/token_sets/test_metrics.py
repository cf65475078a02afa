import numpy as np
import pytest

from benchmark.kinds.token_sets.explained import Rationale, against_top_k, verified
from benchmark.kinds.token_sets.explanation import TokenSet
from benchmark.methods.causal.greedy import GreedySet
from benchmark.models.removal import Engine
from benchmark.tasks.classification.cases import text_cases
from tests import tiny
from tests.methods.causal.toy import Toy


def sigmoid(gap):
    return 1 / (1 + np.exp(-gap))


@pytest.mark.parametrize("claimed", [(2,), (0, 1), ()])
def test_a_set_that_does_not_flip_or_removes_the_target_is_never_reported(claimed):
    toy = Toy.flipped_by([[1], [0, 1]], np.eye(3))
    found, after = verified(toy, TokenSet(claimed, "found", 1), "pad")
    assert (found.positions, found.status, after) == (None, "not_confirmed", None)


def test_alternatives_are_checked_too():
    toy = Toy.flipped_by([[1], [3]], np.eye(4))
    found, after = verified(toy, TokenSet((1,), "found", 3, alternatives=[(2,), (3,)]), "pad")
    assert (found.positions, found.alternatives, after.gap) == ((1,), [(3,)], -1)


def test_a_set_is_scored_against_as_many_top_tokens():
    toy = Toy.linear([2, -1, 0.5], attention_row=[0.1, 0.3, 0.6])
    figures = against_top_k(toy, (1,), GreedySet(), "mask", None)
    assert figures == pytest.approx(
        {
            "comprehensiveness": sigmoid(1.5) - sigmoid(-0.5),
            "top_k_comprehensiveness": sigmoid(1.5) - sigmoid(1),
            "comprehensiveness_over_top_k": sigmoid(1) - sigmoid(-0.5),
            "sufficiency": sigmoid(1.5) - sigmoid(2),
            "top_k_sufficiency": sigmoid(1.5) - sigmoid(0.5),
            "sufficiency_over_top_k": sigmoid(0.5) - sigmoid(2),
        },
        abs=1e-6,
    )


def test_rationale_overlap_counts_words(checkpoint):
    text = "the team's coach won"  # [CLS] the team ' s coach won [SEP]
    (case,) = text_cases(Engine(tiny.classifier(checkpoint("bert"))).inputs([text]))
    figures = against_top_k(case, (1, 2, 4), GreedySet(), "pad", Rationale(text, [[4, 10], [11, 16], [17, 20]]))
    assert figures["rationale_f1"] == pytest.approx(2 * 1 / (2 + 3))
