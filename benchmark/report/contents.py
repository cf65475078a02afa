"""What a report holds, whatever its form: the tables of each family, and the cells that are not in them."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Protocol, Self

from benchmark.evaluator.kind import kinds
from benchmark.report.classes import ByClass
from benchmark.report.costs import hardware
from benchmark.report.formatting import interval, number, seconds, setting
from benchmark.report.overview import Overview, across_tables, overviews_of
from benchmark.results.compare import Comparison
from benchmark.results.describing import family, family_title
from benchmark.results.record import DamagedResultError, Result


class Supplement(Protocol):
    """What a kind adds beside one table, already escaped."""

    def html(self) -> str: ...

    def markdown(self) -> Iterable[str]: ...


@dataclass(frozen=True)
class Supplements:
    parts: list[Supplement]

    def html(self) -> str:
        return "".join(part.html() for part in self.parts)

    def markdown(self) -> Iterable[str]:
        return [block for part in self.parts for block in part.markdown()]


@dataclass(frozen=True)
class Section:
    """All that a report holds of one kind of explanation."""

    kind: str
    title: str
    comparisons: list[Comparison]
    overviews: list[Overview]
    supplements: dict[str, Supplement] = field(default_factory=dict)
    """By the title of their table."""


@dataclass(frozen=True)
class Contents:
    families: list[Section]
    finished: list[Result]
    unfinished: list[Result]
    damaged: list[str]

    @classmethod
    def of(cls, results: Sequence[Result], comparisons: Sequence[Comparison], damaged: Sequence[str] = ()) -> Self:
        finished = [result for result in results if result.status == "ok" and not _is_named(result, damaged)]
        families, damaged = [], list(damaged)
        for kind in dict.fromkeys([*kinds(), *(family(comparison.example) for comparison in comparisons)]):
            if tables := [table for table in comparisons if family(table.example) == kind]:
                try:
                    overviews = [*across_tables(kind, tables), *overviews_of(kind, finished)]
                except DamagedResultError as error:
                    overviews = []
                    damaged.append(str(error))
                families.append(
                    Section(kind, family_title(kind), tables, overviews, _supplements(kind, tables, damaged))
                )
        return cls(families, finished, [result for result in results if result.status != "ok"], damaged)

    @property
    def left_out(self) -> list[str]:
        """A line for each cell that is in no table, and each damaged file."""
        return [f"{_title(cell)}: {cell.status}. {cell.reason or ''}" for cell in self.unfinished] + self.damaged

    @property
    def tally(self) -> str:
        counts = Counter(result.status for result in self.unfinished)
        others = "".join(f", {counts[status]:,} {status}" for status in ("skipped", "failed", "missing"))
        return f"Cells: {len(self.finished):,} ok{others}." + f" Damaged files: {len(self.damaged)}." * bool(
            self.damaged
        )


def columns(comparison: Comparison, headline: bool = True) -> list[str]:
    definitions = comparison.definitions.items()
    return [name for name, definition in definitions if definition.headline == headline and not definition.of_subject]


def about(comparison: Comparison, with_subject: bool = True) -> str:
    """Return the sentences that go with a table: its examples and protocol, the subject's figures, and its order."""
    labels = {name: definition.label for name, definition in comparison.definitions.items()}
    facts = [f"{labels[name]} {number(fact.value)} {interval(fact)}" for name, fact in comparison.of_subject.items()]
    order = f"Methods in order of {labels[name]}" if (name := comparison.ranked_by) else ""
    parts = [setting(comparison.example), "; ".join(map(str.strip, facts)) * with_subject, order]
    return " ".join(f"{part[0].upper()}{part[1:].rstrip('.')}." for part in parts if part)


def cost(comparison: Comparison) -> str:
    """Return the sentences that say what a table's cells cost, and on what hardware."""
    results = comparison.results
    stages = defaultdict(list)
    for result in results:
        for name, stage in result.cost.items():
            stages[name].append(stage)
    means = ", ".join(f"{name} {seconds(fmean(stage.seconds for stage in runs))}" for name, runs in stages.items())
    ram, vram = (
        max((getattr(stage, peak) or 0 for runs in stages.values() for stage in runs), default=0)
        for peak in ("peak_ram_mb", "peak_vram_mb")
    )
    peaks = " and ".join(f"{size / 1024:.1f} GB of {name}" for name, size in (("RAM", ram), ("VRAM", vram)) if size)
    machines = "; on ".join(hardware(comparison))
    parts = [
        means and f"Mean seconds of a cell's stages, shared ones included: {means}.",
        peaks and f"At most {peaks}.",
        machines and f"Timed on {machines}.",
    ]
    return " ".join(filter(None, parts))


def _supplements(kind: str, tables: Sequence[Comparison], damaged: list[str]) -> dict[str, Supplement]:
    of_kind = kinds()[kind].part("report", "supplement") if kind in kinds() else None
    supplements: dict[str, Supplement] = {}
    for comparison in tables:
        try:
            parts = [of_kind and of_kind(comparison), ByClass.of_table(comparison)]
            supplements[comparison.title] = Supplements([part for part in parts if part])
        except DamagedResultError as error:
            damaged.append(str(error))
    return supplements


def _is_named(result: Result, messages: Sequence[str]) -> bool:
    return any(message.startswith(f"{result.path}{os.sep}") for message in messages)


def _title(result: Result) -> str:
    return ", ".join([result.title, *(f"{key}={value}" for key, value in result.swept.items())])
