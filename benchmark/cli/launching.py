"""Run one cell or a sweep through Hydra's launcher, and tell from the cells' own records how it went."""

import sys
import traceback
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from benchmark.cli.arguments import Command, key_of, other_swept, quoted
from benchmark.cli.composition import AXES, GROUPS, Composer
from benchmark.core.errors import UserError, describe, require
from benchmark.core.files import read_json, require_writable, write_json
from benchmark.core.progress import say
from benchmark.report.terminal import show, show_result
from benchmark.results.record import RUNS, Result
from benchmark.runner import Job

OUTCOME = "outcome.json"


def launch(command: Command) -> int:
    composer = Composer(command.config_dirs)
    cells = composer.expand(command)
    if command.printing:
        require(len(cells) == 1, "--cfg shows one cell. Name one value for each setting, or use plan for a sweep.")
        composer.compose(cells[0])
        _run_hydra(lambda: None, [*composer.search_path, *cells[0], *command.printing])
        return 0

    configs = [composer.cell(overrides).config for overrides in cells]  # every mistake shows before any cell runs
    output_dir = Path(configs[0]["output_dir"]).expanduser().absolute()
    require_writable(output_dir, "output_dir")
    folder = output_dir / RUNS / f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
    write_json(folder / "manifest.json", {"cells": cells})

    arguments = [*composer.search_path, *(f"hydra.{kind}.dir={quoted(str(folder))}" for kind in ("run", "sweep"))]
    if is_sweep := len(cells) > 1 or command.multirun:
        # Hydra first composes without the swept groups, where `method.lr=` would find no method. So name one first.
        arguments += [override for override in cells[0] if key_of(override) in GROUPS]
        arguments += [*composer.sweep_overrides(command), "--multirun"]
    else:
        arguments += [*cells[0], "hydra.mode=RUN"]
    _run_hydra(partial(_run_one, composer, folder, cells), arguments)

    outcomes = [read_json(file) for file in sorted(folder.glob(f"*/{OUTCOME}"), key=lambda file: int(file.parent.name))]
    if not is_sweep:
        require(outcomes[0]["status"] == "ok", outcomes[0]["reason"])
        show_result(Result.load(outcomes[0]["path"]))
        return 0
    return _conclude(outcomes, len(cells), output_dir)


def _run_hydra(task: Callable[[], None], arguments: list[str]) -> None:
    @hydra.main(version_base="1.3", config_path="pkg://benchmark.conf", config_name="config")
    def job(_: DictConfig) -> None:
        task()

    typed, sys.argv = sys.argv, ["glassbench", *arguments]  # Hydra reads no other source
    try:
        job()
    finally:
        sys.argv = typed


def _run_one(composer: Composer, folder: Path, cells: list[list[str]]) -> None:
    """Run the launcher's current cell and record its outcome. No failure escapes, so the other cells go on."""
    current = HydraConfig.get()
    number = current.job.num if current.mode == RunMode.MULTIRUN else 0
    overrides, total = list(current.overrides.task), len(cells)
    cell = composer.cell(overrides)
    title = ", ".join([cell.result(folder, "ok").title, *other_swept(overrides, cells, (*AXES, "seed"))])
    say(f"[{number + 1}/{total}] {title}" if total > 1 else title, "bold")
    try:
        result = Job(cell).run()
    except Exception as error:
        if not isinstance(error, UserError):
            traceback.print_exc()
        result = cell.unfinished(folder / str(number), error)
        result.write(result.path)
        if total > 1:
            say(f"{result.status.capitalize()}: {describe(error)}", "red")
    outcome = {"cell": title, "status": result.status, "reason": result.reason}
    write_json(folder / str(number) / OUTCOME, outcome | {"path": str(result.path) if result.status == "ok" else None})


def _conclude(outcomes: list[dict[str, str]], expected: int, output_dir: Path) -> int:
    from benchmark.cli.reporting import show_comparisons

    show_comparisons([Result.load(outcome["path"]) for outcome in outcomes if outcome["status"] == "ok"])
    show()
    for outcome in outcomes:
        if outcome["status"] != "ok":
            show(f"{outcome['cell']}: {outcome['status']}. {outcome['reason']}")
    counts, missing = Counter(outcome["status"] for outcome in outcomes), expected - len(outcomes)
    tally = ", ".join(f"{counts[status]} {status}" for status in ("ok", "skipped", "failed"))
    show(tally + f", {missing} missing" * bool(missing), "bold")
    if counts["ok"]:
        show(f"For HTML, CSV, Markdown and LaTeX: python -m benchmark report {output_dir}")
    return 0 if counts["ok"] and not counts["failed"] and not missing else 1
