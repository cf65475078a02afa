"""A cell's self-contained report.html."""

import json
from typing import Any

from benchmark.core.files import write_text
from benchmark.core.metrics import define
from benchmark.report import plots
from benchmark.report.keywords import keywords, tidy
from benchmark.report.templating import render
from benchmark.results.record import REPORT, Result

TEXTS_PER_CARD = 10
CHARACTERS_PER_TEXT = 320


def write_page(result: Result) -> None:
    colours = plots.class_colours(result.provenance["class_names"])
    history = result.details["history"]["fit"]
    page = render(
        "cell.html",
        result=result,
        definitions={name: define(name, metric.better) for name, metric in result.metrics.items()},
        colours=colours,
        cards=_cards(result, colours),
        concept_map=plots.concept_map(result, colours),
        sentence_similarity=plots.sentence_similarity(result),
        loss_curves=plots.loss_curves(history) if history else None,
        settings=json.dumps({"config": result.config, "provenance": result.provenance}, indent=2, ensure_ascii=False),
    )
    write_text(result.path / REPORT, page)


def _cards(result: Result, colours: dict[str, str]) -> list[dict[str, Any]]:
    texts, cards = result.examples["text"].tolist(), result.details["concepts"]
    return [
        card
        | {
            "keywords": [word.replace("_", " ") for word in words],
            "cloud": plots.word_cloud(words, colours[card["class"]]) if words else None,
            "quotes": [_excerpt(texts[row]) for row in card["strongest"][:TEXTS_PER_CARD]],
        }
        for card, words in zip(cards, keywords(texts, [card["strongest"] for card in cards]), strict=True)
    ]


def _excerpt(text: str) -> str:
    text = tidy(text)
    return text if len(text) <= CHARACTERS_PER_TEXT else text[:CHARACTERS_PER_TEXT].rstrip() + "…"
