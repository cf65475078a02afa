"""The page of one concept cell: a card for each concept, the concept map, and the SentenceSim plot."""

from collections.abc import Collection
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Wedge
from matplotlib.patheffects import withStroke

from benchmark.kinds.concepts.stored import StoredConcepts, tidy
from benchmark.report.plots import PALETTE, STYLE, class_colours, figure_url, is_drawable, line_styles
from benchmark.results.record import Result

TEXTS_PER_CARD = 10
CHARACTERS_PER_TEXT = 320
MOST_CARDS = 120
MOST_ON_MAP = 30

LARGEST_PIE = 0.045  # of the map's span
SMALLEST_PIE_SHARE = 0.5  # of the largest, so that its number fits
PIE_LABEL: Any = {"color": "white", "size": 9, "weight": "bold", "ha": "center", "va": "center_baseline"}
PIE_LABEL["path_effects"] = [withStroke(linewidth=1.6, foreground="#1c2430")]
LONGEST_NAME = 20  # of a class in the map's legend


def page_values(result: Result) -> dict[str, Any]:
    """Return the variables of `page.html`."""
    colours = class_colours(result.provenance["class_names"])
    stored = StoredConcepts(result)
    errors = stored.errors.reset_index().to_dict("records")
    by_activation = sorted(stored.cards, key=lambda concept: -stored.cards[concept]["mean_activation"])
    ranked = list(dict.fromkeys([*stored.errors.index, *by_activation]))  # those that gather errors are always shown
    return {
        "colours": colours,
        "cards": _cards(stored, [concept for concept in stored.cards if concept in ranked[:MOST_CARDS]]),
        "living": len(stored.cards),
        "on_map": ranked[:MOST_ON_MAP],
        "errors": errors if stored.examples["label"].notna().any() else None,
        "has_legend": has_legend(colours),
        "concept_map": concept_map(result, colours, ranked[:MOST_ON_MAP]),
        "sentence_similarity": sentence_similarity(result),
    }


def _cards(stored: StoredConcepts, concepts: list[int]) -> list[dict[str, Any]]:
    return [
        stored.cards[concept]
        | {
            "keywords": list(words),
            "weights": [score / max(words.values()) for score in words.values()],
            "shown_by": int(stored.shown[:, concept].sum()),
            "split": stored.split_of(concept),
            "shares": list(stored.classes(concept).items()),
            "quotes": list(dict.fromkeys(map(_excerpt, stored.texts(concept, TEXTS_PER_CARD)))),
        }
        for concept, words in zip(concepts, stored.words(concepts), strict=True)
    ]


def _excerpt(text: str) -> str:
    text = tidy(text)
    return text if len(text) <= CHARACTERS_PER_TEXT else text[:CHARACTERS_PER_TEXT].rstrip() + "…"


def has_legend(class_names: Collection[str]) -> bool:
    """Return whether the map's picture can name the classes. If not, the page lists them under it."""
    return len(class_names) <= len(PALETTE) and all(
        len(name) <= LONGEST_NAME and is_drawable(name) for name in class_names
    )


@mpl.rc_context(STYLE)
def concept_map(result: Result, colours: dict[str, str], concepts: Collection[int]) -> str:
    """Return a picture of the texts, the classes and these `concepts`, as a data URL. `colours` is by class name."""
    places = result.details["map"]
    figure = Figure(figsize=(7.5, 6.5), layout="constrained")
    axes = figure.subplots()
    texts = np.array(places["texts"])
    predicted = result.distinct_examples["prediction"][: len(texts)]
    axes.scatter(texts[:, 0], texts[:, 1], s=8, c=[colours[name] for name in predicted], alpha=0.2, linewidths=0)
    classes = {name: place for name, place in zip(colours, places["classes"], strict=True) if place}
    are_few = len(classes) <= len(PALETTE)
    size, layer = (150, 5) if are_few else (50, 2)  # many would hide the concepts
    marks = [
        axes.scatter(x, y, marker="^", s=size, color=colours[name], edgecolors="black", linewidths=0.7, zorder=layer)
        for name, (x, y) in classes.items()
    ]

    placed = zip(result.details["concepts"], places["concepts"], strict=True)
    shown = [(card, place) for card, place in placed if place and card["index"] in concepts]
    span = np.ptp(texts, axis=0).max() or 1
    strengths = np.array([card["mean_activation"] for card, _ in shown])
    radii = span * LARGEST_PIE * (strengths / strengths.max(initial=1e-12)).clip(min=SMALLEST_PIE_SHARE)
    anchors = np.array([place for _, place in shown]).reshape(-1, 2)
    fixed = np.array(list(classes.values()) if are_few else []).reshape(-1, 2)
    centres = spread(anchors, radii + span * 0.008, fixed, span * 0.02)
    for (card, anchor), centre, radius in zip(shown, centres, radii, strict=True):
        axes.plot(*zip(anchor, centre, strict=True), color="#444444", linewidth=0.6, zorder=2)
        angles = 90 + 360 * np.cumsum([0, *card["class_shares"]])
        for colour, start, end in zip(colours.values(), angles, angles[1:], strict=False):
            if end - start > 0.5:
                axes.add_patch(Wedge(centre, radius, start, end, facecolor=colour, zorder=3))
        axes.add_patch(Circle(centre, radius, fill=False, edgecolor="black", linewidth=0.6, zorder=3))
        axes.text(centre[0], centre[1], str(card["index"]), **PIE_LABEL)
    axes.set(xlabel="First principal component", ylabel="Second principal component")
    axes.set_aspect("equal", adjustable="datalim")
    if has_legend(colours):
        figure.legend(marks, list(classes), loc="outside upper center", ncols=min(len(classes), 4), frameon=False)
    return figure_url(figure)


def spread(centres: np.ndarray, radii: np.ndarray, fixed: np.ndarray, fixed_radius: float) -> np.ndarray:
    """Return the discs' centres, pushed apart and off the `fixed` discs, since a class's concepts often coincide."""
    centres = centres + np.random.default_rng(0).normal(size=centres.shape) * fixed_radius * 0.01
    reach = radii[:, None] + np.concatenate([radii, np.full(len(fixed), fixed_radius)])
    for _ in range(200):
        apart = centres[:, None] - np.vstack([centres, fixed])
        distance = np.linalg.norm(apart, axis=2).clip(min=1e-12)
        centres = centres + (apart * ((reach - distance).clip(min=0) / distance)[..., None]).sum(axis=1) / 4
    return centres


@mpl.rc_context(STYLE)
def sentence_similarity(result: Result) -> str:
    """Return a plot of SentenceSim(k) against k for the method and its controls, as a data URL."""
    figure = Figure(figsize=(5.6, 3.6), layout="constrained")
    axes = figure.subplots()
    shared = [1, 2, 3, 4]
    styles = line_styles([result.label, *result.controls])
    for name, metrics in [(result.label, result.metrics), *result.controls.items()]:
        points = [metrics[f"sentence_sim_{k}"] for k in shared]
        value, low, high = np.array([[point.value, point.low, point.high] for point in points], dtype=float).T
        if np.isfinite(value).any():
            axes.plot(shared, value, **styles[name])
            axes.vlines(shared, low, high, color=styles[name]["color"], linewidth=1)
    axes.axhline(result.metrics["concept_sim_floor"].value or 0, color="#d8dde4", zorder=0, label="Any two texts")
    axes.set(xlabel="Top concepts shared", ylabel="Mean cosine", xticks=shared)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=9)
    return figure_url(figure)
