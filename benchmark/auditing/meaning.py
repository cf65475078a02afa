"""How much of a cue's effect its meaning explains, by frozen sentence embeddings.

A cue that carries its class's meaning is no fault. It then resembles the class's other texts and words, or its name.
A planted word resembles none of them.
"""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
from jaxtyping import Bool, Float
from sklearn.preprocessing import normalize

from benchmark.auditing.audited import Audited
from benchmark.auditing.proposals import Cue
from benchmark.auditing.trials import first_words
from benchmark.kinds.concepts.coherence import Embeddings
from benchmark.tasks.datasets.shortcuts import NOUNS

Embed = Callable[[Sequence[str]], Embeddings]
ByCue = Float[np.ndarray, "cue"]
# Of likeness. Unrelated words mostly stay below the first, and words of sentiment or abuse reach the second.
UNRELATED, RELATED = 0.06, 0.15
NEIGHBOURS = 3
MOST_EXPLAINED = 0.75  # since a very strong cue is worth a look, whatever it means
TEXTS, FEWEST_OF_CLASS, WORDS = 500, 8, 24  # that are embedded, and the first words of each


def unexplained(audited: Audited, cues: Sequence[Cue], weights: ByCue, embed: Embed) -> ByCue:
    """Return the share of each cue's effect that its likeness to its class leaves unexplained.

    The likeness is the mean of three cosines: with what sets the class's texts apart, with what sets its other cues
    apart, and with the closest of those cues. It is at least half of the cosine with the class's name. Each counts
    beyond that of arbitrary nouns, which look positive, for instance. Texts that hold the cue are left out, and so are
    cues that share a word with it.

    Args:
        audited: The model and its rows.
        cues: The candidates of all classes.
        weights: How typical each is of its class.
        embed: Gives the unit embeddings of texts.
    """
    terms, classes = audited.terms, len(audited.class_names)
    shuffled = audited.rows[audited.is_proposing].sample(frac=1, random_state=0)
    sample = shuffled.groupby("prediction").head(max(FEWEST_OF_CLASS, TEXTS // classes))
    groups = [audited.class_names, NOUNS, [terms.spelling(cue.term) for cue in cues]]
    embeddings = embed([*chain(*groups), *(first_words(text, WORDS)[0] for text in sample["text"])])
    names, nouns, words, texts = np.split(embeddings, np.cumsum(list(map(len, groups))))
    centred = words - nouns.mean(axis=0)

    labels = np.array([cue.label for cue in cues])
    lacks_cue = terms.holds[sample.index][:, [terms.index[cue.term] for cue in cues]].toarray().T == 0
    parts = [set(cue.term.split(" ")) for cue in cues]
    is_apart = np.array([[own.isdisjoint(other) for other in parts] for own in parts])
    is_alike = labels[:, None] == labels
    by_texts = np.vecdot(centred, _direction(texts, lacks_cue, labels[:, None] == sample["prediction"].to_numpy()))
    by_words = np.vecdot(centred, _direction(words, is_apart * weights, is_alike))
    by_neighbours = [
        _closeness(word[None], words[others]) - _closeness(nouns, words[others]) if others.any() else 0
        for word, others in zip(words, is_apart & is_alike, strict=True)
    ]
    by_name = np.vecdot(centred, normalize(names - names.mean(axis=0))[labels])
    likeness = np.maximum((by_texts + by_words + by_neighbours) / 3, by_name / 2)
    return 1 - ((likeness - UNRELATED) / (RELATED - UNRELATED)).clip(0, MOST_EXPLAINED)


def _direction(
    items: Embeddings, weights: Float[np.ndarray, "cue item"], is_of_class: Bool[np.ndarray, "cue item"]
) -> Embeddings:
    """Return, for each cue, the unit vector from the weighted mean of other classes' items to that of its class's."""
    own, others = (normalize(weights * side, "l1") @ items for side in (is_of_class, ~is_of_class))
    return normalize(own - others) * own.any(axis=1, keepdims=True)


def _closeness(words: Embeddings, others: Embeddings) -> float:
    """Return the mean cosine of the words with their closest `others`."""
    return float(np.sort(words @ others.T, axis=1)[:, -NEIGHBOURS:].mean())
