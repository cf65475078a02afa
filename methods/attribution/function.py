"""A user's plain function as a method: `(text, class_name) -> one score for each whitespace-separated word`."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from benchmark.errors import InapplicableError
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.methods.attribution.base import TokenMethod
from benchmark.methods.attribution.by_sources import from_function
from benchmark.methods.attribution.word_scores import (
    checked_scores,
    excerpt,
    share_among_tokens,
    text_and_spans,
    word_spans,
)
from benchmark.models.activations import Indices
from benchmark.models.removal import Inputs
from benchmark.models.responses import ByStatement, Response
from benchmark.runtime.contexts import seeded

NO_FUNCTION = (
    "A function is not stored, so this method runs only through benchmark.evaluate(model, data, function) and on the "
    "result that it returns. For scores in a file, use +method=from_file."
)


class WordFunction(TokenMethod):
    """Calls a user's function on each text, and shares each word's score equally among its tokens."""

    function: Callable[[str, str], Any] | None = None

    def use(self, function: Callable[[str, str], Any] | None) -> None:
        """Set the function that gives the scores. It is not stored, so a loaded method must be given it again."""
        vars(self)["function"] = function  # were it a torch module, it must not become a part of this one

    def check_task(self, task: Any) -> None:
        if self.function is None:
            raise InapplicableError(NO_FUNCTION)

    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        if self.function is None:
            raise InapplicableError(NO_FUNCTION)
        scores = []
        with inputs.progress() as advance:
            for row, target in enumerate(targets.tolist()):
                text, token_spans = text_and_spans(inputs, row)
                label = inputs.label(row, target)
                where = f"The explainer, on {inputs.names[row]} ({excerpt(text)})"
                try:
                    with _all_seeded(int(self.generator(inputs.texts.ids[row]).integers(2**32))):
                        answer = self.function(text, label)
                except Exception as error:
                    error.add_note(f"{where}, for the class {label!r}.")
                    raise
                words = word_spans(text)
                word_scores = checked_scores(answer, len(words), "words of text.split()", where)
                scores.append(share_among_tokens(word_scores, words, token_spans, inputs.texts.content[row].numpy()))
                advance(1)
        return TokenScores(scores, from_outside=True)

    def score_sources(self, response: Response) -> ByStatement:
        assert self.function
        with _all_seeded(int(self.generator(response.ids).integers(2**32))):
            return from_function(self.function, response)


@contextmanager
def _all_seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, which most libraries of attribution draw from, and then restore them."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        with seeded(seed):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
