"""`hydra/launcher=slurm`: submits a SLURM job for each cell, through submitit.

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

from benchmark.errors import require
from benchmark.progress import say, warn
from benchmark.runtime.device import ASKED_GPUS
from benchmark.storage.files import digest
from benchmark.storage.hub import is_refused
from benchmark.sweep.downloads import download_all
from benchmark.sweep.job import SweepJob
from benchmark.sweep.slurm_queue import PROGRAMS, Submission, cancel, find_queued, wait_for

LARGEST_ARRAY = 1000  # within SLURM's default MaxArraySize
SBATCH_NAMES = {"name": "job_name", "timeout_min": "time", "tasks_per_node": "ntasks_per_node"}


class Slurm:
    """Submits jobs to SLURM, and waits for them.

    Args:
        settings: The `hydra.launcher` of each job of the sweep, by the job's number.
    """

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

    def run(self, jobs: Sequence[SweepJob]) -> None:
        """Submit the jobs that are not in the queue already, and wait for all. Ctrl-C cancels them."""
        queued = find_queued(jobs)
        if queued:
            say(f"{len(queued)} cells are still in the queue from an earlier command, and are not submitted again.")
        numbers = {submission.job.number for submission in queued}
        try:
            new = download_or_fail([job for job in jobs if job.number not in numbers])
            # The first job of a model and dataset trains the model. The others wait in the queue, holding no GPU.
            first, later = [], []
            subjects = {submission.job.subject_key for submission in queued}
            for job in new:
                if job.subject_key in subjects:
                    later.append(job)
                else:
                    first.append(job)
                    subjects.add(job.subject_key)
            self._submit(first, queued)
            self._submit(later, queued)
            wait_for(queued)
        except KeyboardInterrupt:
            cancel(queued)
            raise

    def _submit(self, jobs: Sequence[SweepJob], queued: list[Submission]) -> None:
        """Submit jobs, and add them to `queued`. Each waits for the first one there that has its model and dataset."""
        first_ids = {submission.job.subject_key: submission.id for submission in reversed(queued)}
        arrays: dict[tuple[str, str | None], list[SweepJob]] = defaultdict(list)
        for job in jobs:
            arrays[digest(self.settings[job.number]), first_ids.get(job.subject_key)].append(job)
        for (_, after), array in arrays.items():
            for start in range(0, len(array), LARGEST_ARRAY):
                queued.extend(self._submit_array(array[start : start + LARGEST_ARRAY], after))

    def _submit_array(self, jobs: Sequence[SweepJob], after: str | None) -> Iterator[Submission]:
        """Submit jobs with equal settings as one array, which starts once the SLURM job `after` has ended."""
        settings = self.settings[jobs[0].number]
        folder = jobs[0].folder.parent / Path(settings["submitit_folder"]).expanduser()
        # -P: a benchmark.py in the working directory must not shadow the package.
        python = f"{shlex.quote(sys.executable)} -P"
        executor = submitit.SlurmExecutor(folder, settings["max_num_timeout"], python=python)
        executor.update_parameters(**sbatch_parameters(settings), dependency=after and f"afterany:{after}")
        try:
            submitted = executor.map_array(_Requeueable(), jobs)
        except (FailedJobError, FailedSubmissionError) as error:
            for job in jobs:
                job.fail(f"SLURM refused the job: {' '.join(str(error).split())}")
                job.report_status()
            return
        for job, slurm_job in zip(jobs, submitted, strict=True):
            submission = Submission(job, slurm_job.job_id, str(slurm_job.paths.stdout), job.folder)
            yield submission  # at once, so that Ctrl-C cancels it
            with suppress(OSError):  # a repeated command then submits the cell again, which waits for this job
                submission.save()
        waits = f", after job {after}" if after else ""
        say(f"Submitted job {submitted[0].job_id.partition('_')[0]} with {len(jobs)} cells{waits}. Logs: {folder}")


def download_or_fail(jobs: list[SweepJob]) -> list[SweepJob]:
    """Download for the jobs, since nodes may have no network. Fail those that the hub refuses, and return the rest."""
    errors = download_all([job.cell for job in jobs])
    for message in dict.fromkeys(str(error) for error in errors if error and not is_refused(error)):
        warn(f"{message} Submitting anyway, since the compute nodes may reach what this one cannot.")
    ready = []
    for job, error in zip(jobs, errors, strict=True):
        if is_refused(error):
            job.fail(str(error))
            job.report_status()
        else:
            ready.append(job)
    return ready


def sbatch_parameters(settings: dict[str, Any]) -> dict[str, Any]:
    """Turn one job's `hydra.launcher` into the parameters of submitit's executor."""
    parameters = {SBATCH_NAMES.get(key, key): value for key, value in settings.items() if value is not None}
    for key in ("submitit_folder", "max_num_timeout"):
        del parameters[key]
    # sbatch refuses a second way of asking for the same thing, so a site's way wins over the model's.
    memory = parameters.pop("mem_gb", None)
    if memory and not parameters.keys() & {"mem_per_cpu", "mem_per_gpu"}:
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
    """Lets submitit requeue a job. It simply starts again: the cache has its finished stages and its checkpoint."""

    def __call__(self, job: SweepJob) -> None:
        job.run()
