"""One Weights & Biases run for each finished cell, drawn from its files. No kind of explanation is special here."""

import base64
import html
import io
import os
import re
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmark.errors import require
from benchmark.evaluator.metric import Metric
from benchmark.report.uploading import has_login, upload
from benchmark.results.describing import family, method_seconds, setting, table_key
from benchmark.results.naming import scale_with_rows
from benchmark.results.record import REPORT, Result
from benchmark.runtime.device import default_environment
from benchmark.storage.files import digest

MODES = ("auto", "online", "offline", "disabled")
SECONDS, METRICS_TABLE, EXAMPLES_TABLE, PLOTS = "cost/method/seconds", "tables/metrics", "tables/examples", "plots"
METRIC_COLUMNS = ["method", "control", "metric", "label", "value", "low", "high", "n", "better", "note", "setting"]
FIGURE = re.compile(r'<figure[^>]*>(?:(?!</figure>).)*?<img src="data:image/png;base64,([^"]+)" alt="([^"]*)"', re.S)
EXAMPLES_SENT = 50
# W&B would add the command line, the script or notebook, the git diff and the console. Each may hold a user's texts.
COLLECT_NOTHING: dict[str, Any] = {
    "console": "off",
    "save_code": False,
    "disable_git": True,
    "disable_job_creation": True,
    "label_disable": True,
    "sagemaker_disable": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


def is_enabled(mode: str) -> bool:
    return _chosen(mode) != "disabled"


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
    figures[SECONDS] = method_seconds(result)
    return {key: value for key, value in figures.items() if value is not None}


def run_config(result: Result, shown: Result) -> dict[str, Any]:
    """Return the run's config: the digests and counts of `result`, and the words of `shown`, which may be redacted.

    Runs that agree on `table` may be compared, and those that agree on `row` too differ only in their seed.
    """
    names = ("method", "variant", "label", "model", "dataset", "seed", "scale", "comparable")
    return {key: getattr(shown, key) for key in names} | {
        "id": result.path.name,
        "family": family(result),
        "table": f"{shown.model} on {shown.dataset}, {scale_with_rows(result)} [{table_key(result)[:6]}]",
        "row": f"{shown.label} [{result.provenance['method_recipe'][:6]}]",
        "setting": setting(shown),
        "warnings": shown.warnings,
        "warning_count": len(result.warnings),
        "settings": shown.config,
    }


@contextmanager
def connected(mode: str) -> Iterator[tuple[Any, Any]]:
    """Yield "online" or "offline", and quiet settings. It never prompts."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # offline must mean no connection at all
    import wandb

    with warnings.catch_warnings(action="ignore"):
        quiet = wandb.Settings(silent=True, **COLLECT_NOTHING)
        if (chosen := _chosen(mode)) != "offline":
            wandb.setup(quiet)
            logged_in = wandb.login(prompt=False)
            require(logged_in or chosen != "online", "W&B needs a login: run `wandb login`, or set WANDB_API_KEY.")
            chosen = "online" if logged_in else "offline"
        yield chosen, quiet


def log_result(
    result: Result,
    directory: Path,
    mode: str,
    project: str,
    entity: str | None,
    group: str | None,
    examples: int | None = None,
    own_texts: bool = False,
) -> None:
    """Write an offline run, and then upload it if `mode` asks for that. It never prompts.

    `auto` is WANDB_MODE if that is set, and otherwise uploads if the user is logged in. The run holds nothing of her
    texts, unless she asks for all with `own_texts`, or for some rows with `examples`.
    """
    if not is_enabled(mode):
        return
    from benchmark.report.privacy import is_public, redacted

    shown = result if own_texts else redacted(result)
    sends_texts = own_texts or is_public(result)
    if examples is None:
        examples = EXAMPLES_SENT if sends_texts else 0
    # The same for each try, so that one which was killed halfway does not become a second run.
    run_id = digest([result.path.name, result.provenance["finished"], result.cost["evaluate"].seconds])
    for earlier in directory.glob(f"wandb/offline-run-*-{run_id}"):
        shutil.rmtree(earlier)
    # W&B would stage tables in the home folder, where a cluster's quota is small, and `wandb sync` needs them.
    staging = str(directory.absolute() / "wandb")
    with default_environment(WANDB_DATA_DIR=staging, WANDB_CACHE_DIR=staging), connected("offline") as (_, quiet):
        import wandb

        with wandb.init(
            mode="offline",
            id=run_id,
            project=project,
            entity=entity,
            group=group,
            job_type=result.kind,
            name=shown.title,
            notes=" ".join(shown.warnings) or None,
            dir=directory,
            config=run_config(result, shown),
            reinit="create_new",  # leaves a run of the caller's own alone
            settings=quiet,
        ) as run:
            run.summary.update(flat_figures(result))
            for stage, history in result.details["history"].items():
                run.define_metric(f"{stage}/*", step_metric=f"{stage}/step")
                for point in history:
                    run.log({f"{stage}/{term}": own for term, own in point.items() if isinstance(own, int | float)})
            run.log(_tables(shown, examples) | (_plots(result) if sends_texts else {}))
        if _chosen(mode) == "online" or (_chosen(mode) == "auto" and has_login()):
            upload(Path(run.dir).parent)


def _chosen(mode: str) -> str:
    return os.environ.get("WANDB_MODE", "auto") if mode == "auto" else mode


def _tables(shown: Result, examples: int) -> dict[str, Any]:
    import wandb

    tables = {METRICS_TABLE: wandb.Table(columns=list(METRIC_COLUMNS), data=list(_metric_rows(shown)))}
    if examples:
        tables[EXAMPLES_TABLE] = wandb.Table(dataframe=_plain_columns(shown.examples.head(examples)))
    return tables


def _plots(result: Result) -> dict[str, Any]:
    """Return the plots of the cell's page, each centred on a sheet of the same size, as W&B requires of a list."""
    import wandb
    from PIL import Image

    page = file.read_text("utf-8") if (file := result.path / REPORT).exists() else ""
    figures = [(Image.open(io.BytesIO(base64.b64decode(png))), caption) for png, caption in FIGURE.findall(page)]
    if not figures:
        return {}
    width, height = max(plot.width for plot, _ in figures), max(plot.height for plot, _ in figures)
    images = []
    for plot, caption in figures:
        sheet = Image.new("RGB", (width, height), "white")
        sheet.paste(plot, ((width - plot.width) // 2, (height - plot.height) // 2))
        images.append(wandb.Image(sheet, caption=html.unescape(caption)))
    return {PLOTS: images}


def _metric_rows(result: Result) -> Iterator[list[Any]]:
    for index, (owner, metrics) in enumerate([(result.label, result.metrics), *result.controls.items()]):
        for name, metric in metrics.items():
            label, figures = result.define(name).label, [metric.value, metric.low, metric.high, metric.n]
            yield [owner, index > 0, name, label, *figures, metric.better, metric.note, setting(result)]


def _plain_columns(examples: Any) -> Any:
    """Keep the method's own columns of texts and numbers. W&B refuses a column that mixes text with NaN."""
    from pandas.api.types import is_scalar

    table = examples[[name for name, column in examples.items() if "/" not in name and column.map(is_scalar).all()]]
    return table.astype(object).where(table.notna(), None)
