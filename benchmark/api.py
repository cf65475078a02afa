"""The public functions. Each is also found as `benchmark.<name>`, and loads torch or pandas only when it is called."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from benchmark.errors import UserError, require, suggest
from benchmark.evaluator.kind import kind_named
from benchmark.models.classifier_config import Trust
from benchmark.models.texts import checked_texts
from benchmark.progress import collecting_warnings
from benchmark.results.description import kind_of
from benchmark.results.folders import find_results
from benchmark.results.record import RECORD, Result
from benchmark.user_code.plugins import import_extension

if TYPE_CHECKING:
    import pandas as pd

    from benchmark.methods.concepts.fitted import FittedConcepts
    from benchmark.methods.explainer import Explainer
    from benchmark.report.coloured import Explanation, Explanations
    from benchmark.results.compare import Comparison
    from benchmark.runner import Cell
    from benchmark.runtime.device import Runtime

Stored = Result | str | os.PathLike[str]  # a result, or its folder
LOADING_OPTIONS = ("path", "lora_path", "trust", "verify")


def run(
    method: str | None = None,
    model: Any = None,
    dataset: Any = None,
    overrides: Sequence[str] = (),
    *,
    tokenizer: Any = None,
) -> Result:
    """Run one cell, or load it if it has finished before.

    Args:
        method: A name, as `python -m benchmark list` shows them. With None, `overrides` must choose one.
        model: A name, a hub id, a folder, a text-classification pipeline, or a Hugging Face model. None takes the
            method's default.
        dataset: A name, a hub id, a file or folder, a DataFrame, a `datasets.Dataset` or `DatasetDict`, or a list of
            texts or of dicts. One table is split into training and test rows. Bare texts are all test rows, unless
            the method learns from activations. None takes the method's default.
        overrides: Settings, written as on the command line.
        tokenizer: The tokenizer of a model in memory. A pipeline brings its own.

    Returns:
        The cell's result.

    Raises:
        UserError: For a mistake in the settings or the inputs.

    Example:
        >>> benchmark.run("classifsae", "minilm", "ag_news", ["seed=1"]).metrics["racc"].value
    """
    from benchmark.runner import Job

    cell, _ = _cell(method, model, dataset, overrides, tokenizer, all_test_rows=False)
    return Job(cell).run()


def evaluate(
    model: Any,
    data: Any,
    explainer: Callable[[str, str], Any] | str,
    *,
    tokenizer: Any = None,
    overrides: Sequence[str] = (),
) -> Result:
    """Score your own explainer with every metric of token scores that applies, beside the random control.

    Args:
        model: A name, a hub id, a folder, a text-classification pipeline, or a Hugging Face model.
        data: Anything that `run` takes as `dataset`. Here, all rows of a single table or file are test rows.
        explainer: A function `(text, class_name)` that returns one score for each word of `text.split()`. It is called
            on every evaluation, for the class that the model predicts. Or the name of a built-in method, which then
            gets the same rows and so stands in the same table.
        tokenizer: The tokenizer of a model in memory. A pipeline brings its own.
        overrides: Settings, such as `evaluator.unit=tokens`, `dataset.explain_size=null` or `method.name=mine`.

    Returns:
        The result. Keep it if you want to call `explain`, since your function is not stored with it.

    Example:
        >>> def length(text, class_name):
        ...     return [len(word) for word in text.split()]
        >>> results = [benchmark.evaluate(pipeline, texts, explainer) for explainer in (length, "occlusion")]
        >>> benchmark.compare(results)[0].table
    """
    from benchmark.function_job import METHOD, FunctionJob
    from benchmark.runner import Job

    require(model is not None and data is not None, "evaluate needs a model and data.")
    if isinstance(explainer, str):
        cell, _ = _cell(explainer, model, data, overrides, tokenizer, all_test_rows=True)
        return Job(cell).run()
    require(
        callable(explainer),
        f"explainer takes a function (text, class_name) or a method's name, not a {type(explainer).__name__}.",
    )
    cell, taken_names = _cell(METHOD, model, data, overrides, tokenizer, all_test_rows=True)
    require(
        cell.config["method"]["_target_"].endswith(".WordFunction"),
        "With a function, overrides cannot name another method.",
    )
    result = FunctionJob(cell, explainer, taken_names).run()
    vars(result)["function"] = explainer  # for `explain`
    return result


def explain(
    result: Stored, texts: str | Iterable[str | tuple[str, ...]], device: str = "auto", **options: Any
) -> Explanations:
    """Explain new texts with a finished cell's method and classifier. A notebook shows them in colour.

    Args:
        result: A result of token scores, token sets or concepts, or its folder.
        texts: One text, or a list of texts or of pairs; for next tokens, of triples (prefix, target, foil). Each call
            loads the model, which `load_explainer` does only once.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        options: `path`, `lora_path`, `trust` and `verify`, as `load_classifier` describes them.

    Returns:
        For each text its `label`, `words` and `word_scores`. For token sets a word in the set scores 1, and for
        concepts it scores what the text's strongest concept loses without it.

    Example:
        >>> result = benchmark.evaluate(pipeline, texts, "occlusion")
        >>> benchmark.explain(result, ["a dull movie"])[0].word_scores
    """
    listed = checked_texts(texts)  # before the model is loaded
    return load_explainer(result, device, **options)(listed)


def load_explainer(result: Stored, device: str = "auto", **options: Any) -> Explainer:
    """Return a function that explains new texts as `explain` does, and keeps the method and the classifier loaded.

    Args:
        result: A result of token scores, token sets or concepts, or its folder.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        options: `path`, `lora_path`, `trust` and `verify`, as `load_classifier` describes them.

    Example:
        >>> explainer = benchmark.load_explainer(benchmark.evaluate(pipeline, texts, "saliency"))
        >>> explainer("a dull movie")[0].word_scores
    """
    from benchmark.methods.explainer import Explainer

    result = _open_finished(result)
    options = _loading_options(options)
    for module in result.config["evaluator"].get("imports", ()):
        import_extension(module, "evaluator.imports")
    explain_new = kind_named(kind_of(result)).part("new_texts", "explain")
    require(explain_new and "class_names" in result.provenance, f"{result.title} explains no classifier of texts.")
    runtime = _runtime(device)
    method = _stored_method(result, str(runtime.device))
    if hasattr(method, "use"):
        method.use(vars(result).get("function"))
        method.check_task(None)  # a result that was read from disk has no function
    classifier = _classifier(result, str(runtime.device), options, method)
    return Explainer(result, partial(explain_new, result, method), classifier, runtime.batch_tokens)


def export_scores(explained: Stored | Iterable[Explanation], path: str | os.PathLike[str]) -> Path:
    """Write word scores in the form that `+method=from_file` reads, and return the file's path.

    Args:
        explained: A result of token scores, its folder, or what `explain` has returned.
        path: A `.jsonl` or `.parquet` file. It gets `text`, `prediction`, `words`, `word_scores` and `word_spans`.

    Example:
        >>> benchmark.export_scores(result, "occlusion.jsonl")
    """
    from benchmark.kinds.token_scores.export import of_explanations, of_result, write_scores
    from benchmark.report.coloured import Explanation

    file = _path(path, "path")
    require(not file.is_dir(), f"path names a file to write, and {file} is a folder.")
    if isinstance(explained, Result | str | os.PathLike):
        return write_scores(of_result(_open_finished(explained)), file)
    listed = list(explained) if isinstance(explained, Iterable) else [explained]
    require(
        all(isinstance(one, Explanation) for one in listed),
        "export_scores takes a result, its folder, or what benchmark.explain has returned.",
    )
    return write_scores(of_explanations(listed), file)


def compare(
    results: str | Path | Iterable[Stored] = "outputs",
    *,
    margins: dict[str, float] | None = None,
    objective: str | None = None,
    focus: str | None = None,
) -> list[Comparison]:
    """Compare methods: one `Comparison` for each model, data and protocol. Its `table` is a DataFrame.

    Args:
        results: A folder that is searched for results, or a list of results or of their folders.
        margins: For any metric, how far behind the best a method may be and still count as good.
        objective: The metric that ranks the methods, in place of their kind's own.
        focus: The method that every other row is tested against, in place of the best.

    Example:
        >>> benchmark.compare("outputs")[0].table
    """
    from benchmark.results.compare import compare

    require(margins is None or isinstance(margins, Mapping), 'margins is a dict, such as {"racc": 0.02}.')
    for key, value in (("objective", objective), ("focus", focus)):
        require(value is None or isinstance(value, str), f"{key} is one name, and not {value!r}.")
    if isinstance(results, str | os.PathLike):
        return compare(_folder(results), margins=margins, objective=objective, focus=focus)
    opened = list(map(_open_result, results if isinstance(results, Iterable) else [results]))
    return compare(opened, margins=margins, objective=objective, focus=focus)


def load_results(directory: str | Path = "outputs") -> pd.DataFrame:
    """Return stored results as a DataFrame, with one row for each cell and metric.

    Args:
        directory: A folder that is searched for results. A failed cell is left out once a later run has finished it.

    Example:
        >>> benchmark.load_results("outputs").query("metric == 'racc'")
    """
    from benchmark.results.frame import results_frame
    from benchmark.results.runs import without_mended

    folder = _folder(directory)
    return results_frame(without_mended(find_results(folder), folder))


def load_classifier(result: Stored, device: str = "cpu", **options: Any) -> Any:
    """Return the classifier that a result explains. For B-cos and Saloss, that is the one that the method trained.

    Args:
        result: A result, or a cell's folder.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        options: `path` for a base model that has moved, and `lora_path` for an adapter. `trust=True` lets the
            checkpoint run its own code and pickles. `verify=False` skips the check that its files are unchanged.

    Example:
        >>> benchmark.load_classifier(result).predict(["a dull movie"])  # logits
    """
    result = _open_finished(result)
    require("class_names" in result.provenance, f"{result.title} explains no classifier of texts.")
    return _classifier(result, str(_runtime(device).device), _loading_options(options))


def load_concepts(result: Stored, device: str = "cpu", **options: Any) -> FittedConcepts:
    """Return the fitted concepts of a result, with which to describe them, find them in new texts and steer the model.

    Args:
        result: A result of a concept method, or its folder.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        options: `path`, `lora_path`, `trust` and `verify`, as `load_classifier` describes them.

    Example:
        >>> concepts = benchmark.load_concepts(benchmark.run("subclasses", "minilm", "ag_news"))
        >>> concepts.describe()
        >>> concepts.predict(["Oil prices rose again."], remove=[3])
    """
    from benchmark.kinds.concepts.stored import StoredConcepts
    from benchmark.methods.concepts.base import ConceptMethod
    from benchmark.methods.concepts.fitted import FittedConcepts

    result = _open_finished(result)
    device = str(_runtime(device).device)
    require("layer" in result.provenance, f"{result.title} has no fitted concepts.")
    classifier = load_classifier(result, device, **options)
    method = ConceptMethod.load(result.method_path, device)
    return FittedConcepts(classifier, method, result.provenance["layer"], stored=StoredConcepts(result))


def _cell(
    method: str | None, model: Any, dataset: Any, overrides: Sequence[str], tokenizer: Any, *, all_test_rows: bool
) -> tuple[Cell, list[str]]:
    """Return the cell that the arguments of `run` describe, and the names of all methods.

    A model or data that is no built-in name becomes the choice `custom`, with its path.
    """
    from benchmark.config.arguments import parse
    from benchmark.config.composer import Composer
    from benchmark.config.in_memory import is_bare_texts, is_built_in, path_overrides

    overrides = _override_list(overrides)
    require(
        method is None or isinstance(method, str),
        "method is a name, such as 'occlusion'. For a function, call benchmark.evaluate.",
    )
    command = parse(overrides)
    composer = Composer(command.config_dirs, command.config_name)
    given = {"model": model, "dataset": dataset}
    custom = {group: value for group, value in given.items() if not is_built_in(group, value, composer.choices(group))}
    names = {"method": method} | given | dict.fromkeys(custom, "custom")
    overrides = [*(f"{group}={name}" for group, name in names.items() if name), *overrides]

    def only_cell(*paths: str) -> list[str]:
        cells = composer.expand(parse([*overrides, *paths]))
        require(len(cells) == 1, f"A call runs one cell, and these settings make {len(cells)}. Call it once for each.")
        return cells[0]

    cell = composer.cell(only_cell())  # which shows any mistake in the settings before a large model is saved
    if custom or tokenizer is not None:
        if is_bare_texts(dataset) and kind_named(cell.config["method"]["kind"]).by_text:
            all_test_rows = True
        with collecting_warnings([]) as warnings:
            paths = path_overrides(custom, tokenizer, cell.config["output_dir"], all_test_rows=all_test_rows)
        cell = replace(composer.cell(only_cell(*paths)), warnings=tuple(warnings))
    return cell, composer.choices("method")


def _override_list(overrides: object) -> list[str]:
    require(not isinstance(overrides, str), f'overrides is a list of strings: write overrides=["{overrides}"].')
    if isinstance(overrides, Iterable) and not isinstance(overrides, Mapping):
        listed = list(overrides)
        if all(isinstance(override, str) for override in listed):
            return listed
    raise UserError('overrides is a list of strings, such as ["seed=1"].')


def _open_result(result: Stored) -> Result:
    """Return a result as it is, or load it from its folder."""
    require(
        isinstance(result, Result | str | os.PathLike), f"Give a result or its folder, not a {type(result).__name__}."
    )
    if isinstance(result, Result):
        return result
    folder = _folder(result)
    require((folder / RECORD).is_file(), f"{folder} has no {RECORD}. Give one cell's folder, as in result.path.")
    return Result.load(folder)


def _open_finished(result: Stored) -> Result:
    """Open a result, and refuse one that has failed or was skipped."""
    result = _open_result(result)
    require(result.status == "ok", f"{result.title} has not finished: {result.reason}")
    return result


def _path(given: Any, name: str) -> Path:
    """Return an argument as a path. An error calls the argument `name`."""
    require(isinstance(given, str | os.PathLike), f"{name} takes a path, not a {type(given).__name__}.")
    return Path(given).expanduser()


def _folder(given: object) -> Path:
    folder = _path(given, "The folder of results")
    require(folder.is_dir(), f"There is no folder {folder}.")
    return folder


def _runtime(device: object) -> Runtime:
    """Check a caller's device, which may be a `torch.device`, and return a runtime on it."""
    from benchmark.runtime.device import Runtime
    from benchmark.storage.cache import Cache

    require(re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(device)), f"device is auto, cpu, cuda or cuda:N, not {device!r}.")
    return Runtime(Cache(Path()), None, str(device))


def _loading_options(options: dict[str, Any]) -> dict[str, Any]:
    """Check a caller's options, and return them as `Classifier.load` takes them."""
    for name in options:
        message = f"There is no option '{name}'.{suggest(name, LOADING_OPTIONS)} Options: {', '.join(LOADING_OPTIONS)}."
        if name in ("label", "target"):
            message += " A text is explained for the class that the model predicts."
        require(name in LOADING_OPTIONS, message)
    trust = options.get("trust") or False
    require(isinstance(trust, bool | Trust), f"trust is True or False, not {trust!r}.")
    paths = {name: str(_path(options[name], name)) for name in ("path", "lora_path") if options.get(name) is not None}
    return options | paths | {"trust": trust if isinstance(trust, Trust) else Trust(trust, trust)}


def _classifier(result: Result, device: str, options: dict[str, Any], method: Any = None) -> Any:
    """Load the classifier that a result explains: the shared one, or the one that its method has trained."""
    from benchmark.models.classifier import Classifier

    if "own_subject" not in result.provenance:
        return Classifier.load(result.subject_path, device, **options)
    method = _stored_method(result, device) if method is None else method
    trainer = getattr(method, "ranker", None) or method
    # A classifier that is stored as changes to its base model is loaded only now: `options` may say where that is.
    return trainer.classifier if hasattr(trainer, "classifier") else Classifier.load(trainer.folder, device, **options)


def _stored_method(result: Result, device: str) -> Any:
    """Load a result's fitted method, after importing its module, which may be the user's."""
    target = result.config["method"]["_target_"]
    import_extension(target.rpartition(".")[0], f"the method of {result.title}")
    return resolve_name(target).load(result.method_path, device)
