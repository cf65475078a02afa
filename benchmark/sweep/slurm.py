"""`hydra/launcher=slurm`: submits a SLURM job for each cell, through submitit.

Hydra's own plugin gives all cells one model's resources, and stops waiting at the first job that is killed.
"""

import os
import shlex
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from benchmark.errors import require
from benchmark.progress import say, warn
from benchmark.runner import Job
from benchmark.runtime.device import ASKED_GPUS
from benchmark.storage.files import digest
from benchmark.storage.hub import is_refused
from benchmark.sweep.downloads import download_all
from benchmark.sweep.estimate import CellPlan, fit_request, plan_cells
from benchmark.sweep.job import SweepJob
from benchmark.sweep.slurm_queue import PROGRAMS, Submission, cancel, find_queued, wait_for
from benchmark.tasks.classification.task import ClassificationTask

LARGEST_ARRAY = 1000  # within SLURM's default MaxArraySize
SBATCH_NAMES = {"name": "job_name", "timeout_min": "time", "tasks_per_node": "ntasks_per_node"}


class Slurm:
    """Submits jobs to SLURM, and waits for them.

    Args:
        cells: The overrides of each cell of the sweep.
        settings_of: Returns a cell's `hydra.launcher`. Keywords replace those `resources` that the user has not set.
    """

    def __init__(self, cells: Sequence[list[str]], settings_of: Callable[..., dict[str, Any]]) -> None:
        self.settings_of = settings_of
        require(
            all(job["nodes"] == job["tasks_per_node"] == 1 for job in map(settings_of, cells)),
            "A cell is one process: hydra.launcher.nodes and hydra.launcher.tasks_per_node must be 1.",
        )

    def check(self) -> None:
        for program in PROGRAMS:
            require(
                shutil.which(program),
                f"hydra/launcher=slurm needs {program}, which is not on the PATH. Run this on the cluster's login "
                "node, or use hydra/launcher=joblib.",
            )

    def plan(self, jobs: Sequence[SweepJob]) -> list[CellPlan]:
        """Return the plan of each job, with a request if it has work to do."""
        plans = plan_cells(job.cell for job in jobs)
        for job, plan in zip(jobs, plans, strict=True):
            if plan.work:
                fit_request(plan, partial(self.settings_of, job.overrides))
        return plans

    def first_script(self, jobs: Sequence[SweepJob], plans: Sequence[CellPlan]) -> str:
        """Return the first script that `run` would hand to sbatch."""
        array = next(_arrays(plans))
        return _Executor.of(jobs[array[0]], plans[array[0]], after=[]).script(len(array))

    def run(self, jobs: Sequence[SweepJob]) -> None:
        """Submit the jobs that are not in the queue already, and wait for all. Ctrl-C cancels them."""
        queued = find_queued(jobs)
        if queued:
            say(f"{len(queued)} cells are still in the queue from an earlier command, and are not submitted again.")
        ids = {place: submission.id for place, submission in enumerate(queued)}
        numbers = {submission.job.number for submission in queued}
        try:
            new = download_or_fail([job for job in jobs if job.number not in numbers])
            jobs = [*(submission.job for submission in queued), *new]
            plans = self.plan(jobs)
            for place, plan in enumerate(plans):
                if place in ids:
                    plan.launcher = None
                elif not plan.launcher:  # it has finished meanwhile, or only the download shows that it is skipped
                    jobs[place].run()
            for array in _arrays(plans):
                first = plans[array[0]]
                after = [ids[place] for place in sorted(first.after) if place in ids]
                submissions = _submit([jobs[place] for place in array], first, after)
                queued += submissions  # at once, so that Ctrl-C cancels them
                for place, submission in zip(array, submissions, strict=False):
                    ids[place] = submission.id
                    with suppress(OSError):  # a repeated command then submits the cell again, which waits for this job
                        submission.save()
            wait_for(queued)
        except KeyboardInterrupt:
            cancel(queued)
            raise


def _arrays(plans: Sequence[CellPlan]) -> Iterator[list[int]]:
    """Yield the places of the plans that form each job array. An array comes after all that it waits for.

    A job whose shared work, such as tuning, falls to another waits for that one in the queue, and so holds no GPU.
    """
    arrays = defaultdict(list)
    for place, plan in enumerate(plans):
        if plan.launcher:
            arrays[digest([plan.launcher, sorted(plan.after)])].append(place)
    for array in arrays.values():
        for start in range(0, len(array), LARGEST_ARRAY):
            yield array[start : start + LARGEST_ARRAY]


def _submit(jobs: Sequence[SweepJob], plan: CellPlan, after: list[str]) -> list[Submission]:
    """Submit jobs with this plan's request as one array, which starts once the SLURM jobs `after` have ended."""
    executor = _Executor.of(jobs[0], plan, after)
    try:
        submitted = executor.map_array(_Requeueable(), jobs, [plan.has_given_up_gpu] * len(jobs))
    except (FailedJobError, FailedSubmissionError) as error:
        advice = " If every job here must have a GPU, set resources.gpus=1." if plan.has_given_up_gpu else ""
        for job in jobs:
            job.fail(f"SLURM refused the job: {' '.join(str(error).split())}{advice}")
            job.report_status()
        return []
    submissions = [
        Submission(job, slurm_job.job_id, str(slurm_job.paths.stdout), job.folder)
        for job, slurm_job in zip(jobs, submitted, strict=True)
    ]
    waits = f", after job {' and '.join(after)}" if after else ""
    say(f"Submitted job {submitted[0].job_id.partition('_')[0]} with {len(jobs)} cells{waits}. Logs: {executor.folder}")
    return submissions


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


class _Executor(submitit.SlurmExecutor):
    """submitit's executor, which can also show its script, and on a machine without SLURM."""

    @classmethod
    def of(cls, job: SweepJob, plan: CellPlan, after: list[str]) -> Self:
        """Return the executor for jobs with this plan's request, which wait for the SLURM jobs `after`."""
        assert plan.launcher
        folder = job.folder.parent / Path(plan.launcher["submitit_folder"]).expanduser()
        # -P: a benchmark.py in the working directory must not shadow the package.
        executor = cls(folder, plan.launcher["max_num_timeout"], python=f"{shlex.quote(sys.executable)} -P")
        dependency = ":".join(["afterany", *after]) if after else None
        executor.update_parameters(**sbatch_parameters(plan.launcher), dependency=dependency)
        return executor

    @classmethod
    def name(cls) -> str:
        return "slurm"

    @classmethod
    def affinity(cls) -> int:
        return 2

    def script(self, jobs: int) -> str:
        """Return the script for an array of so many jobs."""
        self.parameters |= {"map_count": jobs} if jobs > 1 else {}
        return self._make_submission_file_text(self._submitit_command_str, "")


class _Requeueable(submitit.helpers.Checkpointable):
    """Lets submitit requeue a job. It simply starts again: the cache has its finished stages and its checkpoint."""

    def __call__(self, job: SweepJob, has_given_up_gpu: bool) -> None:
        if (
            has_given_up_gpu
            and isinstance(task := Job(job.cell).task, ClassificationTask)
            and not task.has_activations()
        ):
            job.fail("It has no GPU, since it expected cached activations, and the job that was to read them has not.")
        else:
            job.run()
