"""The maps that a student is given: a teacher's, scaled row by row, or a control in its place."""

import numpy as np
from jaxtyping import Float

Map = Float[np.ndarray, "target source"]


def scale(raw: Float[np.ndarray, "*row source"], scaler: str) -> Float[np.ndarray, "*row source"]:
    """Scale each row: to the range 0 to 1 (`minmax`), to a sum of 1 (`sum`), to a single 1 (`one_hot`), or not."""
    if scaler == "one_hot":
        return (np.arange(raw.shape[-1]) == raw.argmax(axis=-1, keepdims=True)).astype(np.float32)
    if scaler == "none":
        return raw
    if scaler == "minmax":
        raw = raw - raw.min(axis=-1, keepdims=True)
    size = raw.max(axis=-1, keepdims=True) if scaler == "minmax" else raw.sum(axis=-1, keepdims=True)
    return raw / np.where(size > 0, size, 1)


def distributions(raw: Map) -> Map:
    """Scale each row to a sum of 1. One that is all zeros becomes uniform."""
    return scale(np.where(raw.any(axis=1, keepdims=True), raw, 1), "sum")


def control(name: str, source: list[int], rows: int) -> Map:
    """Return the control map of this name, which knows nothing of the target but its number of tokens, `rows`.

    `source` is the sentence's token ids, which seed the `random` map. `length_only` is all ones, and `none` all zeros.
    """
    shape = rows, len(source)
    if name == "random":
        return np.random.default_rng(source).random(shape, np.float32)
    if name == "diagonal":
        centres = np.arange(rows)[:, None] * (len(source) - 1) / max(rows - 1, 1)
        return np.exp(-((np.arange(len(source)) - centres) ** 2) / 2).astype(np.float32)
    return np.full(shape, 1 if name == "length_only" else 0, np.float32)


def shuffled(raw: Map, source: list[int]) -> Map:
    """Return the map with its rows in a random order, which the token ids in `source` seed."""
    return np.random.default_rng(source).permutation(raw)
