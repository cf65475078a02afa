"""One cell of a command, as any launcher takes it: resolved settings, and a folder for its outcome."""

import traceback
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmark.errors import InapplicableError, UserError, describe
from benchmark.progress import say, warn
from benchmark.results.record import RECORD, Result
from benchmark.results.runs import OUTCOME, Outcome
from benchmark.runner import Cell, Job
from benchmark.storage.files import digest

STOPPED = (143, -1)  # exit codes after SIGTERM, and after submitit has requeued the job


class NoValueError(UserError):
    """A cell has failed or was skipped, or its objective is undefined. To Hydra, its job has then failed."""


@dataclass(frozen=True)
class Assignment:
    cell: Cell
    folder: Path
    number: int
    total: int
    """The number of cells of the command, or 0 if only its sweeper knows."""
    title: str
    swept: dict[str, Any]
    """The settings that tell it from its namesakes in the sweep."""

    @property
    def heading(self) -> str:
        return self.title if self.total == 1 else f"[{self.number + 1}/{self.total or '?'}] {self.title}"

    @property
    def subject(self) -> str:
        """Equal for the cells that will wait for the same model to be trained."""
        return digest([self.cell.config[group] for group in ("model", "dataset")])

    @property
    def outcome(self) -> Outcome | None:
        return Outcome.read(self.folder)

    def ending(self) -> tuple[Outcome, Result | None]:
        """Return how the cell has ended. It counts as ok only if its result opens."""
        outcome = self.outcome or Outcome(self.title, "missing", "It left no record.", None)
        try:
            return outcome, Result.load(outcome.path) if outcome.path else None
        except UserError as error:
            return replace(outcome, status="missing", reason=str(error)), None

    def objective(self) -> float | list[float] | None:
        """Return the values that `objective` asks of the ended cell, or raise `NoValueError` with the reason."""
        outcome, result = self.ending()
        if result is None:
            raise NoValueError(outcome.reason)
        wanted = self.cell.config["objective"]
        values = [_value(result, name) for name in ([wanted] if isinstance(wanted, str) else wanted or ())]
        return values[0] if len(values) == 1 else values or None

    def run(self) -> None:
        """Run the cell and record its outcome. No failure escapes, so the other cells go on."""
        say(self.heading, "bold")
        for name in (OUTCOME, RECORD):  # of a job's try before it was requeued
            (self.folder / name).unlink(missing_ok=True)
        try:
            result = Job(self.cell).run()
        except (Exception, SystemExit) as error:
            if isinstance(error, SystemExit) and error.code in STOPPED:
                raise
            if not isinstance(error, UserError):
                traceback.print_exc()
            result = self.cell.unfinished(self.folder, error)
            if self.total != 1:
                say(f"{result.status.capitalize()}: {result.reason}", "red")
        self._record(result)

    def needs_work(self) -> bool:
        """False if `run` will only look the cell up, or skip it."""
        try:
            job = Job(self.cell)
            return not (job.is_reusable and job.finished())
        except Exception as error:  # what this machine lacks, a worker may have; if not, it records the failure
            return not isinstance(error, InapplicableError)

    def fail(self, reason: str) -> None:
        """Record the failure of a cell that could not do so itself."""
        error = UserError(reason)
        with suppress(Exception):  # whatever kept the cell from having an id
            Job(self.cell).record_failure(error)
        self._record(self.cell.unfinished(self.folder, error))

    def announce(self) -> None:
        """Say how the cell has ended in another process."""
        status = outcome.status if (outcome := self.outcome) else "missing"
        say(f"{self.heading}: {status}", None if status == "ok" else "red")

    def _record(self, result: Result) -> None:
        is_ok = result.status == "ok"
        try:
            if not is_ok:
                result.provenance["swept"] = self.swept
                result.write(self.folder)
            Outcome(self.title, result.status, result.reason, str(result.path) if is_ok else None).write(self.folder)
        except OSError as error:
            warn(f"could not record that the cell is {result.status} ({describe(error)}). {result.reason or ''}")


def _value(result: Result, name: str) -> float:
    metric = result.metrics.get(name)
    if metric is None or metric.value is None:
        raise NoValueError(f"The objective {name} has no value: {(metric and metric.note) or 'it was not measured'}.")
    return metric.value


def subjects_first(assignments: Sequence[Assignment]) -> list[Assignment]:
    """Take a cell of each subject in turn, so that workers build different subjects instead of waiting for one."""
    seen: Counter[str] = Counter()

    def turn(assignment: Assignment) -> int:
        seen[assignment.subject] += 1
        return seen[assignment.subject]

    return sorted(assignments, key=turn)
