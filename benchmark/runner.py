"""One cell, stage by stage: task → subject → fit → explain → evaluate → result → report."""

import os
import platform
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from hydra.utils import get_class
from platformdirs import user_cache_path

from benchmark import __version__
from benchmark.choices import AXES, method_recipe, settings_of
from benchmark.cost import Cost, measure
from benchmark.errors import InapplicableError, UserError, describe, listed
from benchmark.evaluator.evaluator import Evaluator
from benchmark.evaluator.kind import kind_named
from benchmark.evaluator.scores import Scores
from benchmark.progress import collecting_warnings, say, warn
from benchmark.report.page_file import has_whole_page
from benchmark.report.tracking import is_enabled
from benchmark.results.record import (
    DETAILS,
    METHOD,
    RECORD,
    SUBJECTS,
    UNLOGGED,
    Result,
    file_sizes,
    write_tables,
)
from benchmark.results.runs import now
from benchmark.runtime.cards import tf32
from benchmark.runtime.device import Runtime, release_memory
from benchmark.runtime.memory import explaining_lack_of_room, fit_into_memory
from benchmark.storage.cache import Cache, Entry
from benchmark.storage.files import digest, read_json, require_writable, staged, write_json
from benchmark.storage.journal import journaling
from benchmark.storage.locks import sole_writer
from benchmark.tasks.base import (
    ChecksStoredCopy,
    ChecksTask,
    Downloads,
    Method,
    ServesInputs,
    Subject,
    Task,
    TrainsSubject,
)
from benchmark.user_code.patches import library_patches
from benchmark.user_code.sources import note_imports, user_code_in

LIBRARIES = ("torch", "transformers", "pytorch-lightning", "sentence-transformers", "datasets", "scikit-learn", "numpy")


@dataclass(frozen=True)
class Cell:
    """One method, model, dataset and seed, as resolved plain settings."""

    config: dict[str, Any]
    variant: str
    controls: dict[str, dict[str, Any]]
    warnings: tuple[str, ...] = field(default=(), kw_only=True)
    """What was warned of while its settings were made."""
    open_keys: tuple[str, ...] = field(default=(), kw_only=True)
    """The method's settings that stand at `${by_task:...}`, and so may be changed to suit the model and the data."""

    def result(self, path: Path, status: str, reason: str | None = None, **measured: Any) -> Result:
        config = self.config
        names = {group: config[group]["name"] for group in AXES}
        facts = {"seed": config["seed"], "kind": config["method"]["kind"], "scale": config["scale"]}
        return Result(path, status, reason, variant=self.variant, config=config, **names, **facts, **measured)

    def unfinished(self, path: Path, error: BaseException, warnings: Sequence[str] = ()) -> Result:
        status = "skipped" if isinstance(error, InapplicableError) else "failed"
        return self.result(path, status, describe(error), warnings=list(warnings), provenance={"finished": now()})


def run_cell(cell: Cell) -> Result:
    """Return the cell's result, computing it unless it has finished before. A failure is recorded, then raised."""
    return Job(cell).run()


class Job:
    """Making one, and finding its folder, imports no torch: a repeated command ends at once."""

    def __init__(self, cell: Cell) -> None:
        self.cell, self.config = cell, cell.config
        method, model, dataset = (self.config[group] for group in AXES)
        for first, second in ((method, model), (method, dataset), (model, dataset)):
            if second["task"] not in first["task"].replace(" ", "").split(","):
                raise InapplicableError(
                    f"{first['name']} is for {first['task']}; {second['name']} is for {second['task']}."
                )
        self.output_dir = Path(self.config["output_dir"]).expanduser().absolute()
        cache_dir = Path(self.config["cache_dir"] or user_cache_path("glassbench")).expanduser()
        self.runtime = Runtime(
            Cache(cache_dir, rounding="tf32" if self.config.get("tf32") else None),
            Path(self.config["data_dir"]).expanduser() if self.config["data_dir"] else None,
            self.config["device"],
            self.config["batch_tokens"],
            allows_tf32=self.config.get("tf32", False),
        )
        self.warnings = list(cell.warnings)
        with collecting_warnings(self.warnings):
            self.evaluator = Evaluator(self.runtime, method["kind"], **self.config["evaluator"])
            self._find_user_code()
            self._corpus = _build(dataset, dataset["name"], self.runtime)
            self.task: Task = _build(model, self._corpus, self.runtime)
            self._unsettled = kind_named(self.evaluator.kind).part("composing", "settle")
            with suppress(UserError):  # `recipe` tries again, and raises
                self._settle()
        if kind_named(self.evaluator.kind).by_text and isinstance(self.task, ServesInputs):
            self.task = self.task.serving(method)
        self.extras = method["extras"]

    @cached_property
    def recipe(self) -> dict[str, Any]:
        """Everything that decides the numbers, and nothing about where they are computed."""
        digest_of = self.runtime.cache.digest_of
        with collecting_warnings(self.warnings):  # a user's data is read here, and only once
            self._settle()
            return {
                "subject": self.task.recipe(),
                "method": method_recipe(self.config["method"], digest_of),
                "controls": {name: method_recipe(control, digest_of) for name, control in self.cell.controls.items()},
                "evaluator": self.evaluator.recipe(self.extras),
                "seed": self.config["seed"],
                "scale": self.config["scale"],
                "tf32": self.runtime.allows_tf32,
                "subject_code": self._subject_code,
            }

    @property
    def folder(self) -> Path:
        names = (self.config[group]["name"] for group in AXES)
        return self.output_dir.joinpath(*names, digest(self.recipe))

    def finished(self) -> Result | None:
        folder = self.folder
        with suppress(UserError):
            if (folder / RECORD).exists() and (result := Result.load(folder)).is_whole:
                return result
        return None

    @property
    def is_reusable(self) -> bool:
        """Whether a finished result may stand for this cell. With a user's code in it, only if she says so."""
        force = self.config["force"]
        return not self._has_user_code if force is None else not force

    def run(self) -> Result:
        with collecting_warnings(self.warnings), self._explaining_lack_of_room():
            if not (result := self._earlier()) or self._has_lost_subject(result):
                require_writable(self.output_dir, "output_dir")
                with self._alone():  # two sweeps may share a cell: the second waits, and finds the first one's result
                    result = self._with_subject(self._earlier()) or self._compute_or_record_failure()
            for warning in result.warnings:  # those of an earlier run have not been printed yet
                warn(warning)
        # For an earlier result too, where these failed or the process was killed before them.
        if not has_whole_page(result):
            _optional("write report.html", self._write_page, result)
        if (result.path / UNLOGGED).exists() and is_enabled(self.config["wandb"]["mode"]):
            _optional("log to W&B", self._track, result)
        return result

    def require_weights(self) -> None:
        if isinstance(self.task, Downloads):
            self.task.require_weights()

    def download(self) -> None:
        """Fetch all that `run` would."""
        self.recipe  # noqa: B018  (it pins every model and dataset, and reads the user's own)
        if isinstance(self.task, Downloads):
            self.task.download()
        if download := kind_named(self.evaluator.kind).part("composing", "download"):
            download(self.config, self.runtime)

    def record_failure(self, error: BaseException) -> None:
        """Never over numbers: those of a forced or incomplete cell stay, as does a record that we cannot read."""
        with suppress(OSError, UserError):
            if not (self.folder / RECORD).exists() or Result.load(self.folder).status != "ok":
                self.cell.unfinished(self.folder, error, self.warnings).write(self.folder)

    def _find_user_code(self) -> None:
        """Set apart a cache for all that a user's code computes. Patches to the libraries may reach every stage."""
        method_code = user_code_in({"method": self.config["method"], "controls": self.cell.controls})
        self._subject_code = user_code_in({axis: self.config[axis] for axis in ("model", "dataset")})
        self._patches = library_patches()  # last, since importing her modules may make some
        self._subject_code |= self._patches
        if (model := self.config["model"]).get("trust_remote_code") and Path(model["path"]).expanduser().is_dir():
            self._subject_code["checkpoint"] = None  # the task hashes its files, which may import any others
        self._has_user_code = bool(method_code or self._subject_code or self.evaluator.has_user_code)
        # Only a requeued job goes on from its own checkpoints, unless she vouches for her code with force=false.
        self._attempt = self.config["force"] is not False and (os.environ.get("SLURM_JOB_ID") or uuid.uuid4().hex)
        attempt = digest([self.config, method_code, self._subject_code, self._attempt])
        self._attempt_cache = replace(self.runtime.cache, attempt=attempt)
        if self._subject_code:
            self.runtime.cache = self._attempt_cache

    def _refuse_new_patches(self) -> None:
        """The model would be scored otherwise than it predicted, and other cells would share those scores."""
        if self._has_user_code and (new := sorted(library_patches().keys() - self._patches.keys())):
            raise UserError(
                f"Your code patched {listed(new)} while the cell ran, so the model has changed. Undo the patch before "
                "you return, or make it before the run."
            )

    def _cache(self, *, for_user_code: Any) -> Cache:
        return self._attempt_cache if for_user_code else self.runtime.cache

    def _settle(self) -> None:
        """Let the kind decide the settings that follow from the model or the data."""
        if settle := self._unsettled:
            cell, model = self.cell, self.config["model"]
            self.config, controls = settle(cell.config, cell.controls, cell.open_keys, self.task)
            self.cell, self._unsettled = replace(cell, config=self.config, controls=controls), None
            if self.config["model"] != model:
                self.task = _build(self.config["model"], self._corpus, self.runtime)

    def _earlier(self) -> Result | None:
        if earlier := self.finished() if self.is_reusable else None:
            say("Finished before; force=true runs it again.")
        return earlier

    def _has_lost_subject(self, result: Result) -> bool:
        return "subject" in result.provenance and not result.has_subject

    def _with_subject(self, result: Result | None) -> Result | None:
        """Restore a result's stored model. If that comes out as another model, the result no longer counts."""
        if result and self._has_lost_subject(result):
            say(f"Restoring {result.subject_path}")
            self.task.check()
            self.task.subject().store(self.output_dir / SUBJECTS)
        return None if result is None or self._has_lost_subject(result) else result

    def _alone(self) -> AbstractContextManager[None]:
        return sole_writer(self.folder, "this cell")

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        """Make our card the current one, so that nothing claims memory on another worker's."""
        with ExitStack() as stack:
            if is_cuda := self.runtime.device.type == "cuda":
                import torch

                stack.enter_context(torch.cuda.device(self.runtime.device))
            stack.enter_context(tf32(is_cuda and self.runtime.allows_tf32))  # whatever a notebook has set
            yield

    def _explaining_lack_of_room(self) -> AbstractContextManager[None]:
        return explaining_lack_of_room(kind_named(self.evaluator.kind).memory_settings)

    def _compute_or_record_failure(self) -> Result:
        if self.config["force"] is None and self.finished():
            say("Running it again, since it has code of yours. force=false would keep the finished result.")
        try:
            with self._explaining_lack_of_room(), self._on_device():
                result = self._compute()
        except (Exception, KeyboardInterrupt) as error:  # a job that is requeued ends with SystemExit
            self._attempt_cache.discard_attempt()
            if isinstance(error, Exception):
                self.record_failure(error)
            raise
        finally:
            note_imports()
        self._attempt_cache.discard_attempt()
        release_memory()
        return result

    def _compute(self) -> Result:
        release_memory()  # an earlier cell that failed leaves its model behind
        # All that can be refused is refused before the long work starts.
        self.task.check()
        self._check_memory()
        method = self._method(self.config["method"])
        controls = {name: self._method(config) for name, config in self.cell.controls.items()}
        for part in (method, *controls.values(), self.evaluator.scorer):
            if isinstance(part, ChecksTask):
                part.check_task(self.task)

        subject = self.task.subject()
        if not isinstance(method, TrainsSubject):
            _warn_about(subject)
        cost = {"subject": subject.cost} | self.evaluator.scorer.prepare(subject, self.extras)
        method, fitted = self._fit(method, subject)
        cost["fit"], history = fitted.cost, read_json(fitted.path / "history.json")
        if isinstance(method, TrainsSubject):
            subject = method.own_subject(subject, digest(fitted.digests))
            cost["own_subject"] = subject.cost
            _warn_about(subject)
        with journaling(checkpoints := self._checkpoints(subject, [str(self.folder), fitted.digests])):
            scores, cost["explain"], cost["evaluate"] = self._score(method, subject, self.extras)
        cost |= scores.cost
        scored = {name: self._control(name, control, subject) for name, control in controls.items()}
        if scored:
            cost["controls"] = Cost.total({name: control_cost for name, (_, control_cost) in scored.items()})
        control_scores = {name: figures for name, (figures, _) in scored.items()}
        self.evaluator.scorer.contrast(scores, control_scores)

        result = self.cell.result(
            self.folder,
            "ok",
            comparable=digest([subject.protocol, scores.protocol, *self._subject_code.values()]),
            metrics=scores.metrics,
            controls={name: figures.metrics for name, figures in control_scores.items()},
            cost=cost,
            provenance=self._provenance(subject),
        )
        _warn_of_controls(result)
        result.provenance["subject_files"] = list(file_sizes(subject.store(self.output_dir / SUBJECTS)))
        with staged(self.folder) as draft:
            method.save(draft / METHOD)
            write_tables(draft, subject, scores, control_scores)
            write_json(draft / DETAILS, scores.details | {"history": {"subject": subject.history, "fit": history}})
            result.provenance["files"], result.warnings = file_sizes(draft), list(self.warnings)
            if is_enabled(self.config["wandb"]["mode"]):
                (draft / UNLOGGED).touch()
            result.write(draft)
        shutil.rmtree(checkpoints, ignore_errors=True)
        return Result.load(self.folder)

    def _checkpoints(self, subject: Subject, key: Any) -> Path:
        """Where explaining and scoring keep theirs. A forced cell takes only those of its own, requeued job."""
        rounding = [self.runtime.device.type, self.runtime.allows_tf32]
        folder = self._cache(for_user_code=self._has_user_code).folder("checkpoints")
        return folder / digest([subject.fingerprint, key, rounding, self.config["force"] and self._attempt])

    def _method(self, config: dict[str, Any]) -> Method:
        return _build(config, seed=self.config["seed"])

    def _fit(self, method: Method, subject: Subject) -> tuple[Method, Entry]:
        """Cached, so that a failure in scoring or a change to the evaluator does not cost the fit."""

        def build(folder: Path) -> Cost:
            with measure() as cost:
                method.fit(subject)
            cost.details = dict(method.effort)
            method.save(folder / METHOD)
            if isinstance(method, ChecksStoredCopy):
                method.check_stored_copy(folder / METHOD, subject)
            write_json(folder / "history.json", method.history)
            return cost

        key = [getattr(subject, "fit_fingerprint", subject.fingerprint), self.recipe["method"], self.config["seed"]]
        settings = settings_of(self.config["method"])
        if any(self.recipe["method"][name] != value for name, value in settings.items()):
            key.append(settings)  # a stored method names its files by their paths
        cache = self._cache(for_user_code=user_code_in(self.config["method"]))
        entry = cache.get("fit", key, build, rebuild=bool(self.config["force"]))
        return method.load(entry.path / METHOD, self.runtime.device), entry

    def _score(self, method: Method, subject: Subject, extras: list[str] | None) -> tuple[Scores, Cost, Cost]:
        inputs = method.inputs(subject)  # loading and tokenising are no part of the cost of explaining
        with measure() as explaining:
            explanation = method.explain(*inputs)
        self._refuse_new_patches()
        with measure() as evaluating:
            scores = self.evaluator.evaluate(subject, method, explanation, extras)
        if getattr(method, "is_precomputed", False):
            explaining.details = {"precomputed": True}
        elif scores.explained:
            explaining.details = {"texts": scores.explained, "seconds_per_text": explaining.seconds / scores.explained}
        return scores, explaining, evaluating

    def _control(self, name: str, control: Method, subject: Subject) -> tuple[Scores, Cost]:
        def build(folder: Path) -> None:
            say(f"Scoring the control {name}")
            control.fit(subject)
            with journaling(checkpoints := self._checkpoints(subject, [key, str(self.output_dir)])):
                self._score(control, subject, extras=None)[0].save_figures(folder)
            shutil.rmtree(checkpoints, ignore_errors=True)

        scoring = self.evaluator.recipe(
            [name for name in self.extras if name in self.evaluator.scorer.extras_of_controls]
        )
        key = [subject.fingerprint, self.recipe["controls"][name], self.config["seed"], scoring]
        cache = self._cache(for_user_code=user_code_in(self.cell.controls[name]) or self.evaluator.has_user_code)
        with collecting_warnings([], muted=True) as warnings:
            entry = cache.get("control", key, build)
        for warning in warnings:
            if warning not in self.warnings:
                warn(f"For the control {name}: {warning}")
        return Scores.load_figures(entry.path), entry.cost

    def _check_memory(self) -> None:
        is_long = sum(not stage.cached for stage in self.task.plan()) > 1 and self.config["scale"] == "paper"
        if self.runtime.device.type == "cpu" and is_long:
            warn("scale=paper on a CPU can take days. Use a GPU, or scale=small.")
        if self.config["check_memory"]:
            fit_into_memory(self.task, self.runtime, self.config["model"]["name"])

    def _provenance(self, subject: Subject) -> dict[str, Any]:
        versions = {"glassbench": __version__, "python": platform.python_version()}
        for name in LIBRARIES:
            with suppress(PackageNotFoundError):  # this cell did without it
                versions[name] = version(name)
        return subject.provenance | {
            "subject_recipe": digest(self.recipe["subject"]),
            "method_recipe": digest(self.recipe["method"]),
            "control_recipes": {name: digest(recipe) for name, recipe in self.recipe["controls"].items()},
            **self.evaluator.scorer.provenance,
            "family": self.evaluator.kind,
            "definitions": self.recipe["evaluator"].get("metrics", {}),
            "versions": versions,
            "hardware": self.runtime.hardware(),
            "finished": now(),
        }

    def _write_page(self, result: Result) -> None:
        from benchmark.report.page import write_page

        write_page(result)

    def _track(self, result: Result) -> None:
        from benchmark.report.tracking import log_result

        with self._alone():
            if (result.path / UNLOGGED).exists():
                log_result(result, self.output_dir, **self.config["wandb"])
                (result.path / UNLOGGED).unlink()


def _warn_about(subject: Subject) -> None:
    """Only the subject that is explained: a method that trains its own also makes others along the way."""
    for caution in getattr(subject, "cautions", tuple)():
        warn(caution)


def _warn_of_controls(result: Result) -> None:
    from benchmark.results.cautions import winning_controls

    for caution in winning_controls(result):
        warn(caution)


def _build(config: dict[str, Any], *arguments: Any, **keywords: Any) -> Any:
    try:
        target = get_class(config["_target_"])
    except (ImportError, ValueError) as error:
        raise UserError(
            f"Cannot import {config['_target_']} for {config['name']}: {error.__cause__ or error}"
        ) from error
    return target(*arguments, **settings_of(config), **keywords)


def _optional(what: str, step: Callable[[Result], None], result: Result) -> None:
    try:
        step(result)
    except Exception as error:
        warn(f"could not {what} ({describe(error)}). The result is safe in {result.path}.")
