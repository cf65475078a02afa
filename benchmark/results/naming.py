"""Names for tables and their rows. Whatever is not pooled gets a name that shows why."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from benchmark.evaluator.kind import DEFAULT
from benchmark.evaluator.metric import Definition
from benchmark.results.describing import family, setting, table_key
from benchmark.results.record import Result
from benchmark.storage.files import digest, flatten

PROMPT_SHOWN = 40  # characters


def table_title(result: Result) -> str:
    model, dataset = result.name_of("model"), result.name_of("dataset")
    title = f"{model} on {dataset}{' (generated data)' * result.is_generated}, {scale_with_rows(result)}"
    return title if family(result) == DEFAULT else f"{title}, {result.kind.replace('_', ' ')}"


def scale_with_rows(result: Result) -> str:
    """Name the scale. `paper` takes all the rows that there are, however few, so it says how many they were."""
    rows = result.provenance.get("rows", {}) if result.scale == "paper" else {}
    counts = [f"{rows[split]:,} {word}" for split, word in (("train", "training"), ("test", "test")) if rows.get(split)]
    return f"scale {result.scale} ({' and '.join(counts)} rows)" if counts else f"scale {result.scale}"


def distinct_titles(examples: list[Result]) -> list[str]:
    """Title the tables of these results. Equal titles get the first of several details that tells them apart."""
    titles = [table_title(result) for result in examples]
    details: list[Callable[[list[Result]], list[str]]] = [
        _differing_settings,
        lambda same: [f"classifier {str(result.provenance.get('subject'))[:6]}" for result in same],
        lambda same: [setting(result) for result in same],
        lambda same: [f"protocol {table_key(result)[:6]}" for result in same],
    ]
    for detail in details:
        namesakes = defaultdict(list)
        for index, title in enumerate(titles):
            namesakes[title].append(index)
        for indices in namesakes.values():
            if len(set(words := detail([examples[index] for index in indices]))) > 1:
                for index, word in zip(indices, words, strict=True):
                    titles[index] += f", {word}"
    return titles


def method_labels(results: list[Result]) -> list[str]:
    """Tell apart the cells that have one name, but other code or defaults, or a function that answered otherwise."""
    versions, answers = defaultdict(set), defaultdict(set)
    for result in results:
        versions[result.label].add(result.provenance["method_recipe"])
        answers[result.label, result.provenance["method_recipe"], result.seed].add(result.provenance.get("answers"))
    unsteady = {key[:2] for key, found in answers.items() if len(found) > 1}

    def mark(result: Result) -> str:
        if (result.label, recipe := result.provenance["method_recipe"]) in unsteady:
            return f" [{result.provenance['answers'][:6]}]"
        return f" [{recipe[:6]}]" * (len(versions[result.label]) > 1)

    return [result.label + mark(result) for result in results]


def control_labels(results: list[Result], labels: list[str]) -> list[dict[str, str]]:
    """Name each cell's controls. Those that ran on another model, or with other settings, get rows of their own."""
    recipes = [result.provenance.get("control_recipes", {}) for result in results]
    owners: dict[str, dict[str, str]] = defaultdict(dict)  # of each control's recipes, the first method that has it
    for label, result, recipe_of in sorted(zip(labels, results, recipes, strict=True), key=lambda cell: cell[0]):
        for name in recipe_of.keys() if "own_subject" not in result.provenance else ():
            owners[name].setdefault(recipe_of[name], label)

    def label_of(name: str, label: str, result: Result, recipe_of: dict[str, str]) -> str:
        if "own_subject" in result.provenance:
            return f"{name} on {label}"
        return f"{name} for {owners[name][recipe_of[name]]}" if name in recipe_of and len(owners[name]) > 1 else name

    cells = zip(labels, results, recipes, strict=True)
    return [
        {name: label_of(name, label, result, recipe_of) for name in result.controls}
        for label, result, recipe_of in cells
    ]


def added_metrics(results: list[Result]) -> tuple[dict[str, Definition], list[dict[str, str]]]:
    """Define the columns of metrics from outside, and name each cell's. Each version of the code gets one."""
    stored = [{name: result.define(name) for name in result.provenance.get("definitions", ())} for result in results]
    versions = Counter(name for name, _ in {(name, found.source) for cell in stored for name, found in cell.items()})
    definitions: dict[str, Definition] = {}
    names = []
    for cell in stored:
        marks = {name: f" [{str(found.source)[:6]}]" * (versions[name] > 1) for name, found in cell.items()}
        definitions |= {name + mark: replace(cell[name], label=cell[name].label + mark) for name, mark in marks.items()}
        names.append({name: name + mark for name, mark in marks.items()})
    return definitions, names


def _differing_settings(results: list[Result]) -> list[str]:
    def settings(result: Result) -> dict[str, Any]:
        chosen = flatten({section: result.config.get(section, {}) for section in ("model", "dataset", "evaluator")})
        files = {key: str(result.provenance.get(key))[:8] for key in ("model_revision", "data_fingerprint")}
        return chosen | {"method.concepts": result.config.get("method", {}).get("concepts")} | files

    every = [settings(result) for result in results]
    differing = [key for key in every[0] if any(other.get(key) != every[0][key] for other in every)]
    return [", ".join(f"{key}={_brief(key, chosen.get(key))}" for key in differing) for chosen in every]


def _brief(key: str, value: Any) -> str:
    """A prompt can run to pages, so a title has its start and a digest."""
    if key not in ("model.prompt", "model.system") or value is None:
        return str(value)
    return repr(value) if len(value) <= PROMPT_SHOWN else f"{value[:PROMPT_SHOWN]!r}… [{digest(value)[:6]}]"
