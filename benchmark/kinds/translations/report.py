"""What a report adds to its tables of translations: the maps ranked by their students' BLEU."""

import re
from collections.abc import Iterable, Sequence
from itertools import combinations, groupby

import numpy as np
import pandas as pd

from benchmark.evaluator.inference import ALPHA
from benchmark.report.formatting import UNDEFINED, setting
from benchmark.report.table import Overview
from benchmark.results.compare import Comparison, Row, compare
from benchmark.results.record import Result
from benchmark.results.verdicts import FEWEST_SEEDS, Contest
from benchmark.tasks.translation.settings import CONTROLS, PLAIN


def overview(results: list[Result]) -> list[Overview]:
    """Return a ranking for each table of translations that has three rows or more."""
    students = compare([result for result in results if result.kind == "translations"], on_damage=lambda _: None)
    return [ranking(comparison) for comparison in students if len(comparison.rows) > 2]


def ranking(comparison: Comparison) -> Overview:
    """Rank a table's maps by BLEU, with tests against the controls and the places that each one ties with."""
    rows = sorted((row for row in comparison.rows if "bleu" in row.summaries), key=lambda row: -_mean(row, "bleu"))
    controls = [row for row in rows if maps_of(row) in CONTROLS]
    methods = [row for row in rows if maps_of(row) not in CONTROLS]
    baselines = {
        f"p, against {PLAIN}": next((row for row in controls if maps_of(row) == PLAIN), None),
        "p, against the best control": next(iter(controls), None),
    }
    contest = Contest({row.label: row.entry("bleu", comparison.definitions["bleu"]) for row in rows})
    against = {
        title: _corrected_p_values(contest, ((row, baseline) for row in methods if baseline))
        for title, baseline in baselines.items()
    }
    pairs = _corrected_p_values(contest, combinations(rows, 2))
    tied = {pair for pair, p_value in pairs.items() if p_value is None or p_value >= ALPHA}
    oracle = " (oracle)" if comparison.example.config["method"]["protocol"].startswith("oracle") else ""

    def line(place: int, row: Row) -> dict[str, str]:
        gains = [gain.value or 0 for gain in row.metric("bleu_gain")]
        ties = [n for n, other in enumerate(rows, 1) if frozenset((row.label, other.label)) in tied]
        cells = {
            "Place": str(place),
            "Maps": _row_name(row),
            "Seeds": str(len(row.by_seed)),
            f"BLEU{oracle}": f"{_mean(row, 'bleu'):.1f}",
            f"Gain{oracle}": f"{np.mean(gains):z.2f}" if gains else UNDEFINED,
            "Its SD over seeds": f"{np.std(gains, ddof=1):.2f}" if len(gains) > 1 else UNDEFINED,
        }
        if not oracle and "bleu_gain_oracle" in row.summaries:
            cells["Gain (oracle)"] = f"{_mean(row, 'bleu_gain_oracle'):z.2f}"
        for title, baseline in baselines.items():
            p = against[title].get(frozenset((row.label, baseline.label))) if baseline else None
            cells[title] = UNDEFINED if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"
        return cells | {"Ties with places": _spans(ties) or UNDEFINED}

    note = (
        f"{setting(comparison.example)}. Tests are paired by sentence and by seed, and count the spread of both. "
        "Bonferroni's correction is over the maps in a column of p, and over all pairs of rows for the ties."
    )
    if min(len(row.by_seed) for row in rows) < FEWEST_SEEDS:
        note += f" With under {FEWEST_SEEDS} seeds, they leave out most of the noise of training."
    table = pd.DataFrame([line(*ranked) for ranked in enumerate(rows, 1)]).fillna(UNDEFINED)
    return Overview(f"Ranking: {comparison.title}", note, table)


def maps_of(row: Row) -> str:
    """Return the name of a row's maps. A row that only ran as a control is named after them."""
    return next((result.config["method"]["maps"] for result in row.results.values()), row.label.split()[0])


def _row_name(row: Row) -> str:
    """Name a row by its maps and its other settings. Its label says `distill`, and leaves out the default maps."""
    if row.results:
        settings = re.sub(r"^distill\b|maps=\w+,?", "", row.label).replace("()", "").strip()
        name = f"{maps_of(row)} {settings}".strip()
    else:
        name = row.label
    return f"{name} (control)" if maps_of(row) in CONTROLS else name


def _mean(row: Row, name: str) -> float:
    return row.summaries[name].value


def _corrected_p_values(contest: Contest, pairs: Iterable[tuple[Row, Row]]) -> dict[frozenset[str], float | None]:
    """Return the p-value of each pair of rows by their labels, corrected for the number of pairs."""
    labels = [(one.label, other.label) for one, other in pairs]
    return {frozenset(pair): contest.difference(*pair).p_value(len(labels)) for pair in labels}


def _spans(places: Sequence[int]) -> str:
    """Write ascending places as ranges: [1, 2, 3, 5] gives "1–3, 5"."""
    runs = ([place for _, place in run] for _, run in groupby(enumerate(places), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
