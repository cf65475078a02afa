import numpy as np
import pytest
from scipy import stats

from benchmark.evaluator.metric import Metric
from benchmark.kinds.predicted_maps import report as predicted_maps
from benchmark.kinds.predicted_maps.report import correlation
from benchmark.kinds.translations import report as translations
from benchmark.kinds.translations.report import _spans
from benchmark.results.compare import compare
from benchmark.results.record import Result

BLEU = {"attention": 16, "saliency": 13, "deeplift": 13.05, "value_zeroing": 11, "shuffled": 10.9, "none": 10}
OVERLAP = {"value_zeroing": 0.5, "deeplift": 0.6, "saliency": 0.7, "attention": 0.9, "shuffled": 0.1}


@pytest.fixture
def cell(tmp_path):
    def make(method, maps, seed, values, protocol="teacher_maps", subject="teacher"):
        generator = np.random.default_rng([seed, *maps.encode()])
        metrics = {name: Metric(float(value), None, None, 100, "higher") for name, value in values.items()}
        result = Result(
            *(tmp_path, "ok", None, method, f"maps={maps}", "marian_tiny", "multi30k", seed),
            *("translations" if method == "distill" else "predicted_maps", "small", protocol, metrics),
            config={"method": {"maps": maps, "protocol": protocol}},
            provenance=dict.fromkeys(("subject", "subject_recipe", "finished", "setting"), subject),
        )
        result.provenance["method_recipe"] = maps
        result.resample_columns = lambda: {name: own + generator.normal(0, 0.1, 200) for name, own in values.items()}
        return result

    return make


def students(cell, **settings):
    """A seed moves all its students alike, which pairing must take out."""
    return [
        cell("distill", maps, seed, {"bleu": bleu + 3 * seed, "bleu_gain": bleu - 10}, **settings)
        for maps, bleu in BLEU.items()
        for seed in range(3)
    ]


def test_the_ranking_marks_ties_and_tests_against_the_controls(cell):
    (table,) = translations.overview(students(cell))
    rows = table.table.set_index("Maps")
    assert list(rows.index) == [
        "attention",
        "deeplift",
        "saliency",
        "value_zeroing",
        "shuffled (control)",
        "none (control)",
    ]
    assert list(rows["Ties with places"]) == ["–", "3", "2", "5", "4", "–"]
    assert list(rows["p, against none"]) == ["< 0.001"] * 4 + ["–"] * 2
    assert float(rows["p, against the best control"]["value_zeroing"]) > 0.05
    assert _spans([1, 2, 3, 5, 7, 8]) == "1–3, 5, 7–8"


def test_the_oracle_never_orders_a_leak_free_table(cell):
    figures = {"attention": (14.5, 3), "saliency": (14.49, 7)}
    results = [cell("distill", maps, 0, {"bleu": a, "bleu_gain_oracle": b}) for maps, (a, b) in figures.items()]
    assert compare(results)[0].ranked_by == "bleu"


def test_correlations_equal_the_worked_example_and_scipys_exact_test():
    overlaps, gains = [0.5, 0.6, 0.7, 0.9], [1, 3, 2, 6]
    assert correlation(overlaps, gains)[0] == pytest.approx(0.9035, abs=1e-4)
    ranks = stats.rankdata(overlaps), stats.rankdata(gains)
    exact = stats.pearsonr(*ranks, method=stats.PermutationMethod(n_resamples=np.inf))
    assert correlation(*ranks) == pytest.approx((0.8, exact.pvalue))
    assert correlation([1, 2], [1, 2]) is correlation([1, 2, 3], [4, 4, 4]) is None


def test_learnability_meets_the_gains_of_its_own_teacher_for_each_protocol(cell):
    attributors = [cell("attributor", maps, 0, {"overlap_at_3": own}) for maps, own in OVERLAP.items()]
    others = students(cell, subject="another teacher")
    tables = predicted_maps.overview([*attributors, *students(cell), *students(cell, protocol="oracle"), *others])
    assert sorted(own.table["Student"].item() for own in tables) == ["BLEU gain", "BLEU gain (oracle)"]
    assert {(own.table["Maps"].item(), own.table["Spearman"].item()) for own in tables} == {("4", "0.80 (p = 0.333)")}
    assert not predicted_maps.overview([*attributors[:2], *students(cell)])
