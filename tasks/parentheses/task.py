"""The parentheses task: what decides a population, and what training it will take."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from benchmark.core.protocols import Stage
from benchmark.core.runtime import Runtime
from benchmark.tasks.classification.memory import FLOAT32
from benchmark.tasks.parentheses.data import Parentheses
from benchmark.tasks.parentheses.settings import PopulationSettings, StackSettings, Training

if TYPE_CHECKING:
    from benchmark.tasks.parentheses.subject import Population

# Raise one when a change to that stage alters its output.
TRAINING_VERSION = 1
PROBING_VERSION = 1


class PopulationTask:
    def __init__(self, data: Parentheses, runtime: Runtime, training: dict[str, Any], **settings: Any) -> None:
        self.data, self.runtime = data, runtime
        self.settings = PopulationSettings(training=Training(**training), **settings)
        self.settings.check()

    def recipe(self) -> dict[str, Any]:
        return {"stacks": [self.stack_key(stack) for stack in self.settings.stacks()], "probing": PROBING_VERSION}

    def stack_key(self, stack: StackSettings) -> dict[str, Any]:
        return {"version": TRAINING_VERSION, "data": self.data.recipe(), **asdict(stack)}

    def subject(self) -> Population:
        from benchmark.tasks.parentheses.subject import Population

        return Population(self)
