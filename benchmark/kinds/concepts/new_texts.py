"""Stored concepts on new texts. A word's score is what a concept loses when the word is deleted."""

from collections.abc import Iterator
from typing import Any

import torch

from benchmark.models import PAIR
from benchmark.models.removal import Inputs
from benchmark.models.words import words_of
from benchmark.report.coloured import Explanation
from benchmark.report.coloured import Explanations as Explanations
from benchmark.results import Result


@torch.no_grad()
def explain(
    result: Result, method: Any, inputs: Inputs, concept: int | None = None, sign: float = 1
) -> Iterator[Explanation]:
    """Score the words for `concept`, which texts show with this `sign`, or else for each text's strongest."""
    classifier, alive = inputs.engine.classifier, [card["index"] for card in result.details["concepts"]]
    for row, target in enumerate(inputs.logits().argmax(dim=1).tolist()):
        text = inputs.strings[row]
        words = words_of(text, inputs.texts.spans[row], inputs.texts.content[row].numpy())
        copies = [text, *(_without(text, start, end) for start, end in words.spans)]
        layer = result.provenance["layer"]
        hidden = classifier.hidden(copies, layer) if copies[-1].strip() else _with_blank(inputs, row, layer)
        codes = method.encode(hidden)
        graded, codes = method.graded(hidden, codes).cpu(), codes.cpu()
        active = sorted((at for at in alive if codes[0, at]), key=lambda at: -abs(codes[0, at]))
        strengths, caption = torch.zeros(len(copies)), "No concept is active."
        if concept is not None:
            strengths = graded[:, concept] * sign
            caption = f"Orange words raise concept {concept}, and blue ones lower it."
        elif active:
            strengths = graded[:, active[0]] * codes[0, active[0]].sign()
            caption = f"Orange words raise its strongest concept, {active[0]}, and blue ones lower it."
        details = {"concepts": {at: float(codes[0, at]) for at in active}}
        label, falls = classifier.blueprint.class_names[target], strengths[0] - strengths[1:]
        yield Explanation(text, label, falls.tolist(), words.spans.tolist(), caption, details)


def _with_blank(inputs: Inputs, row: int, layer: int) -> torch.Tensor:
    """Return the vectors of a text of one word, and of that text with blanks for its tokens: none can be empty."""
    classifier = inputs.engine.classifier
    intact, batch = classifier.hidden([inputs.strings[row]], layer), inputs.texts.batch([row], classifier.device)
    blank = batch._replace(ids=batch.ids.masked_fill(batch.content, inputs.engine.path_start("pad")))
    return torch.cat([intact, classifier.run(blank, layer).hidden.to(intact)])


def _without(text: str, start: int, end: int) -> str:
    """Delete a word with one space beside it, but none of those that join a pair."""
    before, after = text[:start], text[end:]
    if before.endswith(" ") and not before.endswith(PAIR):
        return before[:-1] + after
    return before + (after if after.startswith(PAIR) else after.removeprefix(" "))
