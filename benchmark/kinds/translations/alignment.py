"""An outside check of maps: their alignment error rate against human word alignments (Och and Ney, 2003)."""

from collections.abc import Sequence
from itertools import chain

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


class AlignmentCheck:
    def __init__(self, subject: TranslationSubject, aligned: Sequence[Aligned], resamples: int) -> None:
        self.subject, self.resamples = subject, resamples
        self.codec = _english_and_french(subject) if aligned else None
        self.why_not = "the teacher lacks English and French" if aligned else f"it needs {NAME} in data_dir"
        if self.codec is None:
            return
        if subject.task.corpus.languages == LANGUAGES[::-1]:
            aligned = [pair.reversed() for pair in aligned]
        distinct: dict[tuple[str, ...], Aligned] = {}  # the Hansards repeat their formulas
        for pair in aligned:
            distinct.setdefault((*pair.source, "", *pair.target), pair)
        aligned = list(distinct.values())
        sources = [_tokenize(self.codec, pair.source, as_target=False) for pair in aligned]
        targets = [_tokenize(self.codec, pair.target, as_target=True) for pair in aligned]
        pairs = Pairs([ids for ids, _ in sources], [ids for ids, _ in targets])
        kept = pairs.within(subject.task.corpus.settings.max_tokens)
        self.pairs, self.sentences = pairs.select(kept), [(aligned[n], sources[n][1], targets[n][1]) for n in kept]
        if not kept:
            self.codec, self.why_not = None, "every aligned sentence is over dataset.max_tokens"

    def error_rate(self, guidance: MapSettings) -> Metric:
        if self.codec is None:
            return undefined("aer", self.why_not)
        if guidance.maps in ("none", "length_only"):
            return undefined("aer", "this map prefers no word")
        maps = self.subject.raw_maps(self.pairs, guidance, self.codec)
        counts = [tally(links(raw, *words), human) for raw, (human, *words) in zip(maps, self.sentences, strict=True)]
        agreed, made = (bootstrap_weights(len(counts), self.resamples) @ np.array(counts)).T
        return estimate("aer", 1 - agreed / made, len(counts))


def links(raw: Map, source_words: Words, target_words: Words) -> set[Link]:
    """Link each target word to the source word whose pieces hold most of its rows. Special tokens are no choice."""
    sources, targets = (words[:, None] == np.arange(words.max() + 1) for words in (source_words, target_words))
    if not sources.size:
        return set()
    by_word = targets.T @ distributions(raw) @ sources
    return {(int(source), target) for target, source in enumerate(by_word.argmax(axis=1)) if targets[:, target].any()}


def tally(found: set[Link], human: Aligned) -> tuple[int, int]:
    """Return the two sides of 1 − AER = (|A ∩ S| + |A ∩ P|) / (|A| + |S|)."""
    return len(found & human.sure) + len(found & human.possible), len(found) + len(human.sure)


def _english_and_french(subject: TranslationSubject) -> Codec | None:
    """T5 and mBART know the pair whatever the corpus is. A Marian model knows the corpus's only."""
    if set(subject.task.corpus.languages) == set(LANGUAGES):
        return subject.codec
    if subject.checkpoint.config["model_type"] == "marian" or subject.task.prefix is not None:
        return None
    try:
        return Codec.load(subject.checkpoint, LANGUAGES)
    except InapplicableError:
        return None


def _tokenize(codec: Codec, words: list[str], *, as_target: bool) -> tuple[Ids, Words]:
    pieces = codec.pieces(words, as_target=as_target) if words else []
    owners = [word for word, tokens in enumerate(pieces) for _ in tokens]
    lead = [NO_WORD] * len(codec.leads[as_target])
    return codec.sentence(list(chain(*pieces)), as_target=as_target), np.array([*lead, *owners, NO_WORD])
