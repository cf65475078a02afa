"""The Hydra launcher through which every sweeper's jobs pass, on their way to the one that the user has chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hydra import version
from hydra.core.utils import JobReturn, JobStatus, run_job, setup_globals
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict

from benchmark.errors import describe
from benchmark.sweep.assignment import Assignment, NoValueError
from benchmark.sweep.hydra_app import VERSION_BASE, QuietReturn, plugin_launcher
from benchmark.sweep.main_function import run_elsewhere
from benchmark.sweep.schedule import Schedule


class SweepLauncher(Launcher):
    """Checks and records each batch before it starts, and keeps a failed cell from ending a grid."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.context, self.config = hydra_context, config
        self.plugin = None if self.schedule.launcher() else plugin_launcher(hydra_context, task_function, config)

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        assignments = self.schedule.expect(job_overrides, initial_job_idx)
        if launcher := self.schedule.launcher():
            jobs = [self._job(*pair) for pair in zip(assignments, job_overrides, strict=True)]
            run_elsewhere(launcher, jobs)
            returns = [job.returned() for job in jobs]
        elif self.plugin:
            returns = [QuietReturn(**vars(ended)) for ended in self.plugin.launch(job_overrides, initial_job_idx)]
        for assignment, returned in zip(assignments, returns, strict=True):
            if returned.status != JobStatus.FAILED:
                continue
            if not isinstance(error := returned._return_value, NoValueError):  # the job never came to its cell
                assignment.fail(describe(error))
            if not self.schedule.search:  # callbacks have seen the failure. Hydra's basic sweeper would stop at it
                returned.status, returned.return_value = JobStatus.COMPLETED, None
        return returns

    def _job(self, assignment: Assignment, overrides: Sequence[str]) -> "HydraJob":
        config = self.context.config_loader.load_sweep_config(self.config, list(overrides))
        with open_dict(config):
            config.hydra.job.id = config.hydra.job.num = assignment.number
        # A job needs no loader, and ours holds every file that it has read.
        context = HydraContext(None, self.context.callbacks)  # type: ignore[arg-type]
        return HydraJob(**vars(assignment), config=config, context=context)


@dataclass(frozen=True)
class HydraJob(Assignment):
    """A cell for one of our launchers. Wherever it runs, it does so with Hydra's records, callbacks and environment."""

    config: DictConfig = field(repr=False)
    context: HydraContext

    def run(self) -> None:
        def task(_: DictConfig) -> float | list[float] | None:
            Assignment.run(self)  # its cell is this config, resolved when the command started
            return self.objective()

        version.setbase(VERSION_BASE)
        setup_globals()
        run_job(task, self.config, "hydra.sweep.dir", "hydra.sweep.subdir", self.context)

    def fail(self, reason: str) -> None:
        """Record the failure, and tell the callbacks, which a job that was killed or refused cannot do."""
        super().fail(reason)
        self.context.callbacks.on_job_end(config=self.config, job_return=self.returned())

    def returned(self) -> JobReturn:
        """Read the job's return from its record, since an earlier command may have submitted it."""
        returned = QuietReturn(list(self.config.hydra.overrides.task), task_name=self.config.hydra.job.name)
        returned.cfg = DictConfig({key: node for key, node in self.config.items_ex(resolve=False) if key != "hydra"})
        try:
            returned.status, returned.return_value = JobStatus.COMPLETED, self.objective()
        except NoValueError as error:
            returned.status, returned.return_value = JobStatus.FAILED, error
        return returned
