"""Remembers answers while a sweep's cells are looked up, since all of them ask the same of the hub and the disk."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from benchmark.errors import UnavailableError

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")
_answers: ContextVar[dict[Any, Any]] = ContextVar("answers")


@contextmanager
def remembering_answers() -> Iterator[None]:
    """Have each `remembered` function answer only once for the same arguments, within the block."""
    token = _answers.set(_answers.get({}))
    try:
        yield
    finally:
        _answers.reset(token)


def remembered(function: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
    """Within `remembering_answers`, repeat a function's first answer. That includes an `UnavailableError`."""

    @wraps(function)
    def ask(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Answer:
        answers = _answers.get({})
        question = function, arguments, *keywords.items()
        if question not in answers:
            try:
                answers[question] = function(*arguments, **keywords)
            except UnavailableError as error:
                answers[question] = error
                raise
        answer = answers[question]
        if isinstance(answer, UnavailableError):
            raise type(answer)(*answer.args)
        return answer

    return ask
