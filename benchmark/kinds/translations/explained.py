"""`ExplainedTranslations`, which a metric of translations is given, and BLEU and chrF under the bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import regex
from sacrebleu.metrics import BLEU, CHRF

from benchmark.evaluator.bootstrap import DRAWS_AT_ONCE, Draws, ratio, weight_blocks
from benchmark.evaluator.explained import Explained
from benchmark.evaluator.metric import NotMeasuredError
from benchmark.kinds.translations.explanation import Translations
from benchmark.kinds.translations.maps import AlignmentCheck, map_samples
from benchmark.progress import warn
from benchmark.tasks.translation.settings import GOLD, PLAIN, TEACHER

ORACLE_WARNING = (
    "Oracle protocol: the student's test maps were computed from the sentences that it is scored against. Its figures "
    "tell how much a map reveals of a known output, and are no gain that a translation system could have."
)
ORIGINS = {GOLD: "the reference", TEACHER: "the teacher's translation"}
# Line_Break=SA covers Thai, Lao, Khmer, Burmese and the Tai scripts.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}\p{Tibetan}\p{Yi}\p{Javanese}\p{Balinese}"


def bleu_tokenizer(references: Sequence[str]) -> str:
    """Return the name of the sacreBLEU tokenizer for the script that the references are written in.

    That is `13a` where spaces part the words, `zh` for Chinese, and `char` for the other scripts without spaces.
    Japanese is among those, since `ja-mecab` needs MeCab and its dictionary.
    """
    text = " ".join(references)
    han, unspaced, words = (
        len(regex.findall(pattern, text)) for pattern in (r"\p{Han}", f"[{UNSPACED}]", rf"[^\W\d{UNSPACED}]+")
    )
    if 4 * unspaced <= words:  # a few names or quotations
        return "13a"
    return "zh" if han >= 0.9 * unspaced else "char"


def corpus_draws(
    hypotheses: Sequence[str], references: Sequence[str], resamples: int, tokenizer: str
) -> tuple[dict[str, Draws], dict[str, str]]:
    """Return BLEU, chrF and the length ratio on the sample and on each resample, and sacreBLEU's signatures.

    Each sentence's statistics are counted once, and summed for each draw. `tokenizer` names sacreBLEU's.
    """
    draws, signatures = {}, {}
    for name, metric in (("bleu", BLEU(force=True, tokenize=tokenizer)), ("chrf", CHRF())):
        # sacreBLEU's own significance tests use these two methods. It has no public form of them.
        by_sentence = np.array(metric._extract_corpus_statistics(hypotheses, [references]))
        blocks = weight_blocks(len(references), resamples, DRAWS_AT_ONCE)
        totals = np.concatenate([weights @ by_sentence for weights in blocks])
        draws[name] = np.array([metric._compute_score_from_stats(total).score for total in totals.astype(int).tolist()])
        signatures[name] = str(metric.get_signature())
        if name == "bleu":
            draws["length_ratio"] = ratio(totals[:, 0], totals[:, 1])
    return draws, signatures


@dataclass(eq=False, repr=False)
class ExplainedTranslations(Explained):
    """What a metric of translations is given: a student's translations under one protocol or both.

    Under `leak_free` the student's test maps owe nothing to the references. Under `oracle` they are computed from them.
    """

    explanation: Translations
    alignment: AlignmentCheck = field(kw_only=True)

    explanation_type = Translations

    @cached_property
    def hypotheses(self) -> dict[str, list[str]]:
        """The student's translations as text, by protocol."""
        outputs = {"leak_free": self.explanation.leak_free, "oracle": self.explanation.oracle}
        return {name: self.subject.codec.decode(ids) for name, ids in outputs.items() if ids is not None}

    @cached_property
    def references(self) -> list[str]:
        """What they are scored against: the corpus's references, or the teacher's translations."""
        is_gold = self.explainer.guidance.reference == GOLD
        return list(self.subject.examples["reference"]) if is_gold else self.subject.teacher_texts or []

    @cached_property
    def draws(self) -> dict[str, dict[str, Draws]]:
        """The draws of `bleu`, `chrf` and `length_ratio`, by protocol."""
        draws = {}
        for name, texts in self.hypotheses.items():
            draws[name], self._signatures = self._corpus_draws(texts, self.references)
        return draws

    @property
    def reported(self) -> dict[str, Draws]:
        """The draws under the protocol that the method's settings name."""
        return self.draws[self._protocol]

    @property
    def of_oracle(self) -> dict[str, Draws]:
        """The draws under the oracle protocol."""
        if "oracle" not in self.draws:
            raise NotMeasuredError("this protocol takes no maps of a translation in the test")
        return self.draws["oracle"]

    @cached_property
    def of_teacher(self) -> dict[str, Draws]:
        """The draws of the teacher's own translations."""
        texts = self.subject.teacher_texts
        if not texts:
            raise NotMeasuredError("this teacher does not translate")
        return self._corpus_draws(texts, list(self.subject.examples["reference"]))[0]

    def summarise(self) -> None:
        """Record the translations, the name of the maps, and what students must share to be compared."""
        self.scores.protocol = dict(self.explainer.conditions)
        self.scores.per_example["hypothesis"] = np.array(self.hypotheses[self._protocol])
        self.scores.details["maps"] = self.explainer.guidance.maps

    def describe(self) -> None:
        """Record the translations under the other protocol and by the teacher, and a few sample maps."""
        subject, guidance = self.subject, self.explainer.guidance
        shown = {name: texts for name, texts in self.hypotheses.items() if guidance.is_oracle or name == "oracle"}
        self.scores.explanation = {f"hypothesis_{name}": texts for name, texts in shown.items()}
        if subject.teacher_texts:
            self.scores.explanation["teacher_translation"] = subject.teacher_texts
        if guidance.is_oracle:
            warn(ORACLE_WARNING)
        panels = {}
        for target in subject.test_targets(guidance):
            pairs = subject.pairs("test", target)
            label = "Oracle" if target == guidance.reference else "Leak-free"
            panels[f"{label}: from {ORIGINS[target]}"] = pairs, subject.maps(pairs, guidance)
        if not panels:  # no test maps; these show what the student was trained with
            pairs = subject.pairs("train", guidance.train_target)
            panels = {"A training pair": (pairs, subject.maps(pairs, guidance))}
        self.scores.details |= {
            "signatures": self._signatures,
            "samples": map_samples(subject.codec, panels) if guidance.maps != PLAIN else [],
        }

    def _corpus_draws(self, texts: list[str], references: list[str]) -> tuple[dict[str, Draws], dict[str, str]]:
        """Call `corpus_draws` with the tokenizer for the corpus's references, the same under every protocol."""
        tokenizer = bleu_tokenizer(list(self.subject.examples["reference"]))
        return corpus_draws(texts, references, self.settings.resamples, tokenizer)

    @property
    def _protocol(self) -> str:
        return "oracle" if self.explainer.guidance.is_oracle else "leak_free"
