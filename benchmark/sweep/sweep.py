"""The cells of one command: built and checked before any runs, then numbered as jobs and listed in a manifest."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.hydra_config import HydraConfig
from hydra.utils import get_class
from omegaconf import DictConfig, OmegaConf

from benchmark.choices import AXES
from benchmark.config.arguments import Command, as_typed, configures_hydra, key_of, shared_overrides
from benchmark.config.checks import explaining_omegaconf_errors, objectives
from benchmark.config.composer import Composer, ResolvedConfig, open_keys
from benchmark.errors import require
from benchmark.results.record import RUNS, Result
from benchmark.results.runs import identity, write_manifest
from benchmark.runner import Cell
from benchmark.storage.files import digest, flatten
from benchmark.sweep.job import JobLauncher, Objective, SweepJob, launch_unfinished
from benchmark.sweep.search import find_search

# A method's settings that its variant does not spell out. Of a path, it has only the last part.
NOT_IN_VARIANT = ("method.controls", "method.extras", "method.path")


class _BuiltCell(NamedTuple):
    source: ResolvedConfig
    cell: Cell


class Sweep:
    """The cells of one command, each built once. A single run is a sweep of one cell.

    Making a `Sweep` shows every mistake in the settings, and writes nothing. A grid's cells are all known then. Of a
    search, only samples are, and its trials are built as the sweeper draws them.

    Attributes:
        overrides: What Hydra is started with. They may list several values.
        cell_overrides: The overrides of each cell that is known at the start, without those of Hydra itself.
        cells: The cells of `cell_overrides`.
        jobs: The jobs that have been scheduled so far, by number.
        folder: Where the manifest and the jobs' records go.
    """

    def __init__(self, composer: Composer, command: Command) -> None:
        self.composer = composer
        self.command = command
        self.search = find_search(composer, command)
        self.overrides = self.search.overrides if self.search else composer.sweep_overrides(command)
        expanded = self.search.samples if self.search else composer.with_fit_seeds(composer.grid(self.overrides))
        self.is_multirun = bool(self.search) or command.multirun or len(expanded) > 1
        self.total = self.search.trials if self.search else len(expanded)

        self._hydra_overrides = list(filter(configures_hydra, expanded[0]))
        self.cell_overrides = [[line for line in cell if not configures_hydra(line)] for cell in expanded]
        self.shared_overrides = shared_overrides(self.cell_overrides)
        self._built: dict[frozenset[str], _BuiltCell] = {}
        self.cells = [self._build(overrides).cell for overrides in self.cell_overrides]
        self.jobs: list[SweepJob] = []

        self.output_dir = Path(self.cells[0].config["output_dir"]).expanduser().absolute()
        self.folder = self.output_dir / RUNS / f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
        self._wandb_group = self._name_wandb_group() if self.is_multirun else None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out all cells. Hydra's own launchers send `run_job` to each job, which builds its cell there."""
        return vars(self) | {"search": None, "cell_overrides": [], "cells": [], "jobs": [], "_built": {}}

    @property
    def hydra_settings(self) -> DictConfig:
        """The `hydra` section of the first cell's config."""
        return self.composer.compose([*self.cell_overrides[0], *self._hydra_overrides]).hydra

    def objective(self, results: Sequence[Result]) -> str | None:
        """Return the first metric of `objective` on which these results can be ranked, if any."""
        for name, definition in objectives(self.cells[0].config).items():
            values = (result.metrics[name].value for result in results if name in result.metrics)
            if definition.is_contested and not definition.of_model and any(value is not None for value in values):
                return name
        return None

    def jobs_of(self, batch: Sequence[Sequence[str]], first_number: int = 0) -> list[SweepJob]:
        """Return a job for each list of overrides in `batch`, numbered from `first_number`."""
        return [self._job(self._build(own).cell, list(own), number) for number, own in enumerate(batch, first_number)]

    def schedule(self, batch: Sequence[Sequence[str]], first_number: int) -> list[SweepJob]:
        """Return `jobs_of` a batch, and list them as expected."""
        numbers = slice(first_number, first_number + len(batch))
        if [job.overrides for job in self.jobs[numbers]] != [list(overrides) for overrides in batch]:
            self.jobs[numbers] = self.jobs_of(batch, first_number)
            self._write_manifest()
        return self.jobs[numbers]

    def run_job(self, config: DictConfig) -> Objective:
        """Run the config that Hydra gives to a job, and return its objective. This is Hydra's task function."""
        job = self._job_for(config)
        launcher = None if self.is_multirun else self.own_launcher()  # Hydra itself uses none for a single run
        if launcher:
            launch_unfinished(launcher, [job])
        else:
            job.run()
        return job.objective()

    def own_launcher(self) -> JobLauncher | None:
        """Return our joblib or SLURM launcher for the jobs so far, or None if the user has chosen one of Hydra's."""
        cells = [job.overrides for job in self.jobs] or self.cell_overrides
        targets = {self.composer.read([*overrides, *self._hydra_overrides], _launcher_target) for overrides in cells}
        require(len(targets) == 1, "Choose one hydra/launcher for a sweep.")
        target = targets.pop()
        return get_class(target)(cells, self._launcher_settings) if target.startswith("benchmark.") else None

    def _launcher_settings(self, overrides: Sequence[str], **resources: int) -> dict[str, Any]:
        """Return a cell's `hydra.launcher`, with these `resources` in place of any that the user has not set."""
        overrides = [*overrides, *self._hydra_overrides]
        unset = self.composer.read(overrides, open_keys, "resources") if resources else ()
        changes = [f"resources.{key}={value}" for key, value in resources.items() if key in unset]
        return dict(self.composer.read([*overrides, *changes], launcher_settings))

    def _job_for(self, config: DictConfig) -> SweepJob:
        """Return the scheduled job with the running job's number, provided that it was built from this config.

        A callback, a launcher or `hydra.job.env_set` may have changed the config since. What runs must be what Hydra
        records, so such a config gets a new cell, which replaces the scheduled one.
        """
        hydra = HydraConfig.get()
        number = hydra.job.num if self.is_multirun else 0
        resolved = self.composer.resolve(config, hydra)
        if number >= len(self.jobs):  # in the process to which one of Hydra's launchers has sent this job
            return self._job(self._checked_cell(resolved), list(hydra.overrides.task), number)
        overrides = self.jobs[number].overrides
        if resolved != self._build(overrides).source:
            self.jobs[number] = self._job(self._checked_cell(resolved), overrides, number)
            self._write_manifest()
        return self.jobs[number]

    def _build(self, overrides: Sequence[str]) -> _BuiltCell:
        key = frozenset(overrides)
        if key not in self._built:
            resolved = self.composer.resolved([*overrides, *self._hydra_overrides])
            self._built[key] = _BuiltCell(resolved, self._checked_cell(resolved))
        return self._built[key]

    def _checked_cell(self, resolved: ResolvedConfig) -> Cell:
        cell = self.composer.build_cell(resolved)
        if self.search:
            self.search.refuse_test_rows(cell)
        return cell

    def _job(self, cell: Cell, overrides: list[str], number: int) -> SweepJob:
        """Give a cell its number, its title and the sweep's W&B group."""
        wandb = cell.config["wandb"] | {"group": cell.config["wandb"]["group"] or self._wandb_group}
        cell = replace(cell, config=cell.config | {"wandb": wandb})
        # A cell's own title names its method, variant, model, dataset and seed.
        own = [line for line in overrides if line not in self.shared_overrides and key_of(line) not in (*AXES, "seed")]
        title = ", ".join([cell.result(self.folder, "ok").title, *own])
        settings = flatten(cell.config)
        keys = [key for key in map(key_of, own) if key in NOT_IN_VARIANT or not key.startswith("method.")]
        swept = {key: settings[key] for key in keys if key in settings}
        return SweepJob(cell, overrides, self.folder / str(number), number, self.total, title, swept)

    def _write_manifest(self) -> None:
        """List the jobs, so that a report can name those that never end."""
        overrides = [[*self.command.config_name_flag, *job.overrides] for job in self.jobs]
        expected = [job.cell.result(self.folder, "missing", provenance={"swept": job.swept}) for job in self.jobs]
        flags = [f"--config-dir={folder}" for folder in self.command.config_dirs]
        write_manifest(self.folder, overrides, expected, [[*flags, *map(as_typed, cell)] for cell in overrides])

    def _name_wandb_group(self) -> str:
        """Name the group after the cells, not the time, so that a repeated command adds to the same group."""
        name = self.hydra_settings.runtime.choices.experiment or ("search" if self.search else "sweep")
        return f"{name}-{digest(sorted(identity(cell.config) for cell in self.cells))[:6]}"


def launcher_settings(config: DictConfig) -> dict[str, Any]:
    """Return `hydra.launcher` without its `_target_`, as plain values that are resolved for this config's cell."""
    with explaining_omegaconf_errors():
        plain: Any = OmegaConf.to_container(config.hydra.launcher, resolve=True, throw_on_missing=True)
    return {key: value for key, value in plain.items() if key != "_target_"}


def _launcher_target(config: DictConfig) -> str:
    return str(config.hydra.launcher._target_)
