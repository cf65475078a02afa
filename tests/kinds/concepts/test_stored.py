import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

from benchmark.kinds.concepts.stored import enrichment, error_concepts


def examples(wrong):
    return pd.DataFrame({"label": "cat", "prediction": np.where(wrong, "dog", "cat")})


def test_enrichment_is_fishers_one_sided_test():
    generator = np.random.default_rng(0)
    sets, wrong = generator.random((60, 5)) < [0, 0.1, 0.3, 0.6, 1], generator.random(60) < 0.3
    tables = ([[(rows & errs).sum() for errs in (wrong, ~wrong)] for rows in (column, ~column)] for column in sets.T)
    assert enrichment(sets, wrong) == pytest.approx([fisher_exact(table, "greater").pvalue for table in tables])


def test_a_concept_that_gathers_errors_is_confirmed_on_the_other_half():
    generator = np.random.default_rng(0)
    shown = generator.random((1000, 20)) < 0.1
    found = error_concepts(shown, examples(generator.random(1000) < np.where(shown[:, 7], 0.6, 0.1)))
    assert found.index[found["confirmed"]].tolist() == [7]
    row = found.loc[7]
    assert row["mistake"] == ("cat", "dog")
    assert row["texts"] == pytest.approx(50, abs=15)
    assert row[["error_rate", "error_rate_elsewhere"]].tolist() == pytest.approx([0.6, 0.1], abs=0.12)


def test_concepts_that_have_nothing_to_do_with_the_errors_are_seldom_confirmed():
    generator = np.random.default_rng(0)
    trials = [
        error_concepts(generator.random((300, 50)) < 0.2, examples(generator.random(300) < 0.2)) for _ in range(100)
    ]
    assert np.mean([len(found) > 0 for found in trials]) > 0.5
    assert np.mean([found["confirmed"].any() for found in trials]) <= 0.05


@pytest.mark.parametrize("labels", [["cat"] * 30, [None] * 30, ["dog"] + [None] * 29])
def test_no_errors_or_no_labels_find_nothing(labels):
    assert error_concepts(np.eye(30, dtype=bool), pd.DataFrame({"label": labels, "prediction": "cat"})).empty
