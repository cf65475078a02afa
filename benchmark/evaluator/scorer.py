"""The `Scorer`, through which the runner scores a method and its controls, whatever their kind of explanation.

A cell's id needs the scorer's recipe, so this file and each kind's `scorer.py` import torch only inside functions.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from benchmark.cost import Cost
from benchmark.errors import require, require_choice
from benchmark.evaluator.catalogue import catalogues
from benchmark.evaluator.kind import SharedSettings, kind_named
from benchmark.evaluator.metric import Definition, Scores
from benchmark.evaluator.settings import EvaluatorSettings
from benchmark.runtime.device import Runtime
from benchmark.user_code.functions import function_digest
from benchmark.user_code.plugins import import_extension

if TYPE_CHECKING:
    from benchmark.evaluator.explained import Explained


class Scorer:
    """Says what decides a kind's scores (`recipe`), and computes once what all of its methods share (`prepare`).

    The runner calls `prepare`, then `score` for the method and for each control, and last `contrast`. A kind needs a
    subclass only if it has such shared work, or its own `Explained`. The constructor and `recipe` must not load torch.

    Args:
        kind: The name of the kind of explanation.
        runtime: The cache, the device and the data folder.
        settings: The `evaluator.*` keys.
    """

    version = 2
    """Raise it when a metric's value changes."""
    extras: tuple[str, ...] = ()
    """The optional measurements that `method.extras` may ask for."""
    extras_of_controls: tuple[str, ...] = ()
    """Those of them that are also made for the method's controls."""

    def __init__(self, kind: str, runtime: Runtime, settings: SharedSettings) -> None:
        self.kind = kind
        self.runtime = runtime
        self.settings = settings
        self.provenance: dict[str, Any] = {}
        """What `prepare` wants recorded in a result's provenance."""
        self.check_settings()

    def check_settings(self) -> None:
        """Raise `UserError` if one of the kind's own settings is out of range."""

    def check_task(self, task: Any) -> None:
        """Raise `UserError` if the settings do not suit the model or the data. It runs before any long work.

        Args:
            task: What will supply the subject.
        """

    def recipe(self, extras: Sequence[str]) -> dict[str, Any]:
        """Return all that decides the values of the built-in metrics. A subclass adds its own settings.

        Args:
            extras: The entries of `method.extras`.
        """
        require(self.extras or not extras, "Methods of this kind have no extras. Set method.extras=[].")
        for extra in extras:
            require_choice("method.extras entry", extra, self.extras)
        return {"kind": self.kind, "version": self.version, "resamples": self.settings.resamples}

    def prepare(self, subject: Any, extras: Sequence[str]) -> dict[str, Cost]:
        """Compute what all methods share, so that no method's cost includes it, and return each stage's cost.

        Args:
            subject: The model with its data.
            extras: The entries of `method.extras`.
        """
        return {}

    def explained(self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str]) -> Explained:
        """Return what the metric functions are given. A subclass returns its own type, with what it has prepared.

        Args:
            subject: The model with its data.
            explainer: The fitted method or control.
            explanation: What its `explain` returned.
            extras: The optional measurements to make.
        """
        from benchmark.evaluator.explained import Explained

        return Explained(subject, explainer, explanation, self.settings, extras)

    def score(
        self, subject: Any, explainer: Any, explanation: Any, extras: Sequence[str], *, is_control: bool = False
    ) -> Scores:
        """Run the kind's metrics on one explanation.

        Args:
            subject: The model with its data.
            explainer: The fitted method or control.
            explanation: What its `explain` returned.
            extras: The entries of `method.extras`.
            is_control: Whether it is a control, which gets fewer extras, and whose explanation is not kept.
        """
        from benchmark.evaluator.explained import measure

        explained = self.explained(
            subject, explainer, explanation, self.control_extras(extras) if is_control else extras
        )
        explained.is_control = is_control
        scores = measure(explained, self.definitions)
        scores.protocol |= self.recipe(())  # extras and users' metrics only add columns to a table
        return scores

    def contrast(self, scores: Scores, controls: dict[str, Scores]) -> None:
        """Add the metrics that compare the method with its controls.

        Args:
            scores: The method's scores, which are changed in place.
            controls: The scores of each control, by name.
        """
        from benchmark.evaluator.explained import measure_against_controls

        measure_against_controls(self.definitions, scores, controls)

    @property
    def definitions(self) -> dict[str, Definition]:
        """The kind's metrics, users' too."""
        return catalogues()[self.kind]

    @property
    def has_user_code(self) -> bool:
        """Whether scoring runs code of the user's."""
        return bool(self.settings.imports) or any(definition.source for definition in self.definitions.values())

    def control_extras(self, extras: Sequence[str]) -> list[str]:
        """Return those of a method's `extras` that its controls get too."""
        return [extra for extra in extras if extra in self.extras_of_controls]

    def full_recipe(self, extras: Sequence[str]) -> dict[str, Any]:
        """Return `recipe(extras)` and, under `metrics`, the user's metrics with the digest that their code has now."""
        added = {
            name: replace(definition, source=function_digest(definition.function)).to_json()
            for name, definition in self.definitions.items()
            if definition.source and definition.function
        }
        return self.recipe(extras) | ({"metrics": added} if added else {})


def load_scorer(kind: str, runtime: Runtime, keys: Mapping[str, Any]) -> Scorer:
    """Return the scorer of a kind, after importing the user's modules. `keys` are the `evaluator.*` settings."""
    settings = EvaluatorSettings(**keys)
    require(settings.resamples >= 20, "evaluator.resamples must be at least 20 to give a 95% interval.")
    for module in settings.imports:
        import_extension(module, "evaluator.imports")
    known = kind_named(kind)
    scorer_class = known.part("scorer", "SCORER") or Scorer
    return scorer_class(known.name, runtime, settings)
