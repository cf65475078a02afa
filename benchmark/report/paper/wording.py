"""What a table is of, in a paper's words: proper names, and no name of a setting."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from benchmark.report.formatting import setting
from benchmark.report.names import dataset_entry, entries, model_entry, proper_name, row_name, setting_in_words
from benchmark.report.table import Table
from benchmark.results.compare import Comparison
from benchmark.results.description import describe_setting, kind_of, kind_title
from benchmark.results.labels import table_title
from benchmark.results.record import Result

# A setting by which `distinct_titles` tells tables apart. Its value may be a quoted prompt, or a list.
SETTING = re.compile(r"""\b(?:model|dataset|evaluator|method|data)[._][\w.]+=(?:(['"]).*?(?<!\\)\1|\[.*?\]|[^\s,]*)""")
VARIANT = re.compile(r" \([\w.]+=[^()]*\)")


def subject(comparison: Comparison) -> str:
    """Return a phrase on a table's kind, model and data, with whatever its title adds to tell it from similar ones."""
    result = comparison.example
    return f"{kind_title(kind_of(result))} for {_model_on_data(result)}{_details(comparison)}"


def examples(result: Result) -> str:
    """Return a phrase on the examples that were scored, with what a reader must know to read the scores."""
    facts = result.provenance
    if "setting" in facts:
        return re.sub(r", protocol \w+ (?=\()", " ", str(facts["setting"]))
    if not describe_setting(result):
        return ""
    dataset, count = result.config["dataset"], facts["rows"]["test"]
    texts = f"{count:,} {dataset['evaluate_on'].removesuffix('_file')} texts"
    parts = [f"{facts['explained']:,} of {texts}" if facts.get("explained", count) < count else texts]
    if result.scale == "paper" and facts["rows"].get("train"):
        parts.append(f"{facts['rows']['train']:,} to train on")
    if label := dataset.get("explain_label"):
        parts.append(f"explaining the label {label}")
    if dataset.get("shortcut"):
        parts.append("with planted flaws" if dataset["shortcut"] == "flaws" else "with a planted shortcut")
    if "layer" in facts:
        parts.append(f"read at layer {facts['layer']}")
    if queries := result.config["method"].get("max_queries"):
        parts.append(f"at most {queries:,} sets tried for each")
    if token := facts.get("replacement_token"):
        units = facts.get("unit", "tokens")
        parts.append(f"removed {units} are deleted" if token == "(deleted)" else f"removed {units} become {token}")
    return ", ".join(parts)


def reworded(table: Table, comparisons: Sequence[Comparison]) -> Table:
    """Return an overview in which the titles, labels and settings of these comparisons have a paper's words."""
    words = {key.partition("=")[2]: key.partition("=")[2].replace("_", " ") for key in entries("methods") if "=" in key}
    for comparison in comparisons:
        result = comparison.example
        words[f"{result.name_of('model')} on {result.name_of('dataset')}"] = _model_on_data(result)
        words[result.name_of("model")] = model_entry(result).name
        words[result.name_of("dataset")] = dataset_entry(result).name
        words[table_title(result)] = _model_on_data(result)
        words[comparison.title] = _model_on_data(result) + _details(comparison)
        words[setting(result)] = examples(result)
        words |= {row.label: row_name(row) for row in comparison.rows}
    words = {word: word for word in words.values()} | words  # so that a name is not named again
    known = "|".join(re.escape(word) for word in sorted(filter(None, words), key=len, reverse=True))

    def reword(text: str) -> str:
        text = re.sub(rf"(?<![\w=-])(?:{known})(?![\w=-])", lambda found: words[found[0]], text)
        return _in_words(VARIANT.sub(lambda found: proper_name(found[0]), text))

    columns = [
        replace(own, heading=reword(own.heading), cells=[replace(cell, text=reword(cell.text)) for cell in own.cells])
        for own in table.columns
    ]
    return replace(
        table,
        title=reword(table.title),
        note=reword(table.note),
        row_heading=reword(table.row_heading),
        rows=[replace(row, name=reword(row.name)) for row in table.rows],
        columns=columns,
    )


def sentence(phrase: str) -> str:
    """Return a phrase with a capital and a full stop. An empty one stays empty."""
    return phrase and f"{phrase[0].upper()}{phrase[1:]}{'' if phrase.endswith(('.', '?')) else '.'}"


def join_items(items: Iterable[str]) -> str:
    """Join items with commas and `and`, or with semicolons if one of them is a list itself."""
    items = list(items)
    *others, last = items
    if others and any(re.search(", | and ", re.sub(r"\(.*\)", "", item)) for item in items):
        return f"{'; '.join(others)}; and {last}"
    return f"{', '.join(others)} and {last}" if others else last


def _model_on_data(result: Result) -> str:
    return f"{model_entry(result).name} on {dataset_entry(result).name}"


def _details(comparison: Comparison) -> str:
    """Return in brackets the details that tell a table from others on its model and data, if it needs any."""
    result = comparison.example
    details = comparison.title.removeprefix(table_title(result))
    if phrase := describe_setting(result):
        details = details.replace(f", {phrase}", "")  # a caption has `examples` for that
    return f" ({_in_words(details.removeprefix(', '))})" if details else ""


def _in_words(title: str) -> str:
    """Say a title's settings in words. A digest of the model or the data goes if a setting already tells them apart."""
    for group, digest in (("model", "model_revision"), ("dataset", "data_fingerprint")):
        title = re.sub(rf"(\b{group}\.[\w.]+=.*), {digest}=\w+", r"\1", title)
    return SETTING.sub(lambda found: setting_in_words(found[0]), title)
