"""Titles for tables, and labels for their rows and columns. What is not pooled gets a name that shows why."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from benchmark.evaluator.kind import DEFAULT_KIND
from benchmark.evaluator.metric import Definition
from benchmark.results.description import describe_setting, kind_of, table_key
from benchmark.results.record import Result
from benchmark.storage.files import digest, flatten

PROMPT_SHOWN = 40  # characters


def table_title(result: Result) -> str:
    """Return the title of a result's table, as in `minilm on sst2, scale small, token scores`."""
    model, dataset = result.name_of("model"), result.name_of("dataset")
    if result.is_generated:
        dataset += " (generated data)"
    title = f"{model} on {dataset}, {scale_with_rows(result)}"
    return title if kind_of(result) == DEFAULT_KIND else f"{title}, {result.kind.replace('_', ' ')}"


def scale_with_rows(result: Result) -> str:
    """Return `scale <name>`. `paper` takes all the rows that there are, however few, so it also gets their counts."""
    rows = result.provenance.get("rows", {}) if result.scale == "paper" else {}
    counts = [f"{rows[split]:,} {word}" for split, word in (("train", "training"), ("test", "test")) if rows.get(split)]
    return f"scale {result.scale} ({' and '.join(counts)} rows)" if counts else f"scale {result.scale}"


def distinct_titles(examples: list[Result]) -> list[str]:
    """Return a title for each table, given one result of each. Equal titles get the details that tell them apart."""
    titles = [table_title(result) for result in examples]
    details: list[Callable[[list[Result]], list[str]]] = [
        _differing_settings,
        lambda same: [f"classifier {str(result.provenance.get('subject'))[:6]}" for result in same],
        lambda same: [describe_setting(result) for result in same],
        lambda same: [f"protocol {table_key(result)[:6]}" for result in same],
    ]
    for detail in details:
        by_title = defaultdict(list)
        for index, title in enumerate(titles):
            by_title[title].append(index)
        for indices in by_title.values():
            if len(set(words := detail([examples[index] for index in indices]))) > 1:
                for index, word in zip(indices, words, strict=True):
                    titles[index] += f", {word}"
    return titles


def method_labels(results: list[Result]) -> list[str]:
    """Return each result's row label: its method and variant, and a digest where that alone is ambiguous.

    It is ambiguous if results with one name ran other code or defaults, or if a user's function gave other answers
    under the same seed.
    """
    versions, answers = defaultdict(set), defaultdict(set)
    for result in results:
        versions[result.label].add(result.provenance["method_recipe"])
        answers[result.label, result.provenance["method_recipe"], result.seed].add(result.provenance.get("answers"))
    nondeterministic = {key[:2] for key, found in answers.items() if len(found) > 1}

    def label_of(result: Result) -> str:
        recipe = result.provenance["method_recipe"]
        if (result.label, recipe) in nondeterministic:
            return f"{result.label} [{result.provenance['answers'][:6]}]"
        if len(versions[result.label]) > 1:
            return f"{result.label} [{recipe[:6]}]"
        return result.label

    return [label_of(result) for result in results]


def control_labels(results: list[Result], labels: list[str]) -> list[dict[str, str]]:
    """Return for each result the row labels of its controls, by name. `labels` are those of `method_labels`.

    A control that ran on a method's own model is `<control> on <method>`. One that ran with several settings is
    `<control> for <method>`, after the first method that used them.
    """
    cells = list(zip(labels, results, strict=True))
    first_user: dict[str, dict[str, str]] = defaultdict(dict)  # by control and recipe, the first method that has it
    for label, result in sorted(cells, key=lambda cell: cell[0]):
        if "own_subject" not in result.provenance:
            for control, recipe in result.provenance.get("control_recipes", {}).items():
                first_user[control].setdefault(recipe, label)

    def label_of(control: str, label: str, result: Result) -> str:
        if "own_subject" in result.provenance:
            return f"{control} on {label}"
        recipes = result.provenance.get("control_recipes", {})
        if control in recipes and len(first_user[control]) > 1:
            return f"{control} for {first_user[control][recipes[control]]}"
        return control

    return [{control: label_of(control, label, result) for control in result.controls} for label, result in cells]


def user_metrics(results: list[Result]) -> tuple[dict[str, Definition], list[dict[str, str]]]:
    """Return the columns for users' metrics: their definitions, and for each result the column of each metric.

    Each version of a metric's code gets a column of its own, marked with its digest.
    """
    stored = [{name: result.define(name) for name in result.provenance.get("definitions", ())} for result in results]
    versions = Counter(name for name, _ in {(name, found.source) for cell in stored for name, found in cell.items()})
    definitions: dict[str, Definition] = {}
    columns = []
    for cell in stored:
        column_of = {}
        for name, definition in cell.items():
            version = f" [{str(definition.source)[:6]}]" if versions[name] > 1 else ""
            column_of[name] = name + version
            definitions[name + version] = replace(definition, label=definition.label + version)
        columns.append(column_of)
    return definitions, columns


def _differing_settings(results: list[Result]) -> list[str]:
    """Return for each result the settings in which the results differ, as `key=value, key=value`."""

    def settings(result: Result) -> dict[str, Any]:
        chosen = flatten({section: result.config.get(section, {}) for section in ("model", "dataset", "evaluator")})
        files = {key: str(result.provenance.get(key))[:8] for key in ("model_revision", "data_fingerprint")}
        return chosen | {"method.concepts": result.config.get("method", {}).get("concepts")} | files

    every = [settings(result) for result in results]
    differing = [key for key in every[0] if any(other.get(key) != every[0][key] for other in every)]
    return [", ".join(f"{key}={_abbreviate(key, chosen.get(key))}" for key in differing) for chosen in every]


def _abbreviate(key: str, value: Any) -> str:
    """Return a setting's value for a title. A prompt can run to pages, so a long one is cut and gets a digest."""
    if key not in ("model.prompt", "model.system") or value is None:
        return str(value)
    return repr(value) if len(value) <= PROMPT_SHOWN else f"{value[:PROMPT_SHOWN]!r}… [{digest(value)[:6]}]"
