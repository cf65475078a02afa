"""Strings of parentheses, and samplers that are exactly uniform over a class at each length.

A batch of strings is an array of steps: +1 for `(`, -1 for `)`, and 0 beyond a string's end.
"""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Int

from benchmark.errors import UserError

Steps = Int[np.ndarray, "string symbol"]
Lengths = Int[np.ndarray, "string"]
Sampler = Callable[[Lengths, np.random.Generator], Steps]

LONGEST = 40
POSITIONS = LONGEST + 2
BOS, PAD, EOS, OPEN, CLOSE = range(5)
VOCABULARY = 5
MAX_ROUNDS = 50


def parse(texts: Sequence[str]) -> Steps:
    rows = [[{"(": 1, ")": -1}[symbol] for symbol in text] for text in texts]
    return np.array([row + [0] * (LONGEST - len(row)) for row in rows], dtype=np.int8)


def spell(steps: Steps) -> list[str]:
    return ["".join("(" if step > 0 else ")" for step in row if step) for row in steps.tolist()]


def lengths_of(steps: Steps) -> Lengths:
    return np.count_nonzero(steps, axis=1)


def depths_of(steps: Steps) -> Steps:
    """Return the depth after each symbol. Beyond a string's end, its final depth repeats."""
    return steps.cumsum(axis=1, dtype=np.int8)


def is_balanced(steps: Steps) -> Bool[np.ndarray, "string"]:
    return steps.sum(axis=1) == 0


def is_nested(steps: Steps) -> Bool[np.ndarray, "string"]:
    return is_balanced(steps) & (depths_of(steps) >= 0).all(axis=1)


def tokens_of(steps: Steps) -> Int[np.ndarray, "string position"]:
    """Return BOS, the symbols, EOS and padding: symbol i sits at position i."""
    tokens = np.pad(np.array([PAD, OPEN, CLOSE])[steps], ((0, 0), (1, 1)), constant_values=(BOS, PAD))
    tokens[np.arange(len(steps)), lengths_of(steps) + 1] = EOS
    return tokens


def draw_lengths(count: int, generator: np.random.Generator) -> Lengths:
    return 2 + 2 * generator.binomial(LONGEST // 2 - 1, 0.5, count)


def closing_probability(depth: np.ndarray, left: np.ndarray) -> np.ndarray:
    """Of the nested ways to finish with `left` symbols from `depth`, the share that goes on with `)`."""
    return depth * (left + depth + 2) / (2 * left * (depth + 1))


def nested(lengths: Lengths, generator: np.random.Generator) -> Steps:
    steps, depth = np.zeros((len(lengths), LONGEST), np.int8), np.zeros_like(lengths)
    for place in range(LONGEST):
        left = lengths - place
        closes = generator.random(len(lengths)) < closing_probability(depth, left.clip(min=1))
        steps[:, place] = np.where(closes, -1, 1) * (left > 0)
        depth += steps[:, place]
    return steps


def unbalanced(lengths: Lengths, generator: np.random.Generator) -> Steps:
    return _redrawing(_coin_flips, is_balanced, lengths, generator)


def misordered(lengths: Lengths, generator: np.random.Generator) -> Steps:
    """Balanced but not nested: the strings on which the two rules disagree."""
    return _redrawing(_shuffles, is_nested, lengths, generator)


def distinct(
    sampler: Sampler,
    count: int,
    generator: np.random.Generator,
    taken: set[bytes],
    lengths: Callable[[int, np.random.Generator], Lengths] = draw_lengths,
) -> Steps:
    """Return strings that are not in `taken`, and add them to it. A repeat is drawn again, with a new length."""
    found: list[bytes] = []
    for _ in range(MAX_ROUNDS):
        for row in sampler(lengths(max(1000, 2 * (count - len(found))), generator), generator):
            if (key := row.tobytes()) not in taken:
                taken.add(key)
                found.append(key)
                if len(found) == count:
                    return np.frombuffer(bytearray().join(found), np.int8).reshape(count, LONGEST)
    raise UserError(
        f"Only {len(found):,} of {count:,} distinct {sampler.__name__} strings turned up in {MAX_ROUNDS} rounds of "
        "drawing. Lower dataset.train_size or dataset.test_size."
    )


def _redrawing(
    sampler: Sampler, is_wrong: Callable[[Steps], np.ndarray], lengths: Lengths, generator: np.random.Generator
) -> Steps:
    steps = sampler(lengths, generator)
    wrong = np.flatnonzero(is_wrong(steps))
    while len(wrong):  # at most half of any length's strings are wrong
        steps[wrong] = sampler(lengths[wrong], generator)
        wrong = wrong[is_wrong(steps[wrong])]
    return steps


def _coin_flips(lengths: Lengths, generator: np.random.Generator) -> Steps:
    flips = 2 * generator.integers(2, size=(len(lengths), LONGEST), dtype=np.int8) - 1
    return flips * (np.arange(LONGEST) < lengths[:, None])


def _shuffles(lengths: Lengths, generator: np.random.Generator) -> Steps:
    real = np.arange(LONGEST) < lengths[:, None]
    ranks = np.where(real, generator.random(real.shape), np.inf).argsort(axis=1).argsort(axis=1)
    return (np.where(ranks < lengths[:, None] // 2, 1, -1) * real).astype(np.int8)
