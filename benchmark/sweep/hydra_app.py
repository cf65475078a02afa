"""Start Hydra, with our loader and a launcher of the caller's in the place of its own."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import hydra
from hydra.core import utils
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus, env_override
from hydra.errors import HydraException
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from benchmark.config.composer import Composer
from benchmark.config.loader import CONFIGS
from benchmark.errors import UserError
from benchmark.runtime.device import replaced
from benchmark.sweep.assignment import NoValueError

VERSION_BASE = "1.3"


class QuietReturn(JobReturn):
    """A job's return that raises its error without printing all overrides. The cell has said why it failed."""

    @property
    def return_value(self) -> Any:
        if self.status == JobStatus.FAILED:
            raise self._return_value
        return self._return_value

    @return_value.setter
    def return_value(self, value: Any) -> None:
        self._return_value = value


def run_hydra(
    composer: Composer, main: Callable[[DictConfig], Any], arguments: list[str], launcher: Launcher | None = None
) -> None:
    """Run `main` as a Hydra application with these arguments. A sweeper launches its jobs through `launcher`."""

    @hydra.main(version_base=VERSION_BASE, config_path=CONFIGS, config_name=composer.config_name)
    def application(config: DictConfig) -> Any:
        return main(config)

    def set_up(hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> Launcher | None:
        if launcher:
            launcher.setup(hydra_context=hydra_context, task_function=task_function, config=config)
        return launcher

    typed, sys.argv = sys.argv, ["glassbench", *arguments]  # Hydra reads no other source
    try:
        with (
            composer.loader.serving(),
            replaced(Plugins.instance(), "instantiate_launcher", set_up),
            replaced(utils, "JobReturn", QuietReturn),
            env_override({"HYDRA_FULL_ERROR": "1"}),  # or Hydra prints a traceback even for a full disk
            suppress(NoValueError),  # the cell's record has it
        ):
            application()
    except HydraException as error:
        raise UserError(str(error)) from None
    finally:
        sys.argv = typed


def plugin_launcher(hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> Launcher:
    """Return the launcher that Hydra itself would use."""
    return Plugins.instantiate_launcher(Plugins.instance(), hydra_context, task_function, config)
