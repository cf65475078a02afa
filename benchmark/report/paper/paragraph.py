"""A paper's paragraph of methods for one table, made by rule from its results, and the BibTeX that it cites.

Entries come from the `references.bib` beside each `names.yaml`, and from the `bibtex` in a method's config.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from benchmark.evaluator.inference import ALPHA
from benchmark.progress import warn
from benchmark.report.formatting import method_settings
from benchmark.report.names import (
    Entry,
    Label,
    data_folders,
    dataset_entry,
    entries,
    latest_setting,
    model_entry,
    named_methods,
    setting_in_words,
)
from benchmark.report.paper.captions import describe_margins, describe_untested, meaning, tested_against
from benchmark.report.paper.latex_text import escape
from benchmark.report.paper.wording import examples, join_items
from benchmark.results.compare import Comparison, Row
from benchmark.results.record import Result

REFERENCES = "references.bib"
ENTRY_HEAD = re.compile(r"@\w+\s*\{\s*([A-Za-z0-9:./+_-]+)\s*,")
TUNED = {"full": "all its weights", "top_layers": "its top layers and its head", "soft_prompt": "a soft prompt for it"}
TAILS = {
    "isolated": "and predictions come from running that vector alone through the rest of the model",
    "context": "which is put back into its text for the rest of the model to predict",
}


class Bibliography:
    """Cites BibTeX entries by their keys, and remembers which. As a string, it is the .bib file of those."""

    def __init__(self) -> None:
        self.known = {
            key: entry for folder in data_folders() for key, entry in _read_bibtex(folder / REFERENCES).items()
        }
        self.cited: dict[str, str] = {}

    def __str__(self) -> str:
        return "\n".join(f"{self.cited[key]}\n" for key in sorted(self.cited))

    def cite(self, keys: Iterable[str]) -> str:
        """Return what follows a name in the text: a citation of those keys that have an entry, or nothing."""
        found = {key: self.known[key] for key in keys if key in self.known}
        self.cited |= found
        return rf" \citep{{{','.join(found)}}}" if found else ""

    def cite_method(self, row: Row) -> str:
        """Cite a row's method: by the BibTeX in its config if it has any, and else by its entry in `names.yaml`."""
        if bibtex := latest_setting(row, "bibtex"):
            brought = parse_bibtex(bibtex)
            if not brought:
                warn(f"The method.bibtex of {row.label} is not cited, as it holds no entry like @misc{{key, ...}}.")
            self.known = brought | self.known
            return self.cite(brought)
        target = latest_setting(row, "_target_")
        if target and not target.startswith("benchmark."):  # a user's method may share a built-in one's name
            return ""
        variant = Label.parse(row.label).method
        named = [named_methods().get(key, Entry()) for key in (variant.partition(" ")[0], variant)]
        return self.cite(key for entry in named for key in entry.cite)


def parse_bibtex(bibtex: str) -> dict[str, str]:
    """Return BibTeX's entries by key. One whose braces do not close is left out, as is all between entries."""
    found = {}
    start = 0
    while head := ENTRY_HEAD.search(bibtex, start):
        depth = 1
        start = head.end()
        for brace in re.finditer("[{}]", bibtex[start:]):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                start += brace.end()
                found[head[1]] = bibtex[head.start() : start]
                break
    return found


@cache
def _read_bibtex(file: Path) -> dict[str, str]:
    return parse_bibtex(file.read_text("utf-8")) if file.exists() else {}


def paragraph(comparison: Comparison, bibliography: Bibliography) -> str:
    """Return LaTeX that states a table's model, data, methods, metrics and tests, citing through `bibliography`."""
    sentences = [
        *_subject(comparison.example, bibliography),
        *_methods(comparison, bibliography),
        *_metrics(comparison, bibliography),
        *_statistics(comparison, bibliography),
        *_version(comparison),
    ]
    return "\n".join([r"% Needs \usepackage{natbib}.", r"\begin{sloppypar}", *sentences, r"\end{sloppypar}", ""])


def _subject(result: Result, bibliography: Bibliography) -> Iterator[str]:
    """Yield the sentences on the model and the data."""
    model, dataset = (
        escape(entry.name) + bibliography.cite(entry.cite) for entry in (model_entry(result), dataset_entry(result))
    )
    scored = examples(result).rstrip(".")
    yield f"We explain {model} on {dataset}: {escape(scored)}." if scored else f"We explain {model} on {dataset}."
    facts = result.provenance
    if cut := facts.get("rows_shortened", {}).get("test"):
        yield f"We truncate {cut:,} of the {facts['rows']['test']:,} texts to the model's input length."
    if copies := facts.get("rows_copies", {}).get("test"):
        yield f"We do not count {copies:,} rows that repeat a text."
    model_settings = result.config.get("model", {})
    tuning = result.provenance.get("tuning") or model_settings.get("tuning")
    rows = result.provenance.get("rows", {}).get("train")
    if model_settings.get("prompt"):
        where = " in its chat template" if model_settings["chat"] else ""
        yield f"Each text is filled into a prompt{where}, and only the text is explained."
    if tuning == "none":
        yield "The model is used as it is, with no further tuning."
    elif tuning in TUNED and rows:
        yield f"We tune {TUNED[tuning]} on a training split of {rows:,} texts."
    if "layer" in facts and model_settings.get("tail") in TAILS:
        yield f"Concepts describe one hidden vector for each text, {TAILS[model_settings['tail']]}."
    if result.is_generated:
        yield "The data are generated, and say nothing about real text."


def _methods(comparison: Comparison, bibliography: Bibliography) -> Iterator[str]:
    """Yield the sentences on the methods, their settings and the controls."""
    methods = comparison.methods
    settings = {row.label: _settings(row) for row in methods}
    every = list(settings.values())
    shared = [pair for pair in every[0] if all(pair in other for other in every)] if len(every) > 1 else []

    def described(row: Row) -> str:
        particular = [pair for pair in settings[row.label] if pair not in shared]
        name = escape(_plain_name(row) + Label.parse(row.label).digest) + bibliography.cite_method(row)
        return f"{name} ({escape(', '.join(particular))})" if particular else name

    if methods:
        yield f"We {'compare' if len(methods) > 1 else 'evaluate'} {join_items(map(described, methods))}."
    if shared:
        yield escape(f"Common to all: {', '.join(shared)}.")
    centred = list(dict.fromkeys(_plain_name(row) for row in methods if _is_centred(row)))
    if centred:
        yield escape(f"Unlike the published methods, we centre the vectors for {join_items(centred)}.")
    trained = list(dict.fromkeys(_plain_name(row) for row in methods if row.trained_models))
    if trained:
        does = "trains a model of its own and explains that" if len(trained) == 1 else "each train and explain a model"
        yield escape(f"{join_items(trained)} {does}.")
    controls = list(dict.fromkeys(_described_control(row) for row in comparison.rows if row.is_control))
    if controls:
        yield escape(f"The {'controls are' if len(controls) > 1 else 'control is'} {join_items(controls)}.")


def _is_centred(row: Row) -> bool:
    return any(result.cost["fit"].details.get("centred") for result in row.results.values() if "fit" in result.cost)


def _plain_name(row: Row) -> str:
    """Return a row's name for readers, without its settings."""
    method = Label.parse(row.label).method
    return latest_setting(row, "proper_name") or named_methods().get(method, Entry(method)).name


def _described_control(row: Row) -> str:
    what = named_methods().get(Label.parse(row.label).method, Entry()).meaning
    return f"{_plain_name(row)} ({what})" if what else _plain_name(row)


def _settings(row: Row) -> list[str]:
    """Return in words the settings that decide what the scores are worth, and all that differ from the defaults."""
    first = next(iter(row.results.values()), None)
    shown = method_settings(first).split(", ") if first else []
    label = Label.parse(row.label)
    stated = [setting for setting in shown if setting and not setting.endswith("=None")] + label.settings
    return list(dict.fromkeys(setting_in_words(setting, label.method) for setting in stated))


def _metrics(comparison: Comparison, bibliography: Bibliography) -> Iterator[str]:
    """Yield the sentences on the metrics: the published ones by source, and then those that the benchmark adds."""
    published: dict[tuple[str, ...], list[str]] = {}
    added = []
    for name in _main_metrics(comparison):
        definition = comparison.definitions[name]
        keys = tuple(() if definition.source else entries("metrics").get(name, Entry()).cite)
        if definition.ours:
            added.append(escape(definition.label) + bibliography.cite(keys))
        else:
            published.setdefault(keys, []).append(escape(definition.label))
    groups = sorted(published.items(), key=lambda group: not group[0])
    metrics = [join_items(labels) + bibliography.cite(keys) for keys, labels in groups]
    if metrics:
        yield f"We report {join_items(metrics)}."
    if added:
        verb = "also report" if metrics else "report"
        yield f"We {verb} {join_items(added)}, which the benchmark adds to published metrics."
    if (ranking := comparison.ranked_by) and len(comparison.methods) > 1:
        parts = [f"We rank the methods by {comparison.definitions[ranking].label}", meaning(comparison, ranking)]
        yield escape(f"{': '.join(filter(None, parts))}.")


def _statistics(comparison: Comparison, bibliography: Bibliography) -> Iterator[str]:
    """Yield the sentences on the seeds, and on those intervals and tests that the table has."""
    rows = comparison.rows
    level = escape(f"{1 - ALPHA:.0%}")
    seeds = sorted({seed for row in rows for seed in row.by_seed})
    if len(seeds) == 1:
        yield f"Each method ran once, with the seed {seeds[0]}."
    else:
        lacking = "" if all(len(row.by_seed) == len(seeds) for row in rows) else ", as far as a method ran with them"
        yield f"Scores are means over the seeds {join_items(map(str, seeds))}{lacking}."
    names = _main_metrics(comparison)
    summaries = [row.summaries[name] for name in names for row in rows if name in row.summaries]
    if any(summary.low is not None for summary in summaries):
        yield (
            f"The {level} intervals refer {_variances(comparison)} to Student's $t$, with Satterthwaite's degrees of "
            f"freedom{bibliography.cite(['satterthwaite1946approximate'])}; a rate gets Wilson's interval"
            f"{bibliography.cite(['wilson1927probable'])}."
        )
    against = escape(tested_against(comparison))
    families = []
    if any(summary.verdict for summary in summaries):
        families.append("the other methods" if comparison.focus else "all pairs of methods")
    if any(summary.standing for summary in summaries):
        families.append("the controls" if comparison.focus else "all pairs of a control and a method")
    if families:
        judged = [
            name
            for name in names
            if any(own.verdict or own.standing for row in rows if (own := row.summaries.get(name)))
        ]
        margins = escape(describe_margins(comparison, judged))
        differs = r"\emph{better} or \emph{worse}" if comparison.focus else r"\emph{worse}"
        yield (
            f"On each metric we compare with {against} by two-sided $t$-tests, paired by example and by seed, with "
            f"Bonferroni's correction over {', and separately over '.join(families)}."
        )
        yield (
            f"A method is {differs} if the corrected {level} interval of the difference leaves out 0, else "
            rf"\emph{{as good}} if that interval lies within a margin of {margins}, and else \emph{{undecided}}."
        )
    yield from map(escape, describe_untested(comparison, rows, names))


def _main_metrics(comparison: Comparison) -> list[str]:
    """Return the keys of the metrics that have a column in the table."""
    names = dict.fromkeys(filter(None, [comparison.ranked_by, *comparison.headline]))
    return [name for name in names if not comparison.definitions[name].of_subject]


def _variances(comparison: Comparison) -> str:
    count = comparison.example.config.get("evaluator", {}).get("resamples")
    resamples = f"{count:,} bootstrap resamples" if isinstance(count, int) else "bootstrap resamples"
    has_seeds = any(len(row.by_seed) > 1 for row in comparison.rows)
    over_examples = f"the variance over examples (from {resamples})"
    return f"{over_examples} and over seeds" if has_seeds else over_examples


def _version(comparison: Comparison) -> Iterator[str]:
    results = comparison.results
    versions = {str(result.provenance.get("versions", {}).get("glassbench", "")) for result in results} - {""}
    version = f" {join_items(sorted(versions))}" if versions else ""
    yield escape(f"All results come from glassbench{version}, at its scale “{comparison.example.scale}”.")
