"""The public functions. Each is also found as `benchmark.<name>`, and loads torch or pandas only when it is called."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from benchmark.errors import require, suggest
from benchmark.evaluator.kind import kind_named
from benchmark.models import Trust
from benchmark.progress import collecting_warnings, warn
from benchmark.results import Result, find_results
from benchmark.results.describing import family
from benchmark.results.record import RECORD
from benchmark.user_code.plugins import import_extension

if TYPE_CHECKING:
    import pandas as pd

    from benchmark.methods.concepts.fitted import FittedConcepts
    from benchmark.report.coloured import Explanation, Explanations
    from benchmark.results.compare import Comparison
    from benchmark.runner import Cell
    from benchmark.runtime.device import Runtime

Stored = Result | str | os.PathLike[str]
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
        method: A name, as `python -m benchmark list` shows them.
        model: A name, a hub id, a folder, a text-classification pipeline, or a Hugging Face model.
        dataset: A name, a hub id, a file or folder, a DataFrame, a `datasets.Dataset` or `DatasetDict`, or a list of
            texts or of dicts. One table is split into training and test rows. Bare texts are all test rows, unless
            the method learns from activations.
        overrides: Settings, written as on the command line.
        tokenizer: That of a model in memory.

    Raises:
        UserError: For a mistake in the settings or the inputs.

    Example:
        >>> benchmark.run("classifsae", "minilm", "ag_news", ["seed=1"]).metrics["racc"].value
    """
    from benchmark.runner import run_cell

    return run_cell(_cell(method, model, dataset, overrides, tokenizer, all_test_rows=False)[0])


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
        model: As for `run`.
        data: As `dataset` for `run`, but all rows of a table or file are test rows.
        explainer: A function `(text, class_name)` that returns one score for each word of `text.split()`. It is called
            on every evaluation, for the class that the model predicts. Or the name of a built-in method, which then
            gets the same rows and so stands in the same table.
        tokenizer: That of a model in memory.
        overrides: Settings, such as `evaluator.unit=tokens`, `dataset.explain_size=null` or `method.name=mine`.

    Example:
        >>> def length(text, class_name):
        ...     return [len(word) for word in text.split()]
        >>> results = [benchmark.evaluate(pipeline, texts, explainer) for explainer in (length, "occlusion")]
        >>> benchmark.compare(results)[0].table
    """
    from benchmark.function_job import METHOD, FunctionJob
    from benchmark.runner import run_cell

    require(model is not None and data is not None, "evaluate needs a model and data.")
    if isinstance(explainer, str):
        return run_cell(_cell(explainer, model, data, overrides, tokenizer, all_test_rows=True)[0])
    require(
        callable(explainer),
        f"explainer takes a function (text, class_name) or a method's name, not a {type(explainer).__name__}.",
    )
    cell, methods = _cell(METHOD, model, data, overrides, tokenizer, all_test_rows=True)
    require(
        cell.config["method"]["_target_"].endswith(".WordFunction"),
        "With a function, overrides cannot name another method.",
    )
    result = FunctionJob(cell, explainer, methods).run()
    vars(result)["function"] = explainer  # for `explain`
    return result


def explain(
    result: Stored, texts: str | Iterable[str | tuple[str, ...]], device: str = "auto", **options: Any
) -> Explanations:
    """Explain new texts with a finished cell's method and classifier. A notebook shows them in colour.

    Args:
        result: A result of token scores, token sets or concepts, or its folder.
        texts: One text, or a list of texts or of pairs; for next tokens, of triples (prefix, target, foil). Each call
            loads the model, so give them all at once.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        options: For `load_classifier`.

    Returns:
        For each text its `label`, `words` and `word_scores`. For token sets a word in the set scores 1, and for
        concepts it scores what the text's strongest concept loses without it.

    Example:
        >>> result = benchmark.evaluate(pipeline, texts, "occlusion")
        >>> benchmark.explain(result, ["a dull movie"])[0].word_scores
    """
    from benchmark.models.removal import Engine
    from benchmark.models.template import checked_texts
    from benchmark.report.coloured import Explanations

    result, options = _finished(result), _loading_options(options)
    for module in result.config["evaluator"].get("imports", ()):
        import_extension(module, "evaluator.imports")
    explain_new = kind_named(family(result)).part("new_texts", "explain")
    require(explain_new and "class_names" in result.provenance, f"{result.title} explains no classifier of texts.")
    if not (listed := checked_texts(texts)):
        return Explanations()
    runtime = _runtime(device)
    method = _stored_method(result, str(runtime.device))
    if hasattr(method, "use"):
        method.use(vars(result).get("function"))
    classifier = _classifier(result, str(runtime.device), options, method)
    inputs = Engine(classifier, runtime.batch_tokens).inputs(listed)
    needs = [need for need in result.config["method"].get("needs", ()) if need != "rationales"]
    classifier.require(needs, result.provenance.get("layer"))
    if inputs.texts.shortened:
        warn(f"{inputs.texts.shortened} texts are too long for the model. Only the words that it sees are scored.")
    return Explanations(explain_new(result, method, inputs))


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
        return write_scores(of_result(_finished(explained)), file)
    listed = list(explained) if isinstance(explained, Iterable) else [explained]
    require(
        all(isinstance(one, Explanation) for one in listed),
        "export_scores takes a result, its folder, or what benchmark.explain has returned.",
    )
    return write_scores(of_explanations(listed), file)


def compare(
    results: str | Path | Iterable[Stored] = "outputs", *, margins: dict[str, float] | None = None
) -> list[Comparison]:
    """Compare methods: one `Comparison` for each model, data and protocol. Its `table` is a DataFrame.

    Args:
        results: A folder that is searched for results, or a list of results or of their folders.
        margins: For any metric, how far behind the best a method may be and still count as good.

    Example:
        >>> benchmark.compare("outputs")[0].table
    """
    from benchmark.results.compare import compare

    require(margins is None or isinstance(margins, Mapping), 'margins is a dict, such as {"racc": 0.02}.')
    if isinstance(results, str | os.PathLike):
        return compare(_folder(results), margins=margins)
    return compare(list(map(_opened, results if isinstance(results, Iterable) else [results])), margins=margins)


def load_results(directory: str | Path = "outputs") -> pd.DataFrame:
    """Return every result under `directory`, one row per cell and metric."""
    from benchmark.results.frame import results_frame
    from benchmark.results.runs import without_mended

    return results_frame(without_mended(find_results(folder := _folder(directory)), folder))


def load_classifier(result: Stored, device: str = "cpu", **options: Any) -> Any:
    """Return the classifier that a result explains. For B-cos and Saloss, that is the one that the method trained.

    Args:
        result: A result, or a cell's folder.
        device: Where the classifier goes.
        options: `path` for a base model that has moved, and `lora_path` for an adapter. `trust=True` lets the
            checkpoint run its own code and pickles. `verify=False` skips the check that its files are unchanged.

    Example:
        >>> benchmark.load_classifier(result).predict(["a dull movie"])  # logits
    """
    result = _finished(result)
    require("class_names" in result.provenance, f"{result.title} explains no classifier of texts.")
    return _classifier(result, str(_runtime(device).device), _loading_options(options))


def load_concepts(result: Result | str | Path, device: str = "cpu", **options: Any) -> FittedConcepts:
    """Return the concepts of a result, to describe, find and steer by. The arguments are those of `load_classifier`.

    Example:
        >>> concepts = benchmark.load_concepts(benchmark.run("subclasses", "minilm", "ag_news"))
        >>> concepts.describe()
        >>> concepts.predict(["Oil prices rose again."], remove=[3])
    """
    from benchmark.kinds.concepts.stored import StoredConcepts
    from benchmark.methods.concepts.base import ConceptMethod
    from benchmark.methods.concepts.fitted import FittedConcepts

    result, device = _finished(result), str(_runtime(device).device)
    require("layer" in result.provenance, f"{result.title} has no fitted concepts.")
    classifier = load_classifier(result, device, **options)
    method = ConceptMethod.load(result.method_path, device)
    return FittedConcepts(classifier, method, result.provenance["layer"], stored=StoredConcepts(result))


def _cell(
    method: Any, model: Any, dataset: Any, overrides: Sequence[str], tokenizer: Any, *, all_test_rows: bool
) -> tuple[Cell, list[str]]:
    """Return the one cell of these settings, and the names of all methods."""
    from benchmark.config import in_memory
    from benchmark.config.arguments import parse
    from benchmark.config.composer import Composer

    require(not isinstance(overrides, str), f'overrides is a list of strings: write overrides=["{overrides}"].')
    is_list = isinstance(overrides, Iterable) and not isinstance(overrides, Mapping)
    overrides = list(overrides) if is_list else ()
    require(
        is_list and all(isinstance(setting, str) for setting in overrides),
        'overrides is a list of strings, such as ["seed=1"].',
    )
    require(
        method is None or isinstance(method, str),
        "method is a name, such as 'occlusion'. For a function, call benchmark.evaluate.",
    )
    command = parse(overrides)
    composer, given = Composer(command.config_dirs, command.config_name), {"model": model, "dataset": dataset}
    objects = {
        group: value
        for group, value in given.items()
        if not in_memory.is_built_in(group, value, composer.choices(group))
    }
    names = [
        f"{group}={name}"
        for group, name in ({"method": method} | given | dict.fromkeys(objects, "custom")).items()
        if name
    ]

    def composed(*more: str) -> Cell:
        cells = composer.expand(parse([*names, *overrides, *more]))
        require(len(cells) == 1, f"A call runs one cell, and these settings make {len(cells)}. Call it once for each.")
        return composer.cell(cells[0])

    cell = composed()
    if objects or tokenizer is not None:
        all_test_rows |= in_memory.is_bare_texts(dataset) and kind_named(cell.config["method"]["kind"]).by_text
        with collecting_warnings([]) as warnings:
            saved = in_memory.as_settings(objects, tokenizer, cell.config["output_dir"], all_test_rows=all_test_rows)
        cell = replace(composed(*saved), warnings=tuple(warnings))
    return cell, composer.choices("method")


def _opened(result: Stored) -> Result:
    require(
        isinstance(result, Result | str | os.PathLike), f"Give a result or its folder, not a {type(result).__name__}."
    )
    if isinstance(result, Result):
        return result
    folder = _folder(result)
    require((folder / RECORD).is_file(), f"{folder} has no {RECORD}. Give one cell's folder, as in result.path.")
    return Result.load(folder)


def _finished(result: Stored) -> Result:
    result = _opened(result)
    require(result.status == "ok", f"{result.title} has not finished: {result.reason}")
    return result


def _path(given: Any, name: str) -> Path:
    require(isinstance(given, str | os.PathLike), f"{name} takes a path, not a {type(given).__name__}.")
    return Path(given).expanduser()


def _folder(given: Any) -> Path:
    folder = _path(given, "The folder of results")
    require(folder.is_dir(), f"There is no folder {folder}.")
    return folder


def _runtime(device: Any) -> Runtime:
    from benchmark.runtime.device import Runtime
    from benchmark.storage.cache import Cache

    require(re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(device)), f"device is auto, cpu, cuda or cuda:N, not {device!r}.")
    return Runtime(Cache(Path()), None, str(device))


def _loading_options(options: dict[str, Any]) -> dict[str, Any]:
    """Check a caller's options, and return them as `Classifier.load` takes them."""
    for name in options:
        require(
            name in LOADING_OPTIONS,
            f"There is no option '{name}'.{suggest(name, LOADING_OPTIONS)} Options: {', '.join(LOADING_OPTIONS)}."
            + " A text is explained for the class that the model predicts." * (name in ("label", "target")),
        )
    trust = options.get("trust") or False
    require(isinstance(trust, bool | Trust), f"trust is True or False, not {trust!r}.")
    places = {name: str(_path(options[name], name)) for name in ("path", "lora_path") if options.get(name) is not None}
    return options | places | {"trust": trust if isinstance(trust, Trust) else Trust(trust, trust)}


def _classifier(result: Result, device: str, options: dict[str, Any], method: Any = None) -> Any:
    """Load the classifier that a result explains: the shared one, or the one that its method has trained."""
    from benchmark.tasks.classification.classifier import Classifier

    if "own_subject" not in result.provenance:
        return Classifier.load(result.subject_path, device, **options)
    method = _stored_method(result, device) if method is None else method
    trainer = getattr(method, "ranker", None) or method
    # One that is stored as changes to its base model is loaded only now, when the options say where that lies.
    return trainer.classifier if hasattr(trainer, "classifier") else Classifier.load(trainer.folder, device, **options)


def _stored_method(result: Result, device: str) -> Any:
    target = result.config["method"]["_target_"]
    import_extension(target.rpartition(".")[0], f"the method of {result.title}")
    return resolve_name(target).load(result.method_path, device)
