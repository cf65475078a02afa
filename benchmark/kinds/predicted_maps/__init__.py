"""Predicted maps: a small model's guesses of a translation teacher's attribution maps, a test of their learnability."""

from benchmark.evaluator.kind import Kind

Kind(__name__, place=5, memory_settings="batch_tokens or method.training.batch_size").register()
