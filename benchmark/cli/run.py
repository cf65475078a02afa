"""Hand one cell, a grid or a search to Hydra, and tell from the cells' own records how it went."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from benchmark.config.arguments import Command, key_of, quoted
from benchmark.config.composer import Composer
from benchmark.errors import UserError, require
from benchmark.progress import warn
from benchmark.report.terminal import show, show_result
from benchmark.results.record import RUNS
from benchmark.storage.files import require_writable
from benchmark.sweep.assignment import Assignment, NoValueError
from benchmark.sweep.hydra_app import run_hydra
from benchmark.sweep.launcher import SweepLauncher
from benchmark.sweep.main_function import Launcher as Launcher  # released under this module's name
from benchmark.sweep.schedule import Schedule
from benchmark.sweep.trials import announce_search, conclude_search

COMMAND_FOLDER = f"${{output_dir}}/{RUNS}/${{now:"  # how Hydra's two folders begin in conf/config.yaml
# What Optuna raises after the last trial: if all have failed, and if the last one of its grid has.
OPTUNA_ENDINGS = ("No trials are completed", "`Study.stop` is supposed")
# For each of `resources`, the key of Hydra's SLURM launcher, its default, and the keys that ask for the same thing.
SUBMITIT_KEYS = {
    "gpus": ("gpus_per_node", None, ("gres", "gpus_per_task")),
    "cpus": ("cpus_per_task", None, ("cpus_per_gpu",)),
    "memory_gb": ("mem_gb", None, ("mem_per_cpu", "mem_per_gpu")),
    "minutes": ("timeout_min", 60, ()),
}


def launch(command: Command) -> int:
    composer = Composer(command.config_dirs, command.config_name)
    if command.printing:
        return _print(composer, command)
    schedule = Schedule(composer, command)  # every mistake shows before any cell runs
    require_writable(schedule.output_dir, "output_dir")
    hydra = composer.compose(schedule.first).hydra
    arguments = [*schedule.overrides, *_folders(hydra, schedule.main.folder)]
    if not schedule.search:
        schedule.expect(schedule.known, 0)
    if not schedule.is_sweep:
        run_hydra(composer, replace(schedule.main, launcher=schedule.launcher()), [*arguments, "hydra.mode=RUN"])
        return _conclude_cell(schedule.assignments[0])

    arguments += _submitit_requests(hydra, schedule.overrides, [cell.config["resources"] for cell in schedule.cells])
    if hydra.sweeper.get("params"):  # they are among the overrides, where the command has had its say
        arguments.append("hydra.sweeper.params=null")
    search = schedule.search if schedule.search and schedule.search.objectives else None
    if search:
        announce_search(schedule, search)
    try:
        run_hydra(composer, schedule.main, [*arguments, "hydra.mode=MULTIRUN", "--multirun"], SweepLauncher(schedule))
    except (ValueError, RuntimeError) as error:
        if not str(error).startswith(OPTUNA_ENDINGS):
            raise
    return conclude_search(schedule, search) if search else _conclude_grid(schedule.assignments, schedule.output_dir)


def _print(composer: Composer, command: Command) -> int:
    """Answer --cfg and --info. Of a sweep, Hydra's own settings are those of any cell."""
    first, *others = composer.samples(composer.sweep_overrides(command))
    require(
        not others or "--info" in command.printing or "hydra" in command.printing,
        "--cfg shows one cell. Name one value for each setting, or use plan for a sweep.",
    )
    config = composer.compose(first)
    if config.hydra.runtime.choices.model:
        first += _submitit_requests(config.hydra, first, [config.resources])
    run_hydra(composer, print, [*first, *command.printing])
    return 0


def _folders(hydra: DictConfig, folder: Path) -> list[str]:
    """Send Hydra's records to the command's folder, unless the user has named another."""
    unresolved: Any = {kind: OmegaConf.to_container(hydra[kind]) for kind in ("run", "sweep")}
    kinds = [kind for kind, settings in unresolved.items() if settings["dir"].startswith(COMMAND_FOLDER)]
    return [f"hydra.{kind}.dir={quoted(str(folder))}" for kind in kinds]


def _submitit_requests(hydra: DictConfig, overrides: list[str], resources: list[Any]) -> list[str]:
    """Have Hydra's SLURM launcher ask for `resources`. Its jobs are all alike, so each gets the most that any needs."""
    if not hydra.launcher._target_.endswith("submitit_launcher.SlurmLauncher"):
        return []
    given, requests = set(map(key_of, overrides)), []
    for name, (key, default, rivals) in SUBMITIT_KEYS.items():
        is_set = f"hydra.launcher.{key}" in given or hydra.launcher[key] != default
        if not is_set and not any(hydra.launcher[rival] for rival in rivals):
            most = max(needs[name] for needs in resources)
            requests += [f"hydra.launcher.{key}={most}"] if most else []
    return requests


def _conclude_cell(assignment: Assignment) -> int:
    outcome, result = assignment.ending()
    if result is None:
        raise UserError(outcome.reason)
    show_result(result)
    try:
        if (value := assignment.objective()) is not None:
            show(f"Objective: {value}")
    except NoValueError as error:
        warn(str(error))
    return 0


def _conclude_grid(assignments: list[Assignment], output_dir: Path) -> int:
    from benchmark.cli.report import show_comparisons

    endings = [assignment.ending() for assignment in assignments]
    show_comparisons([result for _, result in endings if result])
    show()
    for outcome, result in endings:
        if not result:
            show(f"{outcome.cell}: {outcome.status}. {outcome.reason}")
    counts = Counter(outcome.status for outcome, _ in endings)
    tally = ", ".join(f"{counts[status]} {status}" for status in ("ok", "skipped", "failed"))
    show(tally + f", {counts['missing']} missing" * bool(counts["missing"]), "bold")
    if unfinished := counts["failed"] + counts["missing"]:
        show("The same command tries the failed and missing cells again.")
    if counts["ok"]:
        show(f"For HTML, CSV, Markdown and LaTeX: python -m benchmark report {output_dir}")
    return 0 if counts["ok"] and not unfinished else 1
