"""Runs one cell, stage by stage: task → subject → fit → explain → score → result → page and W&B.

It names no kind of explanation and no method. Building a `Job` and finding its folder import no torch, so a command
whose cells have all finished ends at once.
"""

from __future__ import annotations

import platform
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.utils import get_class
from platformdirs import user_cache_path

from benchmark.choices import AXES, method_recipe, settings_of
from benchmark.cost import Cost, measure
from benchmark.errors import InapplicableError, UserError, describe, require
from benchmark.evaluator.kind import kind_named
from benchmark.evaluator.metric import Scores
from benchmark.evaluator.scorer import load_scorer
from benchmark.progress import collecting_warnings, say, stage, warn
from benchmark.report.tracking import is_enabled
from benchmark.results.folders import has_whole_page, write_tables
from benchmark.results.record import DETAILS, METHOD, RECORD, SUBJECTS, UNLOGGED, Result, file_sizes
from benchmark.results.runs import now
from benchmark.runtime.contexts import attention_kernels, tf32
from benchmark.runtime.device import Runtime, release_memory
from benchmark.runtime.memory import explaining_lack_of_room, fit_into_memory
from benchmark.storage.cache import Cache, Entry
from benchmark.storage.checkpoints import journaling
from benchmark.storage.files import atomic_folder, digest, read_json, require_writable, write_json
from benchmark.storage.locks import write_lock
from benchmark.tasks.base import MethodNeeds, Subject, Task
from benchmark.user_code.attempts import Attempt
from benchmark.user_code.sources import note_imports, user_code_in
from benchmark.version import __version__

if TYPE_CHECKING:
    from benchmark.methods.base import Method

LIBRARIES = ("torch", "transformers", "pytorch-lightning", "sentence-transformers", "datasets", "scikit-learn", "numpy")


@dataclass(frozen=True)
class Cell:
    """One method, model, dataset and seed, as plain settings with every interpolation resolved."""

    config: dict[str, Any]
    variant: str
    """The method's settings that differ from its defaults, as shown beside its name."""
    controls: dict[str, dict[str, Any]]
    """The settings of each control, by name."""
    _: KW_ONLY
    warnings: tuple[str, ...] = ()
    """The warnings that came up while the settings were composed."""
    open_keys: tuple[str, ...] = ()
    """The method's settings that stand at `${by_task:...}`, and so may be changed to suit the model and the data."""

    def result(self, path: Path, status: str, reason: str | None = None, **measured: Any) -> Result:
        """Return a result of this cell in the folder `path`. `measured` are its further fields, such as `metrics`."""
        config = self.config
        names = {axis: config[axis]["name"] for axis in AXES}
        facts = {"seed": config["seed"], "kind": config["method"]["kind"], "scale": config["scale"]}
        return Result(path, status, reason, variant=self.variant, config=config, **names, **facts, **measured)

    def unfinished(self, path: Path, error: BaseException, warnings: Sequence[str] = ()) -> Result:
        """Return the result of this cell if `error` has ended it: skipped if it cannot apply, and else failed."""
        status = "skipped" if isinstance(error, InapplicableError) else "failed"
        return self.result(path, status, describe(error), warnings=list(warnings), provenance={"finished": now()})


class Job:
    """A cell with its runtime, its task and its scorer. `run` returns its result, computing it if need be."""

    has_function = False
    """Whether the method is a function in memory, which the settings cannot name."""

    def __init__(self, cell: Cell) -> None:
        _require_same_task(cell.config)
        self.cell = cell
        self.output_dir = Path(self.config["output_dir"]).expanduser().absolute()
        self.runtime = _build_runtime(self.config)
        self.warnings = list(cell.warnings)
        with collecting_warnings(self.warnings):
            self.scorer = load_scorer(self.config["method"]["kind"], self.runtime, self.config["evaluator"])
            self.kind = kind_named(self.scorer.kind)
            has_other_code = self.has_function or self.scorer.has_user_code
            self.attempt = Attempt(self.config, cell.controls, self.runtime.cache, has_other_code=has_other_code)
            if self.attempt.subject_code:
                self.runtime.cache = self.attempt.cache
            self.task = self._build_task()
            self._is_settled = False
            with suppress(UserError):  # `recipe` tries again, and raises
                self._settle()

    @property
    def config(self) -> dict[str, Any]:
        return self.cell.config

    @cached_property
    def recipe(self) -> dict[str, Any]:
        """All that decides the numbers, and nothing about where they are computed. Its digest is the cell's id."""
        digest_of = self.runtime.cache.digest_of
        with collecting_warnings(self.warnings):  # a user's data is read here, and only once
            self._settle()
            return {
                "subject": self.task.recipe(),
                "method": method_recipe(self.config["method"], digest_of),
                "controls": {name: method_recipe(control, digest_of) for name, control in self.cell.controls.items()},
                "evaluator": self.scorer.full_recipe(self.config["method"]["extras"]),
                "seed": self.config["seed"],
                "scale": self.config["scale"],
                "tf32": self.runtime.allows_tf32,
                "subject_code": self.attempt.subject_code,
            }

    @property
    def folder(self) -> Path:
        """Where the result goes: `<output_dir>/<method>/<model>/<dataset>/<id>`."""
        names = (self.config[axis]["name"] for axis in AXES)
        return self.output_dir.joinpath(*names, digest(self.recipe))

    @property
    def is_reusable(self) -> bool:
        """Whether a finished result may stand for this cell. If it runs a user's code, only with `force=false`."""
        force = self.config["force"]
        return not self.attempt.has_user_code if force is None else not force

    def finished(self) -> Result | None:
        """Return the result in the cell's folder, if there is one and none of its files is missing."""
        folder = self.folder
        with suppress(UserError):
            if (folder / RECORD).exists() and (result := Result.load(folder)).is_whole:
                return result
        return None

    def run(self) -> Result:
        """Return the cell's result, computing it unless it has finished before. A failure is recorded, then raised."""
        with (
            stage("Running the cell"),
            collecting_warnings(self.warnings),
            explaining_lack_of_room(self.kind.memory_settings),
        ):
            result = self._reusable_result()
            if result is None or _has_lost_subject(result):
                require_writable(self.output_dir, "output_dir")
                # Two sweeps may share a cell. The second waits here, and then finds the first one's result.
                with write_lock(self.folder, "this cell"):
                    result = self._restore_subject(self._reusable_result()) or self._compute_or_record_failure()
            for warning in result.warnings:  # those of an earlier run have not been printed yet
                warn(warning)
        # An earlier result may lack these too, if they failed or its process was killed.
        if not has_whole_page(result):
            _try_or_warn("write report.html", self._write_page, result)
        if (result.path / UNLOGGED).exists() and is_enabled(self.config["wandb"]["mode"]):
            _try_or_warn("log to W&B", self._log_to_wandb, result)
        return result

    def require_weights(self) -> None:
        """Raise if the hub will not serve the model. It fetches nothing large."""
        self.task.require_weights()

    def download(self) -> None:
        """Fetch all that `run` would."""
        self.recipe  # noqa: B018  (it pins every model and dataset, and reads the user's own)
        self.task.download()
        if download := self.kind.part("composing", "download"):
            download(self.config, self.runtime)

    def record_failure(self, error: BaseException) -> None:
        """Record the failure in the cell's folder, unless that holds a finished result or an unreadable record."""
        with suppress(OSError, UserError):
            if not (self.folder / RECORD).exists() or Result.load(self.folder).status != "ok":
                self.cell.unfinished(self.folder, error, self.warnings).write(self.folder)

    # Building

    def _build_task(self) -> Task:
        if prepare := self.kind.part("composing", "prepare"):
            self.cell = replace(self.cell, config=prepare(self.config))
        dataset = _build(self.config["dataset"], self.config["dataset"]["name"], self.runtime)
        needs = MethodNeeds(self.config["method"], self.kind.by_text)
        return _build(self.config["model"], dataset, self.runtime, method=needs)

    def _settle(self) -> None:
        """Let the kind fill in the method's settings that follow from the model or the data, once."""
        settle = self.kind.part("composing", "settle")
        if self._is_settled or not settle:
            return
        config, controls = settle(self.config, self.cell.controls, self.cell.open_keys, self.task)
        require(
            config["model"] == self.config["model"],
            f"The kind {self.kind.name} changes model.* in `settle`, when the task is already built. Change it in "
            "`prepare(config)`, in the same file.",
        )
        self.cell = replace(self.cell, config=config, controls=controls)
        self._is_settled = True

    def _build_method(self, config: dict[str, Any]) -> Method:
        return _build(config, seed=self.config["seed"])

    # Reusing

    def _reusable_result(self) -> Result | None:
        result = self.finished() if self.is_reusable else None
        if result:
            say("Finished before; force=true runs it again.")
        return result

    def _restore_subject(self, result: Result | None) -> Result | None:
        """Store a result's model again if it was deleted. Return None if that comes out as another model."""
        if result and _has_lost_subject(result):
            say(f"Restoring {result.subject_path}")
            self.task.check()
            self.task.subject().store(self.output_dir / SUBJECTS)
        return None if result is None or _has_lost_subject(result) else result

    # Computing

    def _compute_or_record_failure(self) -> Result:
        if self.config["force"] is None and self.finished():
            say("Running it again, since it has code of yours. force=false would keep the finished result.")
        release_memory()  # an earlier cell that failed leaves its model behind
        try:
            with explaining_lack_of_room(self.kind.memory_settings), _on_device(self.runtime):
                result = self._compute()
        except (Exception, KeyboardInterrupt) as error:  # not SystemExit: a requeued job goes on from its cache
            self.attempt.cache.discard_attempt()
            if isinstance(error, Exception):
                self.record_failure(error)
            raise
        finally:
            note_imports()
        self.attempt.cache.discard_attempt()
        release_memory()
        return result

    def _compute(self) -> Result:
        # 1. Refuse all that can be refused, before any long work.
        self.task.check()
        self._check_memory()
        method = self._build_method(self.config["method"])
        controls = {name: self._build_method(config) for name, config in self.cell.controls.items()}
        for explainer in (method, *controls.values()):
            explainer.check_task(self.task)
        del explainer  # or it could keep the fitted method in memory, beside its stored copy
        self.scorer.check_task(self.task)

        # 2. Get the model under study, and fit the method.
        subject = self.task.subject()
        if not method.trains_own_model:
            _warn_of_subject(subject)
        cost = {"subject": subject.cost} | self.scorer.prepare(subject, self.config["method"]["extras"])
        method, fit = self._fit(method, subject)
        cost["fit"] = fit.cost
        fit_history = read_json(fit.path / "history.json")
        if method.trains_own_model:
            subject = method.own_subject(subject, digest(fit.digests))
            cost["own_subject"] = subject.cost
            _warn_of_subject(subject)

        # 3. Explain and score, with the method and then with each control.
        journal = self._journal_folder(subject, [str(self.folder), fit.digests])
        with journaling(journal):
            scores, cost["explain"], cost["evaluate"] = self._score(method, subject)
        cost |= scores.cost
        control_scores, control_costs = {}, {}
        for name, control in controls.items():
            control_scores[name], control_costs[name] = self._score_control(name, control, subject)
        if controls:
            cost["controls"] = Cost.total(control_costs)
        self.scorer.contrast(scores, control_scores)

        # 4. Write the result's folder, all at once.
        result = self.cell.result(
            self.folder,
            "ok",
            comparable=digest([subject.protocol, scores.protocol, *self.attempt.subject_code.values()]),
            metrics=scores.metrics,
            controls={name: figures.metrics for name, figures in control_scores.items()},
            cost=cost,
            provenance=self._provenance(method, subject),
        )
        result.provenance["fitted_controls"] = [name for name, control in controls.items() if _is_fitted(control)]
        result.provenance["subject_files"] = list(file_sizes(subject.store(self.output_dir / SUBJECTS)))
        history = {"subject": subject.history, "fit": fit_history}
        with atomic_folder(self.folder) as draft:
            method.save(draft / METHOD)
            write_tables(draft, subject, scores, control_scores)
            write_json(draft / DETAILS, scores.details | {"history": history})
            result.provenance["files"] = file_sizes(draft)
            result.warnings = list(self.warnings)
            if is_enabled(self.config["wandb"]["mode"]):
                (draft / UNLOGGED).touch()
            result.write(draft)
        shutil.rmtree(journal, ignore_errors=True)
        return Result.load(self.folder)

    def _check_memory(self) -> None:
        is_long = sum(not part.cached for part in self.task.plan()) > 1 and self.config["scale"] == "paper"
        if self.runtime.device.type == "cpu" and is_long:
            warn("scale=paper on a CPU can take days. Use a GPU, or scale=small.", keep=False)
        if self.config["check_memory"]:
            fit_into_memory(self.task.plan, self.task.spread, self.runtime, self.config["model"]["name"])

    def _fit(self, method: Method, subject: Subject) -> tuple[Method, Entry]:
        """Fit the method through the cache, and return its stored copy, loaded again, with the cache's entry."""

        def build(folder: Path) -> Cost:
            with measure() as cost:
                method.fit(subject)
            cost.details = dict(method.effort)
            method.save(folder / METHOD)
            method.check_stored_copy(folder / METHOD, subject)
            write_json(folder / "history.json", method.history)
            return cost

        key = [subject.fit_fingerprint, self.recipe["method"], self.config["seed"]]
        settings = settings_of(self.config["method"])
        if any(self.recipe["method"][name] != value for name, value in settings.items()):
            key.append(settings)  # the recipe has a file's content, but a stored method has its path
        cache = self._cache(has_user_code=bool(user_code_in(self.config["method"])))
        entry = cache.get("fit", key, build, rebuild=bool(self.config["force"]))
        return method.load(entry.path / METHOD, self.runtime.device), entry

    def _score(self, method: Method, subject: Subject, *, is_control: bool = False) -> tuple[Scores, Cost, Cost]:
        """Explain the test rows and score that. Return the scores, the cost of explaining and that of scoring."""
        inputs = method.inputs(subject)  # loading and tokenising are no part of the cost of explaining
        if not is_control:
            with journaling(None), collecting_warnings([], muted=True):
                method.warm_up(*inputs)
        with stage("Explaining"), measure() as explaining:
            explanation = method.explain(*inputs)
        del inputs  # the scorer makes its own
        self.attempt.refuse_new_patches()
        with stage("Scoring"), measure() as scoring:
            extras = self.config["method"]["extras"]
            scores = self.scorer.score(subject, method, explanation, extras, is_control=is_control)
        if method.is_precomputed:
            explaining.details = {"precomputed": True}
        elif scores.explained:
            explaining.details = {"texts": scores.explained, "seconds_per_text": explaining.seconds / scores.explained}
        return scores, explaining, scoring

    def _score_control(self, name: str, control: Method, subject: Subject) -> tuple[Scores, Cost]:
        """Fit and score a control through the cache, so that all methods of a sweep share that work."""
        scoring = self.scorer.full_recipe(self.scorer.control_extras(self.config["method"]["extras"]))
        key = [subject.fingerprint, self.recipe["controls"][name], self.config["seed"], scoring]

        def build(folder: Path) -> None:
            control.fit(subject)
            journal = self._journal_folder(subject, [key, str(self.output_dir)])
            with journaling(journal):
                scores, *_ = self._score(control, subject, is_control=True)
                scores.save_figures(folder)
            shutil.rmtree(journal, ignore_errors=True)

        cache = self._cache(has_user_code=bool(user_code_in(self.cell.controls[name])) or self.scorer.has_user_code)
        with collecting_warnings([], muted=True) as warnings:
            entry = cache.get("control", key, build)
        for warning in warnings:
            if warning not in self.warnings:
                warn(f"For the control {name}: {warning}")
        return Scores.load_figures(entry.path), entry.cost

    def _cache(self, *, has_user_code: bool) -> Cache:
        return self.attempt.cache if has_user_code else self.runtime.cache

    def _journal_folder(self, subject: Subject, key: Any) -> Path:
        """Return the folder for the checkpoints of explaining and scoring. A forced cell has one for each attempt."""
        rounding = [self.runtime.device.type, self.runtime.allows_tf32]
        attempt = self.attempt.id if self.config["force"] else None
        folder = self._cache(has_user_code=self.attempt.has_user_code).folder("checkpoints")
        return folder / digest([subject.fingerprint, key, rounding, attempt])

    def _provenance(self, method: Method, subject: Subject) -> dict[str, Any]:
        versions = {"glassbench": __version__, "python": platform.python_version()}
        for name in LIBRARIES:
            with suppress(PackageNotFoundError):  # this cell did without it
                versions[name] = version(name)
        return subject.provenance | {
            "subject_recipe": digest(self.recipe["subject"]),
            "method_recipe": digest(self.recipe["method"]),
            "control_recipes": {name: digest(recipe) for name, recipe in self.recipe["controls"].items()},
            **self.scorer.provenance,
            "family": self.kind.name,
            "rules": self.kind.rules(),
            "uses_seed": method.uses_seed,
            "definitions": self.recipe["evaluator"].get("metrics", {}),
            "versions": versions,
            "hardware": self.runtime.hardware(),
            "finished": now(),
        }

    # Reporting

    def _write_page(self, result: Result) -> None:
        from benchmark.report.page import write_page

        write_page(result)

    def _log_to_wandb(self, result: Result) -> None:
        from benchmark.report.tracking.run import log_result

        with write_lock(self.folder, "this cell"):
            if (result.path / UNLOGGED).exists():  # another process may have logged it meanwhile
                log_result(result, self.output_dir, **self.config["wandb"])
                (result.path / UNLOGGED).unlink()


def _require_same_task(config: dict[str, Any]) -> None:
    """Skip a cell whose method, model and dataset are not all for one task, such as classification."""
    method, model, dataset = (config[axis] for axis in AXES)
    for first, second in ((method, model), (method, dataset), (model, dataset)):
        if second["task"] not in first["task"].replace(" ", "").split(","):
            raise InapplicableError(
                f"{first['name']} is for {first['task']}; {second['name']} is for {second['task']}."
            )


def _build_runtime(config: dict[str, Any]) -> Runtime:
    cache_dir = Path(config["cache_dir"] or user_cache_path("glassbench")).expanduser()
    data_dir = Path(config["data_dir"]).expanduser() if config["data_dir"] else None
    cache = Cache(cache_dir, rounding="tf32" if config["tf32"] else None)
    return Runtime(cache, data_dir, config["device"], config["batch_tokens"], allows_tf32=config["tf32"])


def _build(config: dict[str, Any], *arguments: Any, **keywords: Any) -> Any:
    """Call the class that `config["_target_"]` names, with these arguments and the config's settings."""
    try:
        target = get_class(config["_target_"])
    except (ImportError, ValueError) as error:
        cause = error.__cause__ or error
        raise UserError(f"Cannot import {config['_target_']} for {config['name']}: {cause}") from error
    return target(*arguments, **settings_of(config), **keywords)


@contextmanager
def _on_device(runtime: Runtime) -> Iterator[None]:
    """Make the cell's GPU the current one, so that nothing claims memory on another worker's, and set its precision."""
    is_cuda = runtime.device.type == "cuda"
    with ExitStack() as stack:
        if is_cuda:
            import torch

            stack.enter_context(torch.cuda.device(runtime.device))
        stack.enter_context(tf32(is_cuda and runtime.allows_tf32))  # whatever a notebook has set
        if is_cuda:
            stack.enter_context(attention_kernels())
        yield


def _has_lost_subject(result: Result) -> bool:
    return "subject" in result.provenance and not result.has_subject


def _warn_of_subject(subject: Subject) -> None:
    for caution in subject.cautions():
        warn(caution)


def _is_fitted(method: Method) -> bool:
    """Return whether a method has a `fit` of its own, whose outcome may depend on the seed."""
    from benchmark.methods.base import Method

    return method.uses_seed and type(method).fit is not Method.fit


def _try_or_warn(what: str, step: Callable[[Result], None], result: Result) -> None:
    """Run a step whose failure must not cost the result."""
    try:
        step(result)
    except Exception as error:
        warn(f"could not {what} ({describe(error)}). The result is safe in {result.path}.")
