"""`benchmark.cite`: explain one response, with a cell's model and method, but with no metric and no result."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark import api
from benchmark.config.arguments import quoted_path
from benchmark.errors import require
from benchmark.progress import warn
from benchmark.runner import Job, _on_device

if TYPE_CHECKING:
    from benchmark.kinds.source_scores.page import Citation


def cite(
    model: Any,
    context: str | Sequence[str],
    question: str,
    *,
    response: str | None = None,
    method: str = "context_cite",
    tokenizer: Any = None,
    overrides: Sequence[str] = (),
) -> "Citation":
    """Find the sources in a context that made a language model give its response. A notebook shows them in colour.

    Args:
        model: A name, a hub id, a folder, or a Hugging Face model that generates text.
        context: A text, which is split into sentences, or a list of sources.
        question: The question about it.
        response: The text to explain. With None, the model writes it.
        method: Any method that scores sources, such as `leave_one_out` or `attention`.
        tokenizer: The tokenizer of a model in memory.
        overrides: Settings, such as `model.prompt=...`. For `at2`, `dataset.path` names the training rows.

    Returns:
        The `response`, the `sources` and their `scores`; and the `statements` with their `statement_scores`.

    Example:
        >>> benchmark.cite("smollm2_instruct", "Tom has a dog. Ann has a cat.", "Who has a cat?").scores
    """
    from benchmark.kinds.source_scores.page import Citation

    parts = [context] if isinstance(context, str) else context.tolist() if hasattr(context, "tolist") else context
    is_listed = isinstance(parts, list | tuple) and all(isinstance(part, str) for part in parts)
    require(is_listed, "context is a text, or a list of texts.")
    require(isinstance(question, str) and isinstance(response, str | None), "question and response are texts.")
    require(model is not None and isinstance(method, str), "cite needs a model, and a method's name.")
    with tempfile.TemporaryDirectory() as scratch:
        row = {"context": context if isinstance(context, str) else parts, "question": question, "response": response}
        file = Path(scratch, "row.json")
        file.write_text(json.dumps([row]), "ascii")  # the reader mends a character that UTF-8 could not hold
        settings = [*api._override_list(overrides), f"dataset.test_path={quoted_path(str(file))}", "method.controls=[]"]
        cell, _ = api._cell(method, model, "custom_context", settings, tokenizer, all_test_rows=True)
        own, scores = _OneAnswer(cell).explain()
    if own.written.is_cut:
        warn("the response was cut off. For a longer one, raise dataset.max_new_tokens in overrides.")
    by_statement = {"statements": own.statements, "statement_scores": scores.tolist()}
    return Citation(own.question, own.written.text, own.sources, scores.sum(dim=0).tolist(), **by_statement)


class _OneAnswer(Job):
    """A job that stops once its one response is explained."""

    def explain(self) -> tuple[Any, Any]:
        """Return the response, and its scores by statement and source."""
        self.recipe  # noqa: B018  (it refuses what does not go together)
        self.task.check()
        self._check_memory()
        method = self._build_method(self.config["method"])
        method.check_task(self.task)
        try:
            with _on_device(self.runtime):
                subject = self.task.subject()
                method, _ = self._fit(method, subject)
                responses, targets = method.inputs(subject)
                return responses[0], method.explain(responses, targets).scores[0]
        finally:
            self.attempt.cache.discard_attempt()
