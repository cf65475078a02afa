"""The settings of the causal methods and of the recommendation task."""

NODES: dict[str, dict[str, type]] = {}
