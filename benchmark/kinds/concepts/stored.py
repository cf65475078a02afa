"""Describes a finished result's concepts by their keywords, examples, classes and errors."""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import regex
from jaxtyping import Bool, Float
from scipy.stats import hypergeom
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer

from benchmark.evaluator.inference import ALPHA
from benchmark.kinds.concepts.coherence import Sets, upper_group
from benchmark.models.texts import LONG_TEXT
from benchmark.models.words import UNSPACED, UNSPACED_LETTER
from benchmark.results.record import Result
from benchmark.tasks.datasets.copies import text_key
from benchmark.tasks.datasets.corpus import stratified_order

SMALLEST_SHARE = 0.005  # of a class among a concept's texts, to be listed
CANDIDATES = 5  # concepts that are tested for gathering errors
KEYWORDS = 20  # of each concept
PHRASE_COUNT = 5  # a phrase occurs at least so often,
PHRASE_SHARE = 0.5  # and makes up this share of its rarest word's occurrences
MOST_WORDS, MOST_CHARACTERS = 3, 10  # of a phrase, in scripts with and without spaces
Words = tuple[str, ...]
# A character of a script without spaces, a word with its marks, or anything else that ends a run.
TOKEN = regex.compile(rf"(?=[{UNSPACED}])(?=\p{{L}})\X|(?:(?![{UNSPACED}])[\p{{L}}\p{{M}}])+|[^\s-]")


class StoredConcepts:
    """The concepts of a stored result, as its page and `benchmark.load_concepts` present them. It needs no model."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.class_names = result.provenance["class_names"]

    @cached_property
    def examples(self) -> pd.DataFrame:
        """The result's distinct test texts, with their labels, predictions and activations."""
        return self.result.distinct_examples

    @cached_property
    def cards(self) -> dict[int, dict[str, Any]]:
        """The stored details of each living concept, by its number."""
        return {card["index"]: card for card in self.result.details["concepts"]}

    @cached_property
    def codes(self) -> Float[np.ndarray, "example concept"]:
        """Each of those texts' activations."""
        return np.stack(self.examples["concepts"].tolist())

    @cached_property
    def shown(self) -> Sets:
        """The texts that show each concept: of its two natural groups, the one that holds its strongest text."""
        shown = np.zeros(self.codes.shape, dtype=bool)
        for concept, card in self.cards.items():
            if card["strongest"]:
                upper = upper_group(self.codes[:, concept])
                shown[:, concept] = upper == upper[card["strongest"][0]]
        return shown

    @cached_property
    def errors(self) -> pd.DataFrame:
        """The concepts that gather the classifier's errors: see `error_concepts`."""
        return error_concepts(self.shown, self.examples)

    def typical(self, concept: int) -> float:
        """Return a concept's mean activation on the texts that show it, or 0 if none does."""
        shown = self.shown[:, concept]
        return float(self.codes[shown, concept].mean()) if shown.any() else 0.0

    def split_of(self, concept: int) -> str:
        """Return where a concept's words and texts come from: `test`, or `train` if no test text shows it."""
        return "train" if self.cards[concept].get("training_texts") else "test"

    def words(self, concepts: Sequence[int]) -> list[dict[str, float]]:
        """Return each concept's distinctive words with their weights, the strongest first."""
        texts, groups = self.examples["text"].tolist(), []
        for concept in concepts:
            training = self.cards[concept].get("training_texts", [])
            groups.append(self.cards[concept]["strongest"] or range(len(texts), len(texts) + len(training)))
            texts += training
        return [{word.replace("_", " "): weight for word, weight in words.items()} for words in keywords(texts, groups)]

    def texts(self, concept: int, count: int) -> list[str]:
        """Return up to `count` of a concept's strongest texts, without near-copies of one another."""
        card = self.cards[concept]
        texts = pd.Series(card.get("training_texts") or self.examples["text"].iloc[card["strongest"]])
        return texts[~texts.map(text_key).duplicated()].head(count).tolist()

    def classes(self, concept: int) -> dict[str, float]:
        """Return the shares of the predicted classes among the test texts that show a concept, the largest first.

        If no test text shows it, they are the classes' shares of its activation on the train split, as on the concept
        map.
        """
        predictions = self.examples["prediction"][self.shown[:, concept]]
        on_train = zip(self.class_names, self.cards[concept]["class_shares"], strict=True)
        shares: Any = predictions.value_counts(normalize=True).items() if len(predictions) else on_train
        return dict(sorted((item for item in shares if item[1] >= SMALLEST_SHARE), key=lambda item: -item[1]))


def error_concepts(shown: Sets, examples: pd.DataFrame) -> pd.DataFrame:
    """Return the concepts whose texts are misclassified more often than the others, the clearest first.

    They are chosen on one half of the labelled `examples`, and all columns come from the other half. `shown` marks each
    concept's texts. A concept is `confirmed` if Fisher's one-sided test holds there too, with Bonferroni's correction
    over the candidates. `mistake` is the commonest (label, prediction) among its errors.
    """
    labelled = np.flatnonzero(examples["label"].notna())
    wrong = (examples["label"] != examples["prediction"]).to_numpy(dtype=bool)
    order = labelled[stratified_order(wrong[labelled], 0)]
    first_half, second_half = order[: len(order) // 2], order[len(order) // 2 :]
    first_p_values = enrichment(shown[first_half], wrong[first_half])
    candidates = [int(at) for at in first_p_values.argsort(kind="stable")[:CANDIDATES] if first_p_values[at] < ALPHA]

    members = shown[second_half][:, candidates]
    wrong = wrong[second_half]
    held_out = examples.iloc[second_half]
    texts, errors = members.sum(axis=0), members[wrong].sum(axis=0)
    p_values = np.minimum(1, enrichment(members, wrong) * len(candidates))
    mistakes = [held_out[column & wrong].value_counts(["label", "prediction"]) for column in members.T]
    columns = {
        "texts": texts,
        "error_rate": errors / np.where(texts, texts, np.nan),
        "error_rate_elsewhere": (wrong.sum() - errors) / np.maximum(1, len(wrong) - texts),
        "share_of_errors": errors / max(1, wrong.sum()),
        "p_value": p_values,
        "confirmed": p_values < ALPHA,
        "mistake": [counts.index[0] if len(counts) else None for counts in mistakes],
    }
    return pd.DataFrame(columns, pd.Index(candidates, name="concept", dtype=int))


def enrichment(sets: Sets, wrong: Bool[np.ndarray, "example"]) -> Float[np.ndarray, "set"]:
    """Return Fisher's one-sided p-value for each set: the chance that as many random texts hold as many errors."""
    return np.nan_to_num(hypergeom.sf(sets[wrong].sum(axis=0) - 1, len(wrong), wrong.sum(), sets.sum(axis=0)), nan=1)


def tidy(text: str) -> str:
    """Remove the debris of scraped corpora, for display only: broken entities, common tags and backslashes."""
    text = text.lstrip()[:LONG_TEXT]
    text = re.sub(r" ?(?<!&)(#\d+;|\b(?:quot|amp|lt|gt);)", r"&\1", text)
    text = re.sub(r"\\u([0-9a-cA-Ce-fE-F][0-9a-fA-F]{3})", lambda code: chr(int(code[1], 16)), text)
    text = re.sub(r"</?(?:a|b|br|em|font|i|img|p|strong)\b[^<>]*>", " ", html.unescape(text), flags=re.IGNORECASE)
    return " ".join(text.replace("\\$", "$").replace("\\", " ").split())


def keywords(texts: Sequence[str], groups: Sequence[Sequence[int]]) -> list[dict[str, float]]:
    """Return the top TF-IDF terms of each group, a list of rows of `texts`, with their scores.

    A group's texts are one document, and all the texts one more. The stop words are English.
    """
    runs = [list(_content_runs(text)) for text in texts]
    phrases = _frequent_phrases([run for of_text in runs for run in of_text])
    terms = [[term for run in of_text for term in _terms(run, phrases)] for of_text in runs]
    documents = [[term for row in rows for term in terms[row]] for rows in (*groups, range(len(texts)))]
    if not any(documents[:-1]):
        return [{} for _ in groups]
    vectorizer = TfidfVectorizer(analyzer=list, sublinear_tf=True, min_df=2)
    scores, names = vectorizer.fit_transform(documents)[:-1].toarray(), vectorizer.get_feature_names_out()
    return [{names[i]: float(row[i]) for i in (-row).argsort(kind="stable")[:KEYWORDS] if row[i]} for row in scores]


def _content_runs(text: str) -> Iterator[Words]:
    """Yield the stretches of words between stop words and punctuation. Without spaces, a character is a word."""
    for token_type, run in groupby(TOKEN.findall(tidy(text).lower()), _token_type):
        if token_type:
            yield tuple(run)


@lru_cache(maxsize=2**16)
def _token_type(token: str) -> str | None:
    """Return "word", "character" for a script without spaces, or None for a token that ends a run."""
    if _is_unspaced(token):
        return "character" if token[0].isalpha() else None
    is_long = len(token) >= 3 or len(token.encode()) >= 6  # two Korean syllables are enough
    return "word" if is_long and token not in ENGLISH_STOP_WORDS else None


def _is_unspaced(token: str) -> bool:
    return not token.isascii() and bool(UNSPACED_LETTER.match(token))


def _phrase_lengths(run: Words) -> range:
    """Return the lengths that a phrase may have, the longest first."""
    return range(MOST_CHARACTERS if _is_unspaced(run[0]) else MOST_WORDS, 1, -1)


def _frequent_phrases(runs: list[Words]) -> set[Words]:
    """Return the sequences of words that are frequent, and make up much of their rarest word's use."""
    counts: Counter[Words] = Counter((word,) for run in runs for word in run)
    starts = [(run, at) for run in runs for at in range(len(run))]
    for size in range(2, MOST_CHARACTERS + 1):  # only what is frequent can grow into a frequent phrase
        starts = [
            (run, at)
            for run, at in starts
            if at + size <= len(run)
            and counts[run[at : at + size - 1]] >= PHRASE_COUNT
            and size in _phrase_lengths(run)
        ]
        counts.update(run[at : at + size] for run, at in starts)
    return {
        words
        for words, count in counts.items()
        if len(words) > 1 and count >= max(PHRASE_COUNT, PHRASE_SHARE * min(counts[(word,)] for word in words))
    }


def _terms(run: Words, phrases: set[Words]) -> Iterator[str]:
    """Yield a run's terms. A character in no phrase is paired with the next, since most words have two."""
    sizes = _phrase_lengths(run)
    is_unspaced = _is_unspaced(run[0])
    while run:
        size = next((size for size in sizes if run[:size] in phrases), 1)
        if not is_unspaced:
            yield "_".join(run[:size])
        elif len(run) > 1:
            yield "".join(run[: max(size, 2)])
        run = run[size:]
