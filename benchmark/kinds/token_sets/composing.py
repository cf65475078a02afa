"""Resolves `method.ranking`, which names the attribution method that orders a search's tokens."""

from collections.abc import Callable
from typing import Any

from benchmark.choices import code_of, settings_of
from benchmark.errors import require


def complete(method: dict[str, Any], defaults_of: Callable[[str], dict[str, Any]], seed: int) -> dict[str, Any]:
    """Return the settings to add to a search: its ranking's class and settings, and what that needs of a model.

    `defaults_of` gives the settings of a method by its name.
    """
    if not method.get("ranking"):
        return {}
    ranker = defaults_of(method["ranking"])
    require(ranker["kind"] == "token_scores", f"method.ranking must give token scores, and {ranker['name']} does not.")
    return {
        "ranking": {"name": ranker["name"], **code_of(ranker), "settings": settings_of(ranker) | {"seed": seed}},
        "model_families": ranker.get("model_families"),
        "needs": [*ranker.get("needs", ()), *(need for need in method.get("needs", ()) if need != "attention")],
    }
