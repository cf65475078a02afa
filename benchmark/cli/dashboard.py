"""`dashboard`: save a W&B workspace for each family of methods."""

import os
from importlib.util import find_spec

from benchmark.config.arguments import key_of, parse
from benchmark.config.composer import Composer
from benchmark.errors import UserError, describe, require
from benchmark.report.terminal import show
from benchmark.report.tracking import connected

DRY_RUN = "--dry-run"
SETTINGS = ("wandb.project", "wandb.entity")


def main(arguments: list[str]) -> int:
    """Save the workspaces to `wandb.project` of `wandb.entity`, or with `--dry-run` only check them."""
    settings = [argument for argument in arguments if argument != DRY_RUN]
    for line in settings:
        require(key_of(line) in SETTINGS, f"dashboard takes {DRY_RUN}, wandb.project= and wandb.entity=; not {line}.")
    target = Composer().compose(parse(settings).overrides).wandb
    require(find_spec("wandb_workspaces"), 'dashboard needs an extra. In the clone: pip install ".[dashboard]"')
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    if DRY_RUN in arguments:
        _validate(target.entity or "", target.project)
    else:
        _save(target.entity, target.project)
    return 0


def _validate(entity: str, project: str) -> None:
    """Build each workspace offline, and list its sections."""
    from benchmark.report.tracking.dashboards import workspaces

    for workspace in workspaces(entity, project):
        workspace._to_model()  # what `save` would send; the library has no public way to it
        show(f"{workspace.name}, in the project {project}", "bold")
        for section in workspace.sections:
            count = len(section.panels)
            show(f"  {section.name}: {count} {'panels' if count > 1 else 'panel'}")
    show("All are valid. Nothing was sent.")


def _save(entity: str | None, project: str) -> None:
    import wandb

    from benchmark.report.tracking.dashboards import workspaces

    try:
        with connected("online"):
            entity = entity or os.environ.get("WANDB_ENTITY") or wandb.Api().default_entity
            require(entity, "Name your W&B user or team: wandb.entity=NAME.")
            for workspace in workspaces(str(entity), project):
                show(f"{workspace.name}: {workspace.save().url}")
    except Exception as error:  # W&B's client raises many types of error, with no common base
        raise UserError(f"Could not save the workspaces. {describe(error)} {DRY_RUN} checks them offline.") from None
