"""A confirmed finding about a model, and the exact tests that confirm one."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from scipy.stats import beta, hypergeom

from benchmark.evaluator.inference import ALPHA
from benchmark.models.terms import Span

EXAMPLES = 3  # of a finding
FIRST_OF_TOPIC = 3


class Share(NamedTuple):
    """So many of so many texts, with Clopper and Pearson's exact interval."""

    hits: int
    texts: int
    low: float
    high: float

    @staticmethod
    def of(hits: int, texts: int, candidates: int = 1) -> "Share":
        """Return the share with an interval that holds at 95% for all of so many `candidates` at once."""
        tail = ALPHA / 2 / candidates
        low = beta.ppf(tail, hits, texts - hits + 1) if hits else 0
        high = beta.isf(tail, hits + 1, texts - hits) if hits < texts else 1
        return Share(int(hits), int(texts), float(low), float(high))

    @property
    def value(self) -> float:
        return self.hits / self.texts if self.texts else float("nan")


def is_higher(share: Share, other: Share, candidates: int = 1) -> bool:
    """Return whether Fisher's one-sided test, with Bonferroni's correction, finds `share` above `other`."""
    p_value = hypergeom.sf(share.hits - 1, share.texts + other.texts, share.hits + other.hits, share.texts)
    return bool(p_value * candidates < ALPHA)


@dataclass
class Example:
    """A real text, perhaps edited, and what the model made of it."""

    text: str
    caption: str
    """Such as "neither → hate"."""
    marked: list[Span] = field(default_factory=list)
    """The characters that the finding is about."""
    is_struck: bool = False
    """Whether the model read the text without them."""


@dataclass
class Finding:
    """A share of some texts on which the model does something, beside the share that would be unremarkable."""

    topic: str
    """`cues`, `slices` or `groups`."""
    sentence: str
    effect: Share
    baseline: float
    baseline_name: str
    """Completes "Against 3% …", as "for unrelated words" does."""
    importance: float
    """Orders the findings: the part of the effect that nothing explains, from 0 to 1."""
    examples: list[Example]
    texts: list[str]
    """Those that the model was run on, to repeat the finding."""
    classes: list[int]
    """One for each text. The effect counts the texts that get theirs, or with `counts_others` those that do not."""
    counts_others: bool = False
    remark: str = ""
    """A further sentence."""


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """Return the most important findings first, but no topic's fourth before another's third."""
    ranked = sorted(findings, key=lambda finding: -finding.importance)
    earlier = [sum(other.topic == finding.topic for other in ranked[:at]) for at, finding in enumerate(ranked)]
    return [ranked[at] for at in sorted(range(len(ranked)), key=lambda at: earlier[at] >= FIRST_OF_TOPIC)]


def quoted(*words: str) -> str:
    """Return words for a sentence, each in quotation marks."""
    return ", ".join(f"“{word}”" for word in words)
