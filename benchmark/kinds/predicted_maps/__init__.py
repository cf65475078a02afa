"""Predicted maps: a small model's guesses of a translation teacher's attribution maps, a test of their learnability."""

from benchmark.evaluator.kind import Kind

Kind(
    __name__,
    place=5,
    ranked_by={"skill": "how much closer to the teacher's maps it comes than a uniform guess"},
    trivial_controls=("blind_attributor",),
    fits=True,
    memory_settings="batch_tokens or method.training.batch_size",
).register()
