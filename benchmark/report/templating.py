"""The Jinja environment. Everything that a template prints is escaped."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from benchmark.report import figures

_environment = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals["figures"] = figures


def render(template: str, **values: Any) -> str:
    return _environment.get_template(template).render(**values)
