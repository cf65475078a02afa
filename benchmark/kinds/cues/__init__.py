"""Cues: the words that each class rests on, and slices of errors. Token scores and concepts are turned into them."""

from benchmark.evaluator.kind import Kind

Kind(
    __name__,
    place=2.2,
    ranked_by={"discovery": "the share of the planted flaws that it leads to"},
    trivial_controls=("random_cues", "rarity"),
    controls_take_all_settings=False,
    shown_settings=("concepts", "reduction", "steps", "orders", "samples"),
).register()
