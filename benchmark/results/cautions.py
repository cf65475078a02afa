"""What a reader of one result should be told about its scores."""

from collections.abc import Iterator

from benchmark.evaluator.inference import ALPHA, Estimate, Sample
from benchmark.results.compare import is_contested
from benchmark.results.record import Result


def winning_controls(result: Result) -> Iterator[str]:
    """Yield a sentence for each main metric on which a control is shown to beat the method.

    The metrics must still hold their resamples. A sentence has no figures, so that it is the same for every seed.
    """
    for name, definition in result.definitions.items():
        if not (definition.headline and is_contested(definition)) or result.metrics[name].value is None:
            continue
        method, sign = (
            Sample.of([result.metrics[name]], definition.may_be_rate),
            1 if definition.better == "higher" else -1,
        )
        gaps = {
            control: Estimate.of_difference(Sample.of([metrics[name]], definition.may_be_rate), method, same_seeds=True)
            for control, metrics in result.controls.items()
            if name in metrics and metrics[name].value is not None
        }
        leads = {control: sign * gap.value for control, gap in gaps.items() if _leaves_out_zero(gap, len(gaps))}
        if max(leads.values(), default=0) > 0:
            yield f"The control {max(leads, key=leads.__getitem__)} beats this method on {definition.label}."


def _leaves_out_zero(gap: Estimate, tests: int) -> bool:
    return (p_value := gap.p_value(tests)) is not None and p_value < ALPHA
