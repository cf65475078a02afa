"""`plan`: show the cells, what is cached, and the memory and time that each needs. It loads no weights and no data."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from benchmark.choices import AXES
from benchmark.config.arguments import key_of, parse, shared_overrides
from benchmark.config.composer import Composer
from benchmark.errors import InapplicableError, UserError
from benchmark.report.terminal import plain_table, show, show_table
from benchmark.results.record import RECORD, Result
from benchmark.runner import Cell, Job
from benchmark.runtime.device import BATCH_TOKENS, GB, has_driver
from benchmark.runtime.memory import Stage
from benchmark.storage.hub import remembering_answers
from benchmark.sweep.search import find_search

PER_TEXT_STAGES = ("explain", "evaluate", "controls")  # their time grows with the number of texts


@dataclass
class CellPlan:
    """What running one cell would take."""

    state: str
    """`finished`, `to run`, `skipped` or `blocked`."""
    stages: list[Stage]
    seconds: float | None = None
    problem: str | None = None
    """Why it is skipped or blocked."""

    def columns(self) -> list[str]:
        """Return its state, its cached stages and, if any stage is left to run, its memory, disk and minutes."""
        columns = [self.state, ", ".join(stage.name for stage in self.stages if stage.cached) or "–"]
        to_run = [stage for stage in self.stages if not stage.cached]
        if self.state == "finished" or not to_run:
            return columns
        peak = max(to_run, key=lambda stage: stage.memory)
        disk = sum(stage.disk for stage in to_run)
        return [*columns, f"{peak.memory / GB:.2f}", peak.name, f"{disk / GB:.2f}", _minutes(self.seconds)]


@remembering_answers()
def main(arguments: list[str]) -> int:
    """Print a row for each cell that the overrides name."""
    command = parse(arguments)
    composer = Composer(command.config_dirs, command.config_name)
    search = find_search(composer, command)
    expanded = search.samples if search else composer.expand(command)
    shared = shared_overrides(expanded)
    table = plain_table("cell", "state", "cached", "memory, GB", "peak in", "cache, GB", "minutes", text_columns=3)
    problems = []
    for overrides in expanded:
        cell = composer.cell(overrides)
        plan = plan_cell(cell)
        names = [cell.config[group]["name"] for group in AXES]
        swept = [override for override in overrides if override not in shared and key_of(override) not in AXES]
        table.add_row(" ".join([*names, *swept]), *plan.columns())
        if plan.problem and plan.problem not in problems:
            problems.append(plan.problem)
    show_table(table)
    show(f"\nCells: {len(expanded)}. Memory is for tensors on the device, with the longest texts; allow 1 GB more.")
    show("A cell lowers batch_tokens where that makes it fit. Cells with one model and dataset share cache entries.")
    show("Minutes are scaled from a finished cell in output_dir with the same method and model, on its hardware.")
    if search:
        show("The sweeper will draw the trials. These cells are the ends of each of its axes.")
    for problem in problems:
        show(problem, "yellow")
    return 0


def plan_cell(cell: Cell) -> CellPlan:
    """Return a cell's state and its stages, with their estimates."""
    stages: list[Stage] = []
    try:
        job = Job(cell)
        job.runtime.requested_batch_tokens = cell.config["batch_tokens"] or BATCH_TOKENS[_expected_device(cell)]
        stages = job.task.plan()
        seconds = expected_seconds(job, has_subject=stages[0].cached)
        return CellPlan("finished" if job.is_reusable and job.finished() else "to run", stages, seconds)
    except UserError as error:
        return CellPlan("skipped" if isinstance(error, InapplicableError) else "blocked", stages, problem=str(error))


def expected_seconds(job: Job, *, has_subject: bool) -> float | None:
    """Estimate a cell's time from the latest finished one that differs only in its number of texts, if there is one.

    With `has_subject`, the model is tuned and cached already, so that time is left out.
    """
    similar = []
    for file in job.folder.parent.glob(f"[!.]*/{RECORD}"):
        with suppress(UserError):
            result = Result.load(file.parent)
            if result.status == "ok" and _without_sizes(result.config) == _without_sizes(job.config):
                similar.append(result)
    if not similar:
        return None
    latest = max(similar, key=lambda result: result.provenance["finished"])
    ratio = _ratio_of_texts(job.config["dataset"], latest)
    if ratio is None:
        return None
    stages = {name: cost.seconds for name, cost in latest.cost.items() if name != "subject" or not has_subject}
    return sum(seconds * ratio if name in PER_TEXT_STAGES else seconds for name, seconds in stages.items())


def _without_sizes(config: dict[str, Any]) -> list[dict[str, Any]]:
    dataset = {key: value for key, value in config["dataset"].items() if key not in ("explain_size", "test_size")}
    return [config["method"], config["model"], dataset]


def _ratio_of_texts(dataset: dict[str, Any], earlier: Result) -> float | None:
    """Return the texts of a cell with these `dataset` settings divided by those of `earlier`, or None if unknown."""
    is_by_text = "explained" in earlier.provenance or "texts" in earlier.cost["explain"].details
    key = "explain_size" if is_by_text else "test_size"
    wanted = dataset.get(key)
    had = earlier.config["dataset"].get(key)
    if wanted == had:
        return 1
    test_rows = earlier.provenance.get("rows", {}).get("test")
    if not test_rows:
        return None
    if is_by_text:  # None means all test rows
        return min(wanted or test_rows, test_rows) / min(had or test_rows, test_rows)
    return wanted / had if wanted and had else None


def _minutes(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    return f"{seconds / 60:.1f}" if seconds < 600 else f"{seconds / 60:,.0f}"


def _expected_device(cell: Cell) -> str:
    """Return `cpu` or `cuda`. A login node has no GPU, but the job that it submits has those of `resources`."""
    device = cell.config["device"]
    if device != "auto":
        return device.partition(":")[0]
    return "cuda" if cell.config["resources"]["gpus"] or has_driver() else "cpu"
