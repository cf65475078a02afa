"""Strings of parentheses: their encoding, how they are drawn, and the rules by which a model may accept them.

A batch of strings is an array of steps: +1 for `(`, -1 for `)`, and 0 beyond a string's end. Each sampler is exactly
uniform over its class of strings at each length.
"""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Int

from benchmark.errors import UserError

Steps = Int[np.ndarray, "string symbol"]
Lengths = Int[np.ndarray, "string"]
Sampler = Callable[[Lengths, np.random.Generator], Steps]

LONGEST = 40  # symbols
POSITIONS = LONGEST + 2  # with BOS and EOS
BOS, PAD, EOS, OPEN, CLOSE = range(5)
VOCABULARY = 5
MAX_ROUNDS = 50  # of drawing, before the search for distinct strings gives up

# What `rule_of` can say of a model.
UNCONVERGED = "UNCONVERGED"
FIRST_SYMBOL = "FIRST-SYMBOL"
EQUAL_COUNT = "EQUAL-COUNT"
MIXED = "MIXED"
NESTED = "NESTED"
CONVERGED = 0.99  # the least in-distribution accuracy


def parse(texts: Sequence[str]) -> Steps:
    """Return the steps of strings such as `(())`."""
    rows = [[{"(": 1, ")": -1}[symbol] for symbol in text] for text in texts]
    return np.array([row + [0] * (LONGEST - len(row)) for row in rows], dtype=np.int8)


def spell(steps: Steps) -> list[str]:
    """Return the strings that these steps stand for."""
    return ["".join("(" if step > 0 else ")" for step in row if step) for row in steps.tolist()]


def lengths_of(steps: Steps) -> Lengths:
    """Return each string's number of symbols."""
    return np.count_nonzero(steps, axis=1)


def depths_of(steps: Steps) -> Steps:
    """Return the depth after each symbol. Beyond a string's end, its final depth repeats."""
    return steps.cumsum(axis=1, dtype=np.int8)


def is_balanced(steps: Steps) -> Bool[np.ndarray, "string"]:
    """Return whether each string has as many `(` as `)`."""
    return steps.sum(axis=1) == 0


def is_nested(steps: Steps) -> Bool[np.ndarray, "string"]:
    """Return whether each string is balanced, and never closes more than it has opened."""
    return is_balanced(steps) & (depths_of(steps) >= 0).all(axis=1)


def tokens_of(steps: Steps) -> Int[np.ndarray, "string position"]:
    """Return BOS, the symbols, EOS and padding: symbol i sits at position i."""
    tokens = np.pad(np.array([PAD, OPEN, CLOSE])[steps], ((0, 0), (1, 1)), constant_values=(BOS, PAD))
    tokens[np.arange(len(steps)), lengths_of(steps) + 1] = EOS
    return tokens


def is_hard(ood: Steps) -> Bool[np.ndarray, "string"]:
    """Return whether each misordered string starts with `(` and ends with `)`, so that neither end gives it away."""
    return (ood[:, 0] > 0) & (ood[np.arange(len(ood)), lengths_of(ood) - 1] < 0)


def rule_of(id_accuracy: float, accepts: Bool[np.ndarray, "string"], ood: Steps) -> str:
    """Name the rule that a model follows, from which of the misordered strings in `ood` it `accepts`.

    Its in-distribution accuracy is tested first, or a model that rejects nearly everything would pass for NESTED.
    """
    if id_accuracy < CONVERGED:
        return UNCONVERGED
    opens = ood[:, 0] > 0
    if all(side.any() and (accepts == opens)[side].mean() >= 0.9 for side in (opens, ~opens)):
        return FIRST_SYMBOL
    accuracy = (~accepts).mean()
    if accuracy <= 0.2:
        return EQUAL_COUNT
    return NESTED if accuracy >= 0.8 else MIXED


def draw_lengths(count: int, generator: np.random.Generator) -> Lengths:
    """Draw even lengths from 2 to 40, binomially around 21."""
    return 2 + 2 * generator.binomial(LONGEST // 2 - 1, 0.5, count)


def closing_probability(depth: np.ndarray, left: np.ndarray) -> np.ndarray:
    """Return the share of the nested ways to finish, with `left` symbols from `depth`, that go on with `)`."""
    return depth * (left + depth + 2) / (2 * left * (depth + 1))


def nested(lengths: Lengths, generator: np.random.Generator) -> Steps:
    """Draw a nested string of each of these lengths."""
    steps = np.zeros((len(lengths), LONGEST), np.int8)
    depth = np.zeros_like(lengths)
    for place in range(LONGEST):
        left = lengths - place
        closes = generator.random(len(lengths)) < closing_probability(depth, left.clip(min=1))
        steps[:, place] = np.where(left > 0, np.where(closes, -1, 1), 0)
        depth += steps[:, place]
    return steps


def unbalanced(lengths: Lengths, generator: np.random.Generator) -> Steps:
    """Draw a string with unequal numbers of `(` and `)` for each of these lengths."""
    return _redrawing(_coin_flips, is_balanced, lengths, generator)


def misordered(lengths: Lengths, generator: np.random.Generator) -> Steps:
    """Draw a string of each length that is balanced but not nested. On these, counting and nesting disagree."""
    return _redrawing(_shuffles, is_nested, lengths, generator)


def distinct(
    sampler: Sampler,
    count: int,
    generator: np.random.Generator,
    taken: set[bytes],
    lengths: Callable[[int, np.random.Generator], Lengths] = draw_lengths,
) -> Steps:
    """Draw `count` strings that are not in `taken`, and add their bytes to it.

    `lengths` draws the lengths that `sampler` is given. A repeated string is drawn again, with a new length.
    """
    found: list[bytes] = []
    for _ in range(MAX_ROUNDS):
        for row in sampler(lengths(max(1000, 2 * (count - len(found))), generator), generator):
            key = row.tobytes()
            if key not in taken:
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
    """Draw from `sampler`, and again for each string that `is_wrong` rejects."""
    steps = sampler(lengths, generator)
    wrong = np.flatnonzero(is_wrong(steps))
    while len(wrong):  # at most half of any length's strings are wrong
        steps[wrong] = sampler(lengths[wrong], generator)
        wrong = wrong[is_wrong(steps[wrong])]
    return steps


def _coin_flips(lengths: Lengths, generator: np.random.Generator) -> Steps:
    """Draw each symbol on its own."""
    flips = 2 * generator.integers(2, size=(len(lengths), LONGEST), dtype=np.int8) - 1
    return np.where(np.arange(LONGEST) < lengths[:, None], flips, 0)


def _shuffles(lengths: Lengths, generator: np.random.Generator) -> Steps:
    """Draw balanced strings, in any order."""
    real = np.arange(LONGEST) < lengths[:, None]
    ranks = np.where(real, generator.random(real.shape), np.inf).argsort(axis=1).argsort(axis=1)
    return np.where(real, np.where(ranks < lengths[:, None] // 2, 1, -1), 0).astype(np.int8)
