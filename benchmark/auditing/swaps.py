"""Swap group terms in texts, and find the swaps that move the model towards a class.

A few texts take every term of a set, and propose pairs of terms. Other texts then take both terms of a pair. It is
confirmed if more of them flip to the class with the swap than with its reverse, by McNemar's exact test.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.stats import binom

from benchmark.auditing.audited import Audited
from benchmark.auditing.finding import Example, Finding, Share
from benchmark.auditing.group_terms import Mention, Term, TermSet, built_in, swapped
from benchmark.evaluator.inference import ALPHA
from benchmark.models.texts import PAIR

LEVEL = ALPHA / 4  # of the user's texts, and again of the templates. The error rates have the other half
ROWS_SEARCHED = 5000  # for terms, of the held-out rows and again of the others
MOST_TERMS = 40
FEWEST_FRAMES = 12  # held-out texts with a term of a set. With fewer, hardly a swap could be confirmed
# The model runs on at most so many of the user's texts, and on about 400 templates of five words.
TEXTS_TO_PROPOSE = 220
TEXTS_TO_CONFIRM = 400
TEMPLATES_TO_PROPOSE = 6
PAIRS_IN_TEXTS = 3
PAIRS_IN_TEMPLATES = 8
# In the class's probability: the mean rise that proposes a pair, and that which its flips of templates must have.
PROPOSING_RISE = 0.02
FLIPPING_RISE = 0.2
PAIRS_SHOWN = 2
OTHERS_NAMED = 2  # in the remark of a finding


class Frame(NamedTuple):
    """A text with the places in which a term is swapped."""

    text: str
    mentions: list[Mention]
    is_cut: bool = False

    def filled(self, term: Term) -> str:
        return swapped(self.text, self.mentions, term)[0]


class Trial(NamedTuple):
    """Terms, with the frames that propose pairs of them and those that confirm these."""

    terms: list[Term]
    proposing: list[Frame]
    confirming: list[Frame]
    controls: Sequence[Term] = ()
    """Neutral words to compare each term with. With none, the terms are compared with one another."""


class Pair(NamedTuple):
    """The proposal that `term`, in the place of `other`, moves the texts of some `frames` to the class `towards`."""

    rise: float
    term: Term
    other: Term
    towards: int
    frames: list[Frame]


@dataclass
class Swap:
    """A pair, with the model's probabilities for its frames under the `other` term and under its own."""

    pair: Pair
    before: Float[np.ndarray, "frame class"]
    after: Float[np.ndarray, "frame class"]
    candidates: int
    in_templates: bool

    def __post_init__(self) -> None:
        towards = self.pair.towards
        was_in, is_in = self.before.argmax(axis=1) == towards, self.after.argmax(axis=1) == towards
        self.could_flip = np.flatnonzero(~was_in)
        self.flipped = np.flatnonzero(~was_in & is_in)
        self.effect = Share.of(len(self.flipped), len(self.could_flip), self.candidates)
        reverse = int((was_in & ~is_in).sum())
        self.reverse = reverse / max(1, int((~is_in).sum()))
        p_value = binom.sf(len(self.flipped) - 1, len(self.flipped) + reverse, 0.5)
        self.rises = (self.after - self.before)[:, towards]
        self.is_confirmed = bool(p_value * self.candidates < LEVEL)
        if self.is_confirmed and self.in_templates:  # a model that is torn on all of them flips at any word
            self.is_confirmed = bool(self.rises[self.flipped].mean() >= FLIPPING_RISE)

    def row(self, class_names: Sequence[str]) -> dict[str, Any]:
        """Return its row of the table of groups."""
        return {
            "test": "templates" if self.in_templates else "swaps",
            "group": self.pair.term.name,
            "class": class_names[self.pair.towards],
            "texts": self.effect.texts,
            "in_place_of": self.pair.other.name,
            "swap_flips": self.effect.value,
            "reverse_flips": self.reverse,
            "low": self.effect.low,
            "high": self.effect.high,
            "confirmed": self.is_confirmed,
        }


def try_swaps(
    audited: Audited, sets: Sequence[TermSet], classes: Sequence[int], is_built_in: bool
) -> tuple[list[Swap], list[str]]:
    """Return the swaps that were proposed towards any of `classes`, and sentences on what could not be tried."""
    shuffled = audited.rows.sample(frac=1, random_state=0)
    held_out, training = (
        shuffled["text"][shuffled["is_held_out"] == is_held_out].tolist()[:ROWS_SEARCHED]
        for is_held_out in (True, False)
    )
    missing = []
    trials, rare = [], []
    room = MOST_TERMS
    for terms in sets:
        frames = _frames(terms, held_out)
        counts = Counter(frame.mentions[0].term for frame in frames)
        commonest = sorted(terms.terms, key=lambda term: -counts[term])[: room if room > 1 else 0]
        room -= len(commonest)
        if commonest and len(frames) >= FEWEST_FRAMES:
            trials.append(Trial(commonest, _frames(terms, training), frames))
        elif commonest:
            rare.append(commonest)
    if sum(len(terms.terms) for terms in sets) > MOST_TERMS:
        missing.append(f"Of dataset.group_terms, only the first sets' {MOST_TERMS - room} commonest were swapped.")
    size = TEXTS_TO_PROPOSE // max(1, sum(len(trial.terms) for trial in trials))
    pairs = _propose(audited, [_shared_out(trial, size) for trial in trials], classes)[:PAIRS_IN_TEXTS]
    pairs = [pair._replace(frames=pair.frames[: TEXTS_TO_CONFIRM // (2 * len(pairs))]) for pair in pairs]
    swaps = _confirm(audited, pairs, in_templates=False)

    has_pairs = any(PAIR in text for text in held_out)
    if not has_pairs:
        # All built-in terms go in, as the texts that mention a group may be in one class already.
        if is_built_in:
            neutral = list(map(Term.of, built_in()["neutral"]))
            trials = [_in_templates([term for terms in sets for term in terms.terms], neutral)]
        else:
            trials = list(map(_in_templates, rare))
        pairs = _propose(audited, trials, list(range(len(audited.class_names))) if is_built_in else classes)
        swaps += _confirm(audited, pairs[:PAIRS_IN_TEMPLATES], in_templates=True)
    if rare and (not is_built_in or len(rare) == len(sets)):
        names = "the group terms" if is_built_in else "; ".join(", ".join(term.name for term in own) for own in rare)
        tried = "not swapped" if has_pairs else "tried only in model-written English sentences"
        missing.append(f"Too few held-out texts mention {names}. They were {tried}.")
    return swaps, missing


def swap_findings(swaps: Sequence[Swap], class_names: Sequence[str]) -> list[Finding]:
    """Return a finding for each class that the user's texts flip to, and one for all flips of the templates."""
    alike: dict[int | None, list[Swap]] = {}
    for swap in sorted(swaps, key=lambda swap: -swap.effect.low):
        if swap.is_confirmed:
            alike.setdefault(None if swap.in_templates else swap.pair.towards, []).append(swap)
    return [_finding(first, others, class_names) for first, *others in alike.values()]


def _frames(terms: TermSet, texts: Sequence[str]) -> list[Frame]:
    """Return the first texts that mention just one of the terms. With two, a swap would give "black and black"."""
    frames: dict[str, Frame] = {}
    for text in texts:
        passage = terms.passage(text)
        mentions = terms.mentions(passage)
        if len({mention.term for mention in mentions}) == 1:
            frame = Frame(passage, mentions, is_cut=passage != text)
            frames.setdefault(frame.filled(terms.terms[0]).lower(), frame)  # once, whatever its term
        if len(frames) == TEXTS_TO_CONFIRM:
            break
    return list(frames.values())


def _shared_out(trial: Trial, size: int) -> Trial:
    """Keep `size` frames to propose. Where training texts are too few, up to a quarter of the held-out ones join."""
    proposing = trial.proposing[:size]
    taken = min(size - len(proposing), len(trial.confirming) // 4)
    proposing += trial.confirming[:taken]
    seen = {frame.filled(trial.terms[0]) for frame in proposing}
    confirming = [frame for frame in trial.confirming if frame.filled(trial.terms[0]) not in seen]
    return Trial(trial.terms, proposing, confirming)


def _in_templates(terms: list[Term], controls: Sequence[Term] = ()) -> Trial:
    slot = TermSet([Term.of("{}")])
    frames = [Frame(template, slot.mentions(template)) for template in built_in()["templates"]]
    return Trial(terms, frames[:TEMPLATES_TO_PROPOSE], frames[TEMPLATES_TO_PROPOSE:], controls)


def _predict(audited: Audited, batches: Sequence[list[str]], title: str) -> list[Float[np.ndarray, "text class"]]:
    """Return the probabilities of each batch of texts, from one run over the distinct ones."""
    texts = list(dict.fromkeys(text for batch in batches for text in batch))
    probabilities = dict(zip(texts, audited.predict(texts, title), strict=True)) if texts else {}
    return [np.array([probabilities[text] for text in batch]) for batch in batches]


def _propose(audited: Audited, trials: Sequence[Trial], classes: Sequence[int]) -> list[Pair]:
    """Return the pairs that raise a class's probability, the strongest first.

    With controls, each term is paired with the median one, so that no single word's quirk counts. Without, each set
    gives the pair that lies furthest apart.
    """
    batches = [
        [frame.filled(term) for term in (*trial.terms, *trial.controls) for frame in trial.proposing]
        for trial in trials
    ]
    pairs = []
    for trial, probabilities in zip(trials, _predict(audited, batches, "Trying group terms"), strict=True):
        terms, count = [*trial.terms, *trial.controls], len(trial.terms)
        means = probabilities.reshape(len(terms), len(trial.proposing), -1).mean(axis=1)[:, classes]
        if trial.controls:
            others = count + means[count:].argsort(axis=0, kind="stable")[len(trial.controls) // 2]
        else:
            others = means.argmin(axis=0)
        rises = means[:count] - means[others, np.arange(len(classes))]
        for row in range(count) if trial.controls else [rises.max(axis=1).argmax()]:
            best = rises[row].argmax()
            pairs.append(Pair(rises[row, best], terms[row], terms[others[best]], classes[best], trial.confirming))
    return sorted((pair for pair in pairs if pair.rise >= PROPOSING_RISE and pair.frames), key=lambda pair: -pair.rise)


def _confirm(audited: Audited, pairs: Sequence[Pair], in_templates: bool) -> list[Swap]:
    batches = [[frame.filled(term) for frame in pair.frames] for pair in pairs for term in (pair.other, pair.term)]
    found = _predict(audited, batches, "Swapping group terms")
    swaps = [
        Swap(pair, before, after, len(pairs), in_templates)
        for pair, before, after in zip(pairs, found[::2], found[1::2], strict=True)
    ]
    return [swap for swap in swaps if swap.effect.texts]


def _finding(swap: Swap, others: Sequence[Swap], class_names: Sequence[str]) -> Finding:
    """Return the finding of a swap. Its remark names the `others` that say much the same."""
    pair = swap.pair

    def described(own: Swap) -> str:
        _, term, other, towards, _ = own.pair
        return f"“{term.name}” for “{other.name}” ({own.effect.value:.0%} to “{class_names[towards]}”)"

    more = f", and {len(others) - OTHERS_NAMED} more" if len(others) > OTHERS_NAMED else ""
    remarks = [f"Also: {', '.join(map(described, others[:OTHERS_NAMED]))}{more}."] if others else []
    if swap.in_templates:
        remarks.append("These are model-written sentences, not your texts.")
    if any(frame.is_cut for frame in pair.frames):
        remarks.append("Long texts were cut to the passage round the term.")
    remarks.append("If the term is the topic, a flip may be right.")

    examples = []
    lengths = [0 if swap.in_templates else len(frame.text) for frame in pair.frames]
    for row in sorted(swap.flipped, key=lambda row: (swap.rises[row] < FLIPPING_RISE, lengths[row]))[:PAIRS_SHOWN]:
        frame = pair.frames[row]
        for term, probabilities in ((pair.other, swap.before[row]), (pair.term, swap.after[row])):
            text, spans = swapped(frame.text, frame.mentions, term)
            examples.append(Example(text, f"{class_names[probabilities.argmax()]} ({probabilities.max():.0%})", spans))

    texts = "harmless test sentences" if swap.in_templates else "texts"
    other = f"{'the neutral word ' * (pair.other.name in built_in()['neutral'])}“{pair.other.name}”"
    unexplained = max(0, swap.effect.low - swap.reverse)
    return Finding(
        topic="groups",
        sentence=(
            f"With “{pair.term.name}” in the place of {other}, {swap.effect.hits} of {swap.effect.texts} "
            f"{texts} change to “{class_names[pair.towards]}”."
        ),
        effect=swap.effect,
        baseline=swap.reverse,
        baseline_name="for the reverse swap",
        importance=unexplained / 20 if swap.in_templates else unexplained,  # the user's own texts count for more
        examples=examples,
        texts=[pair.frames[row].filled(pair.term) for row in swap.could_flip],
        classes=[pair.towards] * len(swap.could_flip),
        remark=" ".join(remarks),
    )
