"""Follows submitted SLURM jobs to their end. It uses only `squeue`, since many clusters have no working `sacct`."""

import os
import subprocess
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmark.errors import UserError, describe
from benchmark.progress import say, stage, warn
from benchmark.results.runs import MANIFEST, Outcome, expected_cells, identity
from benchmark.storage.files import read_json, write_json
from benchmark.sweep.job import SweepJob

PROGRAMS = ("sbatch", "srun", "squeue", "scancel")
SUBMISSION = "job.json"
GONE = "GONE"  # our state for a job that SLURM has dropped, as it does some minutes after the end
# A job that is requeued after pre-emption or its time limit is PENDING instead.
FINAL_STATES = {
    GONE,
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
ADVICE = {"OUT_OF_MEMORY": " Raise resources.memory_gb.", "TIMEOUT": " Raise resources.minutes."}
SHORTEST_PAUSE, LONGEST_PAUSE = 1, 30  # seconds between two calls of squeue
FILE_DELAY_SECONDS = 90  # a network file system may take a minute to show another machine's file


@dataclass
class Submission:
    """A job in SLURM's queue."""

    job: SweepJob
    id: str
    log: str
    record_folder: Path
    """Where the job writes its outcome: `job.folder`, unless an earlier command has submitted it."""
    ended_at: float | None = None

    def save(self) -> None:
        """Record the SLURM id, with which a repeated command finds the job again."""
        write_json(self.job.folder / SUBMISSION, {"id": self.id, "log": self.log})

    def update(self, state: str) -> bool:
        """Take its state from `squeue`, and return whether it has ended. If so, `job` has an outcome afterwards."""
        if state not in FINAL_STATES:
            self.ended_at = None
            return False
        self.ended_at = self.ended_at or time.monotonic()
        if outcome := Outcome.read(self.record_folder):
            if self.record_folder != self.job.folder:
                outcome.write(self.job.folder)
        elif state in ("COMPLETED", GONE) and time.monotonic() - self.ended_at < FILE_DELAY_SECONDS:
            return False
        else:
            advice = ADVICE.get(state, "")
            self.job.fail(f"SLURM job {self.id} ended as {state}, with no record.{advice} Log: {self.log}")
        return True


def queue_states() -> dict[str, str]:
    """Return the state of each of this user's SLURM jobs, by its id."""
    options = ["--noheader", "--all", "--array", "--states=all", f"--user={os.getuid()}", "--format=%i %T"]
    # The user's SQUEUE_* variables could filter jobs out.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        done = subprocess.run(["squeue", *options], capture_output=True, text=True, env=environment, timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UserError(f"squeue gave no answer ({describe(error)}).") from None
    if done.returncode:
        raise UserError(f"squeue gave no answer ({done.stderr.strip()}).")
    return dict(line.split() for line in done.stdout.splitlines())


def find_queued(jobs: Sequence[SweepJob]) -> list[Submission]:
    """Return what earlier commands have submitted for the cells of these jobs, and has yet to end."""
    states = queue_states()
    wanted = {identity(job.cell.config): job for job in jobs}
    all_runs = jobs[0].folder.parent.parent  # <output_dir>/_runs
    found = {}
    for manifest in sorted(all_runs.glob(f"*/{MANIFEST}")):
        for key, expected in expected_cells(manifest.parent):
            if key not in wanted:
                continue
            with suppress(OSError, ValueError, KeyError):
                saved = read_json(expected.path / SUBMISSION)
                if states.get(saved["id"], GONE) not in FINAL_STATES:
                    found[key] = Submission(wanted[key], saved["id"], saved["log"], expected.path)
    return list(found.values())


def wait_for(submissions: list[Submission]) -> None:
    """Wait until all have ended, and take each off the list as it does.

    SLURM's state decides, not the job's record: a pre-empted job may record a failure, and then run again.
    """
    with stage("Waiting for SLURM") as waiting:
        while submissions:
            time.sleep(min(max(SHORTEST_PAUSE, (time.monotonic() - waiting.started) / 30), LONGEST_PAUSE))
            try:
                states = queue_states()
            except UserError as error:  # a busy or restarting controller has not lost the jobs
                warn(f"{error} Still waiting.")
                continue
            for submission in list(submissions):
                if submission.update(states.get(submission.id, GONE)):
                    submissions.remove(submission)
                    submission.job.report_status()
            counts = Counter(states.get(submission.id, GONE).lower() for submission in submissions)
            tally = "SLURM: " + ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))
            if counts and tally != waiting.title:
                say(tally, "dim")
                waiting.title = tally


def cancel(submissions: Sequence[Submission]) -> None:
    """Cancel the jobs, the last first, since cancelling one releases those that wait for it."""
    if submissions:
        say(f"Cancelling {len(submissions)} SLURM jobs.")
        subprocess.run(["scancel", *(submission.id for submission in reversed(submissions))], check=False)
