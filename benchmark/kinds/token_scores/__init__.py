"""Token scores: a signed score for each token of a text, also known as feature attribution."""

from dataclasses import dataclass, field

from benchmark.evaluator.kind import Kind, SharedSettings


@dataclass
class RemovalSettings(SharedSettings):
    """The `evaluator.*` key that token scores share with token sets."""

    replacement: str = "mask"
    """What the metrics put for a removed token: any token, `delete`, or `mask`, `pad` or `unk`, which delete in a
    decoder."""


@dataclass
class TokenScoreSettings(RemovalSettings):
    """The `evaluator.*` keys of token scores."""

    sufficiency_masks_special: bool = False
    """Whether sufficiency removes special tokens too, as the B-cos authors' code does."""
    seqpg_length: int = 50
    """Tokens of each of SeqPG's two texts, counting two special ones."""
    seqpg_confidence: float = 0.75
    """SeqPG takes only texts whose true class gets more than this probability."""
    seqpg_instances: int | None = None
    """The number of SeqPG's pairs of texts. None takes as many as the test rows give."""
    cue_words: list[str] = field(default_factory=list)
    """The words of `cue_share`. `hatexplain` brings a model-written list of words that name groups."""
    timing_texts: int = 8
    """Texts for the extra `timing`: the median of three runs after a warm-up, one by one and batched."""
    unit: str = "words"
    """What the metrics rank and remove: whole `words`, which every explainer can score, or `tokens`."""
    normalized_beam: int = 5
    """The beam width of the search for the normalised metrics' bounds."""
    normalized_length: int = 24
    """Texts with more words, or tokens, are left out of those metrics: the search costs the square of the length."""


Kind(
    __name__,
    place=2,
    ranked_by={
        "mrr": "how high it ranks the known evidence",
        "comprehensiveness": "how far the prediction drops without the top words",
        "score_comprehensiveness": "how far the model's score drops without the top words",
    },
    trivial_controls=("random_tokens", "first_token", "last_token"),
    settings=TokenScoreSettings,
    shown_settings=("b", "weight", "reduction", "steps", "orders", "samples", "baseline"),
).register()
