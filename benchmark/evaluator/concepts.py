"""Score a Concepts explanation: filter and assign the concepts on the train split, then measure on the test split."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from benchmark.core.errors import require
from benchmark.core.explanations import Concepts
from benchmark.core.metrics import DEFINITIONS, Metric
from benchmark.core.protocols import Classified, Method
from benchmark.core.scores import Scores
from benchmark.core.statistics import Draws, bootstrap_weights, estimate, mean_draws, mean_of_defined, ratio, undefined
from benchmark.evaluator import UNLABELLED, EvaluatorSettings, coherence, top_sets
from benchmark.evaluator.concept_map import concept_map
from benchmark.evaluator.embeddings import Meanings
from benchmark.evaluator.fidelity import EFFECTS, Bottleneck, probabilities, segments
from benchmark.evaluator.shapley import coalition_racc, shapley_shares
from benchmark.tasks.classification.corpus import NO_LABEL

ALIVE = 1e-6
SEGMENT_PERCENTS = (25, 50, 75, 100)
STRONGEST_TEXTS = 100
SMALLEST_SET_FOR_DISTRACTION = 50


@torch.no_grad()
def score_concepts(
    subject: Classified,
    explainer: Method,
    explanation: Concepts,
    meanings: Meanings,
    settings: EvaluatorSettings,
    extras: Sequence[str] | None,
) -> Scores:
    require(len(subject.test) > 1, "Scoring concepts takes at least 2 test rows. Raise dataset.test_size.")
    require(explanation.codes.isfinite().all(), f"{type(explainer).__name__} gave activations that are not finite.")
    sheet = _ScoreSheet(subject, explainer, explanation, meanings, settings.resamples)
    sheet.add_subject_metrics()
    sheet.add_top_set_metrics()
    if explanation.decode is not None:
        bottleneck = Bottleneck(subject.test, sheet.codes, explanation.decode)
        sheet.add_fidelity(bottleneck)
        sheet.add_coherence()
        if extras and "shapley" in extras:
            sheet.add_shapley(bottleneck, settings)
    if extras is not None:
        sheet.add_details()
    return sheet.finish()


class _ScoreSheet:
    """Per-concept arrays cover all K concepts. Dead ones are zeroed and in no set, so they enter no mean."""

    def __init__(
        self, subject: Classified, explainer: Method, explanation: Concepts, meanings: Meanings, resamples: int
    ) -> None:
        self.subject, self.explanation, self.meanings = subject, explanation, meanings
        train, test = subject.train, subject.test
        self.count, self.weights = len(test), bootstrap_weights(len(test), resamples)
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
        self.per_concept: dict[str, Any] = {
            "class": [subject.class_names[owner] for owner in owners],
            "class_shares": F.normalize(train_codes.relu().T @ members, p=1, dim=1).tolist(),
            "mean_activation": magnitude.tolist(),
        }
        self.scores = Scores(protocol={"concepts": len(self.alive)})

    def add_subject_metrics(self) -> None:
        self._add_mean("accuracy", self.predicted == self.labels)
        self._add_mean("tail_agreement", self.unchanged.argmax(dim=1).cpu().numpy() == self.predicted)
        everything, classes = np.ones((self.count, 1), dtype=bool), top_sets.indicators(self.predicted)
        for name, sets in {"concept_sim_floor": everything, "concept_sim_class": classes}.items():
            self._add(name, coherence.pooled_similarity(sets, self.meanings, self.weights), why="no pair of texts")

    def add_fidelity(self, bottleneck: Bottleneck) -> None:
        self._add_mean("racc", bottleneck.reproduced())
        concepts, device = len(self.alive), self.codes.device
        self.scores.metrics["alive"] = Metric(int(self.alive.sum()), None, None, concepts, DEFINITIONS["alive"].better)
        labels, active = torch.from_numpy(self.labels).to(device), bottleneck.active.cpu().numpy()
        if self.alive.any():
            rates = mean_draws(self.weights, (self.codes.abs() > ALIVE).cpu().numpy())
            self.per_concept["activation_rate"] = rates[0]
            self._add("activation_rate", rates[:, self.alive].mean(axis=1))
            self._add("activation_rate_max", rates.max(axis=1), centre=True)

        times_active = self.weights @ active
        for name, effect in bottleneck.ablate(torch.eye(concepts, dtype=torch.bool, device=device), labels).items():
            conditional = ratio(self.weights @ effect, times_active)
            self.per_concept[f"{name}_cond"] = conditional[0]
            if active.any():
                self._add(f"{name}_cond", mean_of_defined(conditional))
                self._add_mean(f"{name}_global", effect[:, active.any(axis=0)].mean(axis=1))

        curve = [bottleneck.ablate(segments(self.by_class, concepts, q).to(device), labels) for q in SEGMENT_PERCENTS]
        self.scores.details["segments"] = [
            {"percent": percent} | {name: float(effects[name].mean()) for name in EFFECTS}
            for percent, effects in zip(SEGMENT_PERCENTS, curve, strict=True)
        ]
        for name in EFFECTS:
            self._add_mean(f"{name}_segment", curve[-1][name].mean(axis=1))

    def add_coherence(self) -> None:
        codes = self.codes.cpu().numpy()
        groups = np.stack([coherence.upper_group(column) for column in codes.T], axis=1)
        sums, pairs = coherence.pair_similarity(groups, self.meanings, self.weights)
        why = "no concept is shown by two texts"
        self._add("concept_sim", ratio(sums.sum(axis=1), pairs.sum(axis=1)), why=why)
        self._add("concept_sim_unweighted", mean_of_defined(ratio(sums, pairs)), why=why)
        self._add_mean("coverage", groups.sum(axis=1) > 0)
        self.per_concept |= {"concept_sim": ratio(sums, pairs)[0], "texts": groups.sum(axis=0).tolist()}
        top = coherence.top_concepts(codes)
        for k, (draws, n) in coherence.sentence_similarity(top, self.meanings, self.weights, self.codes.device).items():
            self._add(f"sentence_sim_{k}", draws, n, why=f"no two texts share exactly {k} top concepts")

    def add_top_set_metrics(self) -> None:
        examples, train = self.subject.examples, self.subject.train.hidden
        sets = top_sets.top_sets(self.explanation.strengths.cpu().numpy()[:, self.alive])
        if not sets.any():
            return
        detail = top_sets.detail(sets, self.predicted, self.meanings, self.weights)
        self._add("detail", detail, centre=True, why="too few texts, or none that differ within a class")

        directions, nulls = self.explanation.directions[torch.from_numpy(self.alive)], top_sets.null_directions(train)
        effects = top_sets.erasure(self.subject.test, self.unchanged, train.mean(dim=0), sets, directions, nulls)
        by_concept = ratio(self.weights @ effects, self.weights @ sets)
        self._add("erasure", mean_of_defined(by_concept), int(sets.any(axis=1).sum()))
        self.per_concept["erasure"] = self._for_all_concepts(by_concept[0])

        if "subtopic" in examples:
            groups = top_sets.indicators(examples["subtopic"].to_numpy())
            self._add("recovery", top_sets.recovery(sets, groups, self.weights), centre=True)
        if "place" in examples and sets[:, 0].sum() >= SMALLEST_SET_FOR_DISTRACTION:
            places = top_sets.indicators(examples["place"].to_numpy())
            self._add("distraction", top_sets.distraction(sets, places, self.weights), centre=True)

    def add_shapley(self, bottleneck: Bottleneck, settings: EvaluatorSettings) -> None:
        def worth(coalitions: np.ndarray) -> np.ndarray:
            whole = np.zeros((len(coalitions), len(self.alive)), dtype=bool)
            whole[:, self.alive] = coalitions
            return coalition_racc(bottleneck, whole, settings.shapley_examples)

        players = int(self.alive.sum())
        shares = shapley_shares(worth, players, settings.shapley_permutations) if players else None
        self.per_concept["shapley"] = self._for_all_concepts(np.nan if shares is None else shares)

    def add_details(self) -> None:
        cards = [self._card(concept) for members in self.by_class for concept in members]
        places = concept_map(self.subject.test, [card["strongest"] for card in cards])
        self.scores.details |= {"concepts": cards, "map": places}
        self.scores.explanation = {"concepts": list(self.explanation.codes.cpu().numpy())}

    def finish(self) -> Scores:
        found = self.scores.metrics
        if (self.labels == NO_LABEL).all():
            for name in (name for name in DEFINITIONS if name.startswith(("accuracy", "delta_acc"))):
                found[name] = undefined(name, UNLABELLED)
                self.scores.per_example.pop(name, None)
        self.scores.metrics = {name: found.get(name) or undefined(name, self._why_not(name)) for name in DEFINITIONS}
        return self.scores

    def _card(self, concept: int) -> dict[str, Any]:
        card = {"index": concept} | {name: values[concept] for name, values in self.per_concept.items()}
        # Strengths, not codes: they are oriented for signed methods, and break the ties of one-hot ones.
        strengths = self.explanation.strengths[:, concept].cpu().numpy()
        shown = coherence.upper_group(self.codes[:, concept].cpu().numpy())
        order = np.argsort(-strengths, kind="stable")
        if not shown[order[0]] and self.codes[:, concept].min() < 0:
            shown = ~shown
        card["strongest"] = order[shown[order]][:STRONGEST_TEXTS].tolist()
        return {name: None if isinstance(value, float) and np.isnan(value) else value for name, value in card.items()}

    def _why_not(self, name: str) -> str:
        if name in ("recovery", "distraction") and "subtopic" not in self.subject.examples:
            return "the dataset has no known answers"
        if not self.alive.any():
            return "no concept is alive"
        if name in ("detail", "erasure", "recovery", "distraction"):
            smallest = SMALLEST_SET_FOR_DISTRACTION if name == "distraction" else 1
            return f"needs at least {smallest * top_sets.TOP_SHARE} test rows"
        return "this control only ranks texts" if self.explanation.decode is None else "no concept is ever active"

    def _for_all_concepts(self, of_alive: np.ndarray | float) -> np.ndarray:
        values = np.full(len(self.alive), np.nan)
        values[self.alive] = of_alive
        return values

    def _add(self, name: str, draws: Draws, n: int | None = None, *, centre: bool = False, why: str = "") -> None:
        self.scores.metrics[name] = estimate(name, draws, n or self.count, centre=centre, if_undefined=why)

    def _add_mean(self, name: str, values: np.ndarray) -> None:
        self.scores.per_example[name] = values.astype(np.float64)
        self._add(name, mean_draws(self.weights, values))
