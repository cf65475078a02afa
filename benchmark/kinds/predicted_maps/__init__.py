"""Predictions of a teacher's attribution maps."""

from benchmark.evaluator.kind import Kind

Kind(__name__, place=5, memory_settings="batch_tokens or method.training.batch_size").register()
