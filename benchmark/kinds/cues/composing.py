"""A concept method's settings are completed here as in a cell of concepts. Other methods have none of those."""

from benchmark.kinds.concepts.composing import download, prepare, settle

__all__ = ["download", "prepare", "settle"]
