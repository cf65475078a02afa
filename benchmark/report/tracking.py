"""One Weights & Biases run for each finished cell."""

import os
import warnings
from pathlib import Path
from typing import Any

from benchmark.core.metrics import Metric
from benchmark.results import Result

MODES = ("auto", "online", "offline", "disabled")


def flat_figures(result: Result) -> dict[str, float]:
    """Return `<metric>`, `<metric>_low`, `<metric>_high`, `control/<name>/<metric>…` and `cost/<stage>/<what>`."""

    def of(metrics: dict[str, Metric], prefix: str = "") -> dict[str, float | None]:
        ends = {"": "value", "_low": "low", "_high": "high"}
        return {prefix + name + end: getattr(m, part) for name, m in metrics.items() for end, part in ends.items()}

    figures = of(result.metrics)
    for name, metrics in result.controls.items():
        figures |= of(metrics, f"control/{name}/")
    for stage, cost in result.cost.items():
        figures |= {f"cost/{stage}/{part}": getattr(cost, part) for part in ("seconds", "peak_ram_mb", "peak_vram_mb")}
    return {key: value for key, value in figures.items() if value is not None}


def log_result(result: Result, directory: Path, mode: str, project: str, entity: str | None, group: str | None) -> None:
    """Never prompts: `auto` is WANDB_MODE if that is set, else online when logged in, else offline."""
    chosen: Any = os.environ.get("WANDB_MODE", "auto") if mode == "auto" else mode
    if chosen == "disabled":
        return
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # offline must mean no connection at all
    import wandb

    with warnings.catch_warnings(action="ignore"):
        quiet = wandb.Settings(silent=True, console="off", x_disable_stats=True, x_disable_meta=True, disable_git=True)
        if chosen != "offline":
            wandb.setup(quiet)
            if not (logged_in := wandb.login(prompt=False)) and chosen == "online":
                raise RuntimeError("wandb.mode=online needs `wandb login`")
            chosen = "online" if logged_in else "offline"
        names = {key: getattr(result, key) for key in ("method", "variant", "model", "dataset", "seed", "scale")}
        with wandb.init(
            mode=chosen,
            project=project,
            entity=entity,
            group=group,
            job_type=result.kind,
            name=result.title,
            dir=directory,
            config=names | {"id": result.path.name, "comparable": result.comparable, "settings": result.config},
            reinit="create_new",  # leaves a run of the caller's own alone
            settings=quiet,
        ) as run:
            for stage, history in result.details["history"].items():
                run.define_metric(f"{stage}/*", step_metric=f"{stage}/step")
                for point in history:
                    run.log({f"{stage}/{term}": value for term, value in point.items()})
            run.summary.update(flat_figures(result))
