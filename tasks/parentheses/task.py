"""The parentheses task: what decides a population, and what training it will take."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from benchmark.runtime.device import FLOAT32, Runtime
from benchmark.tasks.base import Stage
from benchmark.tasks.parentheses.data import Parentheses
from benchmark.tasks.parentheses.settings import PopulationSettings, StackSettings, Training

if TYPE_CHECKING:
    from benchmark.tasks.parentheses.subject import Population

# Raise one when a change to that stage alters its output.
TRAINING_VERSION = 1
PROBING_VERSION = 1
WEIGHTS = "weights.safetensors"


class PopulationTask:
    def __init__(self, data: Parentheses, runtime: Runtime, training: dict[str, Any], **settings: Any) -> None:
        self.data, self.runtime = data, runtime
        self.settings = PopulationSettings(training=Training(**training), **settings)
        self.settings.check()

    def recipe(self) -> dict[str, Any]:
        return {"stacks": [self.stack_key(stack) for stack in self.settings.stacks()], "probing": PROBING_VERSION}

    def stack_key(self, stack: StackSettings) -> dict[str, Any]:
        return {"version": TRAINING_VERSION, "data": self.data.recipe(), **asdict(stack)}

    def probing_key(self, stack: StackSettings, weights_digest: str) -> dict[str, Any]:
        return {"version": PROBING_VERSION, "stack": self.stack_key(stack), "weights": weights_digest}

    def progress_of(self, stack: StackSettings) -> tuple[bool, bool]:
        """Return whether the cache holds the stack's weights, and its probes."""
        if not (trained := self.runtime.cache.find("stack", self.stack_key(stack))):
            return False, False
        return True, self.runtime.cache.find("probes", self.probing_key(stack, trained.digests[WEIGHTS])) is not None

    def plan(self) -> list[Stage]:
        from benchmark.tasks.parentheses.strings import POSITIONS

        stacks = self.settings.stacks()
        is_trained, is_probed = map(all, zip(*map(self.progress_of, stacks), strict=True))
        largest, strings = max(stacks, key=lambda stack: (stack.layers, stack.heads)), self.data.settings.test_size
        models, weights = len(largest.members), FLOAT32 * sum(len(stack.members) * stack.parameters for stack in stacks)
        # What the backward pass keeps of one token in one layer: states and attention.
        token = FLOAT32 * models * (24 * largest.width + 3 * largest.heads * POSITIONS)
        training = 4 * FLOAT32 * models * largest.parameters + token * largest.layers * POSITIONS * largest.batch_size
        forecasting = weights + FLOAT32 * largest.layers * largest.heads * strings * POSITIONS**2
        probing = forecasting + token * self.runtime.batch_tokens
        return [
            Stage("training", is_trained, training, weights, "fewer model.initialisations and more model.orders"),
            Stage("probing", is_probed, probing, 2 * strings * models * len(stacks), "a lower dataset.test_size"),
            Stage("forecasting", False, forecasting, 0, "a lower dataset.test_size"),
        ]

    def check(self) -> None:
        """Everything is generated, so nothing can be missing."""

    def subject(self) -> Population:
        from benchmark.tasks.parentheses.subject import Population

        return Population(self)
