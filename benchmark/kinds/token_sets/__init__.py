"""Token sets: for each input, a set of tokens whose removal changes the prediction."""

from dataclasses import dataclass

from benchmark.evaluator.kind import Kind
from benchmark.kinds.token_scores import RemovalSettings


@dataclass
class TokenSetSettings(RemovalSettings):
    """The `evaluator.*` keys of token sets."""

    stability_inputs: int = 10
    """How many of the explained inputs have their causal graph learnt again under ten changes."""


Kind(
    __name__,
    place=3,
    ranked_by={"found_rate": "the share of predictions that it manages to flip"},
    fits=False,
    settings=TokenSetSettings,
    controls_take_all_settings=False,
    shown_settings=("removal", "max_queries", "alpha"),
).register()
