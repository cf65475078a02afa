"""Turns token scores and concepts into cues, blind to what was planted.

Each way was the best of ten or more for its family, on three models with other flaws in `clinc`'s slice A.
"""

import numpy as np
from jaxtyping import Float
from scipy.sparse import csc_array, dok_array

from benchmark.errors import require
from benchmark.kinds.concepts.stored import keywords
from benchmark.kinds.concepts.top_sets import top_sets
from benchmark.kinds.cues.explanation import Cues, SeenRows
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.models.terms import WORD
from benchmark.models.tokens import Tokenized

TOP_SHARE = 7  # a concept's keywords come from its strongest texts: one in so many


def from_token_scores(rows: SeenRows, explanation: TokenScores, tokenized: Tokenized) -> Cues:
    """Sum each word's share of a text's scores over the texts of a predicted class, and divide by √(its texts).

    A plain sum would favour frequent words, and a mean rare ones.
    """
    shapes = [scores.shape for scores in explanation.scores]
    require(shapes == [ids.shape for ids in tokenized.ids], "The method must score every token.")
    columns = {word: column for column, word in enumerate(rows.words)}
    shares = dok_array(rows.holds.shape)
    for row, text in enumerate(rows.texts):
        content = tokenized.content[row].numpy()
        scores, (starts, ends) = np.array(explanation.scores[row].tolist())[content], tokenized.spans[row][content].T
        require(np.isfinite(scores).all(), "The method gave scores that are not finite.")
        scores /= np.abs(scores).sum() or 1
        for word in WORD.finditer(text):
            if word[0].lower() in columns:
                shares[row, columns[word[0].lower()]] += scores[(starts < word.end()) & (ends > word.start())].sum()
    totals = shares.T @ rows.by_class(rows.predicted)
    return Cues(rows.top_words(totals / np.sqrt(rows.counts)[:, None]), rows.error_slices(shares.tocsc().maximum(0)))


def from_concepts(rows: SeenRows, strengths: Float[np.ndarray, "text concept"]) -> Cues:
    """Give each concept to the class that most of its top texts get. A class lists their weightiest keywords."""
    require(np.isfinite(strengths).all(), "The method gave activations that are not finite.")
    strengths = strengths[:, np.ptp(strengths, axis=0) > 0]
    sets = top_sets(strengths, TOP_SHARE)
    owners = (sets.T @ rows.by_class(rows.predicted)).argmax(axis=1)
    columns = {word: column for column, word in enumerate(rows.words)}
    scores = np.zeros((len(rows.words), rows.classes))
    for owner, own in zip(owners, keywords(rows.texts, [np.flatnonzero(top).tolist() for top in sets.T]), strict=True):
        for phrase, weight in own.items():
            for column in (columns[word] for word in WORD.findall(phrase.replace("_", " ")) if word in columns):
                scores[column, owner] = max(scores[column, owner], weight)
    return Cues(rows.top_words(scores), rows.error_slices(csc_array(sets.astype(float)), strengths))
