"""No files import each other. import-linter holds the layers, but overlooks a circle through an `__init__.py`."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def import_graph(root):
    """Map each module to those that it imports, inside functions and for type checkers too."""
    files = {}
    for folder in ("benchmark", "conf", "tasks", "methods"):
        for file in (root / folder).rglob("*.py"):
            name = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
            files[name if folder == "benchmark" else f"benchmark.{name}"] = file
    return {name: set(imports_in(file, files)) & files.keys() for name, file in files.items()}


def imports_in(file, modules):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            submodules = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in modules else node.module for name in submodules)


def test_no_files_import_each_other():
    graph = import_graph(ROOT)
    assert "benchmark.errors" in graph["benchmark.runner"]
    TopologicalSorter(graph).prepare()


def test_a_deferred_circle_is_noticed(tmp_path):
    (tmp_path / "tasks").mkdir()
    (tmp_path / "tasks" / "__init__.py").write_text("from benchmark.tasks import one")
    (tmp_path / "tasks" / "one.py").write_text("def later():\n    from benchmark.tasks import NAME")
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph(tmp_path)).prepare()
