"""The summary of a grid: each method's wins, ties and losses over the tables of one kind."""

from collections import Counter
from collections.abc import Sequence

from benchmark.report.findings import listed
from benchmark.report.formatting import UNDEFINED, column_decimals, number
from benchmark.report.names import dataset_entry, model_entry, row_name, setting_in_words
from benchmark.report.table import Cell, Column, Table, TableRow
from benchmark.results.compare import Comparison

TOTALS = {"win": "Wins", "tie": "Ties", "loss": "Losses"}
OUTCOMES = {"better": "win", "as good": "tie", "undecided": "tie", "worse": "loss"}  # by verdict


def summary(comparisons: Sequence[Comparison], kind_title: str) -> Table | None:
    """Return a table of methods by comparisons, with the most wins first. None unless several are ranked."""
    tables = [comparison for comparison in comparisons if comparison.ranked_by]
    if len(tables) < 2:
        return None
    has_focus = any(table.focus for table in tables)  # a table that lacks it then tests against another method
    by_table = [{} if has_focus and not table.focus else outcomes(table) for table in tables]
    names = {row.label: row_name(row) for table in tables for row in table.leaderboard if not row.is_control}
    counts = {label: Counter(found.get(label) for found in by_table) for label in names}
    labels = sorted(names, key=lambda label: (-counts[label]["win"], -counts[label]["tie"], counts[label]["loss"]))
    columns = [Column(total, [Cell(str(counts[label][key])) for label in labels]) for key, total in TOTALS.items()]
    for heading, table, found in zip(_headings(tables), tables, by_table, strict=True):
        means = _means(table)
        texts = (f"{means.get(label, UNDEFINED)} {found.get(label, '')}".strip() for label in labels)
        columns.append(Column(heading, [Cell(text) for text in texts]))
    rows = [TableRow(label, names[label]) for label in labels]
    return Table(f"Wins, ties and losses, {kind_title.lower()}", "Method", rows, columns, note=_note(tables, names))


def outcomes(comparison: Comparison) -> dict[str, str]:
    """Return `win`, `tie` or `loss` by label, for each method that has a verdict on the ranking metric.

    The method that the others are tested against has none of its own, and gets the reverse of its strongest rival's.
    No method wins unless the table recommends one.
    """
    name = comparison.ranked_by or ""
    summaries = {row.label: row.summaries[name] for row in comparison.methods if name in row.summaries}
    found = {label: OUTCOMES[own.verdict] for label, own in summaries.items() if own.verdict}
    leader = comparison.leader(name)
    reference = comparison.focus or (leader.label if leader else None)
    if not found or reference not in summaries:
        return found
    if "win" in found.values():
        found[reference] = "loss"
    elif "tie" in found.values():
        found[reference] = "tie"
    elif comparison.winner:
        found[reference] = "win"
    return {label: outcome for label, outcome in found.items() if outcome != "win" or comparison.winner}


def _means(comparison: Comparison) -> dict[str, str]:
    name = comparison.ranked_by or ""
    places = column_decimals(comparison.rows, name)
    return {row.label: number(row.summaries[name].value, places) for row in comparison.methods if name in row.summaries}


def _metric(comparison: Comparison) -> str:
    return comparison.definitions[comparison.ranked_by or ""].label


def _headings(tables: Sequence[Comparison]) -> list[str]:
    """Name each table by its dataset, by its model if there are several, and by whatever else sets it apart."""
    headings = [dataset_entry(table.example).name for table in tables]
    if len(_models(tables)) > 1:
        headings = [f"{model_entry(table.example).name} on {own}" for table, own in zip(tables, headings, strict=True)]
    titles = [table.title.split(", ") for table in tables]
    for place in range(max(map(len, titles))):
        parts = ["".join(title[place : place + 1]) for title in titles]
        parts = [setting_in_words(part) if "=" in part else part for part in parts]
        pairs = list(zip(headings, parts, strict=True))
        headings = [
            f"{heading}, {part}" if part and any(h == heading and p != part for h, p in pairs) else heading
            for heading, part in pairs
        ]
    if len(set(map(_metric, tables))) > 1:
        return [f"{heading} ({_metric(table)})" for heading, table in zip(headings, tables, strict=True)]
    return headings


def _models(tables: Sequence[Comparison]) -> set[str]:
    return {model_entry(table.example).name for table in tables}


def _note(tables: Sequence[Comparison], names: dict[str, str]) -> str:
    """Say what the cells hold, and what counts as a win, a tie and a loss."""
    metrics = {_metric(table): table.definitions[table.ranked_by or ""].better for table in tables}
    note = f"Mean {listed(f'{label} ({better} is better)' for label, better in metrics.items())}"
    note += f" on {min(_models(tables))}." if len(_models(tables)) == 1 else "."
    if focus := next((names[table.focus] for table in tables if table.focus in names), None):
        note += f" A method wins if it is shown to be better than {focus}, and loses if worse."
        note += f" {focus} wins if it beats all others, and loses if any beats it."
    else:
        note += (
            " A method wins if it is shown to beat all that it was tested against, and loses if worse than the best."
        )
    return f"{note} In a tie no difference is shown. A mean with no word has no verdict, and is not counted."
