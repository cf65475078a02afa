"""`TokenMethod`, the base of token attribution: one signed score for each position of each text."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmark.errors import require
from benchmark.kinds.source_scores.explanation import explain_responses
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.methods.attribution.by_sources import from_tokens
from benchmark.methods.base import Method
from benchmark.models.activations import Indices
from benchmark.models.removal import Inputs
from benchmark.models.responses import ByStatement, Response
from benchmark.storage.checkpoints import is_journaling, replayed
from benchmark.storage.files import digest
from benchmark.tasks.classification.subject import ClassifierSubject


class TokenMethod(Method):
    """Scores the tokens of texts. The model to explain comes with the inputs."""

    is_by_text = False
    """Whether a text's scores depend on no other text. A cell then explains a few at a time, and keeps checkpoints."""
    tokens_per_part = 8192
    """How many tokens of text are explained between two checkpoints. A method with many passes for each text lowers it.
    """
    explains_logits = False
    """Whether it explains the summed logits of a response's statement, and not its log-probability."""

    @abstractmethod
    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        """Score each text's tokens for its target class, which is the same for every perturbed copy.

        Args:
            inputs: The tokenised texts, with the model.
            targets: The id of the class to explain, for each text.
        """

    def score_sources(self, response: Response) -> ByStatement:
        """Score a context's sources for each statement of a response. By default that is their tokens' total.

        Args:
            response: Has the `sources`, the `statements`, and their `log_probabilities` under masks of the sources.
        """
        is_norm = getattr(self.settings, "reduction", None) == "l2"
        return from_tokens(self.attribute, response, of_logits=self.explains_logits, is_norm=is_norm)

    def inputs(self, subject: ClassifierSubject) -> tuple[Inputs, Indices]:
        return subject.inputs()

    def explain(self, inputs: Inputs, targets: Indices | None = None) -> TokenScores:
        """Return the scores of `attribute`, with the number of forward and backward passes that they took.

        Args:
            inputs: The tokenised texts, with the model.
            targets: The id of the class to explain, for each text. None explains the predicted classes.
        """
        if isinstance(inputs, list):  # responses, of a dataset of contexts
            return explain_responses(inputs, self.score_sources)
        targets = inputs.explained_classes(inputs.logits()) if targets is None else torch.as_tensor(targets).cpu()
        classes = len(inputs.engine.classifier.config.class_names)
        require(
            targets.shape == (len(inputs),) and ((targets >= 0) & (targets < classes)).all(),
            f"Give one target for each of the {len(inputs)} texts: a class id from 0 to {classes - 1}.",
        )
        if self.is_by_text and is_journaling() and inputs.title:
            return self._attribute_in_parts(inputs, targets)
        return self._attribute_counting_passes(inputs, targets)

    def warm_up(self, inputs: Inputs, targets: Indices | None) -> None:
        """Explain the shortest text once, if that can change no other text's scores."""
        if self.is_by_text and isinstance(inputs, Inputs) and len(inputs):
            shortest = np.array([np.argmin([len(ids) for ids in inputs.texts.ids])])
            self.explain(inputs.titled(None).select(shortest), None if targets is None else targets[shortest])

    def _attribute_in_parts(self, inputs: Inputs, targets: Indices) -> TokenScores:
        """Explain about `tokens_per_part` tokens at a time, and journal each part so that a stopped cell can go on."""

        def explain(rows: np.ndarray) -> dict[str, Any]:
            return vars(self._attribute_counting_passes(inputs.titled(None).select(rows), targets[rows]))

        parts = []
        part_of_row = np.cumsum([int(content.sum()) for content in inputs.texts.content]) // self.tokens_per_part
        with inputs.progress() as advance:
            for rows in np.split(np.arange(len(inputs)), np.flatnonzero(np.diff(part_of_row)) + 1):
                step = digest([inputs.title, [inputs.names[row] for row in rows], targets[rows].tolist()])
                parts.append(TokenScores(**replayed(step, partial(explain, rows))))
                advance(len(rows))
        return TokenScores.joined(parts)

    def _attribute_counting_passes(self, inputs: Inputs, targets: Indices) -> TokenScores:
        engine = inputs.engine
        forward, backward = engine.forward_passes, engine.backward_passes
        explanation = self.attribute(inputs, targets)
        return replace(
            explanation,
            forward_passes=engine.forward_passes - forward,
            backward_passes=engine.backward_passes - backward,
        )

    def transfer_batch_to_device(self, batch: Any, *_: Any, **__: Any) -> Any:
        """Keep Lightning from moving a batch: the engine moves each batch of tokens itself."""
        return batch

    def generator(self, ids: Tensor) -> np.random.Generator:
        """Return a random generator for one text, so that its scores do not depend on the texts beside it.

        Args:
            ids: The text's token ids, which seed the generator together with `self.seed`.
        """
        return np.random.default_rng([self.seed, *ids.tolist()])
