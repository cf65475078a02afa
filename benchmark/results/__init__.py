"""The stored format: write, load and compare results."""

from benchmark.results.record import Result, find_results

__all__ = ["Result", "find_results"]
