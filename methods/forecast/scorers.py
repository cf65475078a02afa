"""The published head scorers. A scorer takes a `Head`, and returns a number that is high for a hierarchical one.

Each is a share of the strings that have both negative and other depths.
"""

from benchmark.tasks.parentheses.heads import Head, depth_shares


def hierarchical(head: Head) -> float:
    """Return how often EOS attends more to every symbol at a negative depth than to any other, or the reverse."""
    return depth_shares(head).hierarchical


def detector(head: Head) -> float:
    """Return how often EOS attends more to every symbol at a negative depth than to any other."""
    return depth_shares(head).detector


def sign_matching(head: Head) -> float:
    """Return how often EOS favours the symbols whose depth has the sign of the final depth."""
    return depth_shares(head).sign_matching


SCORERS = {scorer.__name__: scorer for scorer in (hierarchical, detector, sign_matching)}
