"""Concepts: a few activations for each text, from which the classifier's vector can be rebuilt."""

from benchmark.evaluator.kind import Kind
from benchmark.kinds.concepts.settings import ConceptSettings

Kind(
    __name__,
    place=1,
    by_text=False,
    telling_settings=("concepts",),
    memory_settings="dataset.train_size or method.batch_size",
    settings=ConceptSettings,
).register()
