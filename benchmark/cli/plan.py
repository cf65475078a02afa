"""`plan`: show what a command would take in time, memory and disk, and what it would submit. It runs nothing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmark.choices import AXES
from benchmark.config.arguments import key_of, parse
from benchmark.config.composer import Composer
from benchmark.errors import UserError
from benchmark.report.terminal import plain_table, show, show_table
from benchmark.results.record import RECORD, Result
from benchmark.runner import Job
from benchmark.runtime.device import GB
from benchmark.runtime.memory import Stage
from benchmark.storage.memo import remembering_answers
from benchmark.sweep import estimate
from benchmark.sweep.estimate import CellPlan, plan_cells
from benchmark.sweep.sweep import Sweep

ALL_CELLS = "--cells"
MOST_ROWS = 16  # more cells are summed up by model and by method
MOST_PROBLEMS = 4
PER_TEXT_STAGES = ("explain", "evaluate", "controls")  # their time grows with the number of texts


@remembering_answers()
def main(arguments: list[str]) -> int:
    """Print the cells that the overrides name, their totals and, for SLURM, their requests and one script."""
    command = parse([argument for argument in arguments if argument != ALL_CELLS])
    sweep = Sweep(Composer(command.config_dirs, command.config_name), command)
    jobs = sweep.jobs_of(sweep.cell_overrides)
    launcher = sweep.own_launcher()
    slurm: Any = launcher if hasattr(launcher, "first_script") else None
    plans = slurm.plan(jobs) if slurm else plan_cells(job.cell for job in jobs)
    for plan in plans:
        if plan.job and plan.state == "to run" and not plan.is_counted:
            plan.earlier_seconds = expected_seconds(plan.job, has_subject=plan.stages[0].cached, on_gpu=plan.gpus > 0)

    lists_cells = len(plans) <= MOST_ROWS or ALL_CELLS in arguments
    if lists_cells:
        own = [[line for line in job.overrides if line not in sweep.shared_overrides] for job in jobs]
        _show_cells(plans, [[line for line in lines if key_of(line) not in AXES] for lines in own])
    else:
        for axis in ("model", "method"):
            _show_sums(plans, axis)
        _show_requests([plan for plan in plans if plan.launcher])
    _show_totals(plans)
    if sweep.search:
        show("The sweeper will draw the trials. These cells are the ends of each of its axes.")
    problems = list(dict.fromkeys(plan.problem for plan in plans if plan.problem))
    shown = problems if ALL_CELLS in arguments else problems[:MOST_PROBLEMS]
    for problem in shown:
        show(problem, "yellow")
    if shown != problems or not lists_cells:
        show(f"{ALL_CELLS} lists every cell, and every cause for which one is skipped or blocked.", "dim")
    if slurm and any(plan.launcher for plan in plans):
        show("\nNothing is submitted. This is the first script, but for the time in its folder's name:", "bold")
        show(slurm.first_script(jobs, plans))
    return 0


def _show_cells(plans: Sequence[CellPlan], swept: Sequence[list[str]]) -> None:
    """Print a row for each cell, named with the overrides that are `swept`."""
    has_requests = any(plan.launcher for plan in plans)
    headers = ("cell", "state", "cached", "memory, GB", "peak in", "disk, GB", "minutes", *["request"] * has_requests)
    table = plain_table(*headers, text_columns=3)
    for plan, overrides in zip(plans, swept, strict=True):
        columns = [" ".join([*(_name(plan, axis) for axis in AXES), *overrides]), plan.state]
        columns.append(", ".join(stage.name for stage in plan.stages if stage.cached) or "–")
        if peak := _peak([plan]):
            columns += [f"{peak.memory / GB:.2f}", peak.name, f"{_disk([plan]):.2f}", _time([plan], 60)]
            columns += [", ".join(_request(plan))] if plan.launcher else []
        table.add_row(*columns)
    show_table(table)
    show()


def _show_sums(plans: Sequence[CellPlan], axis: str) -> None:
    """Print a row for each model or method. Work that methods share gets a row of its own."""
    groups = defaultdict(list)
    for plan in plans:
        groups[_name(plan, axis)].append(plan)
    table = plain_table(axis, "cells", "unfinished", "memory, GB", "disk, GB", "GPU-hours", "hours on CPUs")
    for name, group in groups.items():
        if axis == "method":
            group = [replace(plan, work=[part for part in plan.work if not part.key]) for plan in group]
        peak = _peak(group)
        counts = len(group), sum(bool(plan.work) for plan in group)
        table.add_row(name, *map(str, counts), f"{peak.memory / GB:.1f}" if peak else "–", *_sums(group))
    shared = [
        replace(plan, work=[part for part in plan.work if part.key], overhead=0, earlier_seconds=None) for plan in plans
    ]
    if axis == "method" and any(plan.work for plan in shared):
        table.add_row("(shared)", "", "", "", *_sums(shared))
    show_table(table)
    show()


def _show_requests(plans: Sequence[CellPlan]) -> None:
    """Print each distinct request, with the jobs that make it."""
    if not plans:
        return
    groups = defaultdict(list)
    for plan in plans:
        groups[", ".join(_request(plan)[:-1])].append(plan)
    table = plain_table("SLURM request", "time limits", "for", text_columns=3)
    for request, group in groups.items():
        limits = Counter(_request(plan)[-1] for plan in sorted(group, key=_limit))
        methods, models = (list(dict.fromkeys(_name(plan, axis) for plan in group)) for axis in ("method", "model"))
        cells = f"{', '.join(methods) if len(methods) < 3 else f'{len(methods)} methods'} on {', '.join(models)}"
        table.add_row(request, ", ".join(f"{count} × {limit}" for limit, count in limits.items()), cells)
    show_table(table)
    show()


def _show_totals(plans: Sequence[CellPlan]) -> None:
    """Print the sums over all cells, what they leave out, and what they assume."""
    states = ", ".join(f"{count} {state}" for state, count in Counter(plan.state for plan in plans).items())
    disk, gpu_hours, cpu_hours = _sums(plans)
    show(
        f"Cells: {len(plans)} ({states}). GPU-hours: {gpu_hours}. Hours on CPUs: {cpu_hours}. Disk: {disk} GB.", "bold"
    )
    if jobs := [plan for plan in plans if plan.launcher]:
        limits = sum(plan.gpus * _limit(plan) for plan in jobs) / 60
        on_cpus = sum(not plan.gpus for plan in jobs)
        show(f"SLURM jobs: {len(jobs)}, {on_cpus} with no GPU. Their time limits sum to {limits:,.1f} GPU-hours.")
        if too_long := [plan for plan in jobs if plan.outlasts_requeues]:
            cells = dict.fromkeys(" ".join(_name(plan, axis) for axis in AXES) for plan in too_long)
            show(f"Likely to time out at every requeue: {', '.join(cells)}. Raise resources.minutes.", "yellow")
    if uncounted := [plan for plan in plans if not plan.is_counted]:
        missing = dict.fromkeys(
            f"{_name(plan, 'method')}'s {part.name}" if plan.seconds else _name(plan, "method")
            for plan in uncounted
            for part in plan.work
            if part.operations is None
        )
        show(f"These times leave out what has no estimate, in {len(uncounted)} cells: {', '.join(missing)}.", "yellow")
    if any(plan.earlier_seconds for plan in plans):
        show("Where there is no count, the time is scaled from a finished cell with the same method and model.")
    rates = {precision: rate / 1e12 for precision, rate in estimate.GPU_RATES.items()}
    show(
        f"Times are counted operations at an assumed {rates['float32']:.0f} TFLOP/s on a GPU ({rates['bfloat16']:.0f} "
        f"in half precision) or {estimate.CORE_RATE / 1e9:.0f} GFLOP/s on a core, plus overheads. Shared work counts "
        "once, and cached work not at all. Disk is for the cache and the results, without downloads. Memory is for "
        "tensors on the device, with the longest texts; allow 1 GB more.",
        "dim",
    )


def _name(plan: CellPlan, axis: str) -> str:
    return plan.cell.result(Path(), plan.state).name_of(axis)


def _peak(plans: Sequence[CellPlan]) -> Stage | None:
    """Return the stage that needs the most memory, of those that are to run."""
    stages = (stage for plan in plans if plan.work for stage in plan.stages if not stage.cached)
    return max(stages, key=lambda stage: stage.memory, default=None)


def _disk(plans: Sequence[CellPlan]) -> float:
    return sum(part.disk for plan in plans for part in plan.work) / GB


def _sums(plans: Sequence[CellPlan]) -> list[str]:
    """Return the GB of disk, the GPU-hours, and the hours of the cells with no GPU."""
    on_gpus = [plan for plan in plans for _ in range(plan.gpus)]
    return [f"{_disk(plans):,.1f}", _time(on_gpus, 3600), _time([plan for plan in plans if not plan.gpus], 3600)]


def _time(plans: Sequence[CellPlan], unit: int) -> str:
    """Return the time in units of so many seconds: after `≥` if some has no estimate, and `?` if none has."""
    time = sum(plan.seconds for plan in plans) / unit
    figure = f"{time:,.{0 if time >= 100 or not time else 1 if time >= 0.1 else 3}f}"
    return figure if all(plan.is_counted for plan in plans) else f"≥{figure}" if time else "?"


def _limit(plan: CellPlan) -> int:
    assert plan.launcher
    return int(plan.launcher["timeout_min"])


def _request(plan: CellPlan) -> list[str]:
    """Return what a job asks SLURM for, in words. The last is its time limit."""
    from benchmark.sweep.slurm import sbatch_parameters  # submitit is slow to import

    assert plan.launcher
    asked = sbatch_parameters(plan.launcher)
    gpus = estimate.asked_gpus(plan.launcher)
    words = [f"{gpus} GPU" if gpus else "no GPU"]
    words += [f"{asked['cpus_per_task']} cores"] if "cpus_per_task" in asked else []
    words += [asked["mem"]] if "mem" in asked else []
    words += [
        f"{key}={asked[key]}" for key in ("cpus_per_gpu", "mem_per_cpu", "mem_per_gpu", "partition") if key in asked
    ]
    return [*words, f"{_limit(plan) / 60:.3g} h"]


def expected_seconds(job: Job, *, has_subject: bool, on_gpu: bool) -> float | None:
    """Estimate a cell's time from the latest finished one that differs only in its number of texts, if there is one.

    With `has_subject`, the model is tuned and cached already, so that time is left out. `on_gpu` says where both run.
    """
    similar = []
    for file in job.folder.parent.glob(f"[!.]*/{RECORD}"):
        with suppress(UserError):
            result = Result.load(file.parent)
            is_alike = result.status == "ok" and bool(result.provenance.get("hardware", {}).get("gpu")) == on_gpu
            if is_alike and _without_sizes(result.config) == _without_sizes(job.config):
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
