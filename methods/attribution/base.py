"""The contract of a token-attribution method: one signed score for each position of each text."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmark.errors import require
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.methods.base import Method
from benchmark.models.activations import Indices
from benchmark.models.removal import Inputs
from benchmark.storage.files import digest
from benchmark.storage.journal import is_journaling, replayed
from benchmark.tasks.classification.subject import ClassifierSubject


class TokenMethod(Method):
    """Scores the tokens of texts. The model to explain comes with the inputs."""

    is_by_text = False
    """Whether a text's scores depend on no other text. A cell then explains a few at a time, and keeps checkpoints."""
    tokens_per_part = 8192
    """Of text, between two checkpoints. A method that takes many passes for each text has fewer."""

    @abstractmethod
    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        """Score each text's tokens for its target class, which is the same for every perturbed copy."""

    def inputs(self, subject: ClassifierSubject) -> tuple[Inputs, Indices]:
        return subject.inputs()

    def explain(self, inputs: Inputs, targets: Indices | None = None) -> TokenScores:
        """Without `targets`, explain the predicted classes."""
        engine = inputs.engine
        targets = inputs.explained_classes(inputs.logits()) if targets is None else torch.as_tensor(targets).cpu()
        classes = len(engine.classifier.blueprint.class_names)
        require(
            targets.shape == (len(inputs),) and ((targets >= 0) & (targets < classes)).all(),
            f"Give one target for each of the {len(inputs)} texts: a class id from 0 to {classes - 1}.",
        )
        if self.is_by_text and is_journaling() and inputs.title:
            return self._in_parts(inputs, targets)
        return self._counted(inputs, targets)

    def _in_parts(self, inputs: Inputs, targets: Indices) -> TokenScores:
        def explain(rows: np.ndarray) -> dict[str, Any]:
            return vars(self._counted(inputs.titled(None).select(rows), targets[rows]))

        parts = []
        ends = np.cumsum([int(content.sum()) for content in inputs.texts.content]) // self.tokens_per_part
        with inputs.progress() as advance:
            for rows in np.split(np.arange(len(inputs)), np.flatnonzero(np.diff(ends)) + 1):
                step = digest([inputs.title, [inputs.names[row] for row in rows], targets[rows].tolist()])
                parts.append(TokenScores(**replayed(step, partial(explain, rows))))
                advance(len(rows))
        return TokenScores.joined(parts)

    def _counted(self, inputs: Inputs, targets: Indices) -> TokenScores:
        engine = inputs.engine
        forward, backward = engine.forward_passes, engine.backward_passes
        explanation = self.attribute(inputs, targets)
        return replace(
            explanation,
            forward_passes=engine.forward_passes - forward,
            backward_passes=engine.backward_passes - backward,
        )

    def transfer_batch_to_device(self, batch: Any, *_: Any, **__: Any) -> Any:
        """The engine moves each batch of tokens itself."""
        return batch

    def generator(self, ids: Tensor) -> np.random.Generator:
        """Seeded by the text, so that its scores do not depend on what it is explained with."""
        return np.random.default_rng([self.seed, *ids.tolist()])
