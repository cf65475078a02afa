"""Hydra's task function: it runs the config that it is given, and returns the objective."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from benchmark.choices import AXES
from benchmark.config.arguments import key_of, other_swept
from benchmark.config.composer import Composer
from benchmark.runner import Cell
from benchmark.storage.files import flatten
from benchmark.storage.hub import asking_once
from benchmark.sweep.assignment import Assignment

NOT_IN_VARIANT = ("method.controls", "method.extras", "method.path")  # of a path, a variant has only the last part


class Launcher(Protocol):
    """Runs cells in other processes. Its constructor takes each cell's `hydra.launcher`, and checks them."""

    def run(self, assignments: Sequence[Assignment]) -> None: ...


@dataclass(frozen=True)
class Main:
    """Its fields say only where a job is recorded and what it is called. What runs is decided by the config alone."""

    composer: Composer
    folder: Path
    total: int
    shared: list[str]
    """The overrides that all jobs have. The others go into a job's title."""
    wandb_group: str | None
    launcher: Launcher | None = None
    """Takes the cell of a single run elsewhere, which Hydra does only for a sweep."""

    def __call__(self, config: DictConfig) -> float | list[float] | None:
        hydra = HydraConfig.get()
        cell = self.composer.cell_of(config, hydra.runtime.choices["method"])
        assignment = self.assign(
            cell, list(hydra.overrides.task), hydra.job.num if hydra.mode == RunMode.MULTIRUN else 0
        )
        if self.launcher:
            run_elsewhere(self.launcher, [assignment])
        else:
            assignment.run()
        return assignment.objective()

    def assign(self, cell: Cell, overrides: list[str], number: int) -> Assignment:
        wandb = cell.config["wandb"] | {"group": cell.config["wandb"]["group"] or self.wandb_group}
        cell = replace(cell, config=cell.config | {"wandb": wandb})
        others, flat = other_swept(overrides, [self.shared], (*AXES, "seed")), flatten(cell.config)
        keys = [key for key in map(key_of, others) if key in NOT_IN_VARIANT or not key.startswith("method.")]
        swept = {key: flat[key] for key in keys if key in flat}
        title = ", ".join([cell.result(self.folder, "ok").title, *others])
        return Assignment(cell, self.folder / str(number), number, self.total, title, swept)


def run_elsewhere(launcher: Launcher, assignments: Sequence[Assignment]) -> None:
    """Hand the cells to a launcher. One that has finished, or cannot apply, is not worth a worker or a job."""
    work = []
    with asking_once():
        for assignment in assignments:
            if assignment.needs_work():
                work.append(assignment)
            else:
                assignment.run()
    if work:
        launcher.run(work)
