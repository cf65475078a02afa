"""glassbench: one benchmark for NLP interpretability methods.

Importing this package is instant: each name loads its module when it is first used. The public names are those of
`__all__` here and in `benchmark.extend`, and those that the docs teach. All others are internal.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.version import __version__ as __version__

if TYPE_CHECKING:
    from benchmark import extend
    from benchmark.api import (
        compare,
        evaluate,
        explain,
        export_scores,
        load_classifier,
        load_concepts,
        load_explainer,
        load_results,
        run,
    )
    from benchmark.auditing.api import audit
    from benchmark.auditing.stored import load_audit
    from benchmark.citing import cite
    from benchmark.errors import UserError
    from benchmark.evaluator.metric import Metric
    from benchmark.results.record import Result

__all__ = [
    "Metric",
    "Result",
    "UserError",
    "audit",
    "cite",
    "compare",
    "evaluate",
    "explain",
    "export_scores",
    "extend",
    "load_audit",
    "load_classifier",
    "load_concepts",
    "load_explainer",
    "load_results",
    "run",
]
# The module of each name that is not in `api`.
_HOMES = {"Metric": "evaluator.metric", "Result": "results.record", "UserError": "errors", "cite": "citing"}
_HOMES |= {"audit": "auditing.api", "load_audit": "auditing.stored"}

# In a checkout, conf/, tasks/ and methods/ lie beside this package; in a wheel they lie inside it.
if not (Path(__file__).parent / "conf").is_dir():
    __path__.append(str(Path(__file__).parent.parent))


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'benchmark' has no attribute '{name}'")
    if name == "extend":
        return import_module("benchmark.extend")
    return getattr(import_module(f"benchmark.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
