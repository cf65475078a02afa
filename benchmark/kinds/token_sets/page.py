"""The page of one cell of token sets: inputs with their removed tokens, their graphs, and the search's diagnostics."""

import math
from collections.abc import Collection, Sequence
from itertools import combinations, groupby, pairwise
from typing import Any

import pandas as pd

from benchmark.errors import shortened
from benchmark.kinds.token_sets.metrics import CHANGES, DIAGNOSTICS, EQUAL_SIZE, OVERLAPS, SEARCH
from benchmark.kinds.token_sets.report import Searches
from benchmark.report.coloured import LONGEST_WORD
from benchmark.results.record import Result

SOLVED_CARDS = 10
UNSOLVED_CARDS = 2

WIDTH, HEIGHT = 560, 300  # of a graph's drawing
RADII = (135, 118)  # of its ring
MOST_NODES = 11
GAP = 9  # between a node's centre and the ends of its edges
LONGEST_LABEL = 20


def page_values(result: Result) -> dict[str, Any]:
    """Return the variables of `page.html`."""
    searches = Searches.of([result])
    metrics = result.metrics
    solved = searches.examples["positions"].notna()
    shown = searches.examples[solved][:SOLVED_CARDS], searches.examples[~solved][:UNSOLVED_CARDS]
    stability = {
        how: [metrics[f"{overlap}_overlap_{change}"] for overlap in OVERLAPS]
        for change, how in CHANGES.items()
        if f"skeleton_overlap_{change}" in metrics
    }
    contrasts = {control: list(searches.differences(result.label, control).values()) for control in result.controls}
    return {
        "contrasts": contrasts,
        "scored": {
            name: definition
            for name, definition in (SEARCH | EQUAL_SIZE).items()
            if name in metrics and metrics[name].n
        },
        "searches": searches,
        "limits": {result.method: result.details} | result.details["control_limits"],
        "cards": [_card(row) for table in shown for _, row in table.iterrows()],
        "diagnostics": {name: definition for name, definition in DIAGNOSTICS.items() if name in metrics},
        "stability": stability,
        "ranking": (result.config["method"].get("ranking") or {"name": "attention"})["name"],
    }


def _card(row: pd.Series) -> dict[str, Any]:
    """Return what is shown of one input: its text in pieces, and the layout of its first graph."""
    removed = set() if row["positions"] is None else set(row["positions"])
    labels = row["token_labels"]
    graphs = zip(row["graph_marks"][:1], row["graph_positions"], strict=False)
    return {
        "row": row,
        "pieces": _pieces(row, removed),
        "graphs": [neighbourhood(marks, positions, row["target"], labels, removed) for marks, positions in graphs],
    }


def _pieces(row: pd.Series, removed: set[int]) -> list[tuple[str, bool]]:
    """Cut an input into pieces, each with whether it is removed: runs of characters or, without a text, tokens."""
    spans = row.get("token_spans", ())
    if not len(spans):
        listed = [((" · ", False), (row["token_labels"][at], at in removed)) for at in row["removable"]]
        return [piece for pair in listed for piece in pair][1:]
    edges = sorted({0, *(edge for at in row["removable"] for edge in spans[at])})
    parts = [
        (shortened(row["text"][start:end], LONGEST_WORD), any(spans[at][0] <= start < spans[at][1] for at in removed))
        for start, end in pairwise(edges)
    ]
    return [("".join(part for part, _ in run), is_gone) for is_gone, run in groupby(parts, lambda part: part[1])]


def neighbourhood(
    marks: Sequence[str], positions: Sequence[int], target: int, labels: Sequence[str], removed: Collection[int]
) -> dict[str, Any]:
    """Lay out the part of a graph around its target, which is in the middle of a ring of other nodes.

    The ring takes the removed tokens, then the target's neighbours, then theirs, clockwise by position.

    Args:
        marks: The rows of `Graph.marks`, as strings of digits.
        positions: The token position of each node.
        target: The target's token position.
        labels: The text of the token at each position.
        removed: The positions of the removed tokens.
    """
    centre = list(positions).index(target)

    def around(nodes: list[int]) -> list[int]:
        return [other for node in nodes for other, mark in enumerate(marks[node]) if mark != "0" and other != centre]

    near = [*(node for node, at in enumerate(positions) if at in removed), *around([centre])]
    ring = sorted(list(dict.fromkeys([*near, *around(near)]))[:MOST_NODES])
    places = {centre: (WIDTH / 2, HEIGHT / 2)}
    for index, node in enumerate(ring):
        # Off the axes, or the edge between two opposite nodes would run through the target.
        angle = math.tau * (index + 0.4) / (len(ring) | 1)
        places[node] = WIDTH / 2 + RADII[0] * math.sin(angle), HEIGHT / 2 - RADII[1] * math.cos(angle)
    nodes = [
        {"x": x, "y": y, "label": _shortened(labels[positions[node]]), "title": labels[positions[node]]}
        | {"role": "target" if node == centre else "removed" if positions[node] in removed else "kept"}
        for node, (x, y) in places.items()
    ]
    edges = [
        {"start": _towards(places[a], places[b]), "end": _towards(places[b], places[a]), "at_target": a == centre}
        | {"start_mark": marks[b][a], "end_mark": marks[a][b]}
        for a, b in combinations(places, 2)
        if marks[a][b] != "0"
    ]
    hidden = len(positions) - len(places)
    return {"width": WIDTH, "height": HEIGHT, "nodes": nodes, "edges": edges[::-1], "hidden": hidden}


def _towards(start: tuple[float, float], end: tuple[float, float]) -> tuple[float, ...]:
    """Return the point at which an edge leaves the node at `start`."""
    share = GAP / math.dist(start, end)
    return tuple(round(a + share * (b - a), 1) for a, b in zip(start, end, strict=True))


def _shortened(label: str) -> str:
    return label if len(label) <= LONGEST_LABEL else label[: LONGEST_LABEL - 1].rstrip() + "…"
