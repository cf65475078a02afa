"""A saved W&B workspace for each kind of explanation, laid out from its catalogue of metrics."""

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as views

from benchmark.evaluator.catalogue import catalogues
from benchmark.report.formatting import heading
from benchmark.report.tracking.run import EXAMPLES_TABLE, METRICS_TABLE, PLOTS, SECONDS
from benchmark.results.description import kind_title
from benchmark.results.verdicts import is_contested

MOST_RUNS = 50


def workspaces(entity: str, project: str) -> list[views.Workspace]:
    """Return a workspace in `project` of the user or team `entity` for each kind with a main metric. None is sent."""
    kinds = [
        kind
        for kind, catalogue in catalogues().items()
        if any(definition.headline for definition in catalogue.values())
    ]
    return [_workspace(kind, entity, project) for kind in kinds]


def _workspace(kind: str, entity: str, project: str) -> views.Workspace:
    headline = {name: definition for name, definition in catalogues()[kind].items() if definition.headline}
    sections: dict[str, list] = {
        "Scores": [
            panels.BarPlot(
                title=heading(definition), metrics=[name], groupby_aggfunc="mean", groupby_rangefunc="minmax"
            )
            for name, definition in headline.items()
        ],
        "Quality against cost": [
            panels.ScatterPlot(
                title=heading(definition), x=panels.SummaryMetric(SECONDS), y=panels.SummaryMetric(name), log_x=True
            )
            for name, definition in headline.items()
            if is_contested(definition)
        ],
        "Loss curves": [
            panels.LinePlot(title=title, x=f"{stage}/step", y=[f"{stage}/loss"])
            for stage, title in (("fit", "Fitting the method"), ("subject", "Training the model under study"))
        ],
        "Intervals, controls and examples": [
            panels.WeavePanelSummaryTable(table_name=name) for name in (METRICS_TABLE, EXAMPLES_TABLE)
        ],
        "Plots": [panels.MediaBrowser(media_keys=[PLOTS])],
    }
    return views.Workspace(
        entity=entity,
        project=project,
        name=f"glassbench: {kind_title(kind)}",
        sections=[views.Section(name=name, panels=shown, is_open=True) for name, shown in sections.items() if shown],
        settings=views.WorkspaceSettings(max_runs=MOST_RUNS),
        runset_settings=views.RunsetSettings(
            filters=f"Config('family') == '{kind}'",
            # W&B averages within a group, so a group must be one row of one table: the seeds of one method.
            groupby=[views.Config("table"), views.Config("setting"), views.Config("row")],
        ),
    )
