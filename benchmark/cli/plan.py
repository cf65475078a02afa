"""`plan`: the cells, what is cached, and the memory and time that each needs. It loads no weights and no data."""

from benchmark.choices import AXES
from benchmark.cli.estimating import expected_seconds
from benchmark.config.arguments import Command, other_swept
from benchmark.config.composer import Composer
from benchmark.errors import InapplicableError, UserError
from benchmark.report.terminal import plain_table, show, show_table
from benchmark.runner import Cell, Job
from benchmark.runtime.cards import has_driver
from benchmark.runtime.device import BATCH_TOKENS, GB
from benchmark.storage.hub import asking_once
from benchmark.sweep.search import Search
from benchmark.tasks.base import Stage


@asking_once()
def plan(command: Command) -> int:
    composer = Composer(command.config_dirs, command.config_name)
    search = Search.of(composer, command)
    expanded = composer.samples(search.overrides) if search else composer.expand(command)
    table = plain_table("cell", "state", "cached", "memory, GB", "peak in", "cache, GB", "minutes", text_columns=3)
    problems: dict[str, None] = {}
    for overrides in expanded:
        cell = composer.cell(overrides)
        state, stages, seconds, cell_problems = _inspect(cell)
        problems |= dict.fromkeys(cell_problems)
        names = [cell.config[group]["name"] for group in AXES]
        swept = other_swept(overrides, expanded, AXES)
        cached = ", ".join(stage.name for stage in stages if stage.cached) or "–"
        needs = []
        if state != "finished" and (to_run := [stage for stage in stages if not stage.cached]):
            peak = max(to_run, key=lambda stage: stage.memory)
            needs = [f"{peak.memory / GB:.2f}", peak.name, f"{sum(stage.disk for stage in to_run) / GB:.2f}"]
            needs.append("–" if seconds is None else f"{seconds / 60:,.{int(seconds < 600)}f}")
        table.add_row(" ".join([*names, *swept]), state, cached, *needs)
    show_table(table)
    show(f"\nCells: {len(expanded)}. Memory is for tensors on the device, with the longest texts; allow 1 GB more.")
    show("A cell lowers batch_tokens where that makes it fit. Cells with one model and dataset share cache entries.")
    show("Minutes are scaled from a finished cell in output_dir with the same method and model, on its hardware.")
    if search:
        show("The sweeper will draw the trials. These cells are the ends of each of its axes.")
    for problem in problems:
        show(problem, "yellow")
    return 0


def _inspect(cell: Cell) -> tuple[str, list[Stage], float | None, list[str]]:
    stages: list[Stage] = []
    try:
        job = Job(cell)
        job.runtime.requested_batch_tokens = cell.config["batch_tokens"] or BATCH_TOKENS[_expected_device(cell)]
        stages = job.task.plan()
        seconds = expected_seconds(job, has_subject=stages[0].cached)
        return "finished" if job.is_reusable and job.finished() else "to run", stages, seconds, []
    except UserError as error:
        return "skipped" if isinstance(error, InapplicableError) else "blocked", stages, None, [str(error)]


def _expected_device(cell: Cell) -> str:
    """A login node has no card, and the job that it submits does."""
    if (device := cell.config["device"]) != "auto":
        return device.partition(":")[0]
    return "cuda" if cell.config["resources"]["gpus"] or has_driver() else "cpu"
