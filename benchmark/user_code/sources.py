"""Finds the modules that a user has written, and hashes their files.

The digests keep the results of two versions of her code out of one row of a table. In a clone of glassbench, they also
tell when a built-in method has been edited.
"""

import ast
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from benchmark.errors import require
from benchmark.storage.files import digest, file_digest
from benchmark.storage.memo import remembered

NAMING_KEYS = ("_target_", "class", "scorer")  # the settings whose value is `module.name`
METHODS = "benchmark.methods"
NEVER_A_USERS = ("benchmark", "torch", "transformers")  # even if they are installed from a checkout
_last_read: dict[str, tuple[str, Any]] = {}
"""For each module, its file's digest, and its `__spec__` if it had been imported. A reload makes a new `__spec__`."""


def user_code_in(config: dict[str, Any]) -> dict[str, str | None]:
    """Import the modules of a user's that these settings name, and return the `source_digest` of each."""
    found: dict[str, str | None] = {}
    for key, value in config.items():
        if isinstance(value, dict):
            found |= user_code_in(value)
        elif key in NAMING_KEYS and (module := _module_named(value)):
            with suppress(Exception):  # whoever uses the name says what is wrong with it
                import_module(module)  # it may patch a library
            found[module] = source_digest(module)
    return found


@remembered
def clone_digest(target: str) -> str | None:
    """Hash a built-in method's files if glassbench runs from a clone, where a user may edit or add methods."""
    is_editable = target.startswith(f"{METHODS}.") and not _is_installed(__file__)
    return source_digest(target.rpartition(".")[0], METHODS) if is_editable else None


def source_digest(module: str, package: str | None = None) -> str | None:
    """Hash a module's file, and those of the modules that it imports from its package or from a user's files.

    Return None if it has no file. Refuse a file that was edited after Python imported it.
    """
    package = package or module.partition(".")[0]
    digests: dict[str, str] = {}
    names = [module]
    for name in names:
        is_in_package = f"{name}.".startswith(f"{package}.")
        if not is_in_package and name.partition(".")[0] in NEVER_A_USERS:
            continue  # most names are such, and finding a file is slow
        file = _file_of(name)
        if file and (is_in_package or _is_users(name, file)):
            digests[name] = _current_digest(name, file)
            names += {name.rpartition(".")[0], *_imports(name, file, digests[name])} - {"", *names}
    return digest(digests) if module in digests else None


def note_imports() -> None:
    """Note which of the hashed modules have been imported since, as by an import inside a function."""
    for name, (known, spec) in _last_read.items():
        _last_read[name] = known, spec or _spec_of(name)


def is_users_module(name: str | None) -> bool:
    """Return whether an imported module is a user's script, notebook or file, and not a library."""
    file = vars(sys.modules[name]).get("__file__") if name in sys.modules else None
    return name == "__main__" or bool(name and file and _is_users(name, file))


def _module_named(value: Any) -> str:
    """Return the module of `module.name`, or "" if it is ours or if the value is no such name."""
    is_named = isinstance(value, str) and not value.startswith("benchmark.")
    return value.replace(":", ".").rpartition(".")[0] if is_named else ""


@cache
def _is_users(module: str, file: str | Path) -> bool:
    return module.partition(".")[0] not in NEVER_A_USERS and not _is_installed(file)


def _is_installed(file: str | Path) -> bool:
    path = Path(file)
    return path.is_relative_to(sysconfig.get_path("stdlib")) or bool({"site-packages", "dist-packages"} & {*path.parts})


def _file_of(module: str) -> Path | None:
    """Find a module's Python file, without importing the packages above it as `find_spec` would."""
    package, *below = module.split(".")
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    places = [Path(folder, *below) for folder in spec.submodule_search_locations or ()]
    files = [file for place in places for file in (place / "__init__.py", place.with_suffix(".py"))]
    files = files if below else [Path(spec.origin or "")]
    return next((file for file in files if file.suffix == ".py" and file.is_file()), None)


@cache
def _imports(module: str, file: Path, version: str) -> set[str]:
    """Return every name in a file's import statements that may be a module. `version` only renews the memo."""
    package = module if file.stem == "__init__" else module.rpartition(".")[0]

    def names() -> Iterator[str]:
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield (parent := resolve_name("." * node.level + (node.module or ""), package))
                yield from (f"{parent}.{alias.name}" for alias in node.names)

    with suppress(SyntaxError, ImportError):  # importing it says so
        return set(names())
    return set()


def _current_digest(module: str, file: Path) -> str:
    """Return the digest of a module's file, and refuse a file that was edited after it was imported."""
    now, spec = file_digest(file), _spec_of(module)
    before, imported = _last_read.get(module, (now, None))
    require(
        now == before or spec is None or spec is not imported,
        f"{file} was edited after Python imported it, so its old code would run. Start Python again, or reload it "
        "and the modules that import from it with importlib.reload.",
    )
    _last_read[module] = now, spec
    return now


def _spec_of(module: str) -> Any:
    return getattr(sys.modules.get(module), "__spec__", None)
