"""A paper's paragraph of methods for one table, made by rule from its results."""

from collections.abc import Iterator, Sequence

from benchmark.evaluator.inference import ALPHA, FEWEST_UNITS
from benchmark.report.captions import listed, margins
from benchmark.report.citations import Bibliography
from benchmark.report.contents import columns
from benchmark.report.formatting import method_settings, setting
from benchmark.report.latex_text import escape
from benchmark.report.names import Entry, Label, dataset_entry, entries, model_entry, named_methods, stated
from benchmark.results.compare import Comparison, Row
from benchmark.results.record import Result


def paragraph(comparison: Comparison, bibliography: Bibliography) -> str:
    sentences = [
        *_subject(comparison.example, bibliography),
        *_methods(comparison, bibliography),
        *_metrics(comparison, bibliography),
        *_statistics(comparison, bibliography),
        *_version(comparison),
    ]
    return "\n".join([r"% Needs \usepackage{natbib}.", r"\begin{sloppypar}", *sentences, r"\end{sloppypar}", ""])


def _subject(result: Result, bibliography: Bibliography) -> Iterator[str]:
    model, dataset = (
        escape(entry.name) + bibliography.cite(entry.cite) for entry in (model_entry(result), dataset_entry(result))
    )
    examples = setting(result).rstrip(".")
    yield f"We explain {model} on {dataset}{f': {escape(examples)}' * bool(examples)}."
    tuning = result.provenance.get("tuning") or result.config.get("model", {}).get("tuning")
    rows = result.provenance.get("rows", {}).get("train")
    if (model_settings := result.config.get("model", {})).get("prompt"):
        where = " in its chat template" * model_settings["chat"]
        yield f"Each text is filled into a prompt{where}, and only the text is explained."
    if tuning == "none":
        yield "The model is used as it is, with no further tuning."
    elif tuning and tuning != "auto" and rows:
        yield escape(f"The model is tuned (tuning={tuning}) on a training split of {rows:,} texts.")
    if result.is_generated:
        yield "The data are generated, and say nothing about real text."


def _methods(comparison: Comparison, bibliography: Bibliography) -> Iterator[str]:
    methods = comparison.methods
    settings = {row.label: _settings(row) for row in methods}
    every = list(settings.values())
    shared = [pair for pair in every[0] if all(pair in other for other in every)] if len(every) > 1 else []

    def described(row: Row) -> str:
        particular = [pair for pair in settings[row.label] if pair not in shared]
        name = escape(_name(row) + Label.parse(row.label).digest) + bibliography.cite_method(row)
        return f"{name} with {escape(listed(particular))}" if particular else name

    if methods:
        yield f"We {'compare' if len(methods) > 1 else 'evaluate'} {listed(map(described, methods))}."
    if shared:
        yield escape(f"All have {listed(shared)}.")
    if trained := list(dict.fromkeys(_name(row) for row in methods if row.trained_models)):
        does = "trains a model of its own and explains that" if len(trained) == 1 else "each train and explain a model"
        yield escape(f"{listed(trained)} {does}.")
    if controls := list(dict.fromkeys(_name(row) for row in comparison.rows if row.is_control)):
        yield escape(f"The {'controls are' if len(controls) > 1 else 'control is'} {listed(controls)}.")


def _name(row: Row) -> str:
    """Return the name with no settings."""
    method = Label.parse(row.label).method
    return stated(row, "proper_name") or named_methods().get(method, Entry(method)).name


def _settings(row: Row) -> list[str]:
    """Return the settings that decide what the scores are worth, and all that differ from the defaults."""
    telling = [pair for result in list(row.results.values())[:1] for pair in method_settings(result).split(", ")]
    return list(dict.fromkeys(filter(None, [*telling, *Label.parse(row.label).settings])))


def _metrics(comparison: Comparison, bibliography: Bibliography) -> Iterator[str]:
    published: dict[tuple[str, ...], list[str]] = {}
    added = []
    for name in columns(comparison):
        definition = comparison.definitions[name]
        keys = tuple(() if definition.source else entries("metrics").get(name, Entry()).cite)
        if definition.ours:
            added.append(escape(definition.label) + bibliography.cite(keys))
        else:
            published.setdefault(keys, []).append(escape(definition.label))
    groups = sorted(published.items(), key=lambda group: not group[0])
    if metrics := [listed(labels) + bibliography.cite(keys) for keys, labels in groups]:
        yield f"We report {listed(metrics)}."
    if added:
        yield f"We {'also ' * bool(metrics)}report {listed(added)}, which the benchmark adds to published metrics."


def _statistics(comparison: Comparison, bibliography: Bibliography) -> Iterator[str]:
    rows, level = comparison.rows, f"{1 - ALPHA:.0%}".replace("%", r"\%")
    seeds = sorted({seed for row in rows for seed in row.by_seed})
    if len(seeds) == 1:
        yield f"Each method ran once, with the seed {seeds[0]}."
    else:
        lacking = "" if all(len(row.by_seed) == len(seeds) for row in rows) else ", as far as a method ran with them"
        yield f"Scores are means over the seeds {listed(map(str, seeds))}{lacking}."
    summaries = [row.summaries[name] for name in columns(comparison) for row in rows if name in row.summaries]
    if any(summary.low is not None for summary in summaries):
        yield (
            f"The {level} intervals refer {_variances(comparison)} to Student's $t$, with Satterthwaite's degrees of "
            f"freedom{bibliography.cite(['satterthwaite1946approximate'])}; a rate gets Wilson's interval"
            f"{bibliography.cite(['wilson1927probable'])}."
        )
    if any(summary.verdict for summary in summaries):
        judged = [name for name in comparison.contested if any(_verdicts(rows, name))]
        yield (
            "Each method is set against the one with the best mean by a two-sided $t$-test, paired by example and by "
            "seed, with Bonferroni's correction over all pairs of methods."
        )
        yield (
            rf"It is \emph{{worse}} if the corrected {level} interval of the difference leaves out 0, else "
            rf"\emph{{as good}} if that interval lies within a margin of {escape(margins(comparison, judged))}, and "
            r"else \emph{undecided}."
        )
    if any(summary.standing for summary in summaries):
        yield (
            "A control is set against the best method by a paired two-sided $t$-test, with Bonferroni's correction "
            "over all pairs of a control and a method."
        )
    if any(summary.units < FEWEST_UNITS for summary in summaries):
        yield f"A mean of fewer than {FEWEST_UNITS} examples has no interval and enters no test."


def _verdicts(rows: Sequence[Row], name: str) -> Iterator[str | None]:
    return (row.summaries[name].verdict for row in rows if name in row.summaries)


def _variances(comparison: Comparison) -> str:
    count = comparison.example.config.get("evaluator", {}).get("resamples")
    resamples = f"{count:,} bootstrap resamples" if isinstance(count, int) else "bootstrap resamples"
    has_seeds = any(len(row.by_seed) > 1 for row in comparison.rows)
    return f"the variance over examples (from {resamples}){' and over seeds' * has_seeds}"


def _version(comparison: Comparison) -> Iterator[str]:
    results = comparison.results
    versions = {str(result.provenance.get("versions", {}).get("glassbench", "")) for result in results} - {""}
    version = f" {listed(sorted(versions))}" if versions else ""
    yield escape(f"All results come from glassbench{version}, at its scale “{comparison.example.scale}”.")
