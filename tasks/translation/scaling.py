"""What a student is given: a teacher's map, scaled row by row, or a control in its place."""

import numpy as np
from jaxtyping import Float

Map = Float[np.ndarray, "target source"]


def scale(raw: Float[np.ndarray, "*row source"], scaler: str) -> Float[np.ndarray, "*row source"]:
    if scaler == "one_hot":
        return (np.arange(raw.shape[-1]) == raw.argmax(axis=-1, keepdims=True)).astype(np.float32)
    if scaler == "none":
        return raw
    if scaler == "minmax":
        raw = raw - raw.min(axis=-1, keepdims=True)
    size = raw.max(axis=-1, keepdims=True) if scaler == "minmax" else raw.sum(axis=-1, keepdims=True)
    return raw / np.where(size > 0, size, 1)


def distributions(raw: Map) -> Map:
    """Return rows that sum to 1. One that is all zeros becomes uniform."""
    return scale(np.where(raw.any(axis=1, keepdims=True), raw, 1), "sum")


def control(name: str, source: list[int], rows: int) -> Map:
    """Return a map that knows nothing of the target but its length."""
    shape = rows, len(source)
    if name == "random":
        return np.random.default_rng(source).random(shape, np.float32)
    if name == "diagonal":
        centres = np.arange(rows)[:, None] * (len(source) - 1) / max(rows - 1, 1)
        return np.exp(-((np.arange(len(source)) - centres) ** 2) / 2).astype(np.float32)
    return np.full(shape, name == "length_only", np.float32)


def shuffled(raw: Map, source: list[int]) -> Map:
    return np.random.default_rng(source).permutation(raw)
