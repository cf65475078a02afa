"""Finds monkey patches: code that stands in place of the functions and layers of torch, transformers or glassbench."""

import sys
from collections.abc import Iterable, Iterator
from functools import cache, partial
from types import FunctionType
from typing import Any

from benchmark.storage.memo import remembered
from benchmark.user_code.functions import function_digest
from benchmark.user_code.sources import is_users_module

WATCHED = ("transformers.", "torch.nn.", "benchmark.")
# Here another library's function counts too, such as a fused kernel or a relevance rule.
LAYER_MODULES = ("transformers.models.", "transformers.activations", "transformers.pytorch_utils", "torch.nn.modules.")
LAYER_FUNCTIONS = ("forward", "eager_attention_forward", "sdpa")
LAYER_AUTHORS = ("torch", "transformers", "kernels")  # `kernels` wraps some layers as they are defined


def library_patches() -> dict[str, str]:
    """Return the digest of each patch and global hook in this process, by the name under which it stands."""
    return _patches(len(sys.modules))


@remembered
def _patches(modules: int) -> dict[str, str]:
    """Search for the patches. The number of `modules` only renews the memo, since an import may patch."""
    patches = {}
    is_users = cache(is_users_module)
    for module, name, value in _library_contents():
        written_in = list(authors(value))
        is_layer = name.rpartition(".")[2] in LAYER_FUNCTIONS and module.startswith(LAYER_MODULES)
        is_foreign = is_layer and written_in and written_in[0].partition(".")[0] not in LAYER_AUTHORS
        if is_foreign or any(map(is_users, written_in)):
            patches[name] = function_digest(value)
    if activations := sys.modules.get("transformers.activations"):  # any other class may stand for `gelu`
        stock, now = activations.ACT2CLS, dict(dict.items(activations.ACT2FN))
        patches |= {f"ACT2FN[{key}]": function_digest(now[key]) for key in now if now[key] != stock.get(key)}
    return patches


def _library_contents() -> Iterator[tuple[str, str, Any]]:
    """Yield the module, name and value of each callable in the watched modules, and in their classes and dicts."""
    members: Iterable[tuple[Any, Any]]
    for module in [name for name in list(sys.modules) if name.startswith(WATCHED)]:
        contents = getattr(sys.modules[module], "__dict__", {})
        for name, value in list(contents.items()):
            kind = type(value)  # `isinstance` would wake lazy objects
            if issubclass(kind, type) and value.__module__ == module:
                members = vars(value).items()
            elif issubclass(kind, dict) and not name.startswith("__"):
                members = enumerate(dict.values(value))
            else:
                members = [(None, value)]
            for key, member in members:
                is_stock = type(member) is FunctionType and member.__globals__ is contents
                if not is_stock and (callable(member) or type(member) is classmethod):
                    yield module, name if key is None else f"{name}.{key}", member
    if attention := getattr(sys.modules.get("transformers.modeling_utils"), "ALL_ATTENTION_FUNCTIONS", None):
        yield LAYER_MODULES[0], "sdpa", attention["sdpa"]


def authors(value: Any) -> Iterator[str]:
    """Yield the module in which a function or a class was written, and then those of the functions that it wraps."""
    kind = type(value)
    if kind is FunctionType:
        yield value.__globals__.get("__name__", "")  # its `__module__` may be copied from the function that it replaces
        yield from authors(vars(value).get("__wrapped__"))
    elif kind in (staticmethod, classmethod, partial):
        yield from authors(value.func if kind is partial else value.__func__)
    elif issubclass(kind, type):
        yield str(value.__module__)
    elif callable(value):
        yield kind.__module__
