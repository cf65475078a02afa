"""A measured figure, and the catalogue of what each one means, for each kind of explanation."""

import math

from benchmark.core.metrics import forecasts, predicted_maps, token_scores, token_sets, translations
from benchmark.core.metrics.base import Definition, Direction, Metric
from benchmark.core.metrics.concepts import DEFINITIONS

__all__ = ["CATALOGUES", "DEFINITIONS", "Definition", "Direction", "Metric", "define"]

# Kinds that share a metric's name may present it differently, but its direction and bounds are the same.
CATALOGUES = {
    "concepts": DEFINITIONS,
    "token_scores": token_scores.DEFINITIONS,
    "token_sets": token_sets.DEFINITIONS,
    "translations": translations.DEFINITIONS,
    "predicted_maps": predicted_maps.DEFINITIONS,
    "forecasts": forecasts.DEFINITIONS,
}


def define(name: str, better: Direction = "neither", kind: str = "concepts") -> Definition:
    """Return a metric's definition, or a bare one for a metric stored by another version."""
    known = (catalogue[name] for catalogue in (CATALOGUES.get(kind, {}), *CATALOGUES.values()) if name in catalogue)
    return next(known, Definition(name, better, "", bounds=(-math.inf, math.inf)))
