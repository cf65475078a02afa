"""The classification task for methods that run the whole classifier on texts, not a tail on stored activations."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from benchmark.core.errors import InapplicableError, UnavailableError
from benchmark.core.protocols import Stage
from benchmark.core.runtime import FLOAT32
from benchmark.tasks.backbones.shapes import PUBLISHED, unsupported
from benchmark.tasks.classification.settings import Training
from benchmark.tasks.classification.task import ClassificationTask

if TYPE_CHECKING:
    from benchmark.tasks.classification.whole_subject import WholeSubject

VERSION = 1  # raise it when a change alters the predictions, or which rows are explained


class WholeModelTask:
    """Of the method's config it reads `model_families`, `any_family` and any `training` of a classifier of its own."""

    def __init__(self, task: ClassificationTask, method: dict[str, Any]) -> None:
        self.task, self.method = task, method

    @cached_property
    def tokenizer(self) -> Any:
        from benchmark.tasks.classification.classifier import tokenizer_of
        from benchmark.tasks.classification.tuned import blueprint_of

        return tokenizer_of(blueprint_of(self.task), self.task.settings.trust)

    def recipe(self) -> dict[str, Any]:
        family, families = self.task.shape.family, self.method.get("model_families")
        if not self.task.shape.is_known and not self.method.get("any_family"):
            raise InapplicableError(unsupported(family))
        if families and family not in families:
            raise InapplicableError(f"{self.method['name']} works on {', '.join(families)} models, not on {family}.")
        explaining = {"version": VERSION, "rows": self.task.corpus.sample.explain_size}
        return self.task.classifier_recipe() | {"explaining": explaining}

    def plan(self) -> list[Stage]:
        tuning, *_ = self.task.plan()
        try:
            needs = self.task.footprint(self.task.shape)
        except UnavailableError:
            needs = self.task.footprint(PUBLISHED[self.task.settings.path])
        stages = [tuning]
        if training := self.method.get("training"):
            own = replace(needs.settings, tuning="full", precision="float32", training=Training(**training))
            needs, advice = replace(needs, settings=own), "a lower method.training.batch_size or model.max_length"
            stages.append(Stage("fine-tuning", False, needs.tuning(), 2 * FLOAT32 * needs.tuned_parameters, advice))
        memory = max(needs.loading(), needs.explaining(self.task.runtime.batch_tokens))
        return [*stages, Stage("explaining", False, memory, 0, "a lower batch_tokens or model.max_length")]

    def check(self) -> None:
        self.task.require_fitting_data()
        self.task.checkpoint.require_weights("model.path")

    def subject(self) -> WholeSubject:
        from benchmark.tasks.classification.whole_subject import WholeSubject

        return WholeSubject(self.task, self.recipe(), self.tokenizer)
