"""The metrics of concepts, in the order of every table: the published ones, then ours.

h is a text's hidden vector, z its concept activations, and ŷ the classifier's prediction. The *tail* is the classifier
above h, and p(v) are the probabilities that it gives for a vector v, once v is rescaled to the norm of h. Concepts are
filtered and given to classes on the train split: one whose mean |z| is at most 1e-6 is dead, and a living one belongs
to the predicted class in which its mean activation is highest.

Removing a concept sets its entry of z to 0, with no new TopK, and is compared with p(decode(z)). TVD is half the L1
distance. Our own metrics judge each concept on equally many of its strongest texts, so rare concepts gain nothing. Its
*top set* is the strongest twentieth, with ties falling at random. A signed component is ranked from its heavier end,
and a centroid by distance.

Intervals hold the fitted concepts fixed. Two copies of one text in a resample are no pair. Detail, Recovery,
Distraction and the largest rate pick a maximum, which repeated rows inflate, so their resamples are centred on the
value.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmark.evaluator.bootstrap import Values, mean_of_defined, mean_where_defined, ratio
from benchmark.evaluator.catalogue import built_in_metric, catalogue_of
from benchmark.evaluator.metric import POSITIVE, SIGNED, Metric, NotMeasuredError

if TYPE_CHECKING:
    from benchmark.kinds.concepts.explained import ExplainedConcepts

DEFINITIONS = catalogue_of("concepts")
metric = built_in_metric("concepts")
of_subject = partial(metric, ours=True, of_subject=True)
similarity = partial(metric, better="higher", bounds=SIGNED)
SMALLEST_SET_FOR_DISTRACTION = 50
# With more concepts than this, Detail needs two texts for each, or they would fit a resample's distinct texts exactly.
FEW_CONCEPTS = 100
NO_PAIR = "no concept is shown by two texts"
NO_ANSWERS = "the dataset has no known answers"


@metric("accuracy", label="Accuracy", better="higher", of_subject=True)
def accuracy(concepts: ExplainedConcepts) -> Values:
    """Share of test texts that the classifier labels correctly."""
    concepts.require_labels()
    return concepts.predicted == concepts.labels


@of_subject("tail_agreement", label="Tail agreement", better="higher")
def tail_agreement(concepts: ExplainedConcepts) -> Values:
    """Share of predictions that the layers above the explained one reproduce from its unchanged vector.

    argmax p(h) = ŷ, which is RAcc without any concepts. Below 1, a low RAcc is partly not the concepts' fault.
    """
    return concepts.unchanged.argmax(dim=1).cpu().numpy() == concepts.predicted


@of_subject("concept_sim_floor", label="ConceptSim floor", better="neither", bounds=SIGNED)
def concept_sim_floor(concepts: ExplainedConcepts) -> Metric:
    """Mean cosine similarity of any two texts: the ConceptSim of concepts that mean nothing."""
    return concepts.similarity_within("concept_sim_floor", np.zeros_like(concepts.predicted))


@of_subject("concept_sim_class", label="ConceptSim of classes", better="neither", bounds=SIGNED)
def concept_sim_class(concepts: ExplainedConcepts) -> Metric:
    """Mean cosine similarity of texts in one predicted class: the ConceptSim of the classes as concepts."""
    return concepts.similarity_within("concept_sim_class", concepts.predicted)


@metric("racc", label="RAcc", better="higher", headline=True)
def racc(concepts: ExplainedConcepts) -> Values:
    """Share of the classifier's predictions that are reproduced from the concepts alone.

    argmax p(decode(z)) = ŷ.
    """
    return concepts.bottleneck.reproduced()


@similarity("concept_sim", label="ConceptSim", headline=True)
def concept_sim(concepts: ExplainedConcepts) -> Metric:
    """Mean cosine similarity of two texts that show the same concept.

    The mean is over all such pairs of all concepts, by the sentence embeddings of the original texts. A text shows a
    concept if it is in the upper of the two natural (Jenks) groups of its activations.
    """
    sums, pairs = concepts.pair_similarity
    return concepts.estimate("concept_sim", ratio(sums.sum(axis=1), pairs.sum(axis=1)), why=NO_PAIR)


@similarity("concept_sim_unweighted", label="ConceptSim, unweighted")
def concept_sim_unweighted(concepts: ExplainedConcepts) -> Metric:
    """ConceptSim with equal weight for each concept, however many texts show it."""
    return concepts.estimate("concept_sim_unweighted", mean_of_defined(ratio(*concepts.pair_similarity)), why=NO_PAIR)


def define_ablation_metrics(effect: str, label: str, what: str, *, headline: bool, **options: Any) -> None:
    """Define the paper's three averages of one `effect` of removing concepts. `what` opens their meanings."""

    def require_labels_if_needed(concepts: ExplainedConcepts) -> None:
        if effect == "delta_acc":
            concepts.require_labels()

    meaning = f"{what} when one concept is removed from a text in which it is active."

    @metric(f"{effect}_cond", label=f"{label}_cond", meaning=meaning, headline=headline, **options)
    def where_active(concepts: ExplainedConcepts) -> Metric:
        """Remove one concept at a time.

        Each is measured on the texts where it is active, and all concepts that are ever active count equally.
        """
        require_labels_if_needed(concepts)
        concepts.require_active()
        return concepts.estimate(f"{effect}_cond", mean_of_defined(concepts.where_active(effect)))

    meaning = f"{what} when one concept is removed, over all texts."

    @metric(f"{effect}_global", label=f"{label}_global", meaning=meaning, **options)
    def everywhere(concepts: ExplainedConcepts) -> Values:
        require_labels_if_needed(concepts)
        concepts.require_active()
        return concepts.ablations[effect][:, concepts.active.any(axis=0)].mean(axis=1)

    meaning = f"{what} when all of one class's concepts are removed."

    @metric(f"{effect}_segment", label=f"{label}_segment", meaning=meaning, **options)
    def by_class(concepts: ExplainedConcepts) -> Values:
        require_labels_if_needed(concepts)
        return concepts.class_ablations[effect].mean(axis=1)


define_ablation_metrics("delta_f", "Δf", "Share of predictions that flip", better="higher", headline=True)
define_ablation_metrics("tvd", "TVD", "Probability that moves between classes", better="higher", headline=False)
define_ablation_metrics("delta_acc", "ΔAcc", "Change in accuracy", better="lower", headline=False, bounds=SIGNED)


def sentence_sim(concepts: ExplainedConcepts, shared: int) -> Metric:
    """Compare each text with those that share exactly this many of its top concepts.

    A text's top concepts are its five largest non-zero activations, and the mean is over the texts that have such a
    partner. Above 4,000 texts the value is the same, but its resamples are a linear approximation, as its note says.
    """
    from benchmark.kinds.concepts.coherence import MOST_PAIRED

    draws, texts = concepts.sentence_similarity[shared]
    why = f"no two texts share exactly {shared} top concepts"
    measured = concepts.estimate(f"sentence_sim_{shared}", draws, texts, why=why)
    if len(concepts.rows) <= MOST_PAIRED or measured.note:
        return measured
    note = f"above {MOST_PAIRED:,} texts the value is exact, and its resamples are a linear approximation"
    return replace(measured, note=note)


for k in range(1, 5):
    similarity(
        f"sentence_sim_{k}",
        label=f"SentenceSim({k})",
        meaning=f"Mean cosine similarity of texts that share exactly {k} of their five strongest concepts.",
    )(partial(sentence_sim, shared=k))


@metric("activation_rate", label="Rate", better="lower", ranked=False)
def activation_rate(concepts: ExplainedConcepts) -> Metric:
    """Share of texts in which a concept is active, averaged over the living concepts."""
    return concepts.estimate("activation_rate", concepts.rates[:, concepts.alive].mean(axis=1))


@metric("activation_rate_max", label="Rate, largest", better="lower", ranked=False)
def activation_rate_max(concepts: ExplainedConcepts) -> Metric:
    """Share of texts in which the most frequent concept is active."""
    return concepts.estimate("activation_rate_max", concepts.rates.max(axis=1), centre=True)


@metric("alive", label="Alive", better="higher", bounds=POSITIVE, ranked=False)
def alive(concepts: ExplainedConcepts) -> Metric:
    """Number of concepts that are active on the train split."""
    concepts.require_decoder()
    return Metric(int(concepts.alive.sum()), None, None, len(concepts.alive), "higher")


@metric(
    "explained_variance",
    label="Explained variance",
    better="higher",
    bounds=(-np.inf, 1),
    ours=True,
    headline=True,
    ranked=False,
    margin=0.02,
)
def explained_variance(concepts: ExplainedConcepts) -> Metric | None:
    """Share of the hidden vectors' variance that a pretrained autoencoder rebuilds from all its features.

    A result warns if it is under 0.5: tuning moves the vectors away from those that the autoencoder knows.
    """
    rebuild = concepts.explanation.rebuild
    if rebuild is None:
        return None
    hidden = concepts.subject.test.hidden
    errors = (hidden - rebuild(hidden)).square().sum(dim=1).cpu().numpy()
    spread = (hidden - hidden.mean(0)).square().sum(dim=1).cpu().numpy()
    draws = 1 - ratio(concepts.weights @ errors, concepts.weights @ spread)
    return concepts.estimate("explained_variance", draws, why="all texts have the same vector")


@metric("coverage", label="Coverage", better="higher", ours=True)
def coverage(concepts: ExplainedConcepts) -> Values:
    """Share of texts that show at least one concept."""
    return concepts.shown.sum(axis=1) > 0


@metric("neighbours", label="Neighbours", better="higher", ours=True, headline=True, margin=0.01)
def neighbours(concepts: ExplainedConcepts) -> Metric:
    """Share of a text's closest texts in meaning that one concept groups with it, beyond what its class gives.

    It needs no labels. Concepts that are whole classes score 0, and copies add nothing. The data decides the number of
    neighbours, so compare values only within a table. Of more than 5,000 test texts, a fixed random 5,000 are scored.
    The interval holds the neighbours and the concepts' sets fixed, and one value's can be about three times too narrow.
    """
    from benchmark.kinds.concepts.neighbours import text_values

    concepts.require_alive()
    shared = concepts.neighbourhoods
    if not shared.classes:
        raise NotMeasuredError("too few texts in each class")
    values = text_values(concepts.strengths, shared)
    note = f"each text is compared with its {shared.size:,} closest"
    if len(shared.rows) < len(values):
        note += f", in a fixed sample of {len(shared.rows):,} texts"
    return replace(mean_where_defined("neighbours", values, concepts.weights, concepts.no_value), note=note)


@metric("detail", label="Detail", better="higher", bounds=(-np.inf, 1), ours=True, margin=0.02)
def detail(concepts: ExplainedConcepts) -> Metric:
    """Share of the variation in meaning within classes that the concepts explain.

    The adjusted R² of the sentence embeddings on the top sets, once the predicted classes' means are removed from both.
    Concepts that are whole classes score 0, and copies add nothing. Compare it with `random_concepts` and
    `class_random`, and not with 0. We designed it after seeing results on AG News.
    """
    from benchmark.kinds.concepts import top_sets

    count = int(concepts.alive.sum())
    if count > max(FEW_CONCEPTS, len(concepts.rows) // 2):
        raise NotMeasuredError(f"{count:,} concepts need at least {2 * count:,} test rows")
    draws = top_sets.detail(concepts.top_sets, concepts.predicted, concepts.embeddings, concepts.weights)
    return concepts.estimate("detail", draws, centre=True, why="too few texts, or none that differ within a class")


@metric("erasure", label="Erasure", better="higher", bounds=SIGNED, ours=True, ranked=False)
def erasure(concepts: ExplainedConcepts) -> Metric:
    """Effect on the real model of erasing a concept's direction, minus a random direction's. A check, not a ranking.

    The probability that moves when the direction is projected out of h − mean(h), minus the mean for 16 fixed random
    directions that have the data's covariance.
    """
    return concepts.estimate("erasure", mean_of_defined(concepts.erasure), int(concepts.top_sets.any(axis=1).sum()))


@metric("recovery", label="Recovery", better="higher", ours=True, headline=True)
def recovery(concepts: ExplainedConcepts) -> Metric:
    """How well the concepts match the dataset's true sub-topics, as an F1.

    The mean F1 of the true groups under their best one-to-one matching with top sets as large as the mean group.
    """
    from benchmark.kinds.concepts import top_sets

    examples = concepts.subject.examples
    if "subtopic" not in examples or examples["subtopic"].isna().all():
        raise NotMeasuredError(NO_ANSWERS)
    known = examples["subtopic"].notna().to_numpy()
    groups = top_sets.indicators(examples["subtopic"].to_numpy()[known])
    concepts.require_rows(1)
    sets = top_sets.top_sets(concepts.strengths[known], groups.shape[1])  # each as large as the mean group
    draws = top_sets.recovery(sets, groups, concepts.weights, known)
    return concepts.estimate("recovery", draws, int(known.sum()), centre=True)


@metric("distraction", label="Distraction", better="lower", ours=True, ranked=False)
def distraction(concepts: ExplainedConcepts) -> Metric:
    """Share of concepts that follow an attribute which is irrelevant to the class.

    Those in whose top set one city has half of the texts or more. It needs 1,000 test rows of `topics`.
    """
    from benchmark.kinds.concepts import top_sets

    examples = concepts.subject.examples
    if "place" not in examples:
        raise NotMeasuredError(NO_ANSWERS)
    concepts.require_rows(SMALLEST_SET_FOR_DISTRACTION)
    places = top_sets.indicators(examples["place"].to_numpy())
    draws = top_sets.distraction(concepts.top_sets, places, concepts.weights)
    return concepts.estimate("distraction", draws, centre=True)
