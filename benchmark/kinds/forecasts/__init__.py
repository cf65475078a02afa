"""Forecasts of the rule that each model of a population follows on out-of-distribution (OOD) data.

A forecast sees only the models and in-distribution (ID) data. Here an example is a model.
"""

from benchmark.evaluator.kind import Kind

Kind(
    __name__,
    place=6,
    ranked_by={"auroc_acc_random": "how well it tells which models will generalise"},
    trivial_controls=("hyperparameters",),
    fits=True,
    shown_settings=("scorer", "threshold"),
    memory_settings="batch_tokens or dataset.test_size",
).register()
