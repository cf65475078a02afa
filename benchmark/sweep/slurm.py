"""`hydra/launcher=slurm`: a job for each cell, through submitit.

Hydra's own plugin gives all cells one model's resources, and stops waiting at the first job that is killed.
"""

import os
import shlex
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from benchmark.cli.download import fetch_for
from benchmark.errors import require
from benchmark.progress import say, warn
from benchmark.runtime.cards import ASKED_GPUS
from benchmark.storage.files import digest
from benchmark.storage.hub import is_refused
from benchmark.sweep.assignment import Assignment
from benchmark.sweep.slurm_jobs import SlurmJob, cancel, find_running, wait_for

PROGRAMS = ("sbatch", "srun", "squeue", "scancel")
LARGEST_ARRAY = 1000  # within SLURM's default MaxArraySize
SBATCH_NAMES = {"name": "job_name", "timeout_min": "time", "tasks_per_node": "ntasks_per_node"}


class Slurm:
    def __init__(self, settings: Sequence[dict[str, Any]]) -> None:
        for program in PROGRAMS:
            require(
                shutil.which(program),
                f"hydra/launcher=slurm needs {program}, which is not on the PATH. Run this on the cluster's login "
                "node, or use hydra/launcher=joblib.",
            )
        require(
            all(job["nodes"] == job["tasks_per_node"] == 1 for job in settings),
            "A cell is one process: hydra.launcher.nodes and hydra.launcher.tasks_per_node must be 1.",
        )
        self.settings = settings

    def run(self, assignments: Sequence[Assignment]) -> None:
        jobs = find_running(assignments)
        if jobs:
            say(f"{len(jobs)} cells are still in the queue from an earlier command, and are not submitted again.")
        try:
            self._submit_all(assignments, jobs)
            wait_for(jobs)
        except KeyboardInterrupt:
            cancel(jobs)
            raise

    def _submit_all(self, assignments: Sequence[Assignment], jobs: list[SlurmJob]) -> None:
        """The first cell of a subject builds it. The others wait in the queue, where they hold no GPU."""
        queued = {job.assignment.number for job in jobs}
        new = [assignment for assignment in assignments if assignment.number not in queued]
        new = _downloaded(new)
        firsts = {assignment.subject: assignment for assignment in reversed([*(job.assignment for job in jobs), *new])}
        for wave in (True, False):
            builders = {job.assignment.subject: job.id for job in reversed(jobs)}
            alike: dict[tuple[str, str | None], list[Assignment]] = defaultdict(list)
            for assignment in new:
                if (assignment is firsts[assignment.subject]) == wave:
                    alike[digest(self.settings[assignment.number]), builders.get(assignment.subject)].append(assignment)
            for (_, after), group in alike.items():
                for start in range(0, len(group), LARGEST_ARRAY):
                    jobs += self._submit(group[start : start + LARGEST_ARRAY], after)

    def _submit(self, group: Sequence[Assignment], after: str | None) -> Iterator[SlurmJob]:
        settings = self.settings[group[0].number]
        folder = group[0].folder.parent / Path(settings["submitit_folder"]).expanduser()
        # -P: a benchmark.py in the working directory must not shadow the package.
        python = f"{shlex.quote(sys.executable)} -P"
        executor = submitit.SlurmExecutor(folder, settings["max_num_timeout"], python=python)
        executor.update_parameters(**sbatch_parameters(settings), dependency=after and f"afterany:{after}")
        try:
            submitted = executor.map_array(_Requeueable(), group)
        except (FailedJobError, FailedSubmissionError) as error:
            for assignment in group:
                assignment.fail(f"SLURM refused the job: {' '.join(str(error).split())}")
                assignment.announce()
            return
        for assignment, job in zip(group, submitted, strict=True):
            yield (queued := SlurmJob(assignment, job.job_id, str(job.paths.stdout), assignment.folder))
            with suppress(OSError):  # without it a repeated command submits the cell again, to wait for this job
                queued.remember()
        waits = f", after job {after}" if after else ""
        say(f"Submitted job {submitted[0].job_id.partition('_')[0]} with {len(group)} cells{waits}. Logs: {folder}")


def _downloaded(assignments: list[Assignment]) -> list[Assignment]:
    """Fetch here what the nodes may not reach. A cell whose model or data the hub refuses does not join the queue."""
    errors, ready = fetch_for([assignment.cell for assignment in assignments]), []
    for message in dict.fromkeys(str(error) for error in errors if error and not is_refused(error)):
        warn(f"{message} Submitting anyway, for nodes that reach more than this one.")
    for assignment, error in zip(assignments, errors, strict=True):
        if not is_refused(error):
            ready.append(assignment)
        else:
            assignment.fail(str(error))
            assignment.announce()
    return ready


def sbatch_parameters(settings: dict[str, Any]) -> dict[str, Any]:
    """Turn the keys of Hydra's launcher into those of submitit's executor."""
    parameters = {SBATCH_NAMES.get(key, key): value for key, value in settings.items() if value is not None}
    for key in ("submitit_folder", "max_num_timeout"):
        del parameters[key]
    # sbatch refuses a second way of asking for the same thing, so a site's way wins over the model's.
    if (memory := parameters.pop("mem_gb", None)) and not parameters.keys() & {"mem_per_cpu", "mem_per_gpu"}:
        parameters["mem"] = f"{memory}GB"
    if not parameters.get("gpus_per_node") or parameters.keys() & {"gres", "gpus_per_task"}:
        parameters.pop("gpus_per_node", None)
    if "cpus_per_gpu" in parameters:
        parameters.pop("cpus_per_task", None)
    parameters["setup"] = [
        *parameters.get("setup", ()),
        f"export {ASKED_GPUS}={settings.get('gpus_per_node') or 0}",
        f"export PYTHONPATH={shlex.quote(os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path))}",
        "export OMP_NUM_THREADS=${OMP_NUM_THREADS:-${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}}",
        "export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}",  # srun does not inherit it
    ]
    return parameters


class _Requeueable(submitit.helpers.Checkpointable):
    """Starting again is all that it takes: the cache has the finished stages and the training's checkpoint."""

    def __call__(self, assignment: Assignment) -> None:
        assignment.run()
