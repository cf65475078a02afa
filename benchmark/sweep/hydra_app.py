"""Runs a `Sweep` as a Hydra application, so that Hydra's sweepers, launchers, callbacks and records all work."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import hydra
from hydra import version
from hydra.core import utils
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus, env_override, run_job, setup_globals
from hydra.errors import HydraException
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf, open_dict

from benchmark.config.arguments import Command, key_of, quoted
from benchmark.config.composer import Composer
from benchmark.config.loader import CONFIG_PATH, VERSION_BASE
from benchmark.errors import UserError, describe, require
from benchmark.results.record import RUNS
from benchmark.runner import Job
from benchmark.runtime.contexts import replaced
from benchmark.sweep.job import NoValueError, Objective, SweepJob, launch_unfinished
from benchmark.sweep.sweep import Sweep

DEFAULT_FOLDER = f"${{output_dir}}/{RUNS}/${{now:"  # how hydra.run.dir and hydra.sweep.dir begin in conf/config.yaml
# What Optuna raises after the last trial: if all have failed, and if the last one of its grid has.
OPTUNA_FINAL_ERRORS = ("No trials are completed", "`Study.stop` is supposed")
# For each key of `resources`: that of Hydra's SLURM launcher, its default, and other keys that ask for the same thing.
SUBMITIT_KEYS = {
    "gpus": ("gpus_per_node", None, ("gres", "gpus_per_task")),
    "cpus": ("cpus_per_task", None, ("cpus_per_gpu",)),
    "memory_gb": ("mem_gb", None, ("mem_per_cpu", "mem_per_gpu")),
    "minutes": ("timeout_min", 60, ()),
}


def run_sweep(sweep: Sweep) -> None:
    """Run all jobs of a sweep. A failed cell raises nothing: the records of `sweep.jobs` say how each has ended."""
    settings = sweep.hydra_settings
    arguments = [*sweep.overrides, *_folder_overrides(settings, str(sweep.folder))]
    if not sweep.search:
        sweep.schedule(sweep.cell_overrides, 0)
    if not sweep.is_multirun:
        _run_hydra(sweep.composer, sweep.run_job, [*arguments, "hydra.mode=RUN"])
        return

    arguments += submitit_overrides(settings, sweep.overrides, [cell.config["resources"] for cell in sweep.cells])
    if settings.sweeper.get("params"):  # `sweep.overrides` has them, but for those that the command has replaced
        arguments.append("hydra.sweeper.params=null")
    arguments += ["hydra.mode=MULTIRUN", "--multirun"]
    try:
        _run_hydra(sweep.composer, sweep.run_job, arguments, SweepLauncher(sweep))
    except (ValueError, RuntimeError) as error:
        if not str(error).startswith(OPTUNA_FINAL_ERRORS):
            raise


def print_config(composer: Composer, command: Command) -> None:
    """Have Hydra answer `--cfg` or `--info`. Of a sweep, only Hydra's own settings can be shown, which cells share."""
    overrides, *other_cells = composer.samples(composer.sweep_overrides(command))
    require(
        not other_cells or "--info" in command.print_flags or "hydra" in command.print_flags,
        "--cfg shows one cell. Name one value for each setting, or use plan for a sweep.",
    )
    config = composer.compose(overrides)
    if config.hydra.runtime.choices.model:
        overrides += submitit_overrides(config.hydra, overrides, [config.resources])
    _run_hydra(composer, print, [*overrides, *command.print_flags])


def submitit_overrides(settings: DictConfig, overrides: list[str], resources: Sequence[Mapping[str, int]]) -> list[str]:
    """Return overrides with which `hydra/launcher=submitit_slurm` asks for the most that any cell needs.

    Args:
        settings: The config's `hydra` section. With another launcher, nothing is returned.
        overrides: The user's. What she asks for herself, there or in a config, is left alone.
        resources: The `resources` of each cell.
    """
    launcher = settings.launcher
    if not launcher._target_.endswith("submitit_launcher.SlurmLauncher"):
        return []
    given = set(map(key_of, overrides))
    requests = []
    for name, (key, default, alternatives) in SUBMITIT_KEYS.items():
        if f"hydra.launcher.{key}" in given or launcher[key] != default or any(launcher[own] for own in alternatives):
            continue
        most = max(needs[name] for needs in resources)
        if most:
            requests.append(f"hydra.launcher.{key}={most}")
    return requests


class SweepLauncher(Launcher):
    """Stands between any sweeper and the launcher that the user has chosen.

    It checks each batch and lists it in the manifest before it starts, and keeps a failed cell from ending a grid.
    """

    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep
        self.added = 0  # jobs for `fit_seeds`, which the sweeper does not count

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.context = hydra_context
        self.config = config
        if not self.sweep.own_launcher():
            # Through the class, since `_run_hydra` has replaced this method on the instance.
            self.plugin = Plugins.instantiate_launcher(Plugins.instance(), hydra_context, task_function, config)

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        """Run one batch of the sweeper's jobs, and return what each has returned."""
        if not self.sweep.search:
            drawn = len(job_overrides)
            job_overrides = self.sweep.composer.with_fit_seeds([list(overrides) for overrides in job_overrides])
            initial_job_idx += self.added
            self.added += len(job_overrides) - drawn
        jobs = self.sweep.schedule(job_overrides, initial_job_idx)
        if launcher := self.sweep.own_launcher():
            hydra_jobs = [self._hydra_job(job) for job in jobs]
            launch_unfinished(launcher, hydra_jobs)
            returns = [job.job_return() for job in hydra_jobs]
        else:
            returns = [QuietReturn(**vars(ended)) for ended in self.plugin.launch(job_overrides, initial_job_idx)]
        for job, returned in zip(jobs, returns, strict=True):
            if returned.status != JobStatus.FAILED:
                continue
            if not isinstance(returned._return_value, NoValueError):  # it failed before its cell could record that
                job.fail(describe(returned._return_value))
            if not self.sweep.search:  # callbacks have seen the failure, and Hydra's basic sweeper would stop at it
                returned.status = JobStatus.COMPLETED
                returned.return_value = None
        return returns

    def _hydra_job(self, job: SweepJob) -> "HydraJob":
        config = self.context.config_loader.load_sweep_config(self.config, job.overrides)
        with open_dict(config):
            config.hydra.job.id = config.hydra.job.num = job.number
        # The job is pickled and needs no loader. Ours holds every file that it has read.
        context = HydraContext(None, self.context.callbacks)  # type: ignore[arg-type]
        return HydraJob(**vars(job), config=config, context=context)


@dataclass(frozen=True)
class HydraJob(SweepJob):
    """A job for one of our own launchers. Wherever it runs, it gets Hydra's records, callbacks and environment."""

    config: DictConfig = field(repr=False)
    context: HydraContext

    def run(self, prepared: Job | None = None) -> None:
        def task(_: DictConfig) -> Objective:
            SweepJob.run(self, prepared)  # its cell is this config, as it was resolved where the command started
            return self.objective()

        version.setbase(VERSION_BASE)
        setup_globals()
        run_job(task, self.config, "hydra.sweep.dir", "hydra.sweep.subdir", self.context)

    def fail(self, reason: str) -> None:
        """Record the failure and tell the callbacks, which a job that was killed or refused cannot do."""
        super().fail(reason)
        self.context.callbacks.on_job_end(config=self.config, job_return=self.job_return())

    def job_return(self) -> JobReturn:
        """Build Hydra's `JobReturn` from the job's record, since an earlier command may have submitted the job."""
        returned = QuietReturn(list(self.config.hydra.overrides.task), task_name=self.config.hydra.job.name)
        returned.cfg = DictConfig({key: node for key, node in self.config.items_ex(resolve=False) if key != "hydra"})
        try:
            returned.return_value = self.objective()
            returned.status = JobStatus.COMPLETED
        except NoValueError as error:
            returned.return_value = error
            returned.status = JobStatus.FAILED
        return returned


class QuietReturn(JobReturn):
    """A `JobReturn` that raises a failed job's error without printing its overrides. The cell has given the reason."""

    @property
    def return_value(self) -> Any:
        if self.status == JobStatus.FAILED:
            raise self._return_value
        return self._return_value

    @return_value.setter
    def return_value(self, value: Any) -> None:
        self._return_value = value


def _run_hydra(
    composer: Composer, task: Callable[[DictConfig], Any], arguments: list[str], launcher: Launcher | None = None
) -> None:
    """Run `task` under `hydra.main` with these arguments and the composer's loader. A sweeper gets `launcher`."""

    @hydra.main(version_base=VERSION_BASE, config_path=CONFIG_PATH, config_name=composer.config_name)
    def application(config: DictConfig) -> Any:
        return task(config)

    def set_up(hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> Launcher | None:
        if launcher:
            launcher.setup(hydra_context=hydra_context, task_function=task_function, config=config)
        return launcher

    try:
        with (
            replaced(sys, "argv", ["glassbench", *arguments]),  # Hydra reads no other source
            composer.loader.installed(),
            replaced(Plugins.instance(), "instantiate_launcher", set_up),
            replaced(utils, "JobReturn", QuietReturn),
            env_override({"HYDRA_FULL_ERROR": "1"}),  # or Hydra prints a traceback even for a full disk
            suppress(NoValueError),  # the job's record has it
        ):
            application()
    except HydraException as error:
        raise UserError(str(error)) from None


def _folder_overrides(settings: DictConfig, folder: str) -> list[str]:
    """Return overrides that send Hydra's own records to the sweep's folder, unless the user has named another."""
    overrides = []
    for mode in ("run", "sweep"):
        unresolved: Any = OmegaConf.to_container(settings[mode])
        if unresolved["dir"].startswith(DEFAULT_FOLDER):
            overrides.append(f"hydra.{mode}.dir={quoted(folder)}")
    return overrides
