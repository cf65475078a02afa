"""Fetches the models and data of a sweep's cells ahead of time, for the `download` command and for SLURM."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from benchmark.errors import InapplicableError
from benchmark.progress import collecting_warnings
from benchmark.runner import Cell, Job
from benchmark.storage.files import digest
from benchmark.storage.memo import remembering_answers


@remembering_answers()
def download_all(cells: Sequence[Cell], *, stop_early: bool = False) -> list[Exception | None]:
    """Fetch all that the cells need, and return for each the error that prevented it, or None.

    The hub is asked for every model before any is fetched, so a gated one fails at once. With `stop_early`, the first
    error is raised.
    """
    # Cells that differ only in their seed share a key, and so one download.
    keys = [digest([cell.config[group] for group in ("method", "model", "dataset", "evaluator")]) for cell in cells]
    errors: dict[str, Exception] = {}

    @contextmanager
    def noting_error(key: str) -> Iterator[None]:
        try:
            with collecting_warnings([], muted=True):  # the cell gives them when it runs
                yield
        except InapplicableError:  # the cell will be skipped, and needs nothing
            pass
        except Exception as error:
            if stop_early:
                raise
            errors[key] = error

    available = {}
    for key, cell in dict(zip(keys, cells, strict=True)).items():
        with noting_error(key):
            job = Job(cell)
            job.require_weights()
            available[key] = job
    for key in list(available):
        with noting_error(key):
            available.pop(key).download()  # and let go of the data that it has read
    return [errors.get(key) for key in keys]
