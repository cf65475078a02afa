"""`hydra/launcher=joblib`: runs jobs side by side on this machine.

Each worker is a pool of its own. In a shared pool, as in Hydra's joblib plugin, one process that is killed for its
memory takes all the others with it.
"""

import os
import signal
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from joblib import cpu_count
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from benchmark.errors import describe, require
from benchmark.progress import say, stage
from benchmark.runtime.device import OWN_GPU, has_driver
from benchmark.runtime.workers import end_with
from benchmark.sweep.job import SweepJob

LOG = "log.txt"
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class LocalWorkers:
    """Worker processes that share this machine's cores, and take its GPUs in turn.

    Args:
        cells: The overrides of each cell of the sweep.
        settings_of: Returns a cell's `hydra.launcher`, whose `n_jobs` is read as joblib reads it.
    """

    def __init__(self, cells: Sequence[list[str]], settings_of: Callable[..., dict[str, Any]]) -> None:
        self.n_jobs = settings_of(cells[0])["n_jobs"]
        self.sweep_size = len(cells)

    def check(self) -> None:
        require(
            isinstance(self.n_jobs, int) and self.n_jobs,
            f"hydra.launcher.n_jobs is a number of workers, or -1 for one on each GPU or core; not {self.n_jobs}.",
        )

    def workers_and_threads(self, gpus: int) -> tuple[int, int]:
        """Return the number of workers on a machine with this many GPUs, and the threads of each."""
        workers = self.n_jobs if self.n_jobs > 0 else max(1, (gpus or cpu_count()) + 1 + self.n_jobs)
        # By the whole sweep, not the jobs that are left: threads change the rounding, and a repeat must round alike.
        return workers, max(1, cpu_count() // min(workers, self.sweep_size))

    def run(self, jobs: Sequence[SweepJob]) -> None:
        """Run the jobs. A worker that dies costs only its own job, and is replaced."""
        waiting = deque(_interleave_subjects(jobs))
        gpus = _count_gpus(jobs)
        workers, threads = self.workers_and_threads(gpus)
        workers = min(workers, len(waiting))
        # A lone worker keeps all GPUs, for a model that needs them.
        own_gpus = [number % gpus if gpus and workers > 1 else None for number in range(workers)]
        gpu_of = {_start_worker(threads, gpu): gpu for gpu in own_gpus}
        idle = list(gpu_of)
        busy: dict[Future[None], tuple[ProcessPoolExecutor, SweepJob]] = {}
        say(f"Running {len(waiting)} cells, {workers} at a time. Logs: {jobs[0].folder.parent / '*' / LOG}")
        try:
            while waiting or busy:
                while waiting and idle:
                    worker = idle.pop()
                    job = waiting.popleft()
                    busy[worker.submit(_run_with_log, job)] = worker, job
                with stage(f"Waiting for {len(busy)} running cells, with {len(waiting)} to come"):
                    done = wait(busy, return_when=FIRST_COMPLETED).done
                for future in done:
                    worker, job = busy.pop(future)
                    if error := future.exception():
                        worker.shutdown(kill_workers=True)
                        gpu = gpu_of.pop(worker)
                        worker = _start_worker(threads, gpu)
                        gpu_of[worker] = gpu
                        job.fail(_failure_reason(error, job))
                    job.report_status()
                    idle.append(worker)
        finally:
            for worker, _ in busy.values():
                worker.shutdown(kill_workers=True)
            for worker in idle:
                worker.shutdown()


def _interleave_subjects(jobs: Sequence[SweepJob]) -> list[SweepJob]:
    """Take a job of each model and dataset in turn, so that workers train different models and do not wait for one."""
    seen: Counter[str] = Counter()

    def turn(job: SweepJob) -> int:
        seen[job.subject_key] += 1
        return seen[job.subject_key]

    return sorted(jobs, key=turn)


def _count_gpus(jobs: Sequence[SweepJob]) -> int:
    """Return the number of GPUs to share among the workers, which is 0 if every cell names its own device."""
    if not any(job.cell.config["device"] in ("auto", "cuda") for job in jobs) or not has_driver():
        return 0
    import torch

    return torch.cuda.device_count()


def _start_worker(threads: int, gpu: int | None) -> ProcessPoolExecutor:
    """Return a pool of one process. The user's own thread variables win over `threads`."""
    default = os.environ.get("OMP_NUM_THREADS", str(threads))
    environment = {name: os.environ.get(name, default) for name in THREAD_VARIABLES}
    environment["TTY_COMPATIBLE"] = "0"  # no progress bars, since the output goes to a file
    if gpu is not None:
        environment[OWN_GPU] = str(gpu)
    return ProcessPoolExecutor(1, initializer=_set_up_worker, initargs=(os.getpid(),), env=environment)


def _set_up_worker(parent: int) -> None:
    """Leave Ctrl-C to the command's process, and end when that does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with(parent)


def _run_with_log(job: SweepJob) -> None:
    job.folder.mkdir(parents=True, exist_ok=True)
    with (job.folder / LOG).open("ab") as log:
        for descriptor in (1, 2):  # not `sys.stdout`, since libraries keep the streams that they first met
            os.dup2(log.fileno(), descriptor)
    job.run()


def _failure_reason(error: BaseException, job: SweepJob) -> str:
    if not isinstance(error, BrokenProcessPool):
        return describe(error)
    return (
        f"Its process was killed, most often for lack of memory: lower hydra.launcher.n_jobs. Log: {job.folder / LOG}"
    )
