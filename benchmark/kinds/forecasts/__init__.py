"""Forecasts of the rule that each model of a population follows on unseen data."""

from benchmark.evaluator.kind import Kind

Kind(
    __name__, place=6, telling_settings=("scorer", "threshold"), memory_settings="batch_tokens or dataset.test_size"
).register()
