"""`hydra/launcher=joblib`: cells side by side on this machine.

Each worker is a pool of its own. In a shared pool, as in Hydra's joblib plugin, one process that is killed for its
memory takes all the others with it.
"""

import os
import signal
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from joblib import cpu_count
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from benchmark.errors import describe, require
from benchmark.progress import say
from benchmark.runtime.cards import OWN_CARD, has_driver
from benchmark.runtime.workers import end_with
from benchmark.sweep.assignment import Assignment, subjects_first

LOG = "log.txt"
THREAD_SETTINGS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class Cores:
    def __init__(self, settings: Sequence[dict[str, Any]]) -> None:
        wanted = settings[0]["n_jobs"]
        require(
            isinstance(wanted, int) and wanted,
            f"hydra.launcher.n_jobs is a number of workers, or -1 for one on each card or core; not {wanted}.",
        )
        self.wanted, self.cells = wanted, len(settings)
        self._divide(cpu_count())

    def _divide(self, places: int) -> None:
        self.workers = self.wanted if self.wanted > 0 else max(1, places + 1 + self.wanted)
        # Not by the number of cells left: a repeated command must round as the first one did.
        self.threads = max(1, cpu_count() // min(self.workers, self.cells))

    def run(self, assignments: Sequence[Assignment]) -> None:
        waiting, cards = deque(subjects_first(assignments)), _cards_for(assignments)
        self._divide(cards or cpu_count())
        count = min(self.workers, len(waiting))
        # A lone worker keeps all cards, for a model that needs them.
        places = [number % cards if cards and count > 1 else None for number in range(count)]
        card_of = {self._worker(card): card for card in places}
        idle = list(card_of)
        busy: dict[Future[None], tuple[ProcessPoolExecutor, Assignment]] = {}
        say(f"Running {len(waiting)} cells, {len(idle)} at a time. Logs: {assignments[0].folder.parent / '*' / LOG}")
        try:
            while waiting or busy:
                while waiting and idle:
                    worker, assignment = idle.pop(), waiting.popleft()
                    busy[worker.submit(_run_logged, assignment)] = worker, assignment
                for future in wait(busy, return_when=FIRST_COMPLETED).done:
                    worker, assignment = busy.pop(future)
                    if error := future.exception():
                        worker.shutdown(kill_workers=True)
                        card = card_of.pop(worker)
                        card_of[worker := self._worker(card)] = card
                        assignment.fail(_explain(error, assignment))
                    assignment.announce()
                    idle.append(worker)
        finally:
            for worker, _ in busy.values():
                worker.shutdown(kill_workers=True)
            for worker in idle:
                worker.shutdown()

    def _worker(self, card: int | None = None) -> ProcessPoolExecutor:
        threads = os.environ.get(THREAD_SETTINGS[0], str(self.threads))
        environment = {name: os.environ.get(name, threads) for name in THREAD_SETTINGS}
        environment["TTY_COMPATIBLE"] = "0"  # progress goes to a file
        environment |= {} if card is None else {OWN_CARD: str(card)}
        return ProcessPoolExecutor(1, initializer=_serve_only, initargs=(os.getpid(),), env=environment)


def _cards_for(assignments: Sequence[Assignment]) -> int:
    """Count the cards to deal out, unless the cells name their device."""
    if not any(assignment.cell.config["device"] in ("auto", "cuda") for assignment in assignments) or not has_driver():
        return 0
    import torch

    return torch.cuda.device_count()


def _explain(error: BaseException, assignment: Assignment) -> str:
    if not isinstance(error, BrokenProcessPool):
        return describe(error)
    return (
        "Its process was killed, most often for lack of memory: lower hydra.launcher.n_jobs. "
        f"Log: {assignment.folder / LOG}"
    )


def _serve_only(parent: int) -> None:
    """Leave Ctrl-C to the command, and do not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with(parent)


def _run_logged(assignment: Assignment) -> None:
    assignment.folder.mkdir(parents=True, exist_ok=True)
    with (assignment.folder / LOG).open("ab") as log:
        for stream in (1, 2):  # the descriptors, since libraries keep the streams that they first met
            os.dup2(log.fileno(), stream)
    assignment.run()
