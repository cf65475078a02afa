"""Source scores: for each statement of a generated answer, a signed score for each source of its context."""

from dataclasses import dataclass

from benchmark.evaluator.kind import Kind, SharedSettings

FEWEST_MASKS = 8  # distinct ones, on which a response has an LDS


@dataclass
class SourceScoreSettings(SharedSettings):
    """The `evaluator.*` key of source scores."""

    held_out_masks: int = 64
    """The random masks of each context on which LDS is measured. All methods share their passes."""


Kind(
    __name__,
    place=2.5,
    ranked_by={"lds": "how well its scores predict the effect of deleting random sources"},
    trivial_controls=("random_sources", "source_position"),
    settings=SourceScoreSettings,
    shown_settings=("masks", "reduction", "orders", "samples"),
).register()
