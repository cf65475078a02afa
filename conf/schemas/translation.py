"""The settings of the translation family."""

NODES: dict[str, type] = {}
