"""Explain responses one by one with a method of sources, count what that takes, and check the scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmark.cost import credit
from benchmark.errors import require
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.models.responses import ByStatement, Response
from benchmark.progress import progress
from benchmark.storage.checkpoints import replayed


@dataclass
class SourceScores(TokenScores):
    """For each response, a matrix of statements by sources."""

    masks_run: list[list[str]] = field(default_factory=list, kw_only=True)
    """For each response, the names of the masks whose effect the method has seen."""


def explain_responses(responses: Sequence[Response], score_sources: Callable[[Response], ByStatement]) -> SourceScores:
    """Return for each response a matrix of scores, statements by sources.

    A pass that another method or a metric has run is not repeated. But it is counted, and so are the seconds that it
    took then: a method's cost is what it would take alone.
    """

    def explain(response: Response) -> dict[str, Any]:
        engine = response.responder.engine
        forward, backward = engine.forward_passes, engine.backward_passes
        scores = np.asarray(score_sources(response), dtype=np.float64)
        shape = len(response.starts), len(response.context)
        require(
            scores.shape == shape and np.isfinite(scores).all(),
            f"{response.name} needs a finite score for each of its {shape[0]} statements and {shape[1]} sources. If "
            "the model has overflowed, use a wider model.precision.",
        )
        passes = {"forward": engine.forward_passes - forward, "backward": engine.backward_passes - backward}
        asked = {"masks": sorted(response.borrowed), "seconds": sum(response.borrowed.values())}
        return passes | asked | {"scores": torch.tensor(scores.copy())}

    explanation = SourceScores([])
    with progress("Explaining", len(responses)) as advance:
        for response in responses:
            found = replayed(f"sources of {response.name}", partial(explain, response.afresh()))
            credit(found["seconds"])
            explanation.scores.append(found["scores"])
            explanation.masks_run.append(found["masks"])
            explanation.forward_passes += found["forward"]
            explanation.backward_passes += found["backward"]
            advance(1)
    return explanation
