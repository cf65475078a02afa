"""Whether a stored result would come out otherwise under another seed."""

from collections.abc import Callable
from functools import cache

from benchmark.evaluator.kind import kind_named
from benchmark.results.describing import family
from benchmark.results.record import Result


def is_seeded(result: Result) -> bool:
    """Every method counts as seeded, unless its kind's `seeds.py` knows that these settings draw nothing at random."""
    ignores_seed = _rule(family(result))
    return "own_subject" in result.provenance or not (ignores_seed and ignores_seed(result.config.get("method", {})))


def class_of(method: dict) -> str | None:
    """Return the name of a built-in method's class. A user's subclass may be seeded where its base is not."""
    module, _, name = str(method.get("_target_")).rpartition(".")
    return name if module.startswith("benchmark.methods.") else None


@cache
def _rule(kind: str) -> Callable[[dict], bool] | None:
    return kind_named(kind).part("seeds", "ignores_seed")
