"""Token scores: a signed score for each token of a text."""

from benchmark.evaluator.kind import Kind
from benchmark.kinds.token_scores.settings import TokenScoreSettings

Kind(
    __name__,
    place=2,
    telling_settings=("b", "weight", "reduction", "steps", "orders", "samples", "baseline"),
    settings=TokenScoreSettings,
).register()
