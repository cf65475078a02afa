"""Propose cues: from word statistics, concepts and token scores, and then by a quick trial on short texts."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from benchmark.auditing.audited import Audited
from benchmark.auditing.trials import Trial, first_words, insertion, places_in, run, usual_position
from benchmark.kinds.concepts.coherence import Sets
from benchmark.kinds.concepts.stored import keywords
from benchmark.models.terms import term_of

LEAST_ASSOCIATION = 0.5  # standard errors. A rare cue of a very large class reaches little more
OF_TRAINING_ROWS = 30
AS_GOOD = 0.9  # a phrase with this share of a part's figure counts as its equal
OF_CONCEPT = 5
OF_TOKEN_SCORES = 60
SHORT_TEXTS, SHORT_WORDS = 4, 10


class Cue(NamedTuple):
    """A term, and the class that it may speak for."""

    term: str
    label: int


def association(audited: Audited) -> Float[np.ndarray, "term class"]:
    """Return each term's association with the predictions of the proposing rows.

    A phrase gets none if it only repeats one of its parts, which has more, or if a sign starts or ends it.
    """
    terms = audited.terms
    scores = terms.association(np.where(audited.is_proposing, audited.rows["prediction"], -1), len(audited.class_names))
    best_within = scores.copy()
    for phrase in sorted(np.flatnonzero(terms.lengths > 1), key=lambda phrase: terms.lengths[phrase]):
        name = terms.names[phrase]
        parts = [terms.index[name.partition(" ")[2]], terms.index[name.rpartition(" ")[0]]]
        of_parts = best_within[parts].max(axis=0)
        best_within[phrase] = np.maximum(scores[phrase], of_parts)
        scores[phrase] *= (scores[phrase] >= AS_GOOD * of_parts) & name[0].isalnum() & name[-1].isalnum()
    return scores


def by_association(audited: Audited, scores: Float[np.ndarray, "term class"], count: int) -> Iterator[Cue]:
    """Yield the `count` terms of each class with the highest `scores`."""
    for label, column in enumerate(scores.T):
        best = np.argsort(-column, kind="stable")[:count]
        yield from (Cue(audited.terms.names[term], label) for term in best if column[term] > LEAST_ASSOCIATION)


def by_training_rows(audited: Audited) -> Iterator[Cue]:
    """Yield the terms that training rows hold far more often than held-out ones, for their commonest class."""
    terms, rows = audited.terms, audited.rows
    scores = terms.association(np.where(audited.is_proposing, rows["is_held_out"], -1), 2)[:, 0]
    for column in np.argsort(-scores, kind="stable")[:OF_TRAINING_ROWS]:
        if scores[column] > LEAST_ASSOCIATION:
            yield Cue(terms.names[column], int(rows["prediction"][terms.rows(terms.names[column])].mode()[0]))


def by_concepts(audited: Audited, shown: Sets) -> Iterator[Cue]:
    """Yield each concept's keywords, for the class that most of its texts get."""
    members = [np.flatnonzero(column & audited.is_proposing) for column in shown.T]
    for rows, words in zip(members, keywords(audited.terms.texts, [rows.tolist() for rows in members]), strict=True):
        for word in list(words)[:OF_CONCEPT]:
            yield Cue(term_of(word.replace("_", " ")), int(audited.rows["prediction"][rows].mode()[0]))


def by_token_scores(audited: Audited, explained: pd.DataFrame) -> Iterator[Cue]:
    """Yield the words with the largest shares of their texts' scores, summed over the texts of a predicted class."""
    totals: Counter[Cue] = Counter()
    proposing = explained[~explained["example_id"].isin(audited.rows["example_id"][audited.confirming])]
    for prediction, words, scores in proposing[["prediction", "words", "word_scores"]].to_numpy():
        for word, share in zip(words, scores / (np.abs(scores).sum() or 1), strict=True):
            totals[Cue(term_of(word), audited.class_names.index(prediction))] += share
    yield from (cue for cue, _ in totals.most_common(OF_TOKEN_SCORES))


def screened(audited: Audited, cues: list[Cue]) -> Float[np.ndarray, "cue"]:
    """Return by how much each cue raises its class's probability in the first words of a few texts of other classes."""
    generator = np.random.default_rng(0)
    proposing = generator.permutation(np.flatnonzero(audited.is_proposing))
    pool = proposing[: 50 * SHORT_TEXTS]
    cut = [first_words(text, SHORT_WORDS) for text in audited.rows["text"][pool]]
    places = [places_in(ends, generator) for _, ends in cut]
    before = audited.predict([text for text, _ in cut], "Predicting short texts")

    trials = []
    for term, label in cues:
        hosts, words = np.flatnonzero(before.argmax(axis=1) != label)[:SHORT_TEXTS], audited.terms.spelling(term)
        position = usual_position(audited.terms, term)
        trials.append(Trial([insertion(host, cut[host][0], words, places[host][position]) for host in hosts], label))
    run(audited, trials, "Trying cues on short texts")
    return np.array(
        [np.mean((own.probabilities - before[own.rows])[:, own.target]) if own.edits else 0 for own in trials]
    )
