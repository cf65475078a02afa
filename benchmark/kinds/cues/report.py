"""What a report adds to a table of cues: the outcome of each flaw, and what the best method listed."""

from collections.abc import Sequence

import pandas as pd

from benchmark.report.formatting import UNDEFINED
from benchmark.report.table import Exhibit, Overview
from benchmark.results.compare import Comparison
from benchmark.results.record import Result

EXHIBITS = 4


def exhibits(result: Result) -> list[Exhibit]:
    """Return the lists of the first few classes that have flaws, each with the words that were planted for it."""
    shown = []
    for name, words in result.details.get("cues", {}).items():
        own = [flaw for flaw in result.details["flaws"] if flaw["class"] == name and flaw["counts"]]
        if own:
            planted = ", ".join(f"{' + '.join(flaw['words'])} ({flaw['flaw']})" for flaw in own)
            shown.append(Exhibit(f"Cues of {name}", words, f"Planted: {planted}"))
    return shown[:EXHIBITS]


def across_tables(comparisons: Sequence[Comparison]) -> list[Overview]:
    """Return for each table the place of every flaw that counts, in every method's list."""
    return [_places(comparison) for comparison in comparisons if "flaws" in comparison.example.details]


def _places(comparison: Comparison) -> Overview:
    flaws = comparison.example.details["flaws"]
    columns = {"Flaw": [f"{' + '.join(flaw['words'])} ({flaw['flaw']})" for flaw in flaws]}
    for row in comparison.leaderboard:
        of_controls = {cell.seed: cell.details["controls"].get(row.name) for cell in comparison.results}
        by_seed = of_controls | {seed: cell.details for seed, cell in row.results.items()}
        ranks = [details["ranks"] for _, details in sorted(by_seed.items()) if details]
        if all(own == ranks[0] for own in ranks):
            ranks = ranks[:1]
        columns[row.label] = ["/".join(str(own[at] or UNDEFINED) for own in ranks) for at in range(len(flaws))]
    note = (
        "The place of each learnt flaw and each ignored decoy among its class's ten cues, for each seed if they "
        "differ. A pair has that of its later word, and a dash is not listed."
    )
    return Overview(f"Each flaw: {comparison.title}", note, pd.DataFrame(columns)[[flaw["counts"] for flaw in flaws]])
