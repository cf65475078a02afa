"""Follow submitted jobs to their end. It takes only `squeue`, since many clusters have no working `sacct`."""

import os
import subprocess
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmark.errors import UserError, describe
from benchmark.progress import say, warn
from benchmark.results.runs import MANIFEST, Outcome, expected_cells, identity
from benchmark.storage.files import read_json, write_json
from benchmark.sweep.assignment import Assignment

JOB = "job.json"
FORGOTTEN = "GONE"  # SLURM drops a job some minutes after its end
ENDED = {FORGOTTEN, "BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"}
ENDED |= {"PREEMPTED", "TIMEOUT"}  # a job that is requeued is PENDING instead
ADVICE = {"OUT_OF_MEMORY": " Raise resources.memory_gb.", "TIMEOUT": " Raise resources.minutes."}
SHORTEST_PAUSE, LONGEST_PAUSE = 1, 30
FILE_DELAY_SECONDS = 90  # a network file system may take a minute to show another machine's file


@dataclass
class SlurmJob:
    assignment: Assignment
    id: str
    log: str
    writes_to: Path
    """Where it records its outcome: the folder of the command that submitted it."""
    ended_at: float | None = None

    def remember(self) -> None:
        write_json(self.assignment.folder / JOB, {"id": self.id, "log": self.log})

    def is_over(self, state: str) -> bool:
        """Take note of its state, and once that is final see to it that the cell has an outcome."""
        if state not in ENDED:
            self.ended_at = None
            return False
        self.ended_at = self.ended_at or time.monotonic()
        if outcome := Outcome.read(self.writes_to):
            if self.writes_to != self.assignment.folder:
                outcome.write(self.assignment.folder)
        elif state in ("COMPLETED", FORGOTTEN) and time.monotonic() - self.ended_at < FILE_DELAY_SECONDS:
            return False
        else:
            advice = ADVICE.get(state, "")
            self.assignment.fail(f"SLURM job {self.id} ended as {state}, with no record.{advice} Log: {self.log}")
        return True


def queue() -> dict[str, str]:
    """Return the state of each job of this user."""
    options = ["--noheader", "--all", "--array", "--states=all", f"--user={os.getuid()}", "--format=%i %T"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}  # filters
    try:
        done = subprocess.run(["squeue", *options], capture_output=True, text=True, env=environment, timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UserError(f"squeue gave no answer ({describe(error)}).") from None
    if done.returncode:
        raise UserError(f"squeue gave no answer ({done.stderr.strip()}).")
    return dict(line.split() for line in done.stdout.splitlines())


def find_running(assignments: Sequence[Assignment]) -> list[SlurmJob]:
    """Return the jobs that earlier commands submitted for these cells, and that have yet to end."""
    states, wanted = queue(), {identity(assignment.cell.config): assignment for assignment in assignments}
    jobs = {}
    for manifest in sorted(assignments[0].folder.parent.parent.glob(f"*/{MANIFEST}")):
        for key, cell in expected_cells(manifest.parent):
            with suppress(OSError, ValueError, KeyError):
                if key in wanted and states.get((job := read_json(cell.path / JOB))["id"], FORGOTTEN) not in ENDED:
                    jobs[key] = SlurmJob(wanted[key], job["id"], job["log"], cell.path)
    return list(jobs.values())


def wait_for(jobs: list[SlurmJob]) -> None:
    """Take each job off the list as it ends. An outcome alone is no end: a pre-empted job may fail, then run again."""
    start, shown = time.monotonic(), ""
    while jobs:
        time.sleep(min(max(SHORTEST_PAUSE, (time.monotonic() - start) / 30), LONGEST_PAUSE))
        try:
            states = queue()
        except UserError as error:  # a busy or restarting controller has not lost the jobs
            warn(f"{error} Still waiting.")
            continue
        for job in [job for job in jobs if job.is_over(states.get(job.id, FORGOTTEN))]:
            jobs.remove(job)
            job.assignment.announce()
        counts = Counter(states.get(job.id, FORGOTTEN).lower() for job in jobs)
        if (tally := ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))) not in ("", shown):
            say(f"SLURM: {(shown := tally)}", "dim")


def cancel(jobs: Sequence[SlurmJob]) -> None:
    if jobs:
        say(f"Cancelling {len(jobs)} SLURM jobs.")
        # The last first: cancelling a job releases those that wait for it.
        subprocess.run(["scancel", *(job.id for job in reversed(jobs))], check=False)
