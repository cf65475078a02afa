"""Logging a finished cell as one Weights & Biases run, from its files. No kind of explanation is special here."""

import base64
import html
import io
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.evaluator.metric import Metric
from benchmark.report.tracking import connected, has_login, is_enabled, resolve_mode, upload
from benchmark.report.tracking.privacy import is_public, redacted
from benchmark.results.description import describe_setting, kind_of, method_seconds, table_key
from benchmark.results.labels import scale_with_rows
from benchmark.results.record import REPORT, Result
from benchmark.runtime.contexts import default_environment
from benchmark.storage.files import digest

if TYPE_CHECKING:
    import pandas as pd

# The keys under which a run logs these.
SECONDS = "cost/method/seconds"
METRICS_TABLE = "tables/metrics"
EXAMPLES_TABLE = "tables/examples"
PLOTS = "plots"

METRIC_COLUMNS = ["method", "control", "metric", "label", "value", "low", "high", "n", "better", "note", "setting"]
# A plot in a cell's page: its PNG in base64, and its caption.
FIGURE = re.compile(r'<figure[^>]*>(?:(?!</figure>).)*?<img src="data:image/png;base64,([^"]+)" alt="([^"]*)"', re.S)
EXAMPLES_SENT = 50


def flat_figures(result: Result) -> dict[str, float]:
    """Return a run's summary: each number of a result under a flat key.

    The keys are `<metric>`, `<metric>_low` and `<metric>_high`, the same after `control/<name>/`, and
    `cost/<stage>/<what>`.
    """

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
    names = ("method", "variant", "label", "dataset", "seed", "scale", "comparable")
    return {key: getattr(shown, key) for key in names} | {
        "id": result.path.name,
        "model": shown.name_of("model"),
        "family": kind_of(result),
        "table": f"{shown.name_of('model')} on {shown.dataset}, {scale_with_rows(result)} [{table_key(result)[:6]}]",
        "row": f"{shown.label} [{result.provenance['method_recipe'][:6]}]",
        "setting": describe_setting(shown),
        "warnings": shown.warnings,
        "warning_count": len(result.warnings),
        "settings": shown.config,
    }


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
    """Write a cell as an offline run, and then upload it if `mode` asks for that. It never prompts.

    The run holds nothing of the user's texts, unless `own_texts` or `examples` asks for them.

    Args:
        result: A finished cell.
        directory: Where the folder `wandb/` goes.
        mode: `online`, `offline`, `disabled` or `auto`. `auto` is WANDB_MODE if that is set, and otherwise uploads if
            the user is logged in.
        project: The W&B project.
        entity: Its user or team, or None for the login's default.
        group: The run's group in W&B, such as its sweep.
        examples: How many rows of the examples to send. By default 50 if they are public, and else none.
        own_texts: Whether to send settings, warnings, plots and rows even if they may hold the user's texts.
    """
    if not is_enabled(mode):
        return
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
        chosen = resolve_mode(mode)
        if chosen == "online" or (chosen == "auto" and has_login()):
            upload(Path(run.dir).parent)


def _tables(shown: Result, examples: int) -> dict[str, Any]:
    """Return the table of metrics, and that of the first `examples` rows unless that is 0."""
    import wandb

    tables = {METRICS_TABLE: wandb.Table(columns=list(METRIC_COLUMNS), data=list(_metric_rows(shown)))}
    if examples:
        tables[EXAMPLES_TABLE] = wandb.Table(dataframe=_plain_columns(shown.examples.head(examples)))
    return tables


def _plots(result: Result) -> dict[str, Any]:
    """Return the plots of the cell's page, each centred on a sheet of the same size, as W&B requires of a list."""
    import wandb
    from PIL import Image

    file = result.path / REPORT
    page = file.read_text("utf-8") if file.exists() else ""
    figures = [(Image.open(io.BytesIO(base64.b64decode(png))), caption) for png, caption in FIGURE.findall(page)]
    if not figures:
        return {}
    width = max(plot.width for plot, _ in figures)
    height = max(plot.height for plot, _ in figures)
    images = []
    for plot, caption in figures:
        sheet = Image.new("RGB", (width, height), "white")
        sheet.paste(plot, ((width - plot.width) // 2, (height - plot.height) // 2))
        images.append(wandb.Image(sheet, caption=html.unescape(caption)))
    return {PLOTS: images}


def _metric_rows(result: Result) -> Iterator[list[Any]]:
    """Yield a line of METRIC_COLUMNS for each metric of the method, and of each control."""
    setting = describe_setting(result)
    owners = [(result.label, False, result.metrics), *((name, True, own) for name, own in result.controls.items())]
    for owner, is_control, metrics in owners:
        for name, metric in metrics.items():
            figures = [metric.value, metric.low, metric.high, metric.n]
            yield [owner, is_control, name, result.define(name).label, *figures, metric.better, metric.note, setting]


def _plain_columns(examples: "pd.DataFrame") -> "pd.DataFrame":
    """Keep the method's own columns of texts and numbers. W&B refuses a column that mixes text with NaN."""
    from pandas.api.types import is_scalar

    table = examples[[name for name, column in examples.items() if "/" not in name and column.map(is_scalar).all()]]
    return table.astype(object).where(table.notna(), None)
