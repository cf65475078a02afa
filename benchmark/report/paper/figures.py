"""A table's figures as vector PDFs of a column's width: scores with intervals, and quality against cost."""

import io
import math
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter

from benchmark.evaluator.metric import Definition
from benchmark.report.formatting import SECONDS, heading
from benchmark.report.names import row_name
from benchmark.report.paper.captions import define_metrics, describe_means, is_apart, opening, with_terms
from benchmark.report.paper.latex_text import ems, with_subscripts
from benchmark.report.paper.wording import join_items
from benchmark.report.plots import STYLE
from benchmark.report.styles import CONTROL_COLOUR, Style, method_styles
from benchmark.results.compare import Comparison, Row
from benchmark.results.description import kind_of
from benchmark.results.verdicts import Summary

COLUMN_INCHES = 7.7 / 2.54
LINE_INCHES = 0.135
SHORTEST = 0.001  # seconds; their axis is logarithmic
# What one figure shows at most.
MOST_METHODS = 20
MOST_CONTROLS = 6
MOST_METRICS = 4
MOST_LINES = 44  # of names, in all panels below one another
# The room for one name.
NAME_EMS = 11.5
NAME_LINES = 3
MARKER_POINTS = {"*": 6.5, "P": 5.5, "X": 5.5, "D": 4, "p": 5.5, "h": 5.5}  # so that all look equally large
STAR_POINTS = 7
FONT = "STIXGeneral"  # like Times, and part of matplotlib
PAPER_STYLE: Any = STYLE | {
    "pdf.fonttype": 42,  # TrueType. Publishers refuse the default, Type 3
    "font.family": FONT,
    "mathtext.fontset": "stix",
    "font.size": 8,
    "axes.linewidth": 0.6,
    "grid.color": "#e4e4e4",
    "grid.linewidth": 0.5,
    "axes.axisbelow": True,
    "text.usetex": False,
    "savefig.bbox": "standard",
    "figure.constrained_layout.w_pad": 0.02,
    "figure.constrained_layout.h_pad": 0.03,
    "figure.constrained_layout.wspace": 0.07,
    "figure.constrained_layout.hspace": 0.04,
}


@dataclass(frozen=True)
class Drawing:
    """One figure: the word that ends its file's name, its plot, and its caption as plain text."""

    name: str
    figure: Figure
    caption: str

    def saved_as(self, file_format: str) -> bytes:
        """Return the content of a `pdf` or a `png` file."""
        buffer, metadata = io.BytesIO(), {"CreationDate": None} if file_format == "pdf" else None
        with mpl.rc_context(PAPER_STYLE):
            self.figure.savefig(buffer, format=file_format, dpi=200, metadata=metadata)
        return buffer.getvalue()


def drawings(comparison: Comparison) -> list[Drawing]:
    """Draw a table's figures. One that would have nothing to show is left out."""
    with mpl.rc_context(PAPER_STYLE):
        return [*_score_figure(comparison), *_cost_figure(comparison)]


def _score_figure(comparison: Comparison) -> Iterator[Drawing]:
    """Draw a panel for each main metric, with a line for each row's mean and interval."""
    names = _metrics(comparison)[:MOST_METRICS]
    scored = [row for row in comparison.leaderboard if any(_shown(comparison, row, name) for name in names)]
    if not scored:
        return
    methods = [row for row in scored if not row.is_control][:MOST_METHODS]
    rows = methods + [row for row in scored if row.is_control][:MOST_CONTROLS]
    labels = [_wrap(row_name(row), NAME_EMS) for row in rows]
    heights = [label.count("\n") + 1.15 for label in labels]
    places = [sum(heights[:index]) + height / 2 for index, height in enumerate(heights)]
    names = names if 2 * sum(heights) <= MOST_LINES else names[:2]
    across = min(len(names), 2)
    down = math.ceil(len(names) / across)
    figure = Figure((COLUMN_INCHES, down * (0.55 + LINE_INCHES * sum(heights))), layout="constrained")
    panels = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    styles = _styles(comparison)
    for axes, name in zip(panels, names, strict=False):
        for row, place in zip(rows, places, strict=True):
            if summary := _shown(comparison, row, name):
                options = _marker_options(styles[row.label], is_control=row.is_control)
                axes.errorbar(summary.value, place, xerr=_arms(summary), **options)
        if methods and len(rows) > len(methods):
            axes.axhline(sum(heights[: len(methods)]), color=CONTROL_COLOUR, linewidth=0.5)
        axes.set_xlabel(_axis_label(comparison.definitions[name], 20 / across), linespacing=1, parse_math=True)
        axes.set(ylim=(sum(heights), 0))
        axes.set_yticks(places, labels, linespacing=1)
        axes.tick_params(axis="y", length=0)
        axes.xaxis.set_major_locator(MaxNLocator(5 - across, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter("{x:zg}")
        axes.margins(x=0.1)
        axes.grid()
    for axes in panels[len(names) :]:
        axes.remove()
    notes = [*opening(comparison), *define_metrics(comparison, names, are_ordered=True)]
    notes.append(_means_note(comparison, [row.summaries.get(name) for row in rows for name in names]))
    if len(rows) > len(methods):
        notes.append("Hollow marks are controls: simple or random baselines.")
    if len(rows) < len(scored):
        notes.append(f"The first {len(rows)} of {len(scored)} rows are shown.")
    notes += _apart_note(comparison, names)
    yield Drawing("scores", figure, with_terms(notes, [kind_of(comparison.example)], labels))


def _cost_figure(comparison: Comparison) -> Iterator[Drawing]:
    """Draw the ranking metric against the methods' seconds, with the best control as a line."""
    name = comparison.ranked_by or ""
    scored = [row for row in comparison.leaderboard if _shown(comparison, row, name)]
    timed = [row for row in scored if not row.is_control and row.seconds is not None]
    if len(timed) < 2:
        return
    rows = timed[:MOST_METHODS]
    seconds = [max(row.seconds or 0, SHORTEST) for row in rows]
    controls = [row for row in scored if row.is_control and not row.summaries[name].is_reference]
    control = max(controls, key=lambda row: comparison.merit(row, name), default=None)
    labels = [_wrap(row_name(row), NAME_EMS) for row in rows]
    if control:
        labels.append(_wrap(row_name(control), NAME_EMS))
    half = math.ceil(len(labels) / 2)
    legend_lines = max(sum(label.count("\n") + 1.1 for label in side) for side in (labels[:half], labels[half:]))
    figure = Figure((COLUMN_INCHES, 2.1 + LINE_INCHES * legend_lines), layout="constrained")
    axes = figure.subplots()
    styles = _styles(comparison)
    handles: list[Any] = []
    for row, time in zip(rows, seconds, strict=True):
        summary = row.summaries[name]
        options = _marker_options(styles[row.label])
        axes.errorbar(time, summary.value, yerr=_arms(summary), **options)
        handles.append(Line2D([], [], **{key: value for key, value in options.items() if key != "elinewidth"}))
    if control:
        handles.append(axes.axhline(control.summaries[name].value, color=CONTROL_COLOUR, linestyle="--", linewidth=0.8))
    _seconds_axis(axes, seconds)
    axes.set_ylabel(_axis_label(comparison.definitions[name], 14), parse_math=True)
    axes.grid()
    spacing: Any = {"handlelength": 1.4, "handletextpad": 0.4, "columnspacing": 1, "labelspacing": 0.25, "borderpad": 0}
    legend = figure.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False, **spacing)
    for text in legend.get_texts():
        text.set_linespacing(1)
    machines = comparison.hardware
    notes = [
        *opening(comparison),
        *define_metrics(comparison, [name]),
        SECONDS,
        _means_note(comparison, [row.summaries[name] for row in rows]),
        *_apart_note(comparison, [name]),
    ]
    if control:
        notes.append("The dashed line is the best of the simple or random baselines.")
    if len(rows) < len(timed):
        notes.append(f"The best {len(rows)} of {len(timed)} methods are shown.")
    if machines:
        notes.append(re.sub(r", threads: (\d+)", _threads, f"Timed on {'; on '.join(machines)}."))
    if len(machines) > 1:
        notes.append("The times are not all comparable.")
    yield Drawing("cost", figure, with_terms(notes, [kind_of(comparison.example)], labels))


def _metrics(comparison: Comparison) -> list[str]:
    """Return the ranking metric, and then the other main ones on which methods are tested, if any is shown."""
    others = (name for name in comparison.contested if not comparison.definitions[name].of_model)
    names = dict.fromkeys(filter(None, [comparison.ranked_by, *others]))
    rows = comparison.methods or comparison.rows
    return [name for name in names if any(_shown(comparison, row, name) for row in rows)]


def _shown(comparison: Comparison, row: Row, name: str) -> Summary | None:
    """Return a row's summary of a metric, if it has one that can share an axis with the other rows'."""
    return row.summaries[name] if name in row.summaries and not is_apart(comparison, row, name) else None


def _apart_note(comparison: Comparison, names: list[str]) -> Iterator[str]:
    apart = (name for name in names if any(is_apart(comparison, row, name) for row in comparison.methods))
    if labels := [comparison.definitions[name].label for name in apart]:
        yield f"A method that explains a model of its own is left out of {join_items(labels)}."


def _threads(count: re.Match[str]) -> str:
    return " with one thread" if count[1] == "1" else f" with {count[1]} threads"


def _styles(comparison: Comparison) -> dict[str, Style]:
    rows = comparison.rows
    return method_styles((row.label for row in rows), [row.label for row in rows if row.is_control])


def _axis_label(definition: Definition, width: float) -> str:
    """Return a metric's heading for an axis that parses math. Only a subscript is set as math."""
    return with_subscripts(_wrap(heading(definition), width), lambda text: text.replace("$", r"\$"))


def _seconds_axis(axes: Axes, seconds: list[float]) -> None:
    """Make the x axis logarithmic, over the whole powers of ten that hold these times."""
    first = math.floor(math.log10(min(seconds) / 1.15))
    last = math.ceil(math.log10(max(seconds) * 1.15))
    axes.set(xscale="log", xlim=(10.0**first, 10.0**last), xlabel="Seconds")
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def _means_note(comparison: Comparison, summaries: list[Summary | None]) -> str:
    has_intervals = any(summary and summary.low is not None for summary in summaries)
    return describe_means(comparison.rows, "95% intervals" if has_intervals else None)


def _marker_options(style: Style, is_control: bool = False) -> dict[str, Any]:
    return {
        "color": style.colour,
        "marker": style.marker,
        "markersize": MARKER_POINTS.get(style.marker, 4.5) if isinstance(style.marker, str) else STAR_POINTS,
        "markerfacecolor": "white" if is_control else style.colour,
        "markeredgewidth": 0.7 if is_control else 0.3,
        "linestyle": "none",
        "elinewidth": 0.9,
    }


def _arms(summary: Summary) -> list[list[float]] | None:
    """Return the interval as `errorbar` takes it: its distances below and above the mean."""
    if summary.low is None or summary.high is None:
        return None
    return [[max(summary.value - summary.low, 0)], [max(summary.high - summary.value, 0)]]


def _wrap(text: str, width: float) -> str:
    """Break a name into a few lines of so many ems. A character that the font lacks is spelled as in the tables."""
    letters = [c if ord(c) in _glyphs() else f"(U+{ord(c):04X})" for c in " ".join(text.split())]
    text = re.sub(" (?=[↑↓])", "\N{NO-BREAK SPACE}", "".join(letters))
    if ems(text) <= width:
        return text
    wrapped = (textwrap.wrap(text, length) for length in range(int(len(text) * width / ems(text)), 0, -1))
    lines = next(lines for lines in wrapped if max(map(ems, lines)) <= width)  # capitals are wider than the mean
    if len(lines) > NAME_LINES:
        lines = [*lines[: NAME_LINES - 1], f"…{text[1 - len(lines[0]) :]}"]  # variants differ at their ends
    return "\n".join(lines)


@cache
def _glyphs() -> frozenset[int]:
    return frozenset(get_font(findfont(FONT)).get_charmap())
