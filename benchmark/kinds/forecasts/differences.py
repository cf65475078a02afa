"""The tests on a forecast's page: against its controls, and between the two sides of its threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from benchmark.evaluator.bootstrap import bootstrap_weights
from benchmark.evaluator.inference import FEWEST_UNITS
from benchmark.evaluator.metric import Metric
from benchmark.evaluator.paired import difference, p_against_zero
from benchmark.kinds.forecasts.ablations import ablation_rows
from benchmark.kinds.forecasts.metrics import HELD_OUT
from benchmark.results.record import Result


def auroc_contrasts(metrics: Mapping[str, Metric], control: Mapping[str, Metric]) -> dict[str, dict[str, Any]]:
    found = {}
    for name in HELD_OUT:
        if metrics[name].resamples is not None and control[name].resamples is not None:
            gap = replace(difference(f"{name}_difference", metrics[name], control[name]), better=metrics[name].better)
            found[name] = {"difference": gap.to_json(), "p_value": p_against_zero(gap)}
    return found


def gap_p_value(gap: Metric, sides: Sequence[int]) -> float | None:
    return p_against_zero(gap) if min(sides) >= FEWEST_UNITS else None


def tests_of(result: Result) -> dict[str, Any]:
    """Test a restated result anew, since an earlier release stored the p-values of other tests."""
    weights = bootstrap_weights(len(result.examples), result.config["evaluator"]["resamples"])
    gaps = result.details.get("gaps", {})
    return {
        "contrasts": {name: auroc_contrasts(result.metrics, metrics) for name, metrics in result.controls.items()},
        "gaps": {
            name: gap | {"p_value": gap_p_value(result.metrics[name], gap["models"])} for name, gap in gaps.items()
        },
        "ablations": list(ablation_rows(result.examples, weights)),
    }
