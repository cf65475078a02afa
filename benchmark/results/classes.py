"""Finds the classes on which a method that does well overall is no better than a random control."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from benchmark.evaluator.inference import FEWEST_UNITS, critical_value
from benchmark.results.compare import Comparison, Row
from benchmark.results.record import DamagedResultError, Result


def failed_classes(comparison: Comparison, row: Row, name: str) -> list[str]:
    """Return the predicted classes on which a method fails in every seed, by the metric `name`."""
    definition = comparison.definitions[name]
    margin = definition.margin_at(row.summaries[name].value)
    by_seed = []
    for result in row.results.values():
        control = next((control for control in comparison.kind.trivial_controls if control in result.controls), None)
        if control and result.provenance.get("class_names"):
            with suppress(DamagedResultError):
                gains, classes = _gains(result, name, control)
                by_seed.append(set(classes_without_gain(definition.sign * gains, classes, margin)))
    return sorted(set.intersection(*by_seed)) if by_seed else []


def classes_without_gain(gains: np.ndarray, classes: np.ndarray, margin: float) -> Iterator[str]:
    """Yield each class whose texts gain nothing over a control, and are shown to gain less than those of the others.

    A small class often fails to show a gain that it has. So the second test is needed, corrected over the classes.

    Args:
        gains: How much better the method does than the control, on each text.
        classes: Each text's class.
        margin: The largest gain that counts as none.
    """
    names, counts = np.unique(classes, return_counts=True)
    tested = names[(counts >= FEWEST_UNITS) & (len(gains) - counts >= FEWEST_UNITS)]
    for name in tested:
        own, others = gains[classes == name], gains[classes != name]
        own_error, others_error = (part.std(ddof=1) / math.sqrt(len(part)) for part in (own, others))
        # Unless it is within the margin, a gain counts as none only if it is also small beside that of the others.
        has_none = own.mean() <= max(margin, min(2 * own_error, others.mean() / 4))
        critical = critical_value(min(len(own), len(others)) - 1, len(tested))
        if has_none and others.mean() - own.mean() > max(margin, critical * math.hypot(own_error, others_error)):
            yield str(name)


def _gains(result: Result, name: str, control: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a method's score minus the control's on each text that has both, and those texts' predicted classes."""
    keys = (name, f"{control}/{name}", "prediction")
    columns = result.example_columns(*keys, where="prediction")
    if len(columns) < len(keys):  # the metric is no mean over texts
        return np.zeros(0), np.zeros(0, dtype=str)
    gains = columns[name].astype(float) - columns[keys[1]].astype(float)
    is_known = np.isfinite(gains)
    return gains[is_known], columns["prediction"][is_known].astype(str)
