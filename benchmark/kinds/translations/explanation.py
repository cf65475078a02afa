"""`Translations`, which a student returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Translations:
    """A student's translation of each test source, in the teacher's token ids.

    Args:
        leak_free: The translations that were made with no sight of the references, or None.
        oracle: Those that were made with maps of the very sentences that they are scored against, or None.
    """

    leak_free: list[list[int]] | None
    oracle: list[list[int]] | None = None
