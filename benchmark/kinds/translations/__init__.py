"""Translations by a student that was trained with a teacher's attribution maps."""

from benchmark.evaluator.kind import Kind
from benchmark.kinds.translations.settings import TranslationSettings

Kind(
    __name__,
    place=4,
    telling_settings=("operator", "site"),
    controls_take_all_settings=False,
    memory_settings="batch_tokens or method.training.batch_size",
    settings=TranslationSettings,
).register()
