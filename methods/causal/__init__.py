"""Causal graphs from attention (ABCD), the token sets that they propose (CLEANN), and rival searches."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchmark.methods.causal.icd import discover_graph

__all__ = ["discover_graph"]


def __getattr__(name: str) -> Any:
    """Import `discover_graph` on first use: it needs NumPy, and every command imports this package for its settings."""
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.icd"), name)
