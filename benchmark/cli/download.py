"""`download`: fetch every model, dataset and sentence encoder that some cells need, for a machine with no network."""

from collections.abc import Sequence

from benchmark.config.arguments import Command
from benchmark.config.composer import Composer
from benchmark.errors import InapplicableError
from benchmark.progress import collecting_warnings
from benchmark.report.terminal import show
from benchmark.runner import Cell, Job
from benchmark.storage.files import digest
from benchmark.storage.hub import asking_once
from benchmark.sweep.search import Search


def download(command: Command) -> int:
    composer = Composer(command.config_dirs, command.config_name)
    search = Search.of(composer, command)
    cells = list(map(composer.cell, composer.samples(search.overrides) if search else composer.expand(command)))
    for error in fetch_for(cells, stop_early=True):
        if error:
            raise error
    show(f"This machine has all that the {len(cells)} cells need." if len(cells) > 1 else "This machine has it all.")
    return 0


@asking_once()
def fetch_for(cells: Sequence[Cell], *, stop_early: bool = False) -> list[Exception | None]:
    """Return what stands in the way of each cell, if anything. All models are asked for before any is fetched."""
    keys = [digest([cell.config[group] for group in ("method", "model", "dataset", "evaluator")]) for cell in cells]
    errors: dict[str, Exception | None] = {}
    for step in (Job.require_weights, Job.download):
        for key, cell in dict(zip(keys, cells, strict=True)).items():
            if key in errors:
                continue
            try:
                with collecting_warnings([], muted=True):  # the cell will give them
                    step(Job(cell))
            except InapplicableError:
                errors[key] = None
            except Exception as error:  # one cell's fault must not keep the others from the queue
                errors[key] = error
                if stop_early:
                    return [error]
    return [errors.get(key) for key in keys]
