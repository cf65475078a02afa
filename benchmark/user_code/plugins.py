"""Finds plug-ins: installed packages whose entry point names a module that adds methods, metrics or kinds."""

from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

from benchmark.errors import UserError, describe

GROUP = "glassbench.plugins"


@cache
def plugin_modules() -> tuple[str, ...]:
    """Return the modules that the entry points name."""
    return tuple(sorted({point.module for point in entry_points(group=GROUP)}))


def plugin_folders() -> list[Path]:
    """Return the folder of each plug-in package. It is searched for configs, as a `--config-dir` is."""
    import_plugins()
    return [Path(folder) for module in plugin_modules() for folder in getattr(import_module(module), "__path__", ())]


def import_extension(module: str, named_by: str) -> None:
    """Import a module for the metrics and kinds that it defines. An error says that `named_by` asked for it."""
    try:
        import_module(module)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"Cannot import {module}, which {named_by} names. {describe(error)}") from error


@cache
def import_plugins() -> None:
    """Import every plug-in, once."""
    for module in plugin_modules():
        import_extension(module, f"an installed package's entry point in {GROUP}")
