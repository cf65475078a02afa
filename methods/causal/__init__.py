"""Causal graphs from attention (ABCD), the token sets that they propose (CLEANN), and rival searches."""

from benchmark.methods.causal.icd import Discovery, discover_graph

__all__ = ["Discovery", "discover_graph"]
