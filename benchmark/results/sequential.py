"""The rule by which `decide` stops: it judges samples of doubling size, and these looks share the 5% error rate."""

from collections.abc import Mapping

from benchmark.results.compare import Comparison
from benchmark.results.verdicts import Summary

FIRST_LOOK = 25  # texts


def sample_sizes(most: int) -> list[int]:
    """Return the number of texts at each look, up to `most`.

    They are halved from the largest, so that all the looks together cost under twice the last one.
    """
    sizes = [most]
    while sizes[0] // 2 >= FIRST_LOOK:
        sizes.insert(0, sizes[0] // 2)
    return sizes


def verdicts_at_a_look(comparison: Comparison, name: str, looks: int) -> dict[str, Summary]:
    """Return the methods' verdicts on the metric `name`, by label, corrected for that many `looks`."""
    judged = comparison.judge(name, looks=looks)
    verdicts = {row.label: judged[row.label] for row in comparison.methods if row.label in judged}
    return verdicts if len(verdicts) > 1 else {}


def are_decided(verdicts: Mapping[str, Summary]) -> bool:
    """Return whether there are verdicts, and none of them is undecided."""
    return bool(verdicts) and all(summary.outcome in ("best", "worse", "as good") for summary in verdicts.values())
