"""A user's own `Scorer` and `Explained`, on a subject that is only a table."""

from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from benchmark.cost import Cost
from benchmark.errors import UserError
from benchmark.evaluator.kind import SharedSettings
from benchmark.evaluator.metric import Definition
from benchmark.evaluator.scorer import load_scorer
from benchmark.extend import Explained, Scorer

SUBJECT = SimpleNamespace(examples=pd.DataFrame({"text": ["a" * size for size in range(12)]}))


@dataclass(eq=False, repr=False)
class ExplainedLengths(Explained):
    lengths: np.ndarray = field(kw_only=True)

    explanation_type = list

    def summarise(self):
        self.scores.details["extras"] = list(self.extras)

    def describe(self):
        self.scores.explanation["guess"] = self.explanation


class LengthScorer(Scorer):
    extras = ("for_all", "for_methods")
    extras_of_controls = ("for_all",)

    @property
    def definitions(self):
        return {"hit": Definition("Hit", "higher", "", function=lambda own: own.lengths == own.explanation)}

    def prepare(self, subject, extras):
        self.lengths = subject.examples["text"].str.len().to_numpy()
        return {"lengths": Cost()}

    def explained(self, subject, explainer, explanation, extras):
        return ExplainedLengths(subject, explainer, explanation, self.settings, extras, lengths=self.lengths)


@pytest.fixture
def scorer():
    scorer = LengthScorer("lengths", None, SharedSettings(resamples=20))
    scorer.prepare(SUBJECT, scorer.extras)
    return scorer


def test_a_control_gets_the_same_metrics_but_only_its_extras_and_no_description(scorer):
    method = scorer.score(SUBJECT, None, list(range(12)), scorer.extras)
    control = scorer.score(SUBJECT, None, [0] * 12, scorer.extras, is_control=True)
    assert (method.metrics["hit"].value, control.metrics["hit"].value) == (1, 1 / 12)
    assert (method.details["extras"], control.details["extras"]) == (["for_all", "for_methods"], ["for_all"])
    assert (list(method.explanation), control.explanation) == (["guess"], {})
    assert method.protocol == {"kind": "lengths", "version": Scorer.version, "resamples": 20}


def test_an_explanation_of_another_type_and_an_unknown_extra_are_refused(scorer):
    with pytest.raises(UserError, match=r"object\.explain returned tuple, not list"):
        scorer.score(SUBJECT, object(), (), ())
    with pytest.raises(UserError, match="Choices: for_all, for_methods"):
        scorer.recipe(["other"])


def test_a_scorer_checks_the_settings_of_its_own_kind():
    assert load_scorer("token_scores", None, {"stability_inputs": 0}).kind == "token_scores"
    with pytest.raises(UserError, match=r"evaluator\.stability_inputs must be above 0"):
        load_scorer("token_sets", None, {"stability_inputs": 0})
