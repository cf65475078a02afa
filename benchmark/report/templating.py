"""The Jinja environment for all HTML. Everything that a template prints is escaped."""

from operator import getitem
from pathlib import Path
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined

from benchmark.evaluator.kind import kinds
from benchmark.report import formatting
from benchmark.report.names import proper_name


def _source(name: str) -> str:
    """Read a shared template, one named `<kind>/<file>` from that kind's folder, or one named by its whole path."""
    if Path(name).is_absolute():
        return Path(name).read_text("utf-8")
    kind, _, file = name.rpartition("/")
    folder = kinds()[kind].folder if kind else Path(__file__).with_name("templates")
    return (folder / file).read_text("utf-8")


_environment = Environment(
    loader=FunctionLoader(_source),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals |= {"formatting": formatting, "proper_name": proper_name}
_environment.filters["item"] = getitem


def render(template: str, **values: Any) -> str:
    """Fill a template with `values`: one of `templates/`, as `<kind>/<file>` one of that kind's folder, or a path.

    Every template can also use the module `formatting` and the function `proper_name`.
    """
    return _environment.get_template(template).render(**values)
