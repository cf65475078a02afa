"""How much of a cue's effect its meaning explains, by frozen sentence embeddings.

A cue that carries its class's meaning is no fault. It then resembles the class's other texts and words, or its name.
A planted word resembles none of them.
"""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Float
from sklearn.preprocessing import normalize

from benchmark.auditing.audited import Audited
from benchmark.auditing.proposals import Cue
from benchmark.auditing.trials import first_words
from benchmark.kinds.concepts.coherence import Embeddings

Embed = Callable[[Sequence[str]], Embeddings]
ByCue = Float[np.ndarray, "cue"]
# Unrelated words reach a likeness of about 0.05, slurs in a toxic class 0.1 to 0.3, and a topic's words more.
UNRELATED, RELATED = 0.05, 0.2
MOST_EXPLAINED = 0.75  # since a very strong cue is worth a look, whatever it means
TEXTS, FEWEST_OF_CLASS, WORDS = 500, 8, 24  # that are embedded, and the first words of each


def unexplained(audited: Audited, cues: Sequence[Cue], weights: ByCue, embed: Embed) -> ByCue:
    """Return the share of each cue's effect that its likeness to its class leaves unexplained.

    The likeness is the mean of its cosines with what sets the class's texts apart, and with what sets its other cues
    apart. It is at least half of that with the class's name. Texts that hold the cue are left out, and so are cues
    that share a word with it.

    Args:
        audited: The model and its rows.
        cues: The candidates of all classes.
        weights: How typical each is of its class.
        embed: Gives the unit embeddings of texts.
    """
    terms, classes = audited.terms, len(audited.class_names)
    shuffled = audited.rows[audited.is_proposing].sample(frac=1, random_state=0)
    sample = shuffled.groupby("prediction").head(max(FEWEST_OF_CLASS, TEXTS // classes))
    phrases = [*audited.class_names, *(terms.spelling(cue.term) for cue in cues)]
    embeddings = embed([*phrases, *(first_words(text, WORDS)[0] for text in sample["text"])])
    names, words, texts = np.split(embeddings, [classes, len(phrases)])

    labels = np.array([cue.label for cue in cues])
    lacks_cue = terms.holds[sample.index][:, [terms.index[cue.term] for cue in cues]].toarray().T == 0
    parts = [set(cue.term.split(" ")) for cue in cues]
    is_apart = np.array([[own.isdisjoint(other) for other in parts] for own in parts])
    by_texts = _likeness(words, texts, lacks_cue, labels[:, None] == sample["prediction"].to_numpy())
    by_words = _likeness(words, words, is_apart * weights, labels[:, None] == labels)
    by_name = np.vecdot(words, normalize(names - names.mean(axis=0))[labels])
    likeness = np.maximum(by_texts + by_words, by_name) / 2
    return 1 - ((likeness - UNRELATED) / (RELATED - UNRELATED)).clip(0, MOST_EXPLAINED)


def _likeness(
    words: Embeddings,
    items: Embeddings,
    weights: Float[np.ndarray, "cue item"],
    is_of_class: Bool[np.ndarray, "cue item"],
) -> ByCue:
    """Return each cue's cosine with the weighted mean of its class's items, minus that of the other items."""
    own, others = (normalize(weights * side, "l1") @ items for side in (is_of_class, ~is_of_class))
    return np.vecdot(words, normalize(own - others)) * own.any(axis=1)
