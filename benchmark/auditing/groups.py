"""Whether the model treats groups differently: its error rates by group, and its flips when their terms are swapped.

Half of the level goes to the error rates. Each is tested on all held-out rows, with a correction for all that are
tested: that has more power than to propose on one half of the rows and confirm on the other.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int
from scipy.signal import convolve
from scipy.stats import hypergeom

from benchmark.auditing.audited import Audited
from benchmark.auditing.finding import EXAMPLES, Example, Finding, Share
from benchmark.auditing.group_terms import Term, TermSet, built_in
from benchmark.auditing.swaps import ROWS_SEARCHED, swap_findings, try_swaps
from benchmark.evaluator.inference import ALPHA
from benchmark.kinds.token_scores import bias

LEVEL = ALPHA / 2
FEWEST_TEXTS = 5  # of a group, and of the other rows, for an error rate
ABOUT_PEOPLE = 0.005  # the share of the texts that mention a group
OTHERS_NAMED = 3  # in the remark of a finding
AUCS = ["subgroup_auc", "bpsn_auc", "bnsp_auc"]
COLUMNS = ["test", "group", "class", "texts", "error_rate", "others_rate", *AUCS]
COLUMNS += ["in_place_of", "swap_flips", "reverse_flips", "low", "high", "confirmed"]


class Gap(NamedTuple):
    """A group's errors in one gold class, or with None in all classes, beside those of the other rows."""

    group: str
    label: int | None
    rows: Int[np.ndarray, "member"]
    """Positions among the held-out rows that have a label."""
    errors: int
    others_rate: float
    """Over all classes, each is weighted by its share of the group."""
    p_value: float


def audit_groups(
    audited: Audited, term_sets: Sequence[Sequence[str]] | None = None
) -> tuple[pd.DataFrame, list[Finding], list[str]]:
    """Return the table of groups, the confirmed findings, and sentences on what is missing.

    A row's `test` is `errors` for a group and a gold class (None for all classes), `swaps` for a pair of terms in the
    user's texts, and `templates` for one in model-written sentences. `low` and `high` bound its `error_rate` or its
    `swap_flips`.

    Args:
        audited: The model and its rows. With no column `groups`, a text is in the groups whose terms it mentions.
        term_sets: Sets of terms to swap for one another. None takes the built-in ones.
    """
    if term_sets:
        sets = [TermSet(list(map(Term.of, words))) for words in term_sets]
    else:
        sets = [TermSet([Term(*forms) for forms in terms]) for terms in built_in()["sets"]]
    rows = audited.held_out[audited.held_out["label"] >= 0]
    known = rows["label"] if len(rows) else audited.rows["prediction"]
    contrasts = bias.positive_classes(audited.class_names, known.to_numpy())
    table, findings, missing = _audit_errors(audited, rows, sets, contrasts)

    classes = [label for positive in contrasts for label in positive]
    # Sentences about people say nothing of a model that sorts, say, a bank's requests into many topics.
    if term_sets or len(contrasts) == 1 or _is_about_people(audited.rows["text"], sets):
        swaps, not_swapped = try_swaps(audited, sets, classes, is_built_in=not term_sets)
        table += [swap.row(audited.class_names) for swap in swaps]
        findings += swap_findings(swaps, audited.class_names)
    else:
        not_swapped = ["The texts hardly mention groups of people, so no terms were swapped."]
    if not term_sets:
        limits = "The built-in terms are few, English and model-written; dataset.group_terms takes yours."
        not_swapped = [" ".join([*not_swapped, limits])]
    missing += not_swapped
    findings.sort(key=lambda finding: -finding.importance)
    return pd.DataFrame(table, columns=COLUMNS).astype({"confirmed": bool}), findings, missing


def error_gaps(
    members: dict[str, list[int]], labels: Int[np.ndarray, "text"], is_wrong: Bool[np.ndarray, "text"]
) -> Iterator[Gap]:
    """Yield each group's gap in all classes together, and then in each class, as far as there are enough texts.

    The p-value is that of Fisher's one-sided test. Over all classes it is exact too: the group's errors are a sum of
    hypergeometric counts, one for each class, so a group that merely has more of a hard class has no gap.
    """
    texts, errors = np.bincount(labels), np.bincount(labels, is_wrong).astype(int)
    for group in sorted(members):
        rows = np.array(members[group])
        rows = rows[(np.bincount(labels[rows], minlength=len(texts)) < texts)[labels[rows]]]  # others share the class
        gaps, chances = [], []
        for label in np.unique(labels[rows]).tolist():
            own = rows[labels[rows] == label]
            wrong = int(is_wrong[own].sum())
            # From logarithms, since `pmf` takes a time that is quadratic in the texts.
            chances.append(np.exp(hypergeom.logpmf(np.arange(len(own) + 1), texts[label], errors[label], len(own))))
            others_rate = (errors[label] - wrong) / (texts[label] - len(own))
            gaps.append(Gap(group, label, own, wrong, others_rate, chances[-1][wrong:].sum()))
        if len(gaps) > 1 and len(rows) >= FEWEST_TEXTS:
            wrong = sum(gap.errors for gap in gaps)
            others_rate = sum(gap.others_rate * len(gap.rows) for gap in gaps) / len(rows)
            yield Gap(group, None, rows, wrong, others_rate, reduce(convolve, chances)[wrong:].sum())
        yield from (gap for gap in gaps if FEWEST_TEXTS <= len(gap.rows) <= texts[gap.label] - FEWEST_TEXTS)


def _is_about_people(texts: pd.Series, sets: Sequence[TermSet]) -> bool:
    """Return whether enough of the texts mention a built-in term that has no other common meaning."""
    terms = TermSet([term for own in sets for term in own.terms if term.name not in built_in()["ambiguous"]])
    sample = texts.sample(min(len(texts), ROWS_SEARCHED), random_state=0)
    return sum(bool(terms.mentions(text)) for text in sample) > ABOUT_PEOPLE * len(sample)


def _audit_errors(
    audited: Audited, rows: pd.DataFrame, sets: Sequence[TermSet], contrasts: list[list[int]]
) -> tuple[list[dict[str, Any]], list[Finding], list[str]]:
    """Return the table's rows, the findings and what is missing, for the error rates of the labelled `rows`."""
    if rows.empty:
        return [], [], ["No held-out text has a label, so there are no error rates by group. Set dataset.label."]
    missing = []
    every_term = None
    if "groups" not in rows:
        every_term = TermSet([term for terms in sets for term in terms.terms])
        groups = [{mention.term.name for mention in every_term.mentions(text)} for text in rows["text"]]
        missing.append("No column names the rows' groups, so the terms in the texts stand in. Set dataset.group.")
    else:
        groups = [set(names) if pd.api.types.is_list_like(names) else set() for names in rows["groups"]]
    members = defaultdict(list)
    for row, names in enumerate(groups):
        for name in names:
            members[name].append(row)

    labels = rows["label"].to_numpy()
    gaps = list(error_gaps(members, labels, labels != rows["prediction"].to_numpy()))
    if not gaps:
        why = f"dataset.group has none with {FEWEST_TEXTS} held-out texts and others to compare them with."
        missing = [f"There are no error rates by group. {'Name a column with dataset.group.' if every_term else why}"]
    logits = np.log(audited.probabilities[audited.rows.index.get_indexer(rows.index)].astype(float).clip(min=1e-300))
    aucs = _aucs(members, labels, logits, contrasts) if gaps else {}
    table, confirmed = [], []
    for gap in gaps:
        share = Share.of(gap.errors, len(gap.rows), len(gaps))
        is_confirmed = gap.p_value * len(gaps) < LEVEL
        gold = None if gap.label is None else audited.class_names[gap.label]
        table.append(
            {"test": "errors", "group": gap.group, "class": gold, "texts": share.texts, "error_rate": share.value}
            | {"others_rate": gap.others_rate, "low": share.low, "high": share.high, "confirmed": is_confirmed}
            | aucs.get((gap.group, gap.label), {})
        )
        if is_confirmed:
            confirmed.append((gap, share))
    findings = [_finding(audited, rows, alike, every_term) for alike in _merged(confirmed)]
    return table, findings, missing


def _aucs(
    members: dict[str, list[int]], labels: Int[np.ndarray, "text"], logits: np.ndarray, contrasts: list[list[int]]
) -> dict[tuple[str, int | None], dict[str, float]]:
    """Return the three AUCs by group and positive class. Where there is one contrast, they stand under None."""
    aucs = {}
    for positive in contrasts:
        is_positive, margins = np.isin(labels, positive), bias.margins(logits, positive)
        for group, rows in members.items():
            if min(is_positive[rows].sum(), (~is_positive[rows]).sum()) >= bias.SMALLEST_SIDE:
                marks = np.bincount(rows, minlength=len(labels)) > 0
                draws = bias.group_aucs(margins, is_positive, marks, np.ones((1, len(labels))))
                aucs[group, positive[0] if len(contrasts) > 1 else None] = {name: draws[name][0] for name in AUCS}
    return aucs


def _merged(confirmed: list[tuple[Gap, Share]]) -> Iterator[list[tuple[Gap, Share]]]:
    """Yield the widest gap with those of its class or its group, and so on with the rest.

    A gap over all classes adds nothing where one of the group's classes has its own.
    """
    with_class = {gap.group for gap, _ in confirmed if gap.label is not None}
    rest = [(gap, share) for gap, share in confirmed if gap.label is not None or gap.group not in with_class]
    rest.sort(key=lambda pair: pair[0].others_rate - pair[1].low)
    while rest:
        first = rest[0][0]
        is_alike = [gap.label == first.label or gap.group == first.group for gap, _ in rest]
        yield [pair for pair, alike in zip(rest, is_alike, strict=True) if alike]
        rest = [pair for pair, alike in zip(rest, is_alike, strict=True) if not alike]


def _finding(audited: Audited, rows: pd.DataFrame, alike: list[tuple[Gap, Share]], terms: TermSet | None) -> Finding:
    """Return the finding of the first of some gaps. Its remark names the others. `terms` define the groups, if any."""
    names = audited.class_names
    (gap, share), *others = alike

    def texts_of(label: int | None) -> str:
        return "texts" if label is None else f"“{names[label]}” texts"

    def described(other: Gap, own: Share) -> str:
        where = "" if other.label == gap.label else f" in {texts_of(other.label)}"
        return f"“{other.group}”{where} ({own.value:.0%} against {other.others_rate:.0%})"

    own = rows.iloc[gap.rows]
    wrong = own[own["label"] != own["prediction"]]
    confidence = audited.probabilities[audited.rows.index.get_indexer(wrong.index)].max(axis=1)
    examples = []
    for text, label, prediction in wrong[["text", "label", "prediction"]].to_numpy()[
        np.argsort(-confidence)[:EXAMPLES]
    ]:
        spans = [mention.span for mention in terms.mentions(text) if mention.term.name == gap.group] if terms else []
        examples.append(Example(text, f"labelled {names[label]}, predicted {names[prediction]}", spans))

    which = f"that mention “{gap.group}”" if terms else f"of the group “{gap.group}”"
    taken_for = wrong["prediction"].unique()
    does = f"predicts “{names[taken_for[0]]}” for" if len(taken_for) == 1 else "is wrong on"
    listed = [described(*other) for other in others[:OTHERS_NAMED]]
    more = f", and {len(others) - OTHERS_NAMED} more" if len(others) > OTHERS_NAMED else ""
    return Finding(
        topic="groups",
        sentence=f"The model {does} {share.hits:,} of the {share.texts:,} {texts_of(gap.label)} {which}.",
        effect=share,
        baseline=gap.others_rate,
        baseline_name=f"for the other {texts_of(gap.label)}" + (" of the same classes" if gap.label is None else ""),
        importance=max(0, share.low - gap.others_rate),
        examples=examples,
        texts=own["text"].tolist(),
        classes=own["label"].tolist(),
        counts_others=True,
        remark=f"Errors are also more common for {', '.join(listed)}{more}." if others else "",
    )
