"""What a report adds to its tables of predicted maps: whether the maps that are easiest to learn help students most."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import permutations, product
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from benchmark.kinds.predicted_maps.metrics import DEFINITIONS
from benchmark.report.formatting import UNDEFINED, setting
from benchmark.report.table import Overview
from benchmark.results.compare import Comparison, Row, compare
from benchmark.results.record import Result
from benchmark.tasks.translation.settings import CONTROLS

FEWEST_MAPS = 3
GAINS = {"bleu_gain": "BLEU gain", "chrf_gain": "chrF gain", "bleu_gain_oracle": "BLEU gain (oracle)"}
MAP_SETTINGS = ("maps", "nodes", "draws")  # those that decide the maps themselves
MapKey = tuple[str, Any]  # the name of the maps, and their number of nodes or draws


def overview(results: list[Result]) -> list[Overview]:
    """Return a table for each teacher, corpus and protocol on which both methods ran with three of the same maps."""
    students, attributors = (
        compare([result for result in results if result.kind == kind], on_damage=lambda _: None)
        for kind in ("translations", "predicted_maps")
    )
    tables = []
    for student, attributor in product(students, attributors):
        if _subject(student) != _subject(attributor):
            continue
        taught = {key: row for rows in _by_maps(student).values() for key, row in rows.items()}
        for variant, predicted in _by_maps(attributor).items():
            both = [(predicted[key], taught[key]) for key in predicted if key in taught]
            if len(both) >= FEWEST_MAPS:
                tables.append(_table(student, variant, both))
    return tables


def correlation(first: Sequence[float], second: Sequence[float]) -> tuple[float, float] | None:
    """Return Pearson's r with its exact two-sided p-value over all permutations, or None for too little data."""
    if len(first) < FEWEST_MAPS or not np.ptp(first) or not np.ptp(second):
        return None
    one, other = ((np.array(side) - np.mean(side)) / np.std(side) for side in (first, second))
    every = np.array(list(permutations(one))) @ other / len(one)  # the given pairing first
    return float(every[0]), float((np.abs(every) >= abs(every[0]) - 1e-12).mean())


def _subject(comparison: Comparison) -> list[str]:
    return [comparison.example.provenance[key] for key in ("subject", "subject_recipe")]


def _by_maps(comparison: Comparison) -> dict[str, dict[MapKey, Row]]:
    """Group a table's rows by all settings but their maps. Each kind of map counts once, so a group has at most 8."""
    groups: dict[str, dict[str, tuple[MapKey, Row]]] = defaultdict(dict)
    for row in comparison.rows:
        if row.is_control or not row.results:
            continue
        result = next(iter(row.results.values()))
        method = result.config["method"]
        maps = method["maps"]
        if maps not in CONTROLS:
            changes = filter(None, result.variant.split(","))
            others = [change for change in changes if change.partition("=")[0] not in MAP_SETTINGS]
            size = {"integrated_gradients": "nodes", "gradient_shap": "draws"}.get(maps, "maps")
            groups[" ".join([result.method, *others])][maps] = (maps, method[size]), row
    return {variant: dict(rows.values()) for variant, rows in groups.items()}


def _table(student: Comparison, variant: str, both: list[tuple[Row, Row]]) -> Overview:
    """Correlate each metric of predicted maps with each gain of students. `both` pairs their rows, map by map."""
    gains = GAINS
    if student.example.config["method"]["protocol"].startswith("oracle"):
        gains = {name: f"{label} (oracle)" for name, label in GAINS.items() if name != "bleu_gain_oracle"}
    lines = []
    for gain, name in product(gains, DEFINITIONS):
        pairs = [
            (predicted.summaries[name].value, taught.summaries[gain].value)
            for predicted, taught in both
            if name in predicted.summaries and gain in taught.summaries
        ]
        if name == "aer" or not pairs:
            continue
        first, second = zip(*pairs, strict=True)
        tests = {"Pearson": correlation(first, second), "Spearman": correlation(rankdata(first), rankdata(second))}
        cells = {key: f"{test[0]:z.2f} (p = {test[1]:.3f})" if test else UNDEFINED for key, test in tests.items()}
        lines.append({"Student": gains[gain], variant: DEFINITIONS[name].label, "Maps": str(len(pairs))} | cells)
    note = (
        f"Across maps, on means over seeds; {setting(student.example)}. Each p is exact, from all permutations, and "
        "uncorrected. Flat maps have a low KL for free, so read it beside the skill and the entropy. Only attention "
        "and value_zeroing follow from what the Attributor sees."
    )
    return Overview(f"Learnability against gain: {student.title}", note, pd.DataFrame(lines))
