"""Where the errors gather, why one class is taken for another, and which labels may be wrong."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Int

from benchmark.auditing.audited import Audited
from benchmark.auditing.finding import EXAMPLES, Example, Finding, Share, is_higher, quoted
from benchmark.auditing.trials import Trial, answer, deletions, run
from benchmark.evaluator.inference import ALPHA
from benchmark.kinds.concepts.coherence import Sets
from benchmark.kinds.concepts.stored import CANDIDATES, enrichment, keywords
from benchmark.models.terms import Span, occurrences, spans_of
from benchmark.tasks.datasets.corpus import NO_LABEL

NAMING_WORDS = 5
MOST_WORDS = 2000  # that are tried as slices
FEWEST_TEXTS = 10  # of a slice that is proposed, and of a confusion that is looked into
CONFUSIONS = 3
MOST_CONFUSED = 60  # texts of one confusion
MISLEADING_WORDS = 3  # that are deleted from each
LEAST_ASSOCIATION = 2.0  # standard errors
SURE = 0.9  # a prediction's probability, from which a label that disagrees is suspect
SLICE_COLUMNS = ["words", "texts", "error_rate", "low", "high", "error_rate_elsewhere", "mistake", "confirmed"]


def labelled(audited: Audited) -> pd.DataFrame:
    """Return the held-out rows that have a label, with the column `is_wrong`."""
    rows = audited.held_out[audited.held_out["label"] != NO_LABEL]
    return rows.assign(is_wrong=rows["label"] != rows["prediction"])


def confusion(audited: Audited) -> Int[np.ndarray, "label prediction"]:
    """Count the held-out texts by label and prediction."""
    rows, count = labelled(audited), len(audited.class_names)
    return np.bincount(count * rows["label"] + rows["prediction"], minlength=count**2).reshape(count, count)


def audit_slices(audited: Audited, concepts: Sequence[Sets]) -> tuple[pd.DataFrame, list[Finding]]:
    """Find sets of texts in which errors gather: the `concepts`' texts or, with none, the texts that hold a word."""
    rows = labelled(audited)
    first, second = rows[audited.is_proposing[rows.index]], rows[~audited.is_proposing[rows.index]]
    terms = audited.terms
    counts = terms.holds[first.index].sum(axis=0) * (terms.lengths == 1)
    common = [column for column in np.argsort(-counts, kind="stable")[:MOST_WORDS] if counts[column] >= FEWEST_TEXTS]
    sets = np.hstack(concepts) if concepts else terms.holds[:, common].astype(bool).toarray()
    p_values = enrichment(sets[first.index], first["is_wrong"].to_numpy())
    candidates = [at for at in p_values.argsort(kind="stable")[:CANDIDATES] if p_values[at] < ALPHA]
    if concepts:
        found = keywords(terms.texts, [np.flatnonzero(sets[:, at]).tolist() for at in candidates])
        names = [[word.replace("_", " ") for word in words][:NAMING_WORDS] for words in found]
    else:
        names = [[terms.spelling(terms.names[common[at]])] for at in candidates]

    table, findings = [], []
    for candidate, words in zip(candidates, names, strict=True):
        inside, outside = second[sets[second.index, candidate]], second[~sets[second.index, candidate]]
        errors = inside[inside["is_wrong"]]
        share = Share.of(len(errors), len(inside), len(candidates))
        elsewhere = Share.of(outside["is_wrong"].sum(), len(outside))
        mistakes = errors.value_counts(["label", "prediction"]).index
        mistake = [audited.class_names[label] for label in mistakes[0]] if len(errors) else None
        is_confirmed = is_higher(share, elsewhere, len(candidates))
        row = [", ".join(words), share.texts, share.value, share.low, share.high, elsewhere.value, mistake]
        table.append([*row, is_confirmed])
        if is_confirmed and mistake:
            findings.append(
                Finding(
                    "slices",
                    f"Errors gather in {'one cluster of ' if concepts else ''}texts with {quoted(*words)}: the model "
                    f"gets {share.hits} of {share.texts} wrong.",
                    share,
                    elsewhere.value,
                    "in all other texts",
                    max(0, share.low - elsewhere.value),
                    [_error(audited, row, words) for row in errors["text"].str.len().nsmallest(EXAMPLES).index],
                    inside["text"].tolist(),
                    inside["label"].tolist(),
                    counts_others=True,
                    remark=f"Most often it takes {mistake[0]} for {mistake[1]}.",
                )
            )
    return pd.DataFrame(table, columns=SLICE_COLUMNS), findings


def audit_confusions(audited: Audited) -> tuple[pd.DataFrame, list[Finding]]:
    """For the commonest confusions, find the words that speak for the predicted class, and test if they cause it."""
    rows = labelled(audited)
    errors = rows[rows["is_wrong"]]
    counts = errors.value_counts(["label", "prediction"]).head(CONFUSIONS)
    counts = counts[counts >= FEWEST_TEXTS]
    table, findings = [], []
    for (label, prediction), count in counts.items():
        confused = errors["text"][(errors["label"] == label) & (errors["prediction"] == prediction)]
        spans, words = _misleading_words(audited, confused.head(MOST_CONFUSED), label, prediction)
        trial, control = (Trial(edits, label) for edits in deletions(audited, spans))
        run(audited, [trial, control], "Deleting words from errors")
        share = trial.share(len(counts))
        is_confirmed = is_higher(share, control.share(), len(counts))
        gold, predicted = audited.class_names[label], audited.class_names[prediction]
        table.append([gold, predicted, count, ", ".join(words), is_confirmed])
        if is_confirmed:
            findings.append(
                Finding(
                    "slices",
                    f"The model takes {gold} for {predicted} in {count:,} texts, misled by words such as "
                    f"{quoted(*words)}. Deleting such words corrects {share.hits} of the {share.texts} that we tried.",
                    share,
                    control.share().value,
                    "for deleting as many other words",
                    max(0, share.low - control.share().value) * count / len(errors),
                    trial.examples(audited),
                    trial.texts,
                    [label] * share.texts,
                )
            )
    return pd.DataFrame(table, columns=["label", "prediction", "texts", "words", "confirmed"]), findings


def suspect_labels(audited: Audited) -> pd.DataFrame:
    """Return the held-out rows on which the model is sure of another class than the label, the surest first."""
    rows = labelled(audited)
    rows = rows.assign(probability=audited.probabilities[rows.index].max(axis=1))
    rows = rows[rows["is_wrong"] & (rows["probability"] >= SURE)]
    rows = rows.sort_values("probability", ascending=False, kind="stable", ignore_index=True)
    named = {column: [audited.class_names[index] for index in rows[column]] for column in ("label", "prediction")}
    return rows.assign(**named)[["example_id", "text", "label", "prediction", "probability"]]


def _misleading_words(
    audited: Audited, confused: pd.Series, label: int, prediction: int
) -> tuple[dict[int, list[Span]], list[str]]:
    """Return where each text's words for `prediction` against `label` stand, and the commonest of those words.

    The words are chosen by the predictions on all other texts, and ranked by how one-sided they are, not how common.
    """
    terms, predicted = audited.terms, audited.rows["prediction"]
    sides = np.select([predicted == label, predicted == prediction], [0, 1], -1)
    sides[confused.index] = -1
    association = terms.association(sides, 2)[:, 1]
    scores = association / np.sqrt(terms.counts) * (association > LEAST_ASSOCIATION) * (terms.lengths == 1)
    spans = {}
    counts: Counter[str] = Counter()
    for row, text in confused.items():
        own = {term: scores[terms.index[term]] for term, _ in occurrences(text) if term in terms.index}
        chosen = [term for term, score in Counter(own).most_common(MISLEADING_WORDS) if score > 0]
        spans[row] = spans_of(chosen, text)
        counts.update({term: own[term] for term in chosen})
    return spans, [terms.spelling(term) for term, _ in counts.most_common(NAMING_WORDS)]


def _error(audited: Audited, row: int, words: Sequence[str]) -> Example:
    text, label = audited.rows.loc[row, ["text", "label"]]
    caption = f"{answer(audited, audited.probabilities[row])}, but labelled {audited.class_names[label]}"
    return Example(text, caption, spans_of(map(str.lower, words), text))
