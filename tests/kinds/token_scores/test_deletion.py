from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from benchmark.kinds.token_scores.deletion import (
    area,
    area_bounds,
    deletion_curves,
    extreme_mean_drops,
    normalized_areas,
    unit_ranks,
)
from tests import additive

AFTER = {"": 0.9, "a": 0.5, "b": 0.6, "c": 0.9, "ab": 0.45, "ac": 0.4, "bc": 0.1, "abc": 0.2}
TARGET, UNITS = torch.tensor([1]), [np.arange(4)]
WEIGHTS = np.array([2, -1, 0.5, 1, 0])


@pytest.mark.parametrize(
    ("sign", "expected"),
    [(1, [0.513228, 0.414061, -0.012557, -0.011141]), (-1, [-0.022545, -0.020130, 0.552508, 0.449413])],
)
def test_deletions_worked_example(sign, expected):
    inputs, scores = additive.inputs(WEIGHTS), np.array([99, *(sign * WEIGHTS)])  # the special token is never ranked
    curves = deletion_curves(inputs, torch.tensor([1]), [scores], additive.BLANK)
    assert [value for own in curves for value in (own.mean(), area(own)[0])] == pytest.approx(expected, abs=1e-6)
    assert inputs.engine.forward_passes == 1 + 4 + 4


def test_deletion_keeps_the_class_breaks_ties_early_and_skips_empty_texts():
    inputs = additive.inputs([3, -2], texts=[[1, 2], []])
    falls, _ = deletion_curves(inputs, torch.tensor([1, 1]), [np.zeros(3), np.zeros(1)], additive.BLANK)
    assert falls[0] == pytest.approx([1 / (1 + np.exp(-1)) - 1 / (1 + np.exp(2))] * 9)
    assert np.isnan(falls[1]).all()


def test_sufficiency_masks_special_tokens_only_on_request():
    inputs = additive.inputs([1, 1])
    inputs.texts.content[0][1] = False
    kept, masked = (
        deletion_curves(inputs, torch.tensor([1]), [np.ones(3)], additive.BLANK, special=special)[1]
        for special in (False, True)
    )
    assert not kept.any()
    assert masked == pytest.approx(np.full((1, 9), 0.880797 - 0.731059), abs=1e-6)


def test_whole_words_are_ranked_by_their_summed_scores():
    scores, units = np.array([9, 2, 2, 3, -1, 9.0]), np.array([-1, 0, 0, 1, 2, -1])
    place, count = unit_ranks(scores, units >= 0, units)
    assert (place.tolist(), count) == ([np.inf, 0, 0, 1, 2, np.inf], 3)
    assert unit_ranks(scores, units >= 0, np.arange(6))[0].tolist() == [np.inf, 1, 2, 0, 3, np.inf]


def worked_example(scale=1.0):
    """A text of the tokens a, b and c, whose probability is that of the table, drawn towards 0.9 by `scale`."""

    def logits(batch):
        masked = ["".join(name for name, token in zip("abc", row[1:], strict=True) if token == 0) for row in batch.ids]
        probability = torch.tensor([0.9 - scale * (0.9 - AFTER[names]) for names in masked])
        return torch.stack([1 - probability, probability], dim=1).log()

    inputs = additive.inputs([1, 1, 1])
    inputs.engine.classifier.forward = logits
    return inputs


@pytest.mark.parametrize(("beam", "highest"), [(1, 0.533333), (2, 0.6)])
def test_the_bounds_of_a_worked_example(beam, highest):
    assert area_bounds(worked_example(), TARGET, UNITS, 0, beam=beam, longest=3)[0] == pytest.approx(
        [0.4, highest], abs=1e-5
    )


@pytest.mark.parametrize("scale", [1, 0.5])
def test_normalised_scores_do_not_depend_on_the_models_scale(scale):
    inputs = worked_example(scale)
    extremes = area_bounds(inputs, TARGET, UNITS, 0, beam=5, longest=3)
    areas = normalized_areas(inputs, TARGET, [np.array([9.0, 3, 2, 1])], UNITS, 0, extremes)
    assert areas[0] == pytest.approx([0.583333, 0.5], abs=1e-5)


def test_long_texts_and_narrow_bounds_are_left_out():
    assert np.isnan(area_bounds(worked_example(), TARGET, UNITS, 0, beam=5, longest=2)).all()
    extremes = area_bounds(inputs := worked_example(0.01), TARGET, UNITS, 0, beam=5, longest=3)
    assert np.isnan(normalized_areas(inputs, TARGET, [np.arange(4.0)], UNITS, 0, extremes)).all()


def test_an_unlimited_beam_finds_the_extremes_of_all_orders_in_one_pass_for_each_set():
    table, seen = np.random.default_rng(0).normal(size=32), SimpleNamespace(passes=0)

    def falls(sets):
        seen.passes += len(sets)
        return [table[sum(2**unit for unit in removed)] for removed in sets]

    found, passes = extreme_mean_drops(falls, 5, 99), seen.passes
    areas = [np.mean(falls([order[:k] for k in range(1, 6)])) for order in permutations(range(5))]
    assert (found, passes) == (pytest.approx((min(areas), max(areas))), 31)


@pytest.mark.warm
@pytest.mark.pages
def test_as_an_extra_it_also_scores_the_control_and_shares_its_bounds(bench):
    settings = "method.controls=[random_tokens]", "evaluator.unit=words", "evaluator.normalized_beam=1"
    settings += "dataset.explain_size=3", "evaluator.normalized_length=99"
    plain = bench.run("method=occlusion", "method.extras=[]", *settings)
    results = [bench.run(f"method={name}", "method.extras=[normalized]", *settings) for name in ("occlusion", "cp_lrp")]
    assert "normalized_sufficiency" not in plain.metrics and plain.comparable == results[0].comparable
    assert len(list((bench.cache_dir / "bounds").glob("*/"))) == 1
    for result in results:
        best, random = (of["normalized_comprehensiveness"] for of in (result.metrics, result.controls["random_tokens"]))
        assert best.n == random.n > 0 and best.value > random.value
        assert "The normalised metrics leave out 0 texts" in (result.path / "report.html").read_text()
    assert any("patented" in warning for warning in results[1].warnings)
