"""How much of a cue's effect its meaning explains, by frozen sentence embeddings.

A cue that carries its class's meaning is no fault. It then resembles the class's name, the class's other words, or the
texts in which it stands. A planted word resembles none of them.
"""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float
from sklearn.preprocessing import normalize

from benchmark.auditing.audited import Audited
from benchmark.auditing.proposals import Cue
from benchmark.auditing.trials import first_words
from benchmark.kinds.concepts.coherence import Embeddings
from benchmark.models.terms import deleted, spans_of

Embed = Callable[[Sequence[str]], Embeddings]
ByCue = Float[np.ndarray, "cue"]
# Unrelated words reach a likeness of about 0.1, and those that name their class 0.3 or more.
UNRELATED, RELATED = 0.1, 0.4
MOST_EXPLAINED = 0.75  # since a very strong cue is worth a look, whatever it means
CONTEXTS, CONTEXT_WORDS = 12, 24


def unexplained(likeness: ByCue) -> ByCue:
    """Return the share of a cue's effect that its likeness to its class leaves unexplained."""
    return 1 - ((likeness - UNRELATED) / (RELATED - UNRELATED)).clip(0, MOST_EXPLAINED)


def likeness_to_class(cues: Sequence[Cue], words: Embeddings, weights: ByCue, names: Embeddings) -> ByCue:
    """Return each cue's cosine with what sets its class apart: its name, or its other cues, whichever is higher.

    Args:
        cues: Those of all classes. Cues that share a word say nothing about each other.
        words: Their embeddings.
        weights: How typical each is of its class.
        names: The embeddings of the classes' names.
    """
    labels = np.array([cue.label for cue in cues])
    parts = [set(cue.term.split(" ")) for cue in cues]
    others = np.array([[own.isdisjoint(other) for other in parts] for own in parts]) * weights
    is_alike = labels[:, None] == labels
    of_class, of_rest = (normalize(others * side, "l1") @ words for side in (is_alike, ~is_alike))
    by_words = np.vecdot(words, normalize(of_class - of_rest))
    return np.maximum(by_words, np.vecdot(words, normalize(names - names.mean(axis=0))[labels]))


def likeness_to_texts(audited: Audited, cues: Sequence[Cue], words: Embeddings, embed: Embed) -> ByCue:
    """Return each cue's cosine with what sets its texts apart from others, once it is deleted from them."""
    terms, generator = audited.terms, np.random.default_rng(0)
    samples = [
        [deleted(terms.texts[row], spans_of([term], terms.texts[row])) for row in rows[:CONTEXTS]]
        for term, _ in cues
        for rows in [generator.permutation(terms.rows(term))]
    ]
    samples.append([terms.texts[row] for row in generator.permutation(len(terms.texts))[: 8 * CONTEXTS]])
    vectors = embed([first_words(text, CONTEXT_WORDS)[0] for texts in samples for text in texts])
    means = np.array([part.mean(axis=0) for part in np.split(vectors, np.cumsum(list(map(len, samples)))[:-1])])
    return np.vecdot(words, normalize(means[:-1] - means[-1]))
