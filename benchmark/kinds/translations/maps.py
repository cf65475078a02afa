"""What translations and predicted maps both measure and keep of attribution maps.

That is their alignment error rate (AER) against human word alignments (Och and Ney, 2003), and a few sample maps for
the page. A map has a row for each target token, and a column for each source token.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from jaxtyping import Int

from benchmark.errors import InapplicableError
from benchmark.evaluator.bootstrap import bootstrap_weights, estimate, undefined
from benchmark.evaluator.metric import Metric
from benchmark.tasks.translation.alignments import LANGUAGES, NAME, Aligned, Link
from benchmark.tasks.translation.codec import Codec, Ids, Pairs
from benchmark.tasks.translation.scaling import Map, distributions
from benchmark.tasks.translation.settings import MapSettings
from benchmark.tasks.translation.subject import TranslationSubject

Words = Int[np.ndarray, "token"]  # each token's word, or NO_WORD
NO_WORD = -1

SAMPLES = 3  # sentences whose maps a page draws
READABLE = 24  # the most tokens on a side of a heat map that is easy to read


class AlignmentCheck:
    """Measures the AER of a teacher's maps on the `aligned` sentences, which it tokenises once."""

    def __init__(self, subject: TranslationSubject, aligned: Sequence[Aligned], resamples: int) -> None:
        self.subject = subject
        self.resamples = resamples
        self.codec = _english_and_french(subject) if aligned else None  # None if nothing can be measured
        self.reason = "the teacher lacks English and French" if aligned else f"it needs {NAME} in data_dir"
        if self.codec is None:
            return
        if subject.corpus.languages == LANGUAGES[::-1]:
            aligned = [pair.reversed() for pair in aligned]
        distinct: dict[tuple[str, ...], Aligned] = {}  # the Hansards repeat their formulas
        for pair in aligned:
            distinct.setdefault((*pair.source, "", *pair.target), pair)
        aligned = list(distinct.values())
        sources = [_tokenize(self.codec, pair.source, as_target=False) for pair in aligned]
        targets = [_tokenize(self.codec, pair.target, as_target=True) for pair in aligned]
        pairs = Pairs([ids for ids, _ in sources], [ids for ids, _ in targets])
        kept = pairs.within(subject.corpus.settings.max_tokens)
        self.pairs = pairs.select(kept)
        self.sentences = [(aligned[n], sources[n][1], targets[n][1]) for n in kept]
        if not kept:
            self.codec = None
            self.reason = "every aligned sentence is over dataset.max_tokens"

    def error_rate(self, guidance: MapSettings) -> Metric:
        """Return the AER of the maps that `guidance` names, or a metric that says why there is none."""
        if self.codec is None:
            return undefined("aer", self.reason)
        if guidance.maps in ("none", "length_only"):
            return undefined("aer", "this map prefers no word")
        maps = self.subject.raw_maps(self.pairs, guidance, self.codec)
        counts = [tally(links(raw, *words), human) for raw, (human, *words) in zip(maps, self.sentences, strict=True)]
        agreed, made = (bootstrap_weights(len(counts), self.resamples) @ np.array(counts)).T
        return estimate("aer", 1 - agreed / made, len(counts))


def links(raw: Map, source_words: Words, target_words: Words) -> set[Link]:
    """Link each target word to the source word that gets most of its attribution, and return (source, target) pairs.

    `source_words` and `target_words` give each token's word. Special tokens are never linked.
    """
    sources, targets = (words[:, None] == np.arange(words.max() + 1) for words in (source_words, target_words))
    if not sources.size:
        return set()
    by_word = targets.T @ distributions(raw) @ sources
    return {(int(source), target) for target, source in enumerate(by_word.argmax(axis=1)) if targets[:, target].any()}


def tally(found: set[Link], human: Aligned) -> tuple[int, int]:
    """Return the numerator and denominator of 1 − AER = (|A ∩ S| + |A ∩ P|) / (|A| + |S|) for one sentence.

    A are the `found` links, S the sure human ones, and P the possible ones.
    """
    return len(found & human.sure) + len(found & human.possible), len(found) + len(human.sure)


def _english_and_french(subject: TranslationSubject) -> Codec | None:
    """Return the teacher's codec for English and French, or None. A Marian model has only the corpus's languages."""
    if set(subject.corpus.languages) == set(LANGUAGES):
        return subject.codec
    if subject.checkpoint.config["model_type"] == "marian" or subject.prefix is not None:
        return None
    try:
        return Codec.load(subject.checkpoint, LANGUAGES)
    except InapplicableError:
        return None


def _tokenize(codec: Codec, words: list[str], *, as_target: bool) -> tuple[Ids, Words]:
    """Return the ids of a sentence that is given as words, and each token's word."""
    pieces = codec.pieces(words, as_target=as_target) if words else []
    word_of_piece = [word for word, tokens in enumerate(pieces) for _ in tokens]
    lead = [NO_WORD] * len(codec.leads[as_target])
    return codec.sentence(list(chain(*pieces)), as_target=as_target), np.array([*lead, *word_of_piece, NO_WORD])


def map_samples(codec: Codec, panels: dict[str, tuple[Pairs, list[Map]]]) -> list[list[dict[str, Any]]]:
    """Return a few sentences' maps as plain data: the first that are short enough to read, or else the shortest.

    `panels` has the pairs and their maps under each title. Every panel shows the same sentences.
    """
    shapes = next(iter(panels.values()))[0].shapes
    rows = sorted(range(len(shapes)), key=lambda row: max(READABLE, *shapes[row]))[:SAMPLES]
    return [
        [
            {
                "title": title,
                "source": codec.tokens(pairs.sources[row]),
                "target": codec.tokens(pairs.targets[row]),
                "map": [[float(f"{value:.3g}") for value in step] for step in maps[row]],
            }
            for title, (pairs, maps) in panels.items()
        ]
        for row in rows
    ]
