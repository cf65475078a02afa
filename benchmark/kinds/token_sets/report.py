"""What a report shows beside a table of token sets: the searches side by side, input by input."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmark.evaluator.catalogue import define
from benchmark.evaluator.metric import Metric
from benchmark.kinds.token_sets.metrics import CONTRASTED
from benchmark.kinds.token_sets.searches import Searches
from benchmark.report.formatting import interval, number
from benchmark.report.markdown import escape, table
from benchmark.report.templating import render
from benchmark.results.compare import Comparison


@dataclass(frozen=True)
class SideBySide:
    searches: Searches

    def html(self) -> str:
        return render("token_sets/beside_table.html", searches=self.searches)

    def markdown(self) -> Iterator[str]:
        return _differences(self.searches)


def supplement(comparison: Comparison) -> SideBySide:
    return SideBySide(Searches.of_table(comparison))


def _differences(searches: Searches) -> Iterator[str]:
    """Mean sizes cover different inputs for each search, so only these paired ones compare."""
    name, *others = searches.by_label
    if not others:
        return
    lines = [["Search", *(define(key, kind="token_sets").label for key in CONTRASTED), "Both solved"]]
    for label in others:
        gaps = {key: gap for key, (gap, _) in searches.differences(label, name).items()}
        lines.append([escape(label), *map(_difference, gaps.values()), str(gaps["set_size"].n)])
    yield escape(
        f"Each search less {name}, paired by input; sizes are over the inputs that both solved. "
        "Here bold marks an interval that leaves out 0."
    )
    yield table(lines)


def _difference(gap: Metric) -> str:
    clear = gap.low is not None and gap.high is not None and (gap.low > 0 or gap.high < 0)
    return f"{f'**{number(gap.value)}**' if clear else number(gap.value)} {interval(gap)}".strip()
