"""Estimates what the cells of a sweep will take, doing shared work once, and fits each SLURM request to that.

The rates are assumptions, not measurements: about what an A100 and a server's cores sustain.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmark.choices import AXES
from benchmark.errors import InapplicableError, describe
from benchmark.progress import collecting_warnings
from benchmark.runner import Cell, Job
from benchmark.runtime.device import has_driver
from benchmark.runtime.memory import Stage
from benchmark.storage.files import digest
from benchmark.storage.memo import remembering_answers
from benchmark.sweep.work import Work, count_work, for_seed
from benchmark.tasks.classification.task import ClassificationTask

GPU_RATES = {"float32": 15e12, "bfloat16": 120e12, "float16": 120e12}  # operations in a second
CORE_RATE = 40e9
STEP_SECONDS = 0.002  # Python's share of a training step, for each block
CELL_SECONDS = 10  # reading, the bootstrap and the page
JOB_SECONDS = 60  # a job's imports, and loading its model
WORTH_A_GPU = 20 * 60  # the seconds that one must save, where only cached activations are needed
MARGIN = 5  # of a time limit over the estimate
SHORTEST_LIMIT = 30  # minutes. Longer limits double it, so that many jobs have equal requests and share an array
LONG_START = 400  # characters of a prompt before the text

Launcher = dict[str, Any]
"""A job's `hydra.launcher`."""


@dataclass
class CellPlan:
    """What running one cell of a sweep would take."""

    cell: Cell
    state: str = "to run"
    """Or `finished`, `skipped`, or `blocked` if this machine cannot get its model or its data."""
    problem: str | None = None
    """Why it is skipped or blocked."""
    job: Job | None = None
    """That of this cell, or of one that differs only in its seed."""
    stages: list[Stage] = field(default_factory=list)
    work: list[Work] = field(default_factory=lambda: [Work("a cell that cannot be built", None)])
    """What neither the cache nor an earlier cell has done."""
    after: set[int] = field(default_factory=set)
    """The places in the sweep of the earlier cells whose work it waits for."""
    gpus: int = 0
    launcher: Launcher | None = None
    """Its request, once `fit_request` has made one."""
    has_given_up_gpu: bool = False
    """Whether its request leaves out the model's GPU, since it expects cached activations."""
    overhead: float = CELL_SECONDS
    earlier_seconds: float | None = None
    """Its time by a similar finished cell, which stands in for work that has no count."""

    @property
    def is_counted(self) -> bool:
        """Whether `seconds` covers all of its work."""
        return self.earlier_seconds is not None or all(part.operations is not None for part in self.work)

    @property
    def outlasts_requeues(self) -> bool:
        """Whether its estimate is above its time limit, times the tries that its job gets."""
        launcher = self.launcher
        return bool(launcher and self.seconds / 60 > launcher["timeout_min"] * (1 + launcher["max_num_timeout"]))

    @property
    def seconds(self) -> float:
        """The time of the work that has a count."""
        counted = [part for part in self.work if part.operations is not None]
        if self.earlier_seconds is not None or not counted:
            return self.earlier_seconds or 0
        cores = CORE_RATE * self.cell.config["resources"]["cpus"]
        arithmetic = sum(
            (part.operations or 0) / (GPU_RATES[part.precision] if self.gpus else cores) for part in counted
        )
        steps = STEP_SECONDS * sum(part.steps for part in counted)
        return arithmetic + steps + self.overhead


@remembering_answers()
def plan_cells(cells: Iterable[Cell]) -> list[CellPlan]:
    """Return a plan for each cell, if they run in this order. Work that cells share falls to the first of them."""
    plans = []
    by_settings: dict[str, CellPlan] = {}
    for cell in cells:
        key = digest(cell.config | {"seed": None})
        twin = by_settings.get(key)
        if not twin or _has_results(cell):
            twin = by_settings[key] = _plan_alone(cell)
        plans.append(replace(twin, cell=cell, work=for_seed(twin.work, cell.config["seed"]), after=set()))

    # A task's stages say what the cache has of theirs. For the rest, such as controls, a finished cell vouches.
    finished = [plan for plan in plans if plan.state == "finished" and all(stage.cached for stage in plan.stages[:1])]
    done = {(part.name, part.key) for plan in finished for part in plan.work if part.key and part.name != "activations"}
    first: dict[tuple[str, str], int] = {}
    for place, plan in enumerate(plans):
        parts, plan.work = [] if plan.state in ("finished", "skipped") else plan.work, []
        for part in parts:
            if (part.name, part.key) in done:
                continue
            owner = first.setdefault((part.name, part.key), place) if part.key else place
            if owner == place:
                plan.work.append(part)
            elif part.is_awaited:
                plan.after.add(owner)
    return plans


def fit_request(plan: CellPlan, launcher_with: Callable[..., Launcher]) -> None:
    """Give a plan its SLURM request: no GPU where that gains little, and a time limit that follows from its work.

    Args:
        plan: It gets `launcher` and `gpus`.
        launcher_with: Returns the cell's `hydra.launcher` with some `resources` changed, unless the user has set them.
    """
    device = plan.cell.config["device"]
    usual = launcher_with()
    plan.overhead += JOB_SECONDS
    plan.gpus = 0 if device == "cpu" else asked_gpus(usual)
    changes = {}
    # Training keeps its GPU: it is bound by memory and not by operations, and a method's seeds should round alike.
    is_light = plan.is_counted and not any(part.runs_model or part.steps for part in plan.work)
    gains_little = is_light and _caches_tail(plan) and replace(plan, gpus=0).seconds - plan.seconds < WORTH_A_GPU
    if (
        asked_gpus(usual)
        and (device == "cpu" or (device == "auto" and gains_little))
        and not asked_gpus(launcher_with(gpus=0))
    ):
        plan.gpus = changes["gpus"] = 0
        plan.has_given_up_gpu = device == "auto"
    if plan.is_counted and not _has_long_start(plan.cell.config["model"]):
        doublings = math.ceil(math.log2(max(1, MARGIN * plan.seconds / 60 / SHORTEST_LIMIT)))
        changes["minutes"] = min(SHORTEST_LIMIT * 2**doublings, plan.cell.config["resources"]["minutes"])
    plan.launcher = launcher_with(**changes)
    if plan.has_given_up_gpu:  # some clusters let a job see cards that it was not given
        plan.launcher["setup"] = [*(plan.launcher["setup"] or ()), "export CUDA_VISIBLE_DEVICES="]


def asked_gpus(launcher: Launcher) -> int:
    """Return the GPUs that a request asks for, in whichever of SLURM's ways."""
    options = launcher | launcher["additional_parameters"]
    gres = next((part for part in str(options.get("gres")).split(",") if part.startswith("gpu")), None)
    names = ("gpus_per_task", "gpus-per-task", "gpus", "gpus-per-node", "gpus_per_node")
    count = str(gres or next(filter(None, map(options.get, names)), 0)).rpartition(":")[2]
    return int(count) if count.isdigit() else 1


def _caches_tail(plan: CellPlan) -> bool:
    """Return whether later cells are sure to load only the tail. With its own code or an adapter, a model may not."""
    task = plan.job and plan.job.task
    return isinstance(task, ClassificationTask) and not (task.given.trust_remote_code or task.lora or plan.gpus > 1)


def _has_long_start(model: dict[str, Any]) -> bool:
    """Return whether the estimate may be far too low: it counts a prompt's start once, but not all models share it."""
    return len((model.get("prompt") or "").partition("{text}")[0] + (model.get("system") or "")) > LONG_START


def _plan_alone(cell: Cell) -> CellPlan:
    """Return the plan of a cell that shares nothing."""
    config = cell.config
    plan = CellPlan(cell)
    # A login node has no GPU, but the job that it submits has those of `resources`.
    if config["device"] != "cpu":
        plan.gpus = config["resources"]["gpus"] or int(config["device"] != "auto" or has_driver())
    try:
        with collecting_warnings([], muted=True):  # the cell gives them when it runs
            job = plan.job = Job(cell)
            job.runtime.device_type = "cuda" if plan.gpus else "cpu"
            plan.stages = job.task.plan()
            plan.work = count_work(job, plan.stages)
            if job.finished() and job.is_reusable:
                plan.state = "finished"
    except Exception as error:  # a compute node may have what this machine lacks
        plan.state = "skipped" if isinstance(error, InapplicableError) else "blocked"
        plan.problem = describe(error)
    return plan


def _has_results(cell: Cell) -> bool:
    """Return whether any cell with this method, model and dataset has ended."""
    return Path(cell.config["output_dir"]).expanduser().joinpath(*(cell.config[axis]["name"] for axis in AXES)).exists()
