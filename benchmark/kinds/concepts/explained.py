"""Explained concepts: filtered and assigned to classes on the train split, to be measured on the test split."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float

from benchmark.errors import require
from benchmark.evaluator.bootstrap import CompactWeights, Draws, mean_draws, ratio
from benchmark.evaluator.evaluator import UNLABELLED
from benchmark.evaluator.explained import Explained
from benchmark.evaluator.metric import Definition, Metric, NotMeasuredError
from benchmark.evaluator.scores import Scores
from benchmark.evaluator.settings import EvaluatorSettings
from benchmark.kinds.concepts import cautions, coherence, regrouped, top_sets
from benchmark.kinds.concepts.concept_map import concept_map
from benchmark.kinds.concepts.embeddings import Embeddings
from benchmark.kinds.concepts.explanation import Concepts
from benchmark.kinds.concepts.fidelity import EFFECTS, Bottleneck, probabilities, segments
from benchmark.kinds.concepts.shapley import coalition_racc, shapley_shares
from benchmark.progress import warn
from benchmark.tasks.base import Classified, Method
from benchmark.tasks.datasets.corpus import NO_LABEL

ALIVE = 1e-6
SEGMENT_PERCENTS = (25, 50, 75, 100)
STRONGEST_TEXTS = 100
ByConcept = Float[np.ndarray, "draw concept"]
Effects = dict[str, Float[np.ndarray, "example set"]]


class ExplainedConcepts(Explained):
    """What a metric of concepts is given. Arrays cover all K concepts; dead ones are zeroed, and in no set.

    Attributes:
        codes: Each test text's activations, as a tensor. `alive` marks the concepts that the train split activates.
        predicted: The classifier's class ids, and `labels` the gold ones.
        embeddings: Unit sentence embeddings of the test texts.
    """

    no_value = "no concept is ever active"

    @torch.no_grad()
    def __init__(
        self,
        subject: Classified,
        explainer: Method,
        explanation: Concepts,
        settings: EvaluatorSettings,
        extras: Sequence[str] | None,
        embeddings: Embeddings,
    ) -> None:
        super().__init__(subject, explainer, explanation, settings, extras)
        train, test, self.embeddings = subject.train, subject.test, embeddings
        require(len(test) > 1, "Scoring concepts takes at least 2 test rows. Raise dataset.test_size.")
        require(explanation.codes.isfinite().all(), f"{type(explainer).__name__} gave activations that are not finite.")
        cautions.check_count(explainer, explanation.codes.shape[1])
        self.predicted = test.predicted.cpu().numpy()
        ids = {name: label for label, name in enumerate(subject.class_names)}
        self.labels = np.array([ids.get(name, NO_LABEL) for name in subject.examples["label"]], dtype=np.int64)
        self.unchanged = probabilities(test, test.rows, lambda chunk: test.hidden[chunk])

        train_codes = explainer.explain(train.hidden, train.predicted).codes
        magnitude = train_codes.abs().mean(dim=0)
        self.codes = explanation.codes * (magnitude > ALIVE)
        self.alive = (magnitude > ALIVE).cpu().numpy()
        members = F.normalize(F.one_hot(train.predicted, train.classes).to(train_codes), p=1, dim=0)
        owners = (train_codes.T @ members).where(members.any(dim=0), -torch.inf).argmax(dim=1).tolist()
        strongest_first = [j for j in magnitude.argsort(descending=True, stable=True).tolist() if self.alive[j]]
        self.by_class = [[j for j in strongest_first if owners[j] == label] for label in range(train.classes)]
        self._on_train = {
            "class": [subject.class_names[owner] for owner in owners],
            "class_shares": F.normalize(train_codes.relu().T @ members, p=1, dim=1).tolist(),
            "mean_activation": magnitude.tolist(),
        }
        self.scores.protocol = {"concepts": len(self.alive)}

    @cached_property
    def lean_weights(self) -> Any:
        """For many texts, `weights` as an array would be most of the memory."""
        is_large = len(self.rows) > regrouped.MOST_PAIRED
        return CompactWeights(len(self.rows), self.settings.resamples) if is_large else self.weights

    def require_labels(self) -> None:
        if (self.labels == NO_LABEL).all():
            raise NotMeasuredError(UNLABELLED)

    def require_alive(self) -> None:
        if not self.alive.any():
            raise NotMeasuredError("no concept is alive")

    def require_decoder(self) -> None:
        if self.explanation.decode is None:
            self.require_alive()
            raise NotMeasuredError("this control only ranks texts")

    def require_active(self) -> None:
        if not self.active.any():
            self.require_alive()
            raise NotMeasuredError(self.no_value)

    def require_rows(self, smallest_set: int) -> None:
        self.require_alive()
        if len(self.rows) < (rows := smallest_set * top_sets.TOP_SHARE):
            raise NotMeasuredError(f"needs at least {rows} test rows")

    @cached_property
    def bottleneck(self) -> Bottleneck:
        self.require_decoder()
        return Bottleneck(self.subject.test, self.codes, self.explanation.decode)

    @cached_property
    def active(self) -> Bool[np.ndarray, "example concept"]:
        return self.bottleneck.active.cpu().numpy()

    @cached_property
    def rates(self) -> ByConcept:
        self.require_decoder()
        self.require_alive()
        return mean_draws(self.lean_weights, (self.codes.abs() > ALIVE).cpu().numpy())

    @cached_property
    def ablations(self) -> Effects:
        """The effects of removing each concept."""
        return self._ablate(torch.eye(len(self.alive), dtype=torch.bool))

    @cached_property
    def class_ablations(self) -> Effects:
        """The effects of removing all of each class's concepts."""
        return self._ablate(segments(self.by_class, len(self.alive), 100))

    def where_active(self, effect: str) -> ByConcept:
        return ratio(self.lean_weights @ self.ablations[effect], self.lean_weights @ self.active)

    @cached_property
    def shown(self) -> coherence.Sets:
        """The texts that show each concept."""
        self.require_decoder()
        return np.stack([coherence.upper_group(column) for column in self.codes.cpu().numpy().T], axis=1)

    @cached_property
    def pair_similarity(self) -> tuple[ByConcept, ByConcept]:
        return coherence.pair_similarity(self.shown, self.embeddings, self.lean_weights)

    def similarity_within(self, name: str, groups: np.ndarray) -> Metric:
        draws = coherence.pooled_similarity(top_sets.indicators(groups), self.embeddings, self.lean_weights)
        return self.estimate(name, draws, why="no pair of texts")

    @cached_property
    def sentence_similarity(self) -> dict[int, tuple[Draws, int]]:
        self.require_decoder()
        top = coherence.top_concepts(self.codes.cpu().numpy())
        if len(top) > regrouped.MOST_PAIRED:
            return regrouped.sentence_similarity(top, self.embeddings, self.lean_weights)
        return coherence.sentence_similarity(top, self.embeddings, self.lean_weights, self.codes.device)

    @cached_property
    def strengths(self) -> Float[np.ndarray, "example alive"]:
        return self.explanation.strengths.cpu().numpy()[:, self.alive]

    @cached_property
    def top_sets(self) -> coherence.Sets:
        """The strongest twentieth of the texts, for each concept that is alive."""
        self.require_rows(1)
        return top_sets.top_sets(self.strengths)

    @cached_property
    def erasure(self) -> Float[np.ndarray, "draw alive"]:
        sets, train = self.top_sets, self.subject.train.hidden
        directions, nulls = self.explanation.directions[torch.from_numpy(self.alive)], top_sets.null_directions(train)
        effects = top_sets.erasure(self.subject.test, self.unchanged, train.mean(dim=0), sets, directions, nulls)
        return ratio(self.lean_weights @ effects, self.lean_weights @ sets)

    @torch.no_grad()
    def score(self, definitions: Mapping[str, Definition]) -> Scores:
        return super().score(definitions)

    def describe(self) -> None:
        for caution in cautions.of_metrics(self.scores.metrics, type(self.explainer).__name__):
            warn(caution)
        figures = self._by_concept()
        cards = [self._card(concept, figures) for members in self.by_class for concept in members]
        places = concept_map(self.subject.test, [card["strongest"] for card in cards])
        self.scores.details |= {"concepts": cards, "map": places}
        self.scores.explanation = {"concepts": list(self.explanation.codes.cpu().numpy())}
        if self.explanation.decode is not None:
            curve = [self._ablate(segments(self.by_class, len(self.alive), share)) for share in SEGMENT_PERCENTS[:-1]]
            self.scores.details["segments"] = [
                {"percent": percent} | {name: float(effects[name].mean()) for name in EFFECTS}
                for percent, effects in zip(SEGMENT_PERCENTS, [*curve, self.class_ablations], strict=True)
            ]

    def _ablate(self, sets: Bool[torch.Tensor, "set concept"]) -> Effects:
        device = self.codes.device
        return self.bottleneck.ablate(sets.to(device), torch.from_numpy(self.labels).to(device))

    def _by_concept(self) -> dict[str, Any]:
        figures: dict[str, Any] = dict(self._on_train)
        if self.explanation.features:
            figures["feature"] = self.explanation.features
        with suppress(NotMeasuredError):
            figures["erasure"] = self._for_all_concepts(self.erasure[0])
        with suppress(NotMeasuredError):
            figures["activation_rate"] = self.rates[0]
            figures |= {f"{effect}_cond": self.where_active(effect)[0] for effect in EFFECTS}
            figures |= {"concept_sim": ratio(*self.pair_similarity)[0], "texts": self.shown.sum(axis=0).tolist()}
            if "shapley" in self.extras:
                shares = shapley_shares(self._worth, int(self.alive.sum()), self.settings.shapley_permutations)
                figures["shapley"] = self._for_all_concepts(np.nan if shares is None else shares)
        return figures

    def _worth(self, coalitions: Bool[np.ndarray, "coalition alive"]) -> Float[np.ndarray, "coalition"]:
        whole = np.zeros((len(coalitions), len(self.alive)), dtype=bool)
        whole[:, self.alive] = coalitions
        return coalition_racc(self.bottleneck, whole, self.settings.shapley_examples)

    def _card(self, concept: int, figures: dict[str, Any]) -> dict[str, Any]:
        card = {"index": concept} | {name: values[concept] for name, values in figures.items()}
        # Strengths, not codes: they are oriented for signed methods, and break the ties of one-hot ones.
        strengths = self.explanation.strengths[:, concept].cpu().numpy()
        shown = coherence.upper_group(self.codes[:, concept].cpu().numpy())
        order = np.argsort(-strengths, kind="stable")
        if not shown[order[0]] and self.codes[:, concept].min() < 0:
            shown = ~shown
        card["strongest"] = order[shown[order]][:STRONGEST_TEXTS].tolist()
        return {name: None if isinstance(value, float) and np.isnan(value) else value for name, value in card.items()}

    def _for_all_concepts(self, of_alive: np.ndarray | float) -> np.ndarray:
        values = np.full(len(self.alive), np.nan)
        values[self.alive] = of_alive
        return values
