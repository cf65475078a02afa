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
class Exhibit:
    """One thing that a method found, such as a concept or an explained text.

    Args:
        title: What it is, in a few words.
        words: Its keywords or strongest words.
        text: A text that shows it.
        html: That text as `Markup`, if a page should colour it.
    """

    title: str
    words: Sequence[str]
    text: str
    html: str = ""

    def excerpt(self, length: int) -> str:
        """Return the text on one line, cut to about `length` characters."""
        text = " ".join(self.text.split())
        return text if len(text) <= length else f"{text[: length - 1].rstrip()}…"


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
    """The mean minus that of the best method, or of the one in focus, with its corrected interval."""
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
    exhibits: Sequence[Exhibit] = ()
    """What the method of `exhibited_row` found."""
    notes: list[str] = field(default_factory=list)
    """All else that is worth saying of the verdicts. A page folds it away."""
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

    @property
    def ranking(self) -> Column | None:
        """The column that orders a leaderboard, or else its first metric."""
        metrics = [column for column in self.columns if column.role == "metric"]
        return min(metrics, key=lambda column: not column.orders_table, default=None)

    @property
    def definition(self) -> str:
        """What the ranking metric measures, and which way is better."""
        found = self.ranking.definition if self.ranking else None
        if not found:
            return ""
        direction = "" if found.better == "neither" else f" ({found.better} is better)"
        return f"{found.label}{direction}: {found.meaning}" if found.meaning else f"{found.label}{direction}."

    @property
    def against(self) -> str:
        """The heading of the ranking metric's verdicts, or nothing if no method has a difference."""
        pairs = zip(self.rows, self.ranking.cells, strict=True) if self.ranking else ()
        if not self.comparison or not any(cell.difference for row, cell in pairs if not row.is_control):
            return ""
        return f"Against {_reference(self.comparison)}"

    @property
    def verdicts(self) -> list[str]:
        """What stands under `against` in each row. The method that the others are tested against has nothing."""
        focus = self.comparison.focus if self.comparison else None

        def verdict(row: TableRow, cell: Cell) -> str:
            if row.is_control:
                return "control"
            is_reference = row.label == focus if focus else cell.is_best and not cell.difference
            return cell.verdict or ("" if is_reference or not self.against else "no verdict")

        return list(map(verdict, self.rows, self.ranking.cells)) if self.ranking else []

    @property
    def legend(self) -> str:
        """How to read a leaderboard's cells."""
        if not self.comparison:
            return ""
        return (
            "Means over seeds with 95% intervals, and the best in bold. Each verdict rests on the paired difference "
            f"from {_reference(self.comparison)}, whose interval is corrected for the number of methods. "
            f"*: our metric, not a published one. {formatting.SECONDS}"
        )

    @property
    def exhibits_title(self) -> str:
        """The heading of the exhibits. It says so if their method only has the best mean."""
        row = exhibited_row(self.comparison) if self.comparison else None
        if not self.comparison or not row:
            return ""
        is_chosen = self.comparison.winner or len(self.comparison.methods) < 2
        return f"What {row.label} found" + ("" if is_chosen else " (it has the best mean, but is no winner)")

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


def exhibited_row(comparison: Comparison) -> Row | None:
    """Return the row whose explanations a table shows: the winner, else the best mean, else the only one that ran."""
    ran = [row for row in comparison.rows if row.results]
    leader = comparison.leader(comparison.ranked_by) if comparison.ranked_by else None
    return comparison.winner or leader or (ran[0] if len(ran) == 1 else None)


def leaderboard(
    comparison: Comparison, supplements: Sequence[Supplement] = (), exhibits: Sequence[Exhibit] = ()
) -> Table:
    """Lay out a comparison: the methods from the best down and then the controls, with the notes that go with them."""
    rows = comparison.leaderboard
    ranked_by = comparison.ranked_by
    definitions = comparison.definitions
    main: list[Column] = []
    others: list[Column] = []
    for name, definition in definitions.items():
        if not definition.of_subject:
            column = _metric_column(comparison, name, orders_table=name == ranked_by)
            (main if definition.headline or column.orders_table else others).append(column)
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
        exhibits=exhibits,
        notes=findings.notes(comparison),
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


def _reference(comparison: Comparison) -> str:
    return comparison.focus or "the best"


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


def _metric_column(comparison: Comparison, name: str, orders_table: bool) -> Column:
    rows, definition = comparison.leaderboard, comparison.definitions[name]
    places = formatting.column_decimals(rows, name)
    cells = [_metric_cell(row.summaries.get(name), places, definition.unit, _reference(comparison)) for row in rows]
    return Column(formatting.heading(definition), cells, "metric", definition.meaning, name, definition, orders_table)


def _metric_cell(summary: Summary | None, places: int, unit: str, reference: str) -> Cell:
    """Write a summary with that many decimal places.

    `unit` is what its sample counts, such as `texts`, and `reference` names the method that it is tested against.
    """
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
        hint = f"p = {formatting.p_value(summary.p_value)} against {reference}"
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
