"""The settings of the forecast family."""

NODES: dict[str, type] = {}
