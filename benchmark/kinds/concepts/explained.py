"""`ExplainedConcepts`, which a metric of concepts is given, and the details that a result keeps of each concept."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from benchmark.errors import require
from benchmark.evaluator.bootstrap import CompactWeights, mean_draws, ratio
from benchmark.evaluator.explained import Explained
from benchmark.evaluator.metric import UNLABELLED, Metric, NotMeasuredError
from benchmark.kinds.concepts import ConceptSettings, cautions, coherence, top_sets
from benchmark.kinds.concepts.explanation import Concepts
from benchmark.kinds.concepts.fidelity import (
    EFFECTS,
    Bottleneck,
    coalition_racc,
    probabilities,
    segments,
    shapley_shares,
    without_concept,
)
from benchmark.kinds.concepts.neighbours import Neighbourhoods
from benchmark.models.activations import Activations
from benchmark.progress import warn
from benchmark.tasks.base import Classified
from benchmark.tasks.datasets.corpus import NO_LABEL

ALIVE = 1e-6  # a concept whose mean absolute activation on the train split is no larger is dead
SEGMENT_PERCENTS = (25, 50, 75, 100)  # of each class's concepts, which are removed together
STRONGEST_TEXTS = 100  # that a result keeps of each concept
TRAINING_TEXTS, TRAINING_CHARACTERS = 25, 2500  # that it keeps of one that no test text shows
TEXTS_ON_MAP = 2000
ByConcept = Float[np.ndarray, "draw concept"]
Effects = dict[str, Float[np.ndarray, "example set"]]


@dataclass(eq=False, repr=False)
class ExplainedConcepts(Explained):
    """What a metric of concepts is given. Arrays cover all K concepts; dead ones are zeroed, and in no set.

    Attributes:
        codes: Each test text's activations, as a tensor.
        alive: Marks the concepts that the train split activates.
        predicted: The classifier's class id for each test text.
        labels: The gold class ids.
        embeddings: Unit sentence embeddings of the test texts.
        neighbourhoods: Each test text's closest texts within its predicted class.
    """

    subject: Classified
    explanation: Concepts
    settings: ConceptSettings
    embeddings: coherence.Embeddings = field(kw_only=True)
    neighbourhoods: Neighbourhoods = field(kw_only=True)

    explanation_type = Concepts
    no_value = "no concept is ever active"

    def __post_init__(self) -> None:
        super().__post_init__()
        test, codes = self.subject.test, self.explanation.codes
        require(len(test) > 1, "Scoring concepts takes at least 2 test rows. Raise dataset.test_size.")
        require(codes.isfinite().all(), f"{type(self.explainer).__name__} gave activations that are not finite.")
        check_count(self.explainer, codes.shape[1])
        self.predicted = test.predicted.cpu().numpy()
        ids = {name: label for label, name in enumerate(self.subject.class_names)}
        self.labels = np.array([ids.get(name, NO_LABEL) for name in self.subject.examples["label"]], dtype=np.int64)
        # The class probabilities from the texts' own vectors, with no concepts in between.
        self.unchanged = probabilities(test, test.rows, lambda chunk: test.hidden[chunk])
        self._assign_on_train()
        self.scores.protocol = {"concepts": len(self.alive)}

    def _assign_on_train(self) -> None:
        """Drop the dead concepts, and give each other one to the predicted class in which it is most active."""
        train = self.subject.train
        train_codes = self.explainer.explain(train.hidden, train.predicted).codes
        magnitude = train_codes.abs().mean(dim=0)
        self.codes = self.explanation.codes * (magnitude > ALIVE)
        self.alive = (magnitude > ALIVE).cpu().numpy()
        members = F.normalize(F.one_hot(train.predicted, train.classes).to(train_codes), p=1, dim=0)
        owners = (train_codes.T @ members).where(members.any(dim=0), -torch.inf).argmax(dim=1).tolist()
        strongest_first = [j for j in magnitude.argsort(descending=True, stable=True).tolist() if self.alive[j]]
        self.by_class = [[j for j in strongest_first if owners[j] == label] for label in range(train.classes)]
        self._on_train = {
            "class": [self.subject.class_names[owner] for owner in owners],
            "class_shares": F.normalize(train_codes.relu().T @ members, p=1, dim=1).tolist(),
            "mean_activation": magnitude.tolist(),
        }

    @cached_property
    def weights(self) -> Any:
        """The bootstrap's weights. For many texts they are compact, since floats would be most of the memory."""
        if len(self.rows) > coherence.MOST_PAIRED:
            return CompactWeights(len(self.rows), self.settings.resamples)
        return super().weights

    def require_labels(self) -> None:
        """Raise `NotMeasuredError` if no test text has a label."""
        if (self.labels == NO_LABEL).all():
            raise NotMeasuredError(UNLABELLED)

    def require_alive(self) -> None:
        """Raise `NotMeasuredError` if the train split activates no concept."""
        if not self.alive.any():
            raise NotMeasuredError("no concept is alive")

    def require_decoder(self) -> None:
        """Raise `NotMeasuredError` for a control that only ranks texts, and cannot rebuild a vector."""
        if self.explanation.decode is None:
            self.require_alive()
            raise NotMeasuredError("this control only ranks texts")

    def require_active(self) -> None:
        """Raise `NotMeasuredError` if no test text activates a concept."""
        if not self.active.any():
            self.require_alive()
            raise NotMeasuredError(self.no_value)

    def require_rows(self, smallest_set: int) -> None:
        """Raise `NotMeasuredError` unless there are enough test rows for top sets of `smallest_set` texts."""
        self.require_alive()
        rows = smallest_set * top_sets.TOP_SHARE
        if len(self.rows) < rows:
            raise NotMeasuredError(f"needs at least {rows} test rows")

    @cached_property
    def bottleneck(self) -> Bottleneck:
        """The classifier with each test text's vector replaced by its decoded concepts."""
        self.require_decoder()
        assert self.explanation.decode is not None
        return Bottleneck(self.subject.test, self.codes, self.explanation.decode)

    @cached_property
    def active(self) -> Bool[np.ndarray, "example concept"]:
        """Whether each concept is on in each test text."""
        return self.bottleneck.active.cpu().numpy()

    @cached_property
    def rates(self) -> ByConcept:
        """The share of the texts in which each concept is on."""
        self.require_decoder()
        self.require_alive()
        return mean_draws(self.weights, (self.codes.abs() > ALIVE).cpu().numpy())

    @cached_property
    def ablations(self) -> Effects:
        """The effects of removing each concept."""
        return self._ablate(torch.eye(len(self.alive), dtype=torch.bool))

    @cached_property
    def class_ablations(self) -> Effects:
        """The effects of removing all of each class's concepts."""
        return self._ablate(segments(self.by_class, len(self.alive), 100))

    def where_active(self, effect: str) -> ByConcept:
        """Return one `effect` of removing each concept, as a mean over the texts in which it is on."""
        return ratio(self.weights @ self.ablations[effect], self.weights @ self.active)

    @cached_property
    def shown(self) -> coherence.Sets:
        """The texts that show each concept: the upper of the two natural groups of its activations."""
        self.require_decoder()
        return np.stack([coherence.upper_group(column) for column in self.codes.cpu().numpy().T], axis=1)

    @cached_property
    def pair_similarity(self) -> tuple[ByConcept, ByConcept]:
        """The summed cosine of the pairs of texts that show each concept, and the number of those pairs."""
        return coherence.pair_similarity(self.shown, self.embeddings, self.weights)

    def similarity_within(self, name: str, groups: np.ndarray) -> Metric:
        """Return the metric `name` as the mean cosine of the texts that have the same value in `groups`."""
        draws = coherence.pooled_similarity(top_sets.indicators(groups), self.embeddings, self.weights)
        return self.estimate(name, draws, why="no pair of texts")

    @cached_property
    def sentence_similarity(self) -> coherence.SentenceSim:
        """SentenceSim(k) for k = 1..4. For many texts, its resamples are approximate."""
        self.require_decoder()
        top = coherence.top_concepts(self.codes.cpu().numpy())
        if len(top) > coherence.MOST_PAIRED:
            return coherence.linear_sentence_similarity(top, self.embeddings, self.weights)
        return coherence.sentence_similarity(top, self.embeddings, self.weights, self.codes.device)

    @cached_property
    def strengths(self) -> Float[np.ndarray, "example alive"]:
        """What ranks the texts, for each concept that is alive."""
        return self.explanation.strengths.cpu().numpy()[:, self.alive]

    @cached_property
    def top_sets(self) -> coherence.Sets:
        """The strongest twentieth of the texts, for each concept that is alive."""
        self.require_rows(1)
        return top_sets.top_sets(self.strengths)

    @cached_property
    def erasure(self) -> Float[np.ndarray, "draw alive"]:
        """The effect of erasing each living concept's direction in its top set, minus that of a random direction."""
        sets, train = self.top_sets, self.subject.train.hidden
        directions = self.explanation.directions[torch.from_numpy(self.alive)]
        nulls = top_sets.null_directions(train)
        effects = top_sets.erasure(self.subject.test, self.unchanged, train.mean(dim=0), sets, directions, nulls)
        return ratio(self.weights @ effects, self.weights @ sets)

    def describe(self) -> None:
        """Record each living concept's details, the concept map, and the effects of removing parts of each class."""
        self._caution()
        by_concept = self._values_by_concept()
        cards = [self._concept_details(concept, by_concept) for members in self.by_class for concept in members]
        places = map_coordinates(self.subject.test, [card["strongest"] for card in cards])
        self.scores.details |= {"concepts": cards, "map": places}
        self.scores.explanation = {"concepts": list(self.explanation.codes.cpu().numpy())}
        if self.explanation.decode is not None:
            curve = [self._ablate(segments(self.by_class, len(self.alive), share)) for share in SEGMENT_PERCENTS[:-1]]
            self.scores.details["segments"] = [
                {"percent": percent} | {name: float(effects[name].mean()) for name in EFFECTS}
                for percent, effects in zip(SEGMENT_PERCENTS, [*curve, self.class_ablations], strict=True)
            ]

    def _caution(self) -> None:
        """Refuse a fit in which no concept is alive, and warn of concepts that mislead."""
        method = type(self.explainer).__name__
        cause = cautions.likely_cause(self.explainer, self.subject.train.mean_share)
        require(
            self.alive.any(),
            f"No concept of {method} is alive: no training text activates one. "
            + (cause or "Train it for longer, raise method.lr, or lower any method.threshold."),
        )
        for caution in cautions.of_metrics(self.scores.metrics, method, cause):
            warn(caution)

    def _ablate(self, sets: Bool[torch.Tensor, "set concept"]) -> Effects:
        device = self.codes.device
        return self.bottleneck.ablate(sets.to(device), torch.from_numpy(self.labels).to(device))

    def _values_by_concept(self) -> dict[str, Any]:
        """Return each quantity that can be measured for single concepts, as a sequence over all of them."""
        by_concept: dict[str, Any] = dict(self._on_train)
        if self.explanation.features:
            by_concept["feature"] = self.explanation.features
        with suppress(NotMeasuredError):
            by_concept["erasure"] = self._for_all_concepts(self.erasure[0])
        with suppress(NotMeasuredError):
            by_concept["activation_rate"] = self.rates[0]
            by_concept |= {f"{effect}_cond": self.where_active(effect)[0] for effect in EFFECTS}
            by_concept |= {"concept_sim": ratio(*self.pair_similarity)[0], "texts": self.shown.sum(axis=0).tolist()}
            if "shapley" in self.extras:
                shares = shapley_shares(self._coalition_racc, int(self.alive.sum()), self.settings.shapley_permutations)
                by_concept["shapley"] = self._for_all_concepts(np.nan if shares is None else shares)
        return by_concept

    def _coalition_racc(self, coalitions: Bool[np.ndarray, "coalition alive"]) -> Float[np.ndarray, "coalition"]:
        whole = np.zeros((len(coalitions), len(self.alive)), dtype=bool)
        whole[:, self.alive] = coalitions
        return coalition_racc(self.bottleneck, whole, self.settings.shapley_examples)

    def _concept_details(self, concept: int, by_concept: dict[str, Any]) -> dict[str, Any]:
        """Return what a concept's card on the page shows: its values, its strongest rows, and what its removal does.

        The last two are of the training texts if no test text shows the concept.
        """
        card = {"index": concept} | {name: values[concept] for name, values in by_concept.items()}
        data, explanation = self.subject.test, self.explanation
        rows = showing(explanation, concept)
        card["strongest"] = rows[:STRONGEST_TEXTS].tolist()
        if not len(rows):
            data, explanation = self.subject.train, self._train_explanation
            rows = showing(explanation, concept)
            texts = self.subject.tables["train"]["text"].iloc[rows[:TRAINING_TEXTS]]
            card["training_texts"] = [text[:TRAINING_CHARACTERS] for text in texts]
        if len(rows) and explanation.decode is not None and hasattr(self.explainer, "decoder_scale"):
            before, after = without_concept(data, data.rows[rows], explanation.codes, concept, self.explainer)
            new_classes = after[after != before]
            commonest = self.subject.class_names[int(new_classes.bincount().argmax())] if len(new_classes) else None
            card["removal"] = {"texts": len(rows), "flipped": len(new_classes), "mostly_to": commonest}
        return {name: None if isinstance(value, float) and np.isnan(value) else value for name, value in card.items()}

    @cached_property
    def _train_explanation(self) -> Concepts:
        """The training texts' concepts. They are computed again here, so that the metrics run without their memory."""
        return self.explainer.explain(self.subject.train.hidden, self.subject.train.predicted)

    def _for_all_concepts(self, of_alive: np.ndarray | float) -> np.ndarray:
        """Spread the living concepts' values over all concepts, with NaN for the dead ones."""
        values = np.full(len(self.alive), np.nan)
        values[self.alive] = of_alive
        return values


def showing(explanation: Concepts, concept: int) -> Int[np.ndarray, "shown"]:
    """Return the rows of the texts that show a concept, the strongest first."""
    codes = explanation.codes[:, concept].cpu().numpy()
    # Strengths, not codes: they are oriented for signed methods, and break the ties of one-hot ones.
    order = np.argsort(-explanation.strengths[:, concept].cpu().numpy(), kind="stable")
    shown = coherence.upper_group(codes)
    if not shown[order[0]] and codes.min() < 0:
        shown = ~shown
    return order[shown[order]]


def check_count(explainer: Any, count: int) -> None:
    """Refuse a method that gives another number of concepts than its controls, since more raise most scores."""
    stated = getattr(explainer, "hparams", {}).get("concepts")
    require(
        stated in (None, count) or getattr(explainer, "counts_by_classes", False),
        f"{type(explainer).__name__} gives {count} concepts, and method.concepts is {stated}, which its controls get. "
        f"Set method.concepts={count}.",
    )


def map_coordinates(data: Activations, strongest: list[list[int]]) -> dict[str, Any]:
    """Return where the concept map draws the first texts, each class and each concept (None if it has no text).

    The map is a 2-D PCA of the standardised unit vectors. A concept stands at the mean of its `strongest` texts. The
    authors' code projects its direction as if it were a text, but standardising a direction magnifies the coordinates
    in which texts hardly vary, and throws it far from them all.
    """
    unit = F.normalize(data.hidden, dim=1).cpu().double().numpy()
    predicted = data.predicted.cpu().numpy()
    with np.errstate(invalid="ignore"):  # identical vectors have no variance to share out
        points = PCA(2, svd_solver="randomized", random_state=0).fit_transform(scale(unit))

    def centre(members: np.ndarray) -> list[float] | None:
        return members.mean(axis=0).round(2).tolist() if len(members) else None

    return {
        "texts": points[:TEXTS_ON_MAP].round(2).tolist(),
        "classes": [centre(points[predicted == label]) for label in range(data.classes)],
        "concepts": [centre(points[rows]) for rows in strongest],
    }
