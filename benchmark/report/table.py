"""The table model: rows, columns, cells and notes as plain text, which the terminal, HTML, Markdown and LaTeX draw.

`leaderboard` builds one from a comparison, and so decides what every form says and shows. `Overview.as_table` builds
one from a kind's own figures. Nothing here is escaped: each renderer does that for its form.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal, Protocol

import pandas as pd

from benchmark.evaluator.metric import Definition
from benchmark.report import findings, formatting
from benchmark.report.names import row_name
from benchmark.results.compare import Comparison, Row
from benchmark.results.record import Result
from benchmark.results.verdicts import Summary


class Supplement(Protocol):
    """Something shown below one leaderboard, such as its scores by class. It escapes its own output."""

    def html(self) -> str: ...

    def markdown(self) -> Iterable[str]:
        """Return its paragraphs and tables."""


@dataclass(frozen=True)
class Cell:
    """One entry of a table. Only a metric's cell has more than its text."""

    text: str
    interval: str = ""
    """The 95% interval, as in `[0.41, 0.47]`."""
    arms: tuple[str, str] | None = None
    """The same as its distances above and below the mean."""
    is_best: bool = False
    mark: str = ""
    """The sign of its verdict, such as `▾`. The best mean has none."""
    verdict: str = ""
    """A method's verdict or a control's standing, in words."""
    difference: str = ""
    """The mean minus the best method's, with its corrected interval."""
    hint: str = ""
    """The p-value, and what would decide an undecided verdict."""


@dataclass(frozen=True)
class Column:
    """A heading, with a cell for each row."""

    heading: str
    cells: list[Cell]
    role: Literal["text", "seeds", "seconds", "metric"] = "text"
    meaning: str = ""
    """One sentence on what it shows."""
    metric: str = ""
    """For a metric's column, its key."""
    definition: Definition | None = None
    orders_table: bool = False
    """Whether the methods are sorted by it."""


@dataclass(frozen=True)
class TableRow:
    """What a row is of. Its cells are in the columns."""

    label: str
    """As on the command line, such as `lime (samples=9)`."""
    name: str
    """As in a paper, such as `LIME (samples=9)`."""
    is_control: bool = False
    seeds: dict[int, Result | None] = field(default_factory=dict)
    """Its seeds in order, each with its cell. A control has no cells."""
    settings: str = ""
    """The method's settings that decide what its scores are worth."""
    seconds: float | None = None


@dataclass(frozen=True)
class Table:
    """A leaderboard, or an overview. An overview has no `comparison`, and only `note` of all the notes."""

    title: str
    row_heading: str
    """The heading above the rows' labels."""
    rows: list[TableRow]
    columns: list[Column]
    other_columns: list[Column] = field(default_factory=list)
    """The metrics outside the main table, which only HTML has room for."""
    findings: list[str] = field(default_factory=list)
    """What to conclude. These sentences open the table."""
    warnings: list[str] = field(default_factory=list)
    note: str = ""
    setting: str = ""
    """A phrase on the examples, and how they were scored."""
    facts: list[tuple[str, Cell]] = field(default_factory=list)
    """The figures of the model itself, such as its accuracy, each with its label."""
    order: str = ""
    """A phrase on what the rows are sorted by."""
    cost: str = ""
    """Sentences on the time, memory and hardware of its cells."""
    supplements: Sequence[Supplement] = ()
    comparison: Comparison | None = None
    """What it was built from, for plots and captions."""

    def about(self, with_facts: bool = True) -> str:
        """Return the note, the setting, the facts and the order as one paragraph."""
        facts = "; ".join(f"{label} {cell.text} {cell.interval}".strip() for label, cell in self.facts)
        phrases = [self.setting, facts if with_facts else "", self.order]
        sentences = [f"{phrase[0].upper()}{phrase[1:].rstrip('.')}." for phrase in phrases if phrase]
        return " ".join(filter(None, [self.note, *sentences]))

    def text_lines(self) -> list[list[str]]:
        """Return the headings, and then each row's label with the texts of its cells."""
        lines = [[self.row_heading, *(column.heading for column in self.columns)]]
        for index, row in enumerate(self.rows):
            lines.append([row.label, *(column.cells[index].text for column in self.columns)])
        return lines


@dataclass(frozen=True)
class Overview:
    """A table across cells, which a kind adds to the report.

    Args:
        title: Its heading.
        note: A few sentences on how to read it.
        table: Its cells as ready strings, which are escaped for each form of output. The index is shown only if it
            has a name.
    """

    title: str
    note: str
    table: pd.DataFrame

    def as_table(self) -> Table:
        """Return it in the form that the renderers draw. The first column labels the rows."""
        frame = self.table.reset_index() if any(self.table.index.names) else self.table
        first, *others = (
            Column(str(heading), [Cell(str(value)) for value in values]) for heading, values in frame.items()
        )
        rows = [TableRow(cell.text, cell.text) for cell in first.cells]
        return Table(self.title, first.heading, rows, others, note=self.note)


def leaderboard(comparison: Comparison, supplements: Sequence[Supplement] = ()) -> Table:
    """Lay out a comparison: the methods from the best down and then the controls, with the notes that go with them."""
    rows = comparison.leaderboard
    ranked_by = comparison.ranked_by
    definitions = comparison.definitions
    main: list[Column] = []
    others: list[Column] = []
    for name, definition in definitions.items():
        if not definition.of_subject:
            column = _metric_column(rows, name, definition, orders_table=name == ranked_by)
            (main if definition.headline else others).append(column)
    seeds = Column("Seeds", [Cell(str(len(row.by_seed))) for row in rows], "seeds")
    seconds = Column("Seconds", [Cell(formatting.seconds(row.seconds)) for row in rows], "seconds", formatting.SECONDS)
    return Table(
        comparison.title,
        "Method",
        [_table_row(row) for row in rows],
        [seeds, *main, seconds],
        others,
        findings=findings.sentences(comparison),
        warnings=findings.warning_lines(comparison),
        setting=formatting.setting(comparison.example),
        facts=[
            (definitions[name].label, Cell(formatting.number(summary.value), formatting.interval(summary)))
            for name, summary in comparison.of_subject.items()
        ],
        order=f"Methods in order of {definitions[ranked_by].label}" if ranked_by else "",
        cost=_describe_cost(comparison),
        supplements=supplements,
        comparison=comparison,
    )


def _table_row(row: Row) -> TableRow:
    first = next(iter(row.results.values()), None)
    return TableRow(
        row.label,
        row_name(row),
        row.is_control,
        seeds={seed: row.results.get(seed) for seed in sorted(row.by_seed)},
        settings=formatting.method_settings(first) if first else "",
        seconds=row.seconds,
    )


def _metric_column(rows: list[Row], name: str, definition: Definition, orders_table: bool) -> Column:
    places = formatting.column_decimals(rows, name)
    cells = [_metric_cell(row.summaries.get(name), places, definition.unit) for row in rows]
    return Column(formatting.heading(definition), cells, "metric", definition.meaning, name, definition, orders_table)


def _metric_cell(summary: Summary | None, places: int, unit: str) -> Cell:
    """Write a summary with that many decimal places. `unit` is what its sample counts, such as `texts`."""
    if summary is None:
        return Cell(formatting.UNDEFINED)
    arms = None
    if summary.low is not None and summary.high is not None:
        above = formatting.number(max(summary.high - summary.value, 0), places)
        below = formatting.number(max(summary.value - summary.low, 0), places)
        arms = above, below
    difference = ""
    if gap := summary.difference:
        difference = f"{gap.value:+z.{places}f} {formatting.interval(gap, places)}".strip()
    hint = ""
    if summary.p_value is not None:
        hint = f"p = {formatting.p_value(summary.p_value)} against the best method"
        if summary.verdict == "undecided":
            hint += f"; {findings.more_needed(summary, unit)} would probably decide"
    verdict = summary.verdict or summary.standing or ""
    return Cell(
        formatting.number(summary.value, places),
        formatting.interval(summary, places),
        arms,
        summary.is_best,
        mark=formatting.MARKS[verdict] if verdict and not summary.is_best else "",
        verdict=verdict,
        difference=difference,
        hint=hint,
    )


def _describe_cost(comparison: Comparison) -> str:
    """Return the sentences that say what a table's cells cost, and on what hardware."""
    by_stage = defaultdict(list)
    for result in comparison.results:
        for stage, cost in result.cost.items():
            by_stage[stage].append(cost)
    every = [cost for costs in by_stage.values() for cost in costs]
    peaks_mb = {
        "RAM": max((cost.peak_ram_mb or 0 for cost in every), default=0),
        "VRAM": max((cost.peak_vram_mb or 0 for cost in every), default=0),
    }
    means = [
        f"{stage} {formatting.seconds(fmean(cost.seconds for cost in costs))}" for stage, costs in by_stage.items()
    ]
    peaks = [f"{size / 1024:.1f} GB of {memory}" for memory, size in peaks_mb.items() if size]
    sentences = []
    if means:
        sentences.append(f"Mean seconds of a cell's stages, shared ones included: {', '.join(means)}.")
    if peaks:
        sentences.append(f"At most {' and '.join(peaks)}.")
    if machines := comparison.hardware:
        sentences.append(f"Timed on {'; on '.join(machines)}.")
    return " ".join(sentences)
