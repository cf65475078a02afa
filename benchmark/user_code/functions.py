"""Hashes a user's function, so that two versions of it can be told apart."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from benchmark.storage.files import digest
from benchmark.user_code.sources import is_users_module, source_digest

CLASS_NOISE = ("__firstlineno__", "__slotnames__")  # these change with no edit to the class
Memo = dict[int, tuple[Any, Any]]
_first_seen: WeakKeyDictionary[Any, Memo] = WeakKeyDictionary()


def function_digest(function: Callable[..., Any]) -> str:
    """Hash a function's code with the plain values, functions and classes of its own module that it reads.

    It is the same in every process of one Python version. A user's files count whole, if the function stands in one or
    reads from one. Other objects, such as a model, count only by their type. A list, set or dict counts as the
    function first met it, since it may be a cache that the function fills.
    """
    home = getattr(function, "func", function)
    module = home.__globals__.get("__name__") if isinstance(home, FunctionType) else getattr(home, "__module__", None)
    memo = _first_seen.setdefault(home, {}) if isinstance(home, FunctionType) else {}
    return digest([_source_of(module), _described(function, module, memo)])


def _source_of(module: str | None) -> str | None:
    """Hash a user's module, but not her script or notebook, most edits to which do not concern the function."""
    return source_digest(module) if module and module != "__main__" and is_users_module(module) else None


def _described(value: Any, module: str | None, memo: Memo, within: frozenset[int] = frozenset()) -> Any:
    """Return plain data that changes when `value` does.

    Args:
        value: Anything that the function reads.
        module: The function's own module, whose functions and classes are described in full.
        memo: The descriptions of lists, sets and dicts as they were first met, by their ids.
        within: The ids of the values that contain this one, to stop at a cycle.
    """
    if isinstance(value, re.Pattern):
        return [repr(value.pattern), value.flags]
    if value is None or isinstance(value, str | bytes | int | float | complex | PurePath | range):
        return repr(value)
    if id(value) in within:
        return "itself"
    if id(value) in memo:
        return memo[id(value)][1]
    description = _parts(value, module, partial(_described, module=module, memo=memo, within=within | {id(value)}))
    if isinstance(value, list | set | dict):
        memo[id(value)] = value, description
    return description


def _parts(value: Any, module: str | None, described: Callable[[Any], Any]) -> Any:
    """Describe a compound value by applying `described` to its parts."""
    if isinstance(value, list | tuple):
        return list(map(described, value))
    if isinstance(value, set | frozenset):
        return sorted(map(digest, map(described, value)))
    if isinstance(value, Mapping):
        return [[described(key), described(item)] for key, item in value.items()]
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, described(value.co_consts)]
    if isinstance(value, partial):
        return described((value.func, value.args, tuple(value.keywords.items())))
    if hasattr(type(value), "tolist") and getattr(value, "ndim", 2) < 2:  # a number or a vector of NumPy or torch
        return digest(repr(value.tolist()))
    if inspect.ismethod(value):
        return described((value.__func__, value.__self__))
    if isinstance(value, staticmethod | classmethod | property):
        return described(value.fget if isinstance(value, property) else value.__func__)
    if isinstance(value, ModuleType):
        return _source_of(value.__name__)
    if isinstance(value, FunctionType) and value.__globals__.get("__name__") == module:
        return described((value.__code__, value.__defaults__, value.__kwdefaults__, *_read_by(value)))
    if hasattr(value, "__wrapped__"):
        return described(value.__wrapped__)
    if inspect.isclass(value) and value.__module__ == module:
        return described((value.__bases__, *(pair for pair in vars(value).items() if pair[0] not in CLASS_NOISE)))
    if type(value).__module__ == module:
        return described((type(value), *getattr(value, "__dict__", {}).items()))
    named: Any = value if inspect.isroutine(value) or inspect.isclass(value) else type(value)
    return [getattr(named, "__qualname__", None), _source_of(getattr(named, "__module__", None))]


def _read_by(function: FunctionType) -> Iterator[Any]:
    """Yield the values of its closure, and of the global names in its code."""
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that is assigned later
            yield cell.cell_contents
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        yield from (function.__globals__[name] for name in code.co_names if name in function.__globals__)
