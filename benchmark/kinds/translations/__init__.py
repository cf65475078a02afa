"""Translations by a student model that was trained with a teacher's attribution maps. Good maps make it better."""

from dataclasses import dataclass

from benchmark.evaluator.kind import Kind, SharedSettings


@dataclass
class TranslationSettings(SharedSettings):
    """The `evaluator.*` keys of translations and of predicted maps."""

    alignments: bool = True
    """Check translation maps against human word alignments, if `data_dir` has them."""


Kind(
    __name__,
    place=4,
    ranked_by={"bleu": "how well a student translates after training with the maps"},
    trivial_controls=("none", "random", "shuffled", "length_only"),
    fits=True,
    settings=TranslationSettings,
    controls_take_all_settings=False,
    shown_settings=("operator", "site"),
    memory_settings="batch_tokens or method.training.batch_size",
).register()
