"""Token sets: for each input, tokens whose removal changes the prediction."""

from benchmark.evaluator.kind import Kind
from benchmark.kinds.token_sets.settings import TokenSetSettings

Kind(
    __name__,
    place=3,
    telling_settings=("removal", "max_queries", "alpha"),
    controls_take_all_settings=False,
    settings=TokenSetSettings,
).register()
