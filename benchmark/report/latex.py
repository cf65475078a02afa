"""A report's tables as LaTeX floats that fit a page as they are, and need only booktabs."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from benchmark.report import captions
from benchmark.report.contents import Contents, Section, columns
from benchmark.report.formatting import LEADS, SECONDS, UNDEFINED, column_decimals, heading, mark, number
from benchmark.report.latex_text import ems, escape
from benchmark.report.names import row_name
from benchmark.report.overview import Overview
from benchmark.results.compare import Comparison, Row, Summary, is_contested
from benchmark.storage.files import digest

# What stands beside a mean. A paper that defines one of these first can set it in its own way, or drop it.
PREAMBLE = r"""\providecommand{\spread}[1]{\,{\fontsize{7}{7}\selectfont$\pm$#1}}
\providecommand{\spreads}[2]{\,$^{+#1}_{-#2}$}
\providecommand{\verdict}[1]{\,{\fontsize{7}{7}\selectfont#1}}"""
SMALL_SHARE = 0.85  # of the table's type
FLOATS_AT_ONCE = 12  # LaTeX stops when too many wait for a page
# Sizes are in ems and lines of the table's type, \footnotesize.
GAP, WIDEST_NAME, WIDEST_TEXT, CAPTION_SIZE, RULE_LINES = 0.7, 15.0, 18.0, 1.25, 4


@dataclass(frozen=True)
class Page:
    column: float
    width: float
    lines: float


# 7.7 cm and 16 cm by 24.7 cm in 9 pt Times, less a little for rounding.
ACL = Page(column=215 / 9, width=450 / 9, lines=700 / 11)
# What fits both that and an article's 345 by 550 points, whose 8 pt Computer Modern is as wide as 9.4 pt Times.
ANY_PAGE = Page(column=ACL.column, width=345 / 9.4, lines=550 / 11)


@dataclass(frozen=True)
class Column:
    header: str
    cells: list[str]
    """One for each row, in LaTeX."""
    width: float
    wraps: bool = False
    lines: list[int] = field(default_factory=list, kw_only=True)
    """That each cell of a wrapping column takes."""
    metric: str | None = field(default=None, kw_only=True)
    """A metric's cells have two parts, so that the means line up: the mean, and its interval and mark."""

    @property
    def specification(self) -> str:
        return f"p{{{self.width:.1f}em}}" if self.wraps else "r@{}l" if self.metric else "r"


@dataclass(frozen=True)
class Table:
    names: Column
    others: list[Column]
    caption: Callable[[Sequence[int], Sequence[Column], bool], str]
    """Of a part that has these rows and columns, and is the first or not."""
    first_control: int | None = None


def latex(contents: Contents) -> str:
    """Return all tables of a report, for a page of one column or two."""
    floats = [part for name, table in named_tables(contents).items() for part in _floats(table, name, ANY_PAGE)]
    warnings = [line for section in contents.families for table in section.comparisons for line in _warnings(table)]
    return _file(floats, [contents.tally, *contents.left_out, *warnings])


def paper_table(table: Comparison | Overview, name: str) -> str:
    """Return one table for a two-column ACL page."""
    return _file(_floats(table, name, ACL), _warnings(table) if isinstance(table, Comparison) else [])


def named_tables(contents: Contents) -> dict[str, Comparison | Overview]:
    """Return the tables by the names of their files and labels."""

    def tables(section: Section) -> list[Comparison | Overview]:
        return [*section.comparisons, *section.overviews]

    named: dict[str, Comparison | Overview] = {}
    for section in contents.families:
        for table in tables(section):
            title = table.title.removesuffix(f", {section.title.lower()}").replace(", scale", "")
            title = re.sub(r" \([^()]* rows\)", "", title)  # a paper's \input must outlast a change of their number
            name = "-".join(re.findall("[a-z0-9]+", f"{section.kind} {title.replace('(generated data)', '')}".lower()))
            if len(name) > 80 or not title.isascii():
                name = f"{name[:73].rstrip('-')}-{digest(title)[:6]}"
            while name in named:
                name = f"{name[:73].rstrip('-')}-{digest([name, title])[:6]}"
            named[name] = table
    return named


def _file(floats: Iterable[str], comments: Iterable[str]) -> str:
    lines = [r"% Needs \usepackage{booktabs}.", *(f"% {escape(line, math.inf)}" for line in comments), PREAMBLE]
    for count, text in enumerate(floats, 1):
        lines += [text, *[r"\clearpage"] * (count % FLOATS_AT_ONCE == 0)]
    return "\n".join(lines) + "\n"


def _warnings(comparison: Comparison) -> list[str]:
    labels: dict[str, dict[str, None]] = {}
    for row in comparison.rows:
        for warning in (warning for result in row.results.values() for warning in result.warnings):
            labels.setdefault(warning, {})[row.label] = None
    return [f"Warning for {', '.join(rows)} in {comparison.title}: {warning}" for warning, rows in labels.items()]


def _leaderboard(comparison: Comparison) -> Table:
    rows, names = comparison.leaderboard, columns(comparison)
    ranked = [name for name in names if is_contested(comparison.definitions[name])]
    ranked.sort(key=lambda name: (name != comparison.ranked_by, comparison.definitions[name].of_model))
    seeds, times = [str(len(row.by_seed)) for row in rows], _seconds([row.seconds for row in rows])
    figures = partial(_figures, comparison, rows)
    others = [
        *[_text("Seeds", seeds)] * (len(set(seeds)) > 1),
        *map(figures, ranked),
        *[_text("Seconds", times)] * (set(times) != {UNDEFINED}),
        *map(figures, [name for name in names if name not in ranked]),
    ]

    def caption(part: Sequence[int], shown: Sequence[Column], is_first: bool) -> str:
        opening = captions.opening(comparison) if is_first else captions.subject(comparison)
        metrics = [column.metric for column in shown if column.metric]
        notes = [opening, *captions.legend(comparison, [rows[at] for at in part], metrics)]
        notes += [SECONDS] * any(column.header == "Seconds" and not column.metric for column in shown)
        has_gaps = any(column.cells[at].removesuffix(" & ").endswith("--") for column in shown for at in part)
        return " ".join(notes + [f"{UNDEFINED}:\N{NO-BREAK SPACE}not measured."] * has_gaps)

    first_control = next((at for at, row in enumerate(rows) if row.is_control), None)
    return Table(_text("Method", list(map(row_name, rows)), WIDEST_NAME, wraps=True), others, caption, first_control)


def _seconds(times: Sequence[float | None]) -> list[str]:
    shortest = min((time for time in times if time is not None), default=0)
    places = 0 if shortest >= 10 else 1 if shortest >= 0.5 else 2
    return [UNDEFINED if time is None else f"{time:,.{places}f}" if time >= 0.01 else "<0.01" for time in times]


def _overview(overview: Overview) -> Table:
    header, *rows = overview.lines
    first, *others = [
        _text(name, [row[at] for row in rows], WIDEST_TEXT if at else WIDEST_NAME, wraps=not at)
        for at, name in enumerate(header)
    ]
    return Table(first, others, lambda *_: f"{overview.title.rstrip('.')}. {overview.note}")


def _text(header: str, cells: list[str], limit: float = WIDEST_TEXT, wraps: bool = False) -> Column:
    widest = max([_header_width(header), *map(ems, cells)])
    if widest <= limit:
        texts = [escape(cell, math.inf) for cell in cells]
        return Column(header, texts, widest + 0.3 * wraps, wraps, lines=[1] * len(cells))
    lines = [len(_wrapped(cell.split(), limit)) for cell in cells]
    return Column(header, [escape(cell) for cell in cells], limit, wraps=True, lines=lines)


def _figures(comparison: Comparison, rows: Sequence[Row], name: str) -> Column:
    header, places = heading(comparison.definitions[name]), column_decimals(rows, name)
    cells, left, right = [], 0.0, 0.0
    for row in rows:
        summary, sign = row.summaries.get(name), mark(row, name)
        value = number(summary.value, places).replace("-", "−") if summary else UNDEFINED
        shown, (spread, width) = escape(value, math.inf), _spread(summary, places)
        if sign == LEADS:
            shown = rf"\textbf{{{shown}}}" if len(comparison.methods) > 1 else shown
        elif sign:
            spread, width = rf"{spread}\verdict{{{escape(sign)}}}", width + 0.17 + SMALL_SHARE * ems(sign)
        cells.append(f"{shown} & {spread}")
        left, right = max(left, ems(value)), max(right, width)
    width = max(left + right, min(_header_width(header), WIDEST_TEXT))
    if (indent := (width - left - right) / 2) > 0.3:  # centres them below a wider header
        cells = [rf"\hspace{{{indent - 0.1:.1f}em}}{cell}" for cell in cells]
    return Column(header, cells, width, metric=name)


def _spread(summary: Summary | None, places: int) -> tuple[str, float]:
    """Return how far the interval reaches from the mean, with one figure if both arms round alike, and its width."""
    if summary is None or summary.low is None or summary.high is None:
        return "", 0
    arms = (summary.high - summary.value, summary.value - summary.low)
    above, below = (re.sub(r"^0\.(?=\d\d)", ".", number(max(arm, 0), places)) for arm in arms)
    text = rf"\spread{{{above}}}" if above == below else rf"\spreads{{{above}}}{{{below}}}"
    return text, 0.2 + SMALL_SHARE * max(ems(f"±{above}"), ems(f"±{below}"))


def _floats(source: Comparison | Overview, name: str, page: Page) -> Iterator[str]:
    """Cut a table into parts that fit the page. Each is a float with a caption and a label of its own."""
    table = _leaderboard(source) if isinstance(source, Comparison) else _overview(source)
    every_row, count = range(len(table.names.cells)), 0
    for across in _packed([column.width + GAP for column in table.others], page.width - table.names.width) or [[]]:
        shown = [table.names, *(table.others[at] for at in across)]
        filled, gaps = sum(column.width for column in shown), max(len(across), 1)
        environment, width = ("table", page.column) if filled + GAP * gaps <= page.column else ("table*", page.width)
        padding = math.floor(50 * min(max((width - filled) / gaps, GAP), 2 * GAP)) / 100
        stretch = 1.2 if any(r"\spreads" in cell for column in shown for cell in column.cells) else 1.05
        caption = table.caption(every_row, shown, count == 0)
        header_lines = max(len(_wrapped(_header_words(column.header), column.width)) for column in shown)
        caption_lines = CAPTION_SIZE * (2 + CAPTION_SIZE * ems(caption) / width)
        heights = [stretch * max(column.lines[at] for column in shown if column.lines) for at in every_row]
        parts = _packed(heights, page.lines - RULE_LINES - stretch * header_lines - caption_lines)
        for rows in parts:
            caption = table.caption(rows, shown, count == 0) if len(parts) > 1 else caption
            count += 1
            lines = [
                rf"\begin{{{environment}}}[tp]",
                rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{padding}em}}",
                rf"\renewcommand{{\arraystretch}}{{{stretch}}}",
                *_tabular(shown, rows, table.first_control),
                rf"\caption{{{'(Continued.) ' * (count > 1)}{escape(caption)}}}",
                rf"\label{{tab:{name}{f':{count}' * (count > 1)}}}",
                rf"\end{{{environment}}}",
            ]
            yield "\n".join(lines)


def _packed(sizes: Sequence[float], room: float) -> list[list[int]]:
    """Group neighbouring indices so that each group's sizes fit the room."""
    groups: list[list[int]] = []
    for index, size in enumerate(sizes):
        if not groups or sum(sizes[at] for at in groups[-1]) + size > room:
            groups.append([])
        groups[-1].append(index)
    return groups


def _tabular(shown: list[Column], rows: list[int], first_control: int | None) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        ragged = (r"\raggedright " * column.wraps + cell for column, cell in zip(shown, cells, strict=True))
        return " & ".join(ragged) + r" \tabularnewline"  # \raggedright takes \\ for itself

    yield rf"\begin{{tabular}}{{@{{}}{''.join(column.specification for column in shown)}@{{}}}}"
    yield from (r"\toprule", line(map(_header, shown)))
    for at in rows:
        yield from [r"\midrule"] * (at in (rows[0], first_control))
        if first_control is not None and at == max(first_control, rows[0]):
            yield r"\multicolumn{1}{@{}l}{\emph{Controls}} \tabularnewline"
        yield line(column.cells[at] for column in shown)
    yield from (r"\bottomrule", r"\end{tabular}")


def _header(column: Column) -> str:
    if column.wraps:
        return escape(column.header, column.width)
    words = _header_words(column.header)
    if max(map(ems, words), default=0) > column.width:
        text = rf"\parbox[b]{{{column.width:.1f}em}}{{\centering {escape(column.header)}}}"
    elif len(lines := [escape(line, math.inf) for line in _wrapped(words, column.width)]) > 1:
        align = "c" if column.metric else "r"
        text = rf"\begin{{tabular}}[b]{{@{{}}{align}@{{}}}}" + r"\\{}".join(lines) + r"\end{tabular}"
    else:
        text = "".join(lines)
    return rf"\multicolumn{{2}}{{c}}{{{text}}}" if column.metric else text


def _header_width(header: str) -> float:
    """Return the width of its longest word, or more if it would then take over three lines."""
    return max(ems(header) / 2.4, *map(ems, _header_words(header)))


def _header_words(header: str) -> list[str]:
    """An arrow stays with its word."""
    return re.split(r" (?![↑↓])", header)


def _wrapped(words: Sequence[str], width: float) -> list[str]:
    """Fill lines with words. A word that is wider than a line counts for all the lines that it takes."""
    lines = []
    for group in _packed([ems(f"{word} ") for word in words], width + ems(" ") + 1e-6):
        line = " ".join(words[at] for at in group)
        lines += [line, *[""] * (math.ceil(1.3 * ems(line) / width) if ems(line) > width + 1e-6 else 0)]
    return lines or [""]
