"""Comparing methods: results that share a model, examples and protocol become a `Comparison`, with verdicts.

`Comparison.ranked_by` is the metric that ranks a table, and `Comparison.winner` the method to recommend.
"""

import html
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean

import pandas as pd

from benchmark.errors import require, require_choice
from benchmark.evaluator.catalogue import catalogues, define
from benchmark.evaluator.inference import Estimate, Sample
from benchmark.evaluator.kind import Kind
from benchmark.evaluator.metric import UNBOUNDED, Definition, Metric
from benchmark.progress import warn
from benchmark.results.description import fits_once, kind_of, method_seconds, rules_of, table_key
from benchmark.results.folders import find_results
from benchmark.results.labels import control_labels, distinct_titles, method_labels, table_title, user_metrics
from benchmark.results.record import RECORD, DamagedResultError, Result
from benchmark.results.verdicts import FEWEST_SEEDS, Contest, Entry, Summary, is_contested, judge, summary_of

# Times differ from run to run, so a result keeps them with its costs. Tables show this one beside the metrics.
TIME = "milliseconds"
TIME_DEFINITION = Definition(
    "ms per text", "lower", "Wall time of one explanation.", headline=True, ranked=False, bounds=(0, math.inf)
)


@dataclass
class Row:
    """One method or control in a comparison, with all of its seeds."""

    label: str
    is_control: bool
    by_seed: dict[int, dict[str, Metric]] = field(default_factory=dict, repr=False)
    """Each seed's metrics, by key."""
    results: dict[int, Result] = field(default_factory=dict, repr=False)
    """Each seed's cell. A control has none, unless it also ran as a method."""
    summaries: dict[str, Summary] = field(default_factory=dict)
    """The mean and the verdict of each metric that it has, by key."""
    trained_models: frozenset[str] = field(default=frozenset(), repr=False, kw_only=True)
    """The models that it explains in place of the shared one."""
    name: str = field(default="", repr=False, kw_only=True)
    """The method's or the control's name, without its settings."""
    fits_once: bool = field(default=False, repr=False, kw_only=True)
    """Whether it is fitted in a way that depends on the seed, so that a verdict needs three seeds."""

    def metric(self, name: str) -> list[Metric]:
        """Return the metric for each seed in which it is defined, in the order of the seeds."""
        return [self.by_seed[seed][name] for seed in self.seeds(name)]

    def seeds(self, name: str) -> tuple[int, ...]:
        """Return the seeds in which a metric is defined, in order."""
        known = (seed for seed, metrics in self.by_seed.items() if name in metrics and metrics[name].value is not None)
        return tuple(sorted(known))

    def entry(self, name: str, definition: Definition) -> Entry:
        """Return what the tests need of this row on one metric."""
        sample = Sample.of(self.metric(name), definition.may_be_rate)
        return Entry(sample, self.seeds(name), self.fits_once)

    def has_few_seeds(self, name: str) -> bool:
        """Return whether it has a metric, but from too few seeds for a verdict."""
        return self.fits_once and 0 < len(self.seeds(name)) < FEWEST_SEEDS

    @property
    def seconds(self) -> float | None:
        """The mean wall time of fitting and explaining. None for a control, which is not timed on its own."""
        known = [seconds for seconds in map(method_seconds, self.results.values()) if seconds is not None]
        return fmean(known) if known else None


@dataclass
class Comparison:
    """Results on one subject, with the same examples and protocol. No others are ever pooled with them."""

    title: str
    rows: list[Row]
    definitions: dict[str, Definition]
    """The definitions of the metrics that at least one row has, by key."""
    example: Result = field(repr=False)
    """One of its results, from which to read what they all share."""
    ranked_by: str | None = None
    """The key of the metric that ranks the methods: the `objective`, or else the kind's own. None if no row has it."""
    focus: str | None = None
    """The label of the method that all other rows are tested against, if that is not the best of each column."""

    @property
    def kind(self) -> Kind:
        """The kind of explanation, with the rules of its verdicts."""
        return rules_of(self.example)

    @property
    def of_subject(self) -> dict[str, Summary]:
        """The figures that describe the classifier, and so are the same in every row."""
        known: dict[str, Summary] = {}
        for row in self.rows:
            for name, summary in row.summaries.items():
                if self.definitions[name].of_subject:
                    known.setdefault(name, summary)
        return known

    @property
    def results(self) -> list[Result]:
        """The cells of all rows."""
        return [result for row in self.rows for result in row.results.values()]

    @property
    def headline(self) -> list[str]:
        """The keys of the metrics in the main table."""
        return [name for name, definition in self.definitions.items() if definition.headline]

    @property
    def contested(self) -> list[str]:
        """The headline metrics on which methods are ranked."""
        return [name for name in self.headline if is_contested(self.definitions[name])]

    @property
    def methods(self) -> list[Row]:
        """The rows that are no controls."""
        return [row for row in self.rows if not row.is_control]

    @property
    def has_several_models(self) -> bool:
        """Whether its methods explain different models, as when one of them trains its own."""
        return len({row.trained_models for row in self.methods}) > 1

    @property
    def hardware(self) -> list[str]:
        """The machines that its cells were timed on. Times compare well only if there is one."""
        machines = filter(None, (result.provenance.get("hardware") for result in self.results))
        return sorted({machine.get("gpu") or f"a CPU, threads: {machine.get('threads')}" for machine in machines})

    @property
    def leaderboard(self) -> list[Row]:
        """The methods from the best to the worst, then those that cannot lead, then the controls."""
        name = self.ranked_by
        if name is None:
            return self.rows
        rivals = {row.label for row in self.rivals(name)}
        methods = sorted(self.methods, key=lambda row: (row.label not in rivals, -self.merit(row, name)))
        return methods + [row for row in self.rows if row.is_control]

    @cached_property
    def winner(self) -> Row | None:
        """The method that the verdict recommends, or None.

        It is the leader on the ranking metric, if it has enough seeds and examples, reaches the kind's minimums, scores
        more than next to nothing, and no trivial control is unbeaten.
        """
        name = self.ranked_by
        leader = self.leader(name) if name else None
        if name is None or leader is None or leader.has_few_seeds(name) or leader.summaries[name].low is None:
            return None
        return None if self.shortfall(leader) or self.is_at_floor or self.unbeaten_control else leader

    @cached_property
    def against_best(self) -> dict[str, Summary]:
        """The rivals' summaries on the ranking metric by label, tested against the best even if there is a focus."""
        return self.judge(self.ranked_by) if self.ranked_by else {}

    @cached_property
    def unbeaten_control(self) -> Row | None:
        """The strongest trivial control, unless the leader is shown to beat them all on the ranking metric."""
        name = self.ranked_by
        rows = self.rivals(name) if name else []
        trivial = [row for row in rows if row.name in self.kind.trivial_controls]
        if name is None or not trivial:
            return None
        definition = self.definitions[name]
        contest = Contest({row.label: row.entry(name, definition) for row in rows})
        methods = [row.label for row in rows if not row.is_control and row.name not in self.kind.trivial_controls]
        leader = self.leader(name)
        # It must pass against every control, so only the choice of the leader among the methods needs a correction.
        if leader and leader.label in methods:
            passes = (contest.is_ahead(leader.label, row.label, definition.sign, len(methods)) for row in trivial)
            if all(passes):
                return None
        return max(trivial, key=lambda row: self.merit(row, name))

    @property
    def is_at_floor(self) -> bool:
        """Whether even the leader is within the margin of the worst value that the ranking metric can take."""
        name = self.ranked_by
        leader = self.leader(name) if name else None
        if name is None or leader is None:
            return False
        definition, value = self.definitions[name], leader.summaries[name].value
        return abs(value - definition.bounds[definition.sign < 0]) <= definition.margin_at(value)

    def shortfall(self, row: Row) -> str | None:
        """Return the key of a metric on which a row misses its kind's minimum for a leader, or None."""
        minimums = self.kind.minimums
        missed = (
            name for name, least in minimums.items() if name in row.summaries and row.summaries[name].value < least
        )
        return next(missed, None)

    def rivals(self, name: str) -> list[Row]:
        """Return the methods and controls that are tested on a metric.

        Left out are references, rows on another model unless the metric compares across models, and on the ranking
        metric any method that misses a minimum, unless all do.
        """
        definition = self.definitions[name]
        rows = [row for row in self.rows if name in row.summaries and not row.summaries[name].is_reference]
        if definition.of_model:
            rows = [row for row in rows if not row.is_control]
        if not definition.across_models:
            models = {row.trained_models for row in rows if not row.is_control}
            chosen = models.pop() if len(models) == 1 else frozenset()
            rows = [row for row in rows if row.trained_models == chosen]
        if name == self.ranked_by and not all(self.shortfall(row) for row in rows if not row.is_control):
            rows = [row for row in rows if row.is_control or not self.shortfall(row)]
        return rows

    def judge(self, name: str, against: str | None = None, looks: int = 1) -> dict[str, Summary]:
        """Test the rivals on a metric, and return their summaries by label.

        Args:
            name: The metric's key.
            against: The label of the method to test them against. The default is the best.
            looks: How many such tests share the error rate.
        """
        definition, rows = self.definitions[name], self.rivals(name)
        summaries = {row.label: row.summaries[name].untested() for row in rows}
        methods = {row.label: row.entry(name, definition) for row in rows if not row.is_control}
        controls = {row.label: row.entry(name, definition) for row in rows if row.is_control}
        return judge(summaries, methods, controls, definition, looks, against) if methods else {}

    def leader(self, name: str) -> Row | None:
        """Return the rival with the best mean of a metric, or the first of several. None if it has no ranking."""
        return next((row for row in self.rows if name in row.summaries and row.summaries[name].is_best), None)

    def merit(self, row: Row, name: str) -> float:
        """Return a row's mean of a metric, signed so that more is better. It is -inf if the row lacks the metric."""
        if name not in row.summaries:
            return -math.inf
        return row.summaries[name].value * self.definitions[name].sign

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


def compare(
    results: str | Path | Iterable[Result],
    on_damage: Callable[[str], None] = warn,
    *,
    margins: Mapping[str, float] | None = None,
    objective: str | None = None,
    focus: str | None = None,
) -> list[Comparison]:
    """Return a comparison for each group of finished results that can share a table, ordered by title.

    Args:
        results: A folder to search, or the results themselves.
        on_damage: Gets a message for each damaged result, which is then left out.
        margins: By metric, how far behind the best a method may be, and still be as good.
        objective: The metric that ranks each table that has it, in place of its kind's own.
        focus: The method that the other rows of its tables are tested against, in place of the best.
    """
    margins = dict(margins or {})
    for name, margin in margins.items():
        is_distance = isinstance(margin, int | float) and 0 <= margin < math.inf
        require(is_distance, f"The margin of {name} is a distance from the best, such as 0.02, and not {margin!r}.")
    groups: dict[str, list[Result]] = defaultdict(list)
    for result in find_results(results, on_damage) if isinstance(results, str | Path) else results:
        if result.status != "ok":
            continue
        lacking = [key for key in ("method_recipe", "finished") if not isinstance(result.provenance.get(key), str)]
        if lacking:
            on_damage(f"{result.path / RECORD} is damaged (it has no provenance.{lacking[0]}).")
        else:
            groups[table_key(result)].append(result)
    comparisons = list(filter(None, (_compare_group(group, on_damage, margins) for group in groups.values())))
    if comparisons:
        ranked = {name for table in comparisons for name, found in table.definitions.items() if is_contested(found)}
        for name in margins:
            require_choice("metric for a margin", name, sorted(ranked))
        if objective is not None:
            require_choice("objective", objective, sorted(ranked))
        if focus is not None:
            names = {name for table in comparisons for row in table.methods for name in (row.label, row.name)}
            require_choice("focus", focus, sorted(names))
    for comparison, title in zip(comparisons, distinct_titles([table.example for table in comparisons]), strict=True):
        comparison.title = title
        _give_verdicts(comparison, objective, focus)
    return sorted(comparisons, key=lambda comparison: comparison.title)


def summarise(seeds: Sequence[Metric], bounds: tuple[float, float] = UNBOUNDED) -> Summary:
    """Return the mean of one metric over seeds, with its 95% interval.

    Args:
        seeds: The metric in each seed, with its resamples, as `Row.metric` returns it.
        bounds: The lowest and the highest value that the metric can take. The interval is clipped to them.
    """
    return summary_of(seeds, Sample.of(seeds, may_be_rate=bounds in ((0, 1), UNBOUNDED)), bounds)


def paired_test(first: Sequence[Metric], second: Sequence[Metric]) -> float:
    """Return the uncorrected two-sided p-value for equal means of two methods. It is 1 with fewer than ten examples.

    Args:
        first: One method's metric in each seed, with its resamples, as `Row.metric` returns it.
        second: The other method's, on the same examples. Equally many seeds are paired in the order given.
    """
    difference = Estimate.of_difference(Sample.of(first), Sample.of(second), same_seeds=len(first) == len(second))
    p_value = difference.p_value()
    return 1.0 if p_value is None else p_value


def _compare_group(
    results: list[Result], on_damage: Callable[[str], None], margins: Mapping[str, float]
) -> Comparison | None:
    """Summarise results that share a table, with no verdicts yet. Return None if all of them are damaged."""
    example = results[0]
    rows, user_definitions = _gather_rows(results, on_damage)
    if not rows:
        return None
    directions = {name: metric.better for row in rows for seed in row.by_seed.values() for name, metric in seed.items()}
    definitions = {}
    for name, better in directions.items():
        scored = [row for row in rows if row.seeds(name)]
        if not scored:
            continue
        definition = (
            TIME_DEFINITION if name == TIME else user_definitions.get(name) or define(name, better, example.kind)
        )
        if definition.of_model and len({seed.value for row in scored for seed in row.metric(name)}) == 1:
            definition = replace(definition, of_subject=True, headline=False)  # all rows explain the same model
        elif name in margins:
            definition = replace(definition, margin=margins[name])
        definitions[name] = definition
        _summarise_column(scored, name, definition, rules_of(example))
    return Comparison(table_title(example), rows, definitions, example)


def _gather_rows(results: list[Result], on_damage: Callable[[str], None]) -> tuple[list[Row], dict[str, Definition]]:
    """Return the rows, with the methods by label and then the controls, and the definitions of users' metrics."""
    # Oldest first, so that the latest run of a seed is the one that counts.
    results = sorted(results, key=lambda result: result.provenance["finished"])
    labels = method_labels(results)
    user_definitions, user_columns = user_metrics(results)
    rows: dict[str, Row] = {}
    controls: list[str] = []
    for result, label, label_of_control, column_of in zip(
        results, labels, control_labels(results, labels), user_columns, strict=True
    ):
        try:
            resamples = result.resample_columns()
        except DamagedResultError as error:
            on_damage(str(error))
            continue
        # Each row that this cell scored: its label, its name if it is a control, and its metrics.
        scored: list[tuple[str, str | None, dict[str, Metric]]]
        scored = [(label_of_control[name], name, metrics) for name, metrics in result.controls.items()]
        scored.append((label, None, result.metrics | _time_per_text(result)))
        for row_label, control, metrics in scored:
            prefix = f"{control}/" if control else ""
            row = rows.setdefault(row_label, Row(row_label, is_control=False, name=control or result.method))
            row.fits_once |= fits_once(result, control)
            if trained := result.provenance.get("own_subject"):
                row.trained_models |= {str(trained)}
            # A later run replaces the seed's metrics, but each version of a user's metric keeps its column.
            kept = {key: metric for key, metric in row.by_seed.get(result.seed, {}).items() if key in user_definitions}
            row.by_seed[result.seed] = kept | {
                column_of.get(key, key): replace(metric, resamples=resamples.get(prefix + key))
                for key, metric in metrics.items()
            }
        rows[label].results[result.seed] = result
        controls += label_of_control.values()
    for label in controls:
        rows[label].is_control = True
    order = [*sorted(rows.keys() - set(controls)), *dict.fromkeys(controls)]
    return [rows[label] for label in order], user_definitions


def _time_per_text(result: Result) -> dict[str, Metric]:
    """Return the time of one explanation as a metric, if the cell measured it."""
    details = result.cost["explain"].details if "explain" in result.cost else {}
    if "seconds_per_text" not in details:
        return {}
    return {TIME: Metric(1000 * details["seconds_per_text"], None, None, details["texts"], "lower")}


def _summarise_column(rows: list[Row], name: str, definition: Definition, kind: Kind) -> None:
    """Give each row its mean of one metric, with the interval."""
    for row in rows:
        sample = row.entry(name, definition).sample
        summary = summary_of(row.metric(name), sample, definition.bounds, of_two_rates=definition.of_two_rates)
        is_reference = row.is_control and name in kind.references.get(row.name, ())
        row.summaries[name] = replace(summary, is_reference=True) if is_reference else summary


def _give_verdicts(comparison: Comparison, objective: str | None, focus: str | None) -> None:
    """Set a comparison's ranking metric and its focus, and test its rows in each column."""
    definitions = comparison.definitions
    contested = [name for name, definition in definitions.items() if is_contested(definition)]
    ranked_by = next((name for name in (objective, *_ranking_metrics(comparison)) if name in contested), None)
    if ranked_by:
        comparison.ranked_by = ranked_by
        definitions[ranked_by] = replace(definitions[ranked_by], headline=True)
    named = [row for row in comparison.methods if row.label == focus]
    named = named or [row for row in comparison.methods if row.name == focus]
    require(len(named) <= 1, f"focus={focus} names several rows. Choose one: {'; '.join(row.label for row in named)}.")
    comparison.focus = named[0].label if named else None
    for name in contested:
        judged = comparison.judge(name, comparison.focus)
        for row in comparison.rows:
            if row.label in judged:
                row.summaries[name] = judged[row.label]


def _ranking_metrics(comparison: Comparison) -> list[str]:
    """Return the metrics of which the first that has values ranks a table. No method or score bears on them."""
    example = comparison.example
    catalogue = catalogues().get(kind_of(example)) or example.definitions
    stated = [name for name in comparison.kind.ranked_by if name in catalogue]
    # A kind's own metrics are defined before any that a user adds to it.
    main = [name for name, found in catalogue.items() if found.headline and is_contested(found) and not found.of_model]
    chosen = stated or main[:1]
    # An edited metric has a column for each version of its code. The last is the latest.
    return [key for name in chosen for key in reversed(comparison.definitions) if key.partition(" [")[0] == name]
