"""The setting `objective`: the metrics whose values a job returns to Hydra's sweeper and callbacks."""

from typing import Any

from benchmark.errors import require, require_choice
from benchmark.evaluator.catalogue import catalogues
from benchmark.evaluator.kind import kind_named
from benchmark.evaluator.metric import Definition
from benchmark.user_code.plugins import import_extension


def objectives(config: dict[str, Any]) -> dict[str, Definition]:
    """Return the definitions of the metrics that `objective` names, in its order."""
    if (objective := config["objective"]) is None:
        return {}
    names = objective if isinstance(objective, list) else [objective]
    require(
        names and all(isinstance(name, str) and names.count(name) == 1 for name in names),
        f"objective is a metric's name, or a list of different ones; not {objective}.",
    )
    known = metrics_of(config)
    for name in names:
        require_choice("objective", name, known)
    return {name: known[name] for name in names}


def metrics_of(config: dict[str, Any]) -> dict[str, Definition]:
    """Return the metrics of a cell's kind of explanation, with those from outside."""
    for module in config["evaluator"]["imports"]:
        import_extension(module, "evaluator.imports")
    return catalogues()[kind_named(config["method"]["kind"]).name]
