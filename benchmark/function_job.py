"""Runs a cell whose method is a function in memory, for `benchmark.evaluate`."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.cost import Cost
from benchmark.evaluator.metric import Scores
from benchmark.runner import Cell, Job
from benchmark.storage.cache import Entry
from benchmark.storage.files import digest
from benchmark.tasks.base import Subject
from benchmark.user_code.functions import function_digest

if TYPE_CHECKING:
    from benchmark.methods.base import Method

METHOD = "function"


class FunctionJob(Job):
    """A job that always calls its function, which can depend on anything, and has its answers in the cell's id.

    The function's code decides its row in a table, in which its seeds are pooled.

    Args:
        cell: A cell of `+method=function`.
        function: The user's explainer.
        taken_names: The names of the built-in methods, which its row must not have.
    """

    has_function = True

    def __init__(self, cell: Cell, function: Callable[..., Any], taken_names: Collection[str]) -> None:
        method = dict(cell.config["method"])
        method["version"] = f"{method['version']}+{function_digest(function)}"
        if method["name"] == METHOD:
            method["name"] = _name_of(function, taken_names)
        super().__init__(replace(cell, config=cell.config | {"method": method}))
        self.function = function
        self.answers_digest = ""
        self.metrics_digest = ""

    @property
    def folder(self) -> Path:
        return super().folder.with_name(digest([self.recipe, self.answers_digest, self.metrics_digest]))

    def finished(self) -> None:
        """Find no earlier result, since the id is known only once the function has answered."""

    def record_failure(self, error: BaseException) -> None:
        """Record nothing. The caller gets the error, and a record would outlast the function's repair."""

    def _build_method(self, config: dict[str, Any]) -> Method:
        method: Any = super()._build_method(config)
        if config is self.config["method"]:  # not a control
            method.use(self.function)
        return method

    def _fit(self, method: Method, subject: Subject) -> tuple[Method, Entry]:
        """Keep the method itself, since its stored copy lacks the function."""
        _, entry = super()._fit(method, subject)
        return method, entry

    def _score(self, method: Method, subject: Subject, *, is_control: bool = False) -> tuple[Scores, Cost, Cost]:
        scores, explaining, scoring = super()._score(method, subject, is_control=is_control)
        if not is_control:
            answers = scores.explanation.get("source_scores") or scores.explanation["scores"]
            self.answers_digest = digest([row if row is None else row.tolist() for row in answers])
            self.metrics_digest = digest([metric.value for metric in scores.metrics.values()])
        return scores, explaining, scoring

    def _provenance(self, method: Method, subject: Subject) -> dict[str, Any]:
        return super()._provenance(method, subject) | {"answers": self.answers_digest}


def _name_of(function: Callable[..., Any], taken: Collection[str]) -> str:
    """Return the function's name as that of a folder and a row, with `my_` before one that a built-in method has."""
    function = getattr(function, "func", function)
    name = re.sub(r"\W", "", getattr(function, "__name__", type(function).__name__)).strip("_") or METHOD
    return f"my_{name}" if name in taken and name != METHOD else name
