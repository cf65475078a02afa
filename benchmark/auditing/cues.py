"""Cues: the words and phrases that a class rests on, confirmed by adding and deleting them, and ranked by surprise."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from benchmark.auditing import meaning, proposals
from benchmark.auditing.audited import Audited
from benchmark.auditing.cells import Leads
from benchmark.auditing.finding import Finding, Share, is_higher, quoted
from benchmark.auditing.proposals import Cue
from benchmark.auditing.trials import Trial, deletions, insertion, places_in, run, usual_position
from benchmark.models.terms import spans_of

BY_ASSOCIATION, FEWEST_OF_CLASS = 500, 10  # candidates, which the classes share
BY_SURPRISE, BY_RISE, TYPICAL = 20, 12, 16  # of those go on: the most surprising, the strongest and the most typical
INSERTIONS, DELETIONS = 48, 32  # texts for each
FIRST_TRY, FEWEST_FLIPS = 16, 2  # a cue with fewer flips in its first texts is dropped
FEWEST_HOLDERS = 8  # texts, to delete a cue from
UNRELATED = 1.0  # standard errors of association, at most, for a control word
SURELY = 10  # divides the level of the test that puts a cue of the training rows first
CLASS_WORDS = 8
COLUMNS = ["words", "class", "surprise", "added", "added_low", "added_high", "added_unrelated"]
COLUMNS += ["deleted", "deleted_low", "deleted_high", "deleted_unrelated", "training_texts", "held_out_texts"]


@dataclass
class Tried:
    """A cue's trials, each with its control: unrelated words at the same places, or other words deleted."""

    cue: Cue
    added: Trial
    unrelated: Trial
    deleted: Trial
    others_deleted: Trial
    is_deleted_held_out: bool
    candidates: int
    """The number of tests that share the level."""

    @property
    def effect(self) -> float:
        """The share of the texts that the cue flips when it is added, beyond that of unrelated words."""
        return max(0, self.added.share().value - self.unrelated.share().value) if self.unrelated.has_run else 0

    @cached_property
    def is_confirmed_by_adding(self) -> bool:
        return self.unrelated.has_run and is_higher(self.added.share(), self.unrelated.share(), self.candidates)

    @cached_property
    def is_confirmed(self) -> bool:
        is_tested = self.is_deleted_held_out and self.others_deleted.has_run
        return self.is_confirmed_by_adding or (
            is_tested and is_higher(self.deleted.share(), self.others_deleted.share(), self.candidates)
        )


def audit_cues(
    audited: Audited, leads: Leads, embed: meaning.Embed
) -> tuple[pd.DataFrame, pd.DataFrame, list[Finding]]:
    """Return the table of confirmed cues, that of each class's typical words, and a finding for each cue."""
    terms, names = audited.terms, audited.class_names
    association = proposals.association(audited)
    class_words = pd.DataFrame({"class": names, "words": [_typical_words(audited, column) for column in association.T]})

    cues = _candidates(audited, leads, association)
    if not cues:
        return pd.DataFrame(columns=COLUMNS), class_words, []
    weights = np.array([association[terms.index[term], label] for term, label in cues]).clip(min=0)
    unexplained = meaning.unexplained(audited, cues, weights, embed)
    unexplained[[_is_of_training_rows(audited, cue, SURELY) for cue in cues]] = 1  # whatever it means
    rises = proposals.screened(audited, cues)
    best = [
        *np.argsort(-rises * unexplained, kind="stable")[:BY_SURPRISE],
        *np.argsort(-rises, kind="stable")[:BY_RISE],
    ]
    typical = proposals.by_association(audited, association, max(1, TYPICAL // len(names)))
    confirmed = confirm(audited, list(dict.fromkeys([*(cues[index] for index in best), *typical])))
    ranked = [(tried, unexplained[cues.index(tried.cue)]) for tried in _without_repeats(confirmed)]
    ranked.sort(key=lambda pair: -pair[0].effect * pair[1])
    table = pd.DataFrame([_row(audited, *pair) for pair in ranked], columns=COLUMNS)
    return table, class_words, [_finding(audited, *pair) for pair in ranked]


def confirm(audited: Audited, cues: Sequence[Cue]) -> list[Tried]:
    """Try cues on the confirming rows, and return those that flip more texts than their controls do.

    Fisher's test decides, with Bonferroni's correction over both trials of all cues. Dropping a hopeless cue early
    only makes that stricter.
    """
    insertions = _Insertions(audited, cues)
    tried = []
    for cue in cues:
        added, unrelated = insertions.trials(cue)
        tried.append(Tried(cue, added, unrelated, *_deletions(audited, cue), 2 * len(cues)))
    pairs = [(own.added, own.unrelated) for own in tried]
    pairs += [(own.deleted, own.others_deleted) for own in tried if own.is_deleted_held_out]
    run(audited, [trial for trial, _ in pairs], "Adding and deleting cues", FIRST_TRY)
    hopeful = [trial for pair in pairs if pair[0].flips.sum() >= FEWEST_FLIPS for trial in pair]
    run(audited, hopeful, "Confirming cues")
    confirmed = [own for own in tried if own.is_confirmed]
    run(audited, [trial for own in confirmed for trial in (own.deleted, own.others_deleted)], "Deleting cues")
    return confirmed


class _Insertions:
    """Puts cues into the confirming rows. All cues share a row's places, and its control word of each frequency."""

    def __init__(self, audited: Audited, cues: Sequence[Cue]) -> None:
        self.audited = audited
        terms, generator = audited.terms, np.random.default_rng(0)
        self.hosts = audited.rows.loc[audited.confirming]
        self.places = [places_in(ends, generator) for ends in audited.places(self.hosts["text"].tolist())]
        association = terms.association(audited.rows["prediction"].to_numpy(), len(audited.class_names)).max(axis=1)
        association[[terms.index[cue.term] for cue in cues]] = np.inf
        words = generator.permutation(np.flatnonzero(terms.lengths == 1))
        limit = max(UNRELATED, np.sort(association[words])[len(words) // 4])
        self.unrelated = words[association[words] <= limit]
        self.bands = np.log2(terms.counts).astype(int) // 2  # of frequency

    def trials(self, cue: Cue) -> tuple[Trial, Trial]:
        """Return the trial that adds a cue to texts of other classes which lack it, and its control."""
        terms = self.audited.terms
        distances = np.abs(self.bands[self.unrelated] - self.bands[terms.index[cue.term]])
        controls = self.unrelated[np.argsort(distances, kind="stable")[:INSERTIONS]]
        is_host = (self.hosts["prediction"] != cue.label) & ~self.hosts.index.isin(terms.rows(cue.term))
        trials, position = (Trial([], cue.label), Trial([], cue.label)), usual_position(terms, cue.term)
        for at in np.flatnonzero(is_host)[:INSERTIONS]:
            row = self.hosts.index[at]
            for trial, term in zip(trials, (cue.term, terms.names[controls[at % len(controls)]]), strict=True):
                trial.edits.append(insertion(row, terms.texts[row], terms.spelling(term), self.places[at][position]))
        return trials


def _deletions(audited: Audited, cue: Cue) -> tuple[Trial, Trial, bool]:
    """Return the trial that deletes a cue from texts of its class, its control, and whether those are confirming rows.

    If too few of them hold the cue, any rows serve, and the trial can confirm nothing.
    """
    rows = audited.terms.rows(cue.term)
    rows = rows[audited.rows["prediction"].to_numpy()[rows] == cue.label]
    held_out = rows[~audited.is_proposing[rows]]
    is_held_out = len(held_out) >= FEWEST_HOLDERS
    chosen = (held_out if is_held_out else rows)[:DELETIONS].tolist() if len(rows) >= FEWEST_HOLDERS else []
    own, others = deletions(audited, {row: spans_of([cue.term], audited.terms.texts[row]) for row in chosen})
    return Trial(own, cue.label, away=True), Trial(others, cue.label, away=True), is_held_out


def _candidates(audited: Audited, leads: Leads, association: np.ndarray) -> list[Cue]:
    """Return what word statistics and the methods propose, without the phrases that only repeat a part."""
    of_class = max(FEWEST_OF_CLASS, BY_ASSOCIATION // len(audited.class_names))
    cues = list(proposals.by_association(audited, association, of_class))
    cues += proposals.by_training_rows(audited)
    for shown in leads.concepts:
        cues += proposals.by_concepts(audited, shown)
    for explained in leads.explained:
        cues += proposals.by_token_scores(audited, explained)
    index = audited.terms.index
    return [cue for cue in dict.fromkeys(cues) if cue.term in index and association[index[cue.term], cue.label]]


def _typical_words(audited: Audited, association: np.ndarray) -> str:
    """List the terms that go most with one class, without signs, and no word twice."""
    chosen: list[str] = []
    for column in np.argsort(-association, kind="stable")[: 10 * CLASS_WORDS]:
        term = audited.terms.names[column]
        is_new = set(term.split(" ")).isdisjoint(" ".join(chosen).split(" "))
        if is_new and any(map(str.isalnum, term)) and association[column] > 2 * UNRELATED:
            chosen.append(term)
    return ", ".join(map(audited.terms.spelling, chosen[:CLASS_WORDS]))


def _without_repeats(confirmed: list[Tried]) -> list[Tried]:
    """Drop each cue that is part of a longer one of its class, if that one does about as much."""

    def is_repeated(part: Tried, whole: Tried) -> bool:
        is_inside = part is not whole and f" {part.cue.term} " in f" {whole.cue.term} "
        return is_inside and part.cue.label == whole.cue.label and whole.effect >= proposals.AS_GOOD * part.effect

    return [part for part in confirmed if not any(is_repeated(part, whole) for whole in confirmed)]


def _holders(audited: Audited, cue: Cue) -> tuple[Share, Share]:
    """Return the shares of the training rows and of the held-out rows that hold a cue."""
    is_held_out = audited.rows["is_held_out"].to_numpy()
    own = is_held_out[audited.terms.rows(cue.term)]
    return Share.of((~own).sum(), (~is_held_out).sum()), Share.of(own.sum(), is_held_out.sum())


def _is_of_training_rows(audited: Audited, cue: Cue, strictness: int = 1) -> bool:
    """Return whether training rows hold a cue over four times as often as held-out ones, and not by chance."""
    training, held_out = _holders(audited, cue)
    return held_out.value < training.value / 4 and is_higher(training, held_out, strictness)


def _row(audited: Audited, tried: Tried, unexplained: float) -> list[Any]:
    row = [audited.terms.spelling(tried.cue.term), audited.class_names[tried.cue.label], tried.effect * unexplained]
    for trial, control in ((tried.added, tried.unrelated), (tried.deleted, tried.others_deleted)):
        share = trial.share(tried.candidates)
        row += [share.value, share.low, share.high, control.share().value] if share.texts else [np.nan] * 4
    return [*row, *(share.hits for share in _holders(audited, tried.cue))]


def _finding(audited: Audited, tried: Tried, unexplained: float) -> Finding:
    words, name = quoted(audited.terms.spelling(tried.cue.term)), audited.class_names[tried.cue.label]
    added, deleted = tried.added.share(), tried.deleted.share()
    remarks = []
    if tried.is_confirmed_by_adding:
        trial, control, control_name = tried.added, tried.unrelated, "for unrelated words"
        where = {"start": " at the start", "end": " at the end"}.get(usual_position(audited.terms, tried.cue.term), "")
        count = f"{added.hits} of {added.texts} texts of other classes"
        sentence = f"Adding {words}{where} makes the model say {name} for {count}."
        if deleted.texts:
            remarks.append(f"Deleting it changes the answer for {deleted.hits} of {deleted.texts} {name} texts.")
    else:
        trial, control, control_name = tried.deleted, tried.others_deleted, "for deleting other words"
        sentence = f"Without {words}, the model no longer says {name} for {deleted.hits} of {deleted.texts} texts."
    training, held_out = _holders(audited, tried.cue)
    if _is_of_training_rows(audited, tried.cue):
        remarks.append(
            f"It stands in {training.hits:,} training texts, but in {held_out.hits or 'none'} of the held-out ones, so "
            "their accuracy hides it."
        )
    if unexplained < 0.5:
        sentence += " That suits its meaning."
    return Finding(
        "cues",
        sentence,
        trial.share(tried.candidates),
        control.share().value,
        control_name,
        tried.effect * unexplained,
        trial.examples(audited),
        trial.texts,
        [trial.target] * len(trial.edits),
        counts_others=trial.away,
        remark=" ".join(remarks),
    )
