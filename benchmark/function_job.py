"""A cell whose method is a function in memory."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmark.cost import Cost
from benchmark.evaluator.scores import Scores
from benchmark.runner import Cell, Job
from benchmark.storage.cache import Entry
from benchmark.storage.files import digest
from benchmark.tasks.base import Subject
from benchmark.user_code.functions import function_digest

METHOD = "function"


class FunctionJob(Job):
    """A function can depend on anything, so it is always called, and its answers are part of the cell's id.

    Its code decides its row in a table, in which its seeds are pooled.
    """

    def __init__(self, cell: Cell, function: Callable[..., Any], taken_names: Collection[str]) -> None:
        method = dict(cell.config["method"])
        method["version"] = f"{method['version']}+{function_digest(function)}"
        if method["name"] == METHOD:
            method["name"] = _name_of(function, taken_names)
        super().__init__(replace(cell, config=cell.config | {"method": method}))
        self._has_user_code = True
        self.function, self.answers, self.figures = function, "", ""

    @property
    def folder(self) -> Path:
        return super().folder.with_name(digest([self.recipe, self.answers, self.figures]))

    def finished(self) -> None:
        return None

    def record_failure(self, error: BaseException) -> None:
        """The caller gets the error. A record of it would outlast the function's repair."""

    def _method(self, config: dict[str, Any]) -> Any:
        method: Any = super()._method(config)
        if config is self.config["method"]:
            method.use(self.function)
        return method

    def _fit(self, method: Any, subject: Subject) -> tuple[Any, Entry]:
        return method, super()._fit(method, subject)[1]

    def _score(self, method: Any, subject: Subject, extras: list[str] | None) -> tuple[Scores, Cost, Cost]:
        scores, *_ = scored = super()._score(method, subject, extras)
        if extras is not None:
            self.answers = digest([row if row is None else row.tolist() for row in scores.explanation["scores"]])
            self.figures = digest([metric.value for metric in scores.metrics.values()])
        return scored

    def _provenance(self, subject: Subject) -> dict[str, Any]:
        return super()._provenance(subject) | {"answers": self.answers}


def _name_of(function: Callable[..., Any], taken: Collection[str]) -> str:
    """A name becomes a folder and a row, which must not be those of a built-in method or control."""
    function = getattr(function, "func", function)
    name = re.sub(r"\W", "", getattr(function, "__name__", type(function).__name__)).strip("_") or METHOD
    return f"my_{name}" if name in taken and name != METHOD else name
