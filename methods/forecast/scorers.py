"""The published head scorers. A scorer takes a `Head`, and returns a number that is high for a hierarchical one."""

from benchmark.tasks.parentheses.heads import Head, depth_shares


def hierarchical(head: Head) -> float:
    return depth_shares(head).hierarchical


def detector(head: Head) -> float:
    return depth_shares(head).detector


def sign_matching(head: Head) -> float:
    return depth_shares(head).sign_matching


SCORERS = {scorer.__name__: scorer for scorer in (hierarchical, detector, sign_matching)}
