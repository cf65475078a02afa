"""Does the ranking survive? The verdicts of tables that differ only in what replaces a removed token."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from benchmark.kinds.token_scores.scorer import DELETED
from benchmark.report.findings import listed
from benchmark.report.formatting import UNDEFINED, column_decimals, number
from benchmark.report.overview import Overview
from benchmark.results.compare import Comparison
from benchmark.results.naming import table_title
from benchmark.results.record import Result
from benchmark.storage.files import digest

HOLDS = "Under all"


def across_tables(comparisons: Sequence[Comparison]) -> list[Overview]:
    """Return a table for each deletion metric that was scored with several replacements."""
    groups: dict[str, dict[str, Comparison]] = defaultdict(dict)
    for comparison in comparisons:
        if replacement := comparison.example.config.get("evaluator", {}).get("replacement"):
            replacement = "delete" if comparison.example.provenance.get("replacement_token") == DELETED else replacement
            groups[_all_but_replacement(comparison.example)][str(replacement)] = comparison
    overviews = []
    for tables in (tables for tables in groups.values() if len(tables) > 1):
        first = next(iter(tables.values()))
        names = [first.comparable_form(name) for name in first.contested if "removal" in first.definitions[name].needs]
        overviews += [
            _survival(tables, name) for name in names if all(name in table.definitions for table in tables.values())
        ]
    return overviews


def under_all(outcomes: Sequence[str | None]) -> str:
    """Return what holds of one method, given its outcome under each replacement."""
    found = set(outcomes)
    if None in found:
        return "no verdict"
    if len(found) == 1:
        return str(outcomes[0])
    if found == {"best", "as good"}:
        return "as good"
    return "changes" if "worse" in found else "not worse"


def _all_but_replacement(result: Result) -> str:
    evaluator = result.config["evaluator"]
    # Of the others, only these bear on a deletion metric. A result from before a setting existed has its default.
    deciding = [evaluator.get("sufficiency_masks_special"), evaluator.get("unit", "tokens")]
    subject = [result.provenance.get(key) for key in ("subject", "subject_recipe", "explained")]
    return digest([result.model, result.dataset, result.scale, subject, deciding])


def _survival(tables: dict[str, Comparison], name: str) -> Overview:
    first = next(iter(tables.values()))
    columns = {
        replacement: {row.label: row.summaries[name] for row in table.methods if name in row.summaries}
        for replacement, table in tables.items()
    }
    labels = dict.fromkeys(row.label for table in tables.values() for row in table.leaderboard if not row.is_control)
    places, lines, holding = column_decimals(first.rows, name), [], defaultdict(list)
    for label in labels:
        cells = {replacement: column.get(label) for replacement, column in columns.items()}
        holds = under_all([cell.outcome if cell and cell.low is not None else None for cell in cells.values()])
        holding[holds].append(label)
        figures = {
            replacement: ", ".join(filter(None, [number(cell.value, places), cell.outcome])) if cell else UNDEFINED
            for replacement, cell in cells.items()
        }
        lines.append({"Method": label} | figures | {HOLDS: holds})

    leaders = {
        replacement: listed(label for label, cell in column.items() if cell.is_best) or "no method"
        for replacement, column in columns.items()
    }
    if len(set(leaders.values())) == 1:
        note = [f"Under {listed(tables)} alike, the lead goes to {next(iter(leaders.values()))}."]
    else:
        note = [f"The lead changes: {listed(f'{leader} under {token}' for token, leader in leaders.items())}."]
    wording = {
        "as good": "As good under all",
        "worse": "Worse under all",
        "undecided": "Undecided under all",
        "not worse": "Not worse under any",
        "changes": "Worse under only some, so that verdict does not survive",
    }
    note += [f"{words}: {listed(holding[key], len(labels))}." for key, words in wording.items() if holding[key]]
    title = f"Does the ranking on {first.definitions[name].label} survive? {table_title(first.example)}"
    return Overview(title, " ".join(note), pd.DataFrame(lines))
