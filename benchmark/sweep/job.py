"""One job of a sweep: a cell with its number, and a folder in which it records how it has ended."""

import gc
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from benchmark.errors import InapplicableError, UserError, describe
from benchmark.progress import collecting_warnings, say, stage, warn
from benchmark.results.record import RECORD, Result
from benchmark.results.runs import OUTCOME, Outcome
from benchmark.runner import Cell, Job
from benchmark.storage.files import digest
from benchmark.storage.memo import remembering_answers

STOP_CODES = (143, -1)  # exit codes after SIGTERM, and after submitit has requeued the job

Objective = float | list[float] | None


class NoValueError(UserError):
    """A job has no value to return: its cell failed or was skipped, or its objective is undefined."""


@dataclass(frozen=True)
class SweepJob:
    """A cell as a launcher takes it. It can be pickled, and run in any process."""

    cell: Cell
    overrides: list[str]
    folder: Path
    """`<output_dir>/_runs/<time>/<number>`. The cell's result lies elsewhere, under its id."""
    number: int
    total: int
    """The number of jobs of the sweep, or 0 if only its sweeper knows."""
    title: str
    swept: dict[str, Any]
    """The settings that tell it from other jobs with the same method, variant, model, dataset and seed."""

    @property
    def heading(self) -> str:
        """The title, after the job's place in its sweep."""
        return self.title if self.total == 1 else f"[{self.number + 1}/{self.total or '?'}] {self.title}"

    @property
    def subject_key(self) -> str:
        """A hash of the model and the dataset. Jobs that share it wait for the same model to be trained."""
        return digest([self.cell.config[group] for group in ("model", "dataset")])

    @property
    def outcome(self) -> Outcome | None:
        """The job's record, or None until it has ended."""
        return Outcome.read(self.folder)

    def run(self, prepared: Job | None = None) -> None:
        """Run the cell and record its outcome. No failure escapes, so that the other jobs go on.

        Args:
            prepared: The runner's `Job` for this cell, if the caller has made it already.
        """
        say(self.heading, "bold")
        for name in (OUTCOME, RECORD):  # left by an earlier try, if SLURM has requeued the job
            (self.folder / name).unlink(missing_ok=True)
        try:
            with stage("Running the cell"):
                result = (prepared or Job(self.cell)).run()
        except (Exception, SystemExit) as error:
            if isinstance(error, SystemExit) and error.code in STOP_CODES:
                raise
            if not isinstance(error, UserError):
                traceback.print_exc()
            result = self.cell.unfinished(self.folder, error)
            if self.total != 1:
                say(f"{result.status.capitalize()}: {result.reason}", "red")
        self._record(result)
        # What is left are mostly the libraries. Without this, each later collection spends half a second on them.
        gc.collect()
        gc.freeze()

    def fail(self, reason: str) -> None:
        """Record the failure of a job that could not do so itself, such as one that was killed."""
        error = UserError(reason)
        with suppress(Exception):  # a cell whose model or data cannot be had has no id, and so no folder
            Job(self.cell).record_failure(error)
        self._record(self.cell.unfinished(self.folder, error))

    def report_status(self) -> None:
        """Print the status of a job that has ended in another process, and take over its warnings."""
        outcome, result = self.outcome_and_result()
        say(f"{self.heading}: {outcome.status}", None if result else "red")
        with collecting_warnings([]):
            for warning in result.warnings if result else ():
                warn(warning)

    def outcome_and_result(self) -> tuple[Outcome, Result | None]:
        """Return how the job has ended, and its result if it is ok. With no record or no result, it is `missing`."""
        outcome = self.outcome or Outcome(self.title, "missing", "It left no record.", None)
        try:
            return outcome, Result.load(outcome.path) if outcome.path else None
        except UserError as error:
            return replace(outcome, status="missing", reason=str(error)), None

    def objective(self) -> Objective:
        """Return the value of each metric that `objective` names, or raise `NoValueError` with the reason."""
        outcome, result = self.outcome_and_result()
        if result is None:
            raise NoValueError(outcome.reason)
        names = self.cell.config["objective"]
        if not names:
            return None
        values = [_metric_value(result, name) for name in ([names] if isinstance(names, str) else names)]
        return values[0] if len(values) == 1 else values

    def _record(self, result: Result) -> None:
        is_ok = result.status == "ok"
        try:
            if not is_ok:
                result.provenance["swept"] = self.swept
                result.write(self.folder)
            Outcome(self.title, result.status, result.reason, str(result.path) if is_ok else None).write(self.folder)
        except OSError as error:
            warn(f"could not record that the cell is {result.status} ({describe(error)}). {result.reason or ''}")


class JobLauncher(Protocol):
    """One of our own launchers.

    Its constructor takes the overrides of the sweep's cells, and a function from those of one to its `hydra.launcher`.
    """

    def check(self) -> None:
        """Raise if it cannot run jobs on this machine, or with these settings."""

    def run(self, jobs: Sequence[SweepJob]) -> None:
        """Run the jobs in other processes, and return when each has an outcome."""


def launch_unfinished(launcher: JobLauncher, jobs: Sequence[SweepJob]) -> None:
    """Run the jobs through a launcher. Those that have finished before, or will be skipped, end here at once."""
    unfinished = []
    with remembering_answers():
        for job in jobs:
            prepared = None
            try:
                prepared = Job(job.cell)
                needs_work = not (prepared.is_reusable and prepared.finished())
            except InapplicableError:
                needs_work = False
            except Exception:  # a worker may have what this machine lacks; if not, it records the failure
                needs_work = True
            if needs_work:
                unfinished.append(job)
            else:
                job.run(prepared)
    if unfinished:
        launcher.run(unfinished)


def _metric_value(result: Result, name: str) -> float:
    metric = result.metrics.get(name)
    if metric is None or metric.value is None:
        raise NoValueError(f"The objective {name} has no value: {(metric and metric.note) or 'it was not measured'}.")
    return metric.value
