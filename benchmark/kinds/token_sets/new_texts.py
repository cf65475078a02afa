"""Explains new texts with a result's search for token sets, for `benchmark.explain`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmark.kinds.token_sets.explained import verified
from benchmark.models.removal import Inputs
from benchmark.models.words import words_of
from benchmark.report.coloured import Explanation
from benchmark.results.record import Result
from benchmark.tasks.classification.cases import text_cases


def explain(result: Result, method: Any, inputs: Inputs) -> Iterator[Explanation]:
    """Yield each text's verified set as word scores: 1 for a word with a token in the set, and else 0."""
    cases = text_cases(inputs)
    searched = method.explain(cases)
    for row, (case, claimed) in enumerate(zip(cases, searched.sets, strict=True)):
        found, after = verified(case, claimed, searched.removal)
        words = words_of(inputs.strings[row], inputs.texts.spans[row], inputs.texts.content[row].numpy())
        positions = list(found.positions or ())
        if after:
            new_label = case.class_names[after.prediction]
            caption = f"Removing tokens of the orange words gives {new_label}."
        else:
            new_label = None
            caption = f"No set was found ({found.status})."
        yield Explanation(
            inputs.strings[row],
            case.class_names[case.prediction],
            np.isin(np.arange(len(words.words)), words.of(positions)).astype(float).tolist(),
            words.spans.tolist(),
            caption,
            {"tokens": case.tokens, "positions": positions, "status": found.status, "new_label": new_label},
        )
