"""Explains new texts with a result's attribution method, for `benchmark.explain`."""

from collections.abc import Iterator
from typing import Any

from benchmark.models.read_out import probabilities_or_score
from benchmark.models.removal import Inputs
from benchmark.models.words import words_of
from benchmark.report.coloured import Explanation
from benchmark.results.record import Result


def explain(result: Result, method: Any, inputs: Inputs) -> Iterator[Explanation]:
    """Yield each text's word scores for the class that the model predicts."""
    classifier = inputs.engine.classifier
    tokenized = inputs.texts
    logits = inputs.logits()
    targets = inputs.explained_classes(logits)
    outputs = probabilities_or_score(logits)
    if logits.shape[1] == 1:
        name, meaning = "score", "raise it, and blue ones lower it"
    else:
        name, meaning = "probability", "speak for this class, and blue ones against it"
    for row, scores in enumerate(method.explain(inputs, targets).scores):
        words = words_of(inputs.strings[row], tokenized.spans[row], tokenized.content[row].numpy())
        tokens = classifier.tokenizer.convert_ids_to_tokens(tokenized.ids[row].tolist())
        output = float(outputs[row, targets[row]])
        yield Explanation(
            inputs.strings[row],
            inputs.label(row, int(targets[row])),
            words.sum(scores.detach().cpu().double().numpy()).tolist(),
            words.spans.tolist(),
            f"{name.capitalize()} {output:.2f}. Orange words {meaning}.",
            {name: output, "tokens": tokens, "scores": scores.tolist()},
        )
