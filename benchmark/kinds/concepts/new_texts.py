"""Explains new texts by a result's fitted concepts, for `benchmark.explain` and `FittedConcepts.triggers`."""

from collections.abc import Iterator
from typing import Any

import torch

from benchmark.models.excerpts import excerpt_of
from benchmark.models.removal import Inputs
from benchmark.models.terms import deleted
from benchmark.models.words import words_of
from benchmark.report.coloured import Explanation
from benchmark.results.record import Result


@torch.no_grad()
def explain(
    result: Result, method: Any, inputs: Inputs, concept: int | None = None, sign: float = 1
) -> Iterator[Explanation]:
    """Yield each text's word scores: the activation that a concept loses when the word is deleted.

    That concept is `concept`, whose activation has this `sign` in the texts that show it, or else each text's
    strongest.
    """
    classifier = inputs.engine.classifier
    alive = [card["index"] for card in result.details["concepts"]]
    layer = result.provenance["layer"]
    for row, target in enumerate(inputs.logits().argmax(dim=1).tolist()):
        text = inputs.strings[row]
        words = words_of(text, inputs.texts.spans[row], inputs.texts.content[row].numpy())
        # A deleted word lets later tokens in: at most one for each of its bytes.
        limit = len(inputs.texts.ids[row]) + max((len(word.encode()) for word in words.words), default=0)
        part, places = excerpt_of(
            text, classifier.tokenizer, limit, classifier.tokenizer.truncation_side, by_length=True
        )
        spans = words.spans if places is None else places.searchsorted(words.spans)
        copies = [part, *(deleted(part, [(start, end)]) for start, end in spans)]
        hidden = classifier.hidden(copies, layer) if copies[-1].strip() else _hidden_with_blank(inputs, row, layer)
        codes = method.encode(hidden)
        graded, codes = method.graded(hidden, codes).cpu(), codes.cpu()
        active = sorted((at for at in alive if codes[0, at]), key=lambda at: -abs(codes[0, at]))
        if concept is not None:
            strengths = graded[:, concept] * sign
            caption = f"Orange words raise concept {concept}, and blue ones lower it."
        elif active:
            strengths = graded[:, active[0]] * codes[0, active[0]].sign()
            caption = f"Orange words raise its strongest concept, {active[0]}, and blue ones lower it."
        else:
            strengths = torch.zeros(len(copies))
            caption = "No concept is active."
        details = {"concepts": {at: float(codes[0, at]) for at in active}}
        label = classifier.config.class_names[target]
        drops = strengths[0] - strengths[1:]
        yield Explanation(text, label, drops.tolist(), words.spans.tolist(), caption, details)


def _hidden_with_blank(inputs: Inputs, row: int, layer: int) -> torch.Tensor:
    """Return the vectors of a one-word text, intact and with padding for its tokens, since a text cannot be empty."""
    classifier = inputs.engine.classifier
    intact = classifier.hidden([inputs.strings[row]], layer)
    batch = inputs.texts.batch([row], classifier.device)
    blank = batch._replace(ids=batch.ids.masked_fill(batch.content, inputs.engine.path_start("pad")))
    return torch.cat([intact, classifier.run(blank, layer).hidden.to(intact)])
