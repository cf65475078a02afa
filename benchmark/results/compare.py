"""Compare methods: results that share a subject and a protocol become a table, with a verdict for each figure."""

import html
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

import pandas as pd

from benchmark.errors import require, require_choice
from benchmark.evaluator.catalogue import define
from benchmark.evaluator.inference import Sample
from benchmark.evaluator.metric import Definition, Metric
from benchmark.progress import warn
from benchmark.results.describing import method_seconds, table_key
from benchmark.results.naming import added_metrics, control_labels, distinct_titles, method_labels, table_title
from benchmark.results.record import RECORD, DamagedResultError, Result, find_results
from benchmark.results.seeds import is_seeded
from benchmark.results.verdicts import Entry, judge, summary_of
from benchmark.results.verdicts import Summary as Summary
from benchmark.results.verdicts import paired_test as paired_test
from benchmark.results.verdicts import summarise as summarise

# Times differ from run to run, so a result keeps them with its costs. Tables show this one beside the metrics.
TIME = "milliseconds"
TIME_DEFINITION = Definition(
    "ms per text", "lower", "Wall time of one explanation.", headline=True, ranked=False, bounds=(0, math.inf)
)


@dataclass
class Row:
    label: str
    is_control: bool
    by_seed: dict[int, dict[str, Metric]] = field(default_factory=dict, repr=False)
    results: dict[int, Result] = field(default_factory=dict, repr=False)
    summaries: dict[str, Summary] = field(default_factory=dict)
    trained_models: frozenset[str] = field(default=frozenset(), repr=False, kw_only=True)
    """The models that it explains in place of the shared one."""

    def metric(self, name: str) -> list[Metric]:
        """Return the metric for each seed in which it is defined, in the order of the seeds."""
        return [self.by_seed[seed][name] for seed in self.seeds(name)]

    def seeds(self, name: str) -> tuple[int, ...]:
        known = (seed for seed, metrics in self.by_seed.items() if name in metrics and metrics[name].value is not None)
        return tuple(sorted(known))

    def entry(self, name: str, definition: Definition) -> Entry:
        sample = Sample.of(self.metric(name), definition.may_be_rate)
        return Entry(sample, self.seeds(name), any(map(is_seeded, self.results.values())))

    @property
    def seconds(self) -> float | None:
        """The mean wall time of fitting and explaining. A control's is not kept apart."""
        known = [seconds for seconds in map(method_seconds, self.results.values()) if seconds is not None]
        return fmean(known) if known else None


@dataclass
class Comparison:
    """Results on one subject, with the same examples and protocol. No others are ever pooled with them."""

    title: str
    rows: list[Row]
    definitions: dict[str, Definition]
    """Of the metrics that at least one row has."""
    example: Result = field(repr=False)

    @property
    def of_subject(self) -> dict[str, Summary]:
        """The figures that describe the classifier, and so are the same in every row."""
        summaries = (item for row in self.rows for item in row.summaries.items())
        known: dict[str, Summary] = {}
        for name, summary in summaries:
            if self.definitions[name].of_subject:
                known.setdefault(name, summary)
        return known

    @property
    def results(self) -> list[Result]:
        return [result for row in self.rows for result in row.results.values()]

    @property
    def headline(self) -> list[str]:
        return [name for name, definition in self.definitions.items() if definition.headline]

    @property
    def contested(self) -> list[str]:
        """The headline metrics on which methods are ranked."""
        return [name for name in self.headline if is_contested(self.definitions[name])]

    @property
    def methods(self) -> list[Row]:
        return [row for row in self.rows if not row.is_control]

    @property
    def ranked_by(self) -> str | None:
        """The first of those that shows some method to be worse, else the first on which they differ at all.

        A metric of the model orders no table.
        """
        names = [self.comparable_form(name) for name in self.contested if not self.definitions[name].of_model]
        columns = {name: [row.summaries[name] for row in self.methods if name in row.summaries] for name in names}
        columns = {name: column for name, column in columns.items() if any(cell.is_best for cell in column)}
        telling = [name for name, column in columns.items() if any(cell.verdict == "worse" for cell in column)]
        differing = [name for name, column in columns.items() if len({cell.value for cell in column}) > 1]
        return next(iter(telling or differing), None)

    @property
    def leaderboard(self) -> list[Row]:
        """The methods from the best to the worst, then the controls."""
        if (name := self.ranked_by) is None:
            return self.rows
        methods = sorted(self.methods, key=lambda row: -self.merit(row, name))
        return methods + [row for row in self.rows if row.is_control]

    def comparable_form(self, name: str) -> str:
        """Return a metric's gain in its place, if it has one and would itself leave some methods out."""
        is_partial = not self.definitions[name].across_models and len({row.trained_models for row in self.methods}) > 1
        return f"{name}_gain" if is_partial and f"{name}_gain" in self.definitions else name

    def merit(self, row: Row, name: str) -> float:
        """Return the row's mean, signed so that more is better."""
        if name not in row.summaries:
            return -math.inf
        return row.summaries[name].value * (1 if self.definitions[name].better == "higher" else -1)

    @property
    def table(self) -> pd.DataFrame:
        """The leaderboard: a row for each method and control, with the mean of each metric that any of them has.

        A metric on which methods are ranked also has `<metric>_low`, `<metric>_high` and `<metric>_verdict`.
        """
        names = [name for name, definition in self.definitions.items() if not definition.of_subject]
        names.sort(key=lambda name: not self.definitions[name].headline)

        def line(row: Row) -> dict[str, object]:
            cells: dict[str, object] = {"control": row.is_control, "seeds": len(row.by_seed), "seconds": row.seconds}
            for name in names:
                summary = row.summaries.get(name) or Summary(math.nan, None, None, 0)
                cells[name] = summary.value
                if is_contested(self.definitions[name]):
                    low, high = (math.nan if end is None else end for end in (summary.low, summary.high))
                    cells |= {f"{name}_low": low, f"{name}_high": high, f"{name}_verdict": summary.outcome}
            return cells

        lines = {row.label: line(row) for row in self.leaderboard}
        return pd.DataFrame.from_dict(lines, orient="index").astype({"seconds": float}).rename_axis("method")

    def _repr_html_(self) -> str:
        table = self.table
        shown = [key for name in self.headline for key in (name, f"{name}_verdict") if key in table]
        text = table[["seeds", *shown, "seconds"]].fillna(math.nan).to_html(float_format="{:z.3f}".format, na_rep="–")
        return f"<p><b>{html.escape(self.title)}</b></p>{text}"


def is_contested(definition: Definition) -> bool:
    return definition.ranked and not definition.of_subject and definition.better != "neither"


def compare(
    results: str | Path | Iterable[Result],
    on_damage: Callable[[str], None] = warn,
    *,
    margins: Mapping[str, float] | None = None,
) -> list[Comparison]:
    """Compare the finished results in a folder, or the given ones. A damaged one is named to `on_damage`.

    `margins` says for any metric how far behind the best a method may be, and still be as good.
    """
    margins = dict(margins or {})
    for name, margin in margins.items():
        is_distance = isinstance(margin, int | float) and 0 <= margin < math.inf
        require(is_distance, f"The margin of {name} is a distance from the best, such as 0.02, and not {margin!r}.")
    groups: dict[str, list[Result]] = defaultdict(list)
    for result in find_results(results, on_damage) if isinstance(results, str | Path) else results:
        if result.status != "ok":
            continue
        if lacking := [key for key in ("method_recipe", "finished") if not isinstance(result.provenance.get(key), str)]:
            on_damage(f"{result.path / RECORD} is damaged (it has no provenance.{lacking[0]}).")
        else:
            groups[table_key(result)].append(result)
    comparisons = [comparison for group in groups.values() if (comparison := _comparison(group, on_damage, margins))]
    ranked = {name for table in comparisons for name, found in table.definitions.items() if is_contested(found)}
    for name in margins if comparisons else ():
        require_choice("metric for a margin", name, sorted(ranked))
    for comparison, title in zip(comparisons, distinct_titles([table.example for table in comparisons]), strict=True):
        comparison.title = title
    return sorted(comparisons, key=lambda comparison: comparison.title)


def _comparison(
    results: list[Result], on_damage: Callable[[str], None], margins: Mapping[str, float]
) -> Comparison | None:
    first = results[0]
    # Oldest first, so that the latest run of a seed is the one that counts.
    results = sorted(results, key=lambda result: result.provenance["finished"])
    labels = method_labels(results)
    control_names: list[str] = []
    rows: dict[str, Row] = {}
    added, added_names = added_metrics(results)
    cells = zip(results, labels, control_labels(results, labels), added_names, strict=True)
    for result, label, controls, renamed in cells:
        try:
            columns = result.resample_columns()
        except DamagedResultError as error:
            on_damage(str(error))
            continue
        scored = [(controls[name], f"{name}/", metrics) for name, metrics in result.controls.items()]
        control_names += [name for name, *_ in scored if name not in control_names]
        for name, prefix, metrics in [*scored, (label, "", result.metrics | _time(result))]:
            row = rows.setdefault(name, Row(name, False))
            if trained := result.provenance.get("own_subject"):
                row.trained_models |= {str(trained)}
            earlier = {key: m for key, m in row.by_seed.get(result.seed, {}).items() if key in added}
            row.by_seed[result.seed] = earlier | {
                renamed.get(key, key): replace(m, resamples=columns.get(prefix + key)) for key, m in metrics.items()
            }
        rows[label].results[result.seed] = result
    if not rows:
        return None
    for name in control_names:
        rows[name].is_control = True
    ordered = [rows[name] for name in (*sorted(rows.keys() - set(control_names)), *control_names) if name in rows]
    directions = {name: m.better for row in ordered for seed in row.by_seed.values() for name, m in seed.items()}
    definitions = {
        name: TIME_DEFINITION if name == TIME else added.get(name) or define(name, better, first.kind)
        for name, better in directions.items()
        if any(row.seeds(name) for row in ordered)
    }
    for name, definition in definitions.items():
        scored_rows = [row for row in ordered if row.seeds(name)]
        if definition.of_model and len({seed.value for row in scored_rows for seed in row.metric(name)}) == 1:
            definitions[name] = replace(definition, of_subject=True, headline=False)
        elif name in margins:
            definitions[name] = replace(definition, margin=margins[name])
        _fill_column(scored_rows, name, definitions[name])
    return Comparison(table_title(first), ordered, definitions, first)


def _time(result: Result) -> dict[str, Metric]:
    details = result.cost["explain"].details if "explain" in result.cost else {}
    if "seconds_per_text" not in details:
        return {}
    return {TIME: Metric(1000 * details["seconds_per_text"], None, None, details["texts"], "lower")}


def _fill_column(rows: list[Row], name: str, definition: Definition) -> None:
    entries = {row.label: row.entry(name, definition) for row in rows}
    bounds, of_two_rates = definition.bounds, definition.of_two_rates
    summaries = {
        row.label: summary_of(row.metric(name), entries[row.label].sample, bounds, of_two_rates=of_two_rates)
        for row in rows
    }
    rivals = _comparable(rows, definition) if is_contested(definition) else []
    if methods := {row.label: entries[row.label] for row in rivals if not row.is_control}:
        controls = {row.label: entries[row.label] for row in rivals if row.is_control and not definition.of_model}
        summaries |= judge(summaries, methods, controls, definition)
    for row in rows:
        row.summaries[name] = summaries[row.label]


def _comparable(rows: list[Row], definition: Definition) -> list[Row]:
    """Return all rows or, for a metric that holds within one model, those on the shared model or the only one."""
    if definition.across_models:
        return rows
    models = {row.trained_models for row in rows if not row.is_control}
    chosen = models.pop() if len(models) == 1 else frozenset()
    return [row for row in rows if row.trained_models == chosen]
