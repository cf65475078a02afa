"""A report's tables as LaTeX floats that fit a page as they are, and need only booktabs and graphicx.

LaTeX does not break a table, so this module estimates each column's width and each row's height, and cuts a table
that is too wide or too long into several floats. Sizes are in ems and lines of the table's type, `footnotesize`.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from benchmark.report.contents import Contents
from benchmark.report.formatting import SECONDS, UNDEFINED
from benchmark.report.paper.captions import (
    CONTROLS_NOTE,
    define_mentioned,
    define_metrics,
    describe_model,
    legend,
    opening,
    with_terms,
)
from benchmark.report.paper.latex_text import ems, escape
from benchmark.report.paper.wording import reworded, sentence, subject
from benchmark.report.table import Cell, Column, Table
from benchmark.results.compare import Comparison
from benchmark.results.description import kind_of
from benchmark.results.verdicts import is_contested
from benchmark.storage.files import digest

# What stands beside a mean, and what shrinks a table on a narrower page. A paper may define any of these first.
PREAMBLE = r"""\providecommand{\spread}[1]{\,{\fontsize{7}{7}\selectfont$\pm$#1}}
\providecommand{\spreads}[2]{\,$^{+#1}_{-#2}$}
\providecommand{\verdict}[1]{\,{\fontsize{7}{7}\selectfont#1}}
\providecommand{\fitted}[1]{\sbox0{#1}\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi}"""
SMALL_TYPE = 0.85  # the size of intervals and marks, relative to the table's type
CAPTION_TYPE = 1.25  # the same for captions
GAP = 0.7  # at least, between two columns
WIDEST_NAME = 15.0  # a wider first column wraps
WIDEST_TEXT = 12.0  # the same for the others
RULE_LINES = 4  # the height of a table's rules and of its heading "Controls"
FLOATS_AT_ONCE = 12  # LaTeX stops when too many wait for a page


@dataclass(frozen=True)
class Page:
    """The room for a table: the width of one column and of the whole text, and the height."""

    column: float
    width: float
    lines: float


# 7.7 cm and 16 cm in 9 pt Times, rounded down a little. The height is an article's 550 points, so as to fit that too.
ACL = Page(column=215 / 9, width=450 / 9, lines=550 / 11)
# What fits both that and an article's 345 by 550 points, whose 8 pt Computer Modern is as wide as 9.4 pt Times.
ANY_PAGE = Page(column=ACL.column, width=345 / 9.4, lines=550 / 11)


@dataclass(frozen=True)
class Typeset:
    """A column with its cells written in LaTeX, and measured.

    A metric takes two of LaTeX's columns, so that the means line up: one for the mean, one for its interval and mark.
    """

    column: Column
    cells: list[str]
    width: float
    wraps: bool = False
    lines: list[int] = field(default_factory=list)
    """For a column of text, how many lines each cell takes."""

    @property
    def specification(self) -> str:
        """Its part of the argument of `tabular`."""
        if self.wraps:
            return f"p{{{self.width:.1f}em}}"
        return "r@{}l" if self.column.metric else self.alignment

    @property
    def alignment(self) -> str:
        """Words stand to the left, also after a number as in `0.52 win`, and bare numbers to the right."""
        return "l" if any(letter.isalpha() for cell in self.column.cells for letter in cell.text) else "r"


def latex(contents: Contents) -> str:
    """Return the text of tables.tex: all tables of a report, for a page of one column or two."""
    tables = named_tables(contents)
    floats = [part for name, table in tables.items() for part in _floats(table, name, ANY_PAGE)]
    warnings = [line for name, table in tables.items() for line in _warnings(table, name)]
    return _file(floats, [contents.tally, *contents.left_out, *warnings])


def paper_table(table: Table, name: str) -> str:
    """Return a file with one table for a two-column ACL page. Its label is `tab:<name>`."""
    return _file(_floats(table, name, ACL), _warnings(table, name))


def named_tables(contents: Contents) -> dict[str, Table]:
    """Return a report's tables in a paper's words, by a name for their files: distinct, ASCII, at most 80 long."""
    named: dict[str, Table] = {}
    comparisons = [comparison for section in contents.sections for comparison in section.comparisons]
    for section in contents.sections:
        for table in section.tables:
            title = table.title.removesuffix(f", {section.title.lower()}").replace(", scale", "")
            title = re.sub(r" \([^()]* rows\)", "", title)  # a paper's \input must outlast a change of their number
            name = "-".join(re.findall("[a-z0-9]+", f"{section.kind} {title.replace('(generated data)', '')}".lower()))
            if len(name) > 80 or not title.isascii():
                name = f"{name[:73].rstrip('-')}-{digest(title)[:6]}"
            while name in named:
                name = f"{name[:73].rstrip('-')}-{digest([name, title])[:6]}"
            named[name] = table if table.comparison else _overview(table, section.comparisons, comparisons)
    return named


def _overview(table: Table, of_its_kind: Sequence[Comparison], comparisons: Sequence[Comparison]) -> Table:
    """Return an overview in a paper's words, with its whole caption as its note."""
    table = reworded(table, of_its_kind)
    shown = [table.row_heading, *(row.name for row in table.rows)]
    shown += [text for column in table.columns for text in (column.heading, *(cell.text for cell in column.cells))]
    metrics = define_mentioned("\n".join([table.title, table.note, *shown]), [*comparisons, *of_its_kind])
    kinds = [kind_of(comparison.example) for comparison in of_its_kind]
    return replace(table, note=with_terms([sentence(table.title), sentence(table.note), *metrics], kinds, shown))


def _file(floats: Iterable[str], comments: Iterable[str]) -> str:
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        *(f"% {escape(line, math.inf)}" for line in comments),
        PREAMBLE,
    ]
    for count, text in enumerate(floats, 1):
        lines.append(text)
        if count % FLOATS_AT_ONCE == 0:
            lines.append(r"\clearpage")
    return "\n".join(lines) + "\n"


def _warnings(table: Table, name: str) -> list[str]:
    """Return a table's warnings for the comments that open a file. Each names its table, as a file may have many."""
    return [f"Warning for tab:{name}: {warning}" for warning in table.warnings]


def _floats(table: Table, name: str, page: Page) -> Iterator[str]:
    """Cut a table into parts that fit the page, and yield each as a float with a caption and a label of its own."""
    names = _set_text(Column(table.row_heading, [Cell(row.name) for row in table.rows]), WIDEST_NAME)
    others = _set_columns(table)
    every_row = range(len(table.rows))
    count = 0
    for group in _pack([column.width + GAP for column in others], page.width - names.width) or [[]]:
        shown = [names, *(others[index] for index in group)]
        filled = sum(column.width for column in shown)
        gaps = max(len(group), 1)
        environment, width = ("table", page.column) if filled + GAP * gaps <= page.column else ("table*", page.width)
        padding = math.floor(50 * min(max((width - filled) / gaps, GAP), 2 * GAP)) / 100  # half a gap, rounded down
        stretch = 1.2 if any(r"\spreads" in cell for column in shown for cell in column.cells) else 1.05

        caption = _caption(table, every_row, shown, is_first=count == 0)
        caption_lines = CAPTION_TYPE * (2 + CAPTION_TYPE * ems(caption) / width)
        header_lines = max(len(_wrap(_header_words(own.column.heading), own.width)) for own in shown)
        heights = [stretch * max(column.lines[row] for column in shown if column.lines) for row in every_row]
        parts = _pack(heights, page.lines - RULE_LINES - stretch * header_lines - caption_lines)
        for rows in parts:
            if len(parts) > 1:
                caption = _caption(table, rows, shown, is_first=count == 0)
            count += 1
            lines = [
                rf"\begin{{{environment}}}[tp]",
                rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{padding}em}}",
                rf"\renewcommand{{\arraystretch}}{{{stretch}}}",
                *_tabular(table, rows, shown),
                rf"\caption{{{escape(caption)}}}",
                rf"\label{{tab:{name}:{count}}}" if count > 1 else rf"\label{{tab:{name}}}",
                rf"\end{{{environment}}}",
            ]
            yield "\n".join(lines)


def _caption(table: Table, rows: Sequence[int], shown: Sequence[Typeset], is_first: bool) -> str:
    """Return the caption of the part of a table that has these rows and columns. It explains only what they show."""
    columns = [own.column for own in shown]
    notes = [] if is_first else ["(Continued.)"]
    kinds = []
    if comparison := table.comparison:
        names = [column.metric for column in columns if column.metric]
        kinds = [kind_of(comparison.example)]
        notes += opening(comparison) if is_first else [sentence(subject(comparison))]
        notes += define_metrics(comparison, names, are_ordered=True)
        notes += legend(comparison, [comparison.leaderboard[row] for row in rows], names)
        notes += describe_model(comparison) if is_first else []
    else:
        notes.append(table.note)
    if any(table.rows[row].is_control for row in rows):
        notes.append(CONTROLS_NOTE)
    if any(column.role == "seconds" for column in columns):
        notes.append(SECONDS)
    if any(column.cells[row].text == UNDEFINED for column in columns for row in rows):
        notes.append(f"{UNDEFINED}:\N{NO-BREAK SPACE}no value.")
    return with_terms(notes, kinds, [column.heading for column in columns] + [table.rows[row].name for row in rows])


def _set_columns(table: Table) -> list[Typeset]:
    """Typeset the columns after the first, with the most important first, since a wide table is cut.

    Seeds get a column only if their number differs, and seconds only if some row was timed.
    """
    with_bold = len([row for row in table.rows if not row.is_control]) > 1
    typeset = []
    for column in sorted(table.columns, key=_importance):
        texts = {cell.text for cell in column.cells}
        if column.role == "metric":
            typeset.append(_set_metric(column, with_bold))
        elif column.role == "seconds" and texts != {UNDEFINED}:
            typeset.append(_set_text(replace(column, cells=_aligned_seconds([row.seconds for row in table.rows]))))
        elif column.role == "text" or (column.role == "seeds" and len(texts) > 1):
            typeset.append(_set_text(column))
    return typeset


def _importance(column: Column) -> int:
    """Order the seeds, the ranking metric, the other ranked metrics, the model's, the seconds, and all the rest."""
    if column.role == "seeds":
        return 0
    if column.orders_table:
        return 1
    if column.definition and is_contested(column.definition):
        return 3 if column.definition.of_model else 2
    return 4 if column.role == "seconds" else 5


def _aligned_seconds(times: Sequence[float | None]) -> list[Cell]:
    """Write times with one number of decimals, so that their digits line up."""
    shortest = min(time for time in times if time is not None)
    places = 0 if shortest >= 10 else 1 if shortest >= 0.5 else 2
    texts = (UNDEFINED if time is None else f"{time:,.{places}f}" if time >= 0.01 else "<0.01" for time in times)
    return [Cell(text) for text in texts]


def _set_text(column: Column, limit: float = WIDEST_TEXT) -> Typeset:
    """Typeset a column of plain text. It is a paragraph column if it is wider than `limit`."""
    texts = [re.sub(r"^-(?=\d)", "−", cell.text) for cell in column.cells]
    widest = max([_header_width(column.heading), *map(ems, texts)])
    if widest <= limit:
        return Typeset(column, [escape(text, math.inf) for text in texts], widest, lines=[1] * len(texts))
    lines = [len(_wrap(text.split(), limit)) for text in texts]
    return Typeset(column, [escape(text) for text in texts], limit, wraps=True, lines=lines)


def _set_metric(column: Column, with_bold: bool) -> Typeset:
    """Typeset a metric's means with their intervals and marks. `with_bold` sets the best in bold."""
    cells = []
    left = right = 0.0  # the widths of its two halves
    for cell in column.cells:
        value = cell.text.replace("-", "−")
        mean = escape(value, math.inf)
        if cell.is_best and with_bold:
            mean = rf"\textbf{{{mean}}}"
        beside, beside_width = _spread(cell)
        if cell.mark:
            beside += rf"\verdict{{{escape(cell.mark)}}}"
            beside_width = beside_width + 0.17 + SMALL_TYPE * ems(cell.mark)
        cells.append(f"{mean} & {beside}")
        left = max(left, ems(value))
        right = max(right, beside_width)
    width = max(left + right, min(_header_width(column.heading), WIDEST_TEXT))
    indent = (width - left - right) / 2
    if indent > 0.3:  # centres them below a wider header
        cells = [rf"\hspace{{{indent - 0.1:.1f}em}}{cell}" for cell in cells]
    return Typeset(column, cells, width)


def _spread(cell: Cell) -> tuple[str, float]:
    """Return how far the interval reaches from the mean, with one figure if both arms round alike, and its width."""
    if not cell.arms:
        return "", 0
    above, below = (re.sub(r"^0\.(?=\d\d)", ".", arm) for arm in cell.arms)
    text = rf"\spread{{{above}}}" if above == below else rf"\spreads{{{above}}}{{{below}}}"
    return text, 0.2 + SMALL_TYPE * max(ems(f"±{above}"), ems(f"±{below}"))


def _tabular(table: Table, rows: list[int], shown: list[Typeset]) -> Iterator[str]:
    """Yield the lines of a `tabular` with these rows and columns. The controls stand below a rule of their own."""

    def line(cells: Iterable[str]) -> str:
        ragged = (rf"\raggedright {cell}" if own.wraps else cell for own, cell in zip(shown, cells, strict=True))
        # \raggedright takes \\ for itself, and the end of a row would take a star that follows it.
        return re.sub(r"^\*", "{*}", " & ".join(ragged)) + r" \tabularnewline"

    first_control = next((row for row in rows if table.rows[row].is_control), None)
    yield rf"\fitted{{\begin{{tabular}}{{@{{}}{''.join(column.specification for column in shown)}@{{}}}}"
    yield r"\toprule"
    yield line(map(_header, shown))
    for row in rows:
        if row in (rows[0], first_control):
            yield r"\midrule"
        if row == first_control:
            yield r"\multicolumn{1}{@{}l}{\emph{Controls}} \tabularnewline"
        yield line(column.cells[row] for column in shown)
    yield r"\bottomrule"
    yield r"\end{tabular}}"


def _header(typeset: Typeset) -> str:
    """Return a column's heading, broken into lines of the column's width."""
    heading, width = typeset.column.heading, typeset.width
    if typeset.wraps:
        return escape(heading, width)
    words = _header_words(heading)
    lines = [escape(line, math.inf) for line in _wrap(words, width)]
    if max(map(ems, words), default=0) > width:
        text = rf"\parbox[b]{{{width:.1f}em}}{{\centering {escape(heading)}}}"
    elif len(lines) > 1:
        align = "c" if typeset.column.metric else typeset.alignment
        text = rf"\begin{{tabular}}[b]{{@{{}}{align}@{{}}}}" + r"\\{}".join(lines) + r"\end{tabular}"
    else:
        text = lines[0]
    return rf"\multicolumn{{2}}{{c}}{{{text}}}" if typeset.column.metric else text


def _header_width(heading: str) -> float:
    """Return the width of a heading's longest word, or more if it would then take over three lines."""
    return max(ems(heading) / 2.4, *map(ems, _header_words(heading)))


def _header_words(heading: str) -> list[str]:
    """Split a heading at its spaces. An arrow stays with its word."""
    return re.split(r" (?![↑↓])", heading)


def _wrap(words: Sequence[str], width: float) -> list[str]:
    """Fill lines with words. A word that is wider than a line is followed by empty lines for the room it takes."""
    lines = []
    for group in _pack([ems(f"{word} ") for word in words], width + ems(" ") + 1e-6):
        line = " ".join(words[index] for index in group)
        lines.append(line)
        if ems(line) > width + 1e-6:
            lines += [""] * math.ceil(1.3 * ems(line) / width)
    return lines or [""]


def _pack(sizes: Sequence[float], room: float) -> list[list[int]]:
    """Group neighbouring indices so that each group's sizes fit the room."""
    groups: list[list[int]] = []
    for index, size in enumerate(sizes):
        if not groups or sum(sizes[other] for other in groups[-1]) + size > room:
            groups.append([])
        groups[-1].append(index)
    return groups
