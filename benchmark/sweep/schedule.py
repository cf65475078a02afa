"""The cells of one command. Those of a grid are known at once, and those of a search as its sweeper draws them."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from hydra.utils import get_class

from benchmark.config.arguments import Command, is_hydras
from benchmark.config.composer import Composer
from benchmark.errors import require
from benchmark.results.record import RUNS
from benchmark.results.runs import identity, write_manifest
from benchmark.runner import Cell
from benchmark.storage.files import digest
from benchmark.sweep.assignment import Assignment
from benchmark.sweep.main_function import Launcher, Main
from benchmark.sweep.search import Search


class Schedule:
    """Making one shows every mistake in the settings, and writes nothing."""

    def __init__(self, composer: Composer, command: Command) -> None:
        self.composer, self.command = composer, command
        self.search = Search.of(composer, command)
        self.overrides = self.search.overrides if self.search else composer.sweep_overrides(command)
        known = composer.samples(self.overrides) if self.search else composer.grid(self.overrides)
        self.is_sweep = bool(self.search) or command.multirun or len(known) > 1
        self.first = known[0]
        self.known = [[line for line in overrides if not is_hydras(line)] for overrides in known]
        self.assignments: list[Assignment] = []
        self.launched: list[list[str]] = []
        self._cells: dict[frozenset[str], tuple[Cell, dict[str, Any]]] = {}
        self.cells = [self._composed(overrides)[0] for overrides in self.known]
        self.launcher()

        self.output_dir = Path(self.cells[0].config["output_dir"]).expanduser().absolute()
        folder = self.output_dir / RUNS / f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
        shared = [line for line in self.known[0] if all(line in overrides for overrides in self.known)]
        total = self.search.trials if self.search else len(known)
        self.main = Main(composer, folder, total, shared, self._wandb_group() if self.is_sweep else None)

    def expect(self, batch: Sequence[Sequence[str]], first_number: int) -> list[Assignment]:
        """Enter jobs in the manifest under their numbers, and return their assignments."""
        place, jobs = slice(first_number, first_number + len(batch)), [list(overrides) for overrides in batch]
        if self.launched[place] != jobs:
            self.assignments[place] = [
                self.main.assign(self._composed(overrides)[0], overrides, number)
                for number, overrides in enumerate(jobs, first_number)
            ]
            self.launched[place] = jobs
            folder = self.main.folder
            expected = [job.cell.result(folder, "missing", provenance={"swept": job.swept}) for job in self.assignments]
            write_manifest(folder, [[*self.command.naming, *overrides] for overrides in self.launched], expected)
        return self.assignments[place]

    def launcher(self) -> Launcher | None:
        """Return our launcher for the cells so far, or None if the user has chosen one of Hydra's."""
        settings = [dict(self._composed(overrides)[1]) for overrides in self.launched or self.known]
        targets = [launcher.pop("_target_") for launcher in settings]
        require(len(set(targets)) == 1, "Choose one hydra/launcher for a sweep.")
        return get_class(targets[0])(settings) if targets[0].startswith("benchmark.") else None

    def _composed(self, overrides: Sequence[str]) -> tuple[Cell, dict[str, Any]]:
        """Return a job's cell, and its `hydra.launcher`."""
        if (key := frozenset(overrides)) not in self._cells:
            whole = [*overrides, *filter(is_hydras, self.first)]
            cell = self.composer.cell(whole)
            if self.search:
                self.search.check(cell)
            self._cells[key] = cell, self.composer.launcher(whole)
        return self._cells[key]

    def _wandb_group(self) -> str:
        """Name the group after the cells, not the time, so that a repeated command adds to the same group."""
        name = self.composer.compose(self.first).hydra.runtime.choices.experiment
        cells = digest(sorted(identity(cell.config) for cell in self.cells))
        return f"{name or ('search' if self.search else 'sweep')}-{cells[:6]}"
