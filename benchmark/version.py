"""The version of glassbench. It has a file of its own, so that any layer may import it."""

__version__ = "0.3.0"
