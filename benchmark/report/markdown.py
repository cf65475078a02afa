"""A report as Markdown."""

import re
from collections.abc import Iterator, Sequence

from benchmark.core.metrics import CATALOGUES, Metric
from benchmark.core.metrics.token_sets import CONTRASTED
from benchmark.core.paired import paired_difference
from benchmark.core.statistics import bootstrap_weights
from benchmark.report.contents import Contents, about, columns, cost
from benchmark.report.figures import LEADS, LEGEND, SECONDS, UNDEFINED, heading, interval, mark, number, seconds
from benchmark.report.searches import Searches
from benchmark.results.compare import Comparison, Row

FOOTNOTE = f"{LEGEND.format(leads='Bold')} {SECONDS}"


def markdown(contents: Contents) -> str:
    return "\n\n".join(filter(None, _blocks(contents))) + "\n"


def escape(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(text.split()))


def _blocks(contents: Contents) -> Iterator[str]:
    for family in contents.families:
        yield f"# {family.title}"
        for comparison in family.comparisons:
            yield from (f"## {escape(comparison.title)}", escape(about(comparison)), _leaderboard(comparison))
            yield escape(cost(comparison))
            if comparison.title in family.searches:
                yield from _differences(family.searches[comparison.title])
        for overview in family.overviews:
            lines = [[escape(cell) for cell in line] for line in overview.lines]
            yield from (f"## {escape(overview.title)}", escape(overview.note), _table(lines))
    yield escape(FOOTNOTE)
    yield contents.tally
    if contents.left_out:
        yield "\n".join(f"- {escape(line)}" for line in contents.left_out)


def _leaderboard(comparison: Comparison) -> str:
    names = columns(comparison)
    lines = [["Method", "Seeds", *(escape(heading(comparison.definitions[name])) for name in names), "Seconds"]]
    for row in comparison.leaderboard:
        label, figures = escape(row.label + " (control)" * row.is_control), (_figure(row, name) for name in names)
        lines.append([label, str(len(row.by_seed)), *figures, escape(seconds(row.seconds))])
    return _table(lines)


def _figure(row: Row, name: str) -> str:
    if (summary := row.summaries.get(name)) is None:
        return UNDEFINED
    value, sign = number(summary.value), mark(row, name)
    return f"{f'**{value}**' if sign == LEADS else value + sign} {interval(summary)}".strip()


def _differences(searches: Searches) -> Iterator[str]:
    """Mean sizes cover different inputs for each search, so only these paired ones compare."""
    (name, first), *others = searches.by_label.items()
    if not others:
        return
    weights = bootstrap_weights(len(first), searches.resamples)
    lines = [["Search", *(CATALOGUES["token_sets"][key].label for key in CONTRASTED), "Both solved"]]
    for label, own in others:
        gaps = {
            key: paired_difference(f"{key}_difference", own[key].to_numpy(), first[key].to_numpy(), weights)[0]
            for key in CONTRASTED
        }
        lines.append([escape(label), *map(_difference, gaps.values()), str(gaps["set_size"].n)])
    yield escape(
        f"Each search less {name}, paired by input; sizes are over the inputs that both solved. "
        "Here bold marks an interval that leaves out 0."
    )
    yield _table(lines)


def _difference(gap: Metric) -> str:
    clear = gap.low is not None and gap.high is not None and (gap.low > 0 or gap.high < 0)
    return f"{f'**{number(gap.value)}**' if clear else number(gap.value)} {interval(gap)}".strip()


def _table(lines: Sequence[Sequence[str]]) -> str:
    header, *rows = lines
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---", *["--:"] * (len(header) - 1)], *rows))
