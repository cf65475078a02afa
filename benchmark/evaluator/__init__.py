"""Scores explanations, in the same way for every kind of explanation.

- `metric`: a measured value, a metric's definition, and all the scores of one method.
- `kind`, `settings`: the kinds of explanation that are known, and their `evaluator.*` keys.
- `catalogue`: the `@metric` decorator, and each kind's metrics by name.
- `scorer`: what the runner calls. `explained`: what a metric function is given.
- `bootstrap`, `inference`: resampling, and the intervals and tests that follow from it.

Importing `metric`, `kind`, `settings`, `catalogue` or `scorer` loads neither NumPy nor torch, so `list` stays quick.
"""
