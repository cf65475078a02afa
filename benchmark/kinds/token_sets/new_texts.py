"""A stored search on new texts. A word's score is 1 if a token of it is in the set, and else 0."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmark.kinds.token_sets.explained import verified
from benchmark.models.removal import Inputs
from benchmark.models.words import words_of
from benchmark.report.coloured import Explanation
from benchmark.results import Result
from benchmark.tasks.classification.cases import text_cases


def explain(result: Result, method: Any, inputs: Inputs) -> Iterator[Explanation]:
    cases = text_cases(inputs)
    searched = method.explain(cases)
    for row, (case, claimed) in enumerate(zip(cases, searched.sets, strict=True)):
        found, after = verified(case, claimed, searched.removal)
        words = words_of(inputs.strings[row], inputs.texts.spans[row], inputs.texts.content[row].numpy())
        positions, new_label = list(found.positions or ()), after and case.class_names[after.prediction]
        yield Explanation(
            inputs.strings[row],
            case.class_names[case.prediction],
            np.isin(np.arange(len(words.words)), words.of(positions)).astype(float).tolist(),
            words.spans.tolist(),
            f"Removing tokens of the orange words gives {new_label}."
            if after
            else f"No set was found ({found.status}).",
            {"tokens": case.tokens, "positions": positions, "status": found.status, "new_label": new_label},
        )
