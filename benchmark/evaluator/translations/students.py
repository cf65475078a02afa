"""BLEU and chrF of a student, and its gains by the paired bootstrap."""

from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from benchmark.core.metrics.translations import DEFINITIONS, PLAIN
from benchmark.core.paired import difference
from benchmark.core.scores import Scores
from benchmark.core.statistics import DRAWS_AT_ONCE, Draws, estimate, ratio, undefined, weight_blocks
from benchmark.core.translations import Translations
from benchmark.evaluator.translations.samples import map_samples
from benchmark.tasks.translation.settings import GOLD, TEACHER, Guidance
from benchmark.tasks.translation.subject import TranslationSubject

GAINS = {"bleu_gain": "bleu", "chrf_gain": "chrf", "bleu_gain_oracle": "bleu_oracle"}
ORACLE = (
    "Oracle protocol: the student's test maps were computed from the sentences that it is scored against. Its figures "
    "tell how much a map reveals of a known output, and are no gain that a translation system could have."
)
ORIGINS = {GOLD: "the reference", TEACHER: "the teacher's translation"}


def corpus_draws(
    hypotheses: Sequence[str], references: Sequence[str], resamples: int
) -> tuple[dict[str, Draws], dict[str, str]]:
    """Return sacreBLEU's scores on the sample and on each resample, from summed statistics, and its signatures."""
    draws, signatures = {}, {}
    for name, metric in (("bleu", BLEU(force=True)), ("chrf", CHRF())):
        # sacreBLEU's own significance tests use these two methods. It has no public form of them.
        by_sentence = np.array(metric._extract_corpus_statistics(hypotheses, [references]))
        blocks = weight_blocks(len(references), resamples, DRAWS_AT_ONCE)
        totals = np.concatenate([weights @ by_sentence for weights in blocks])
        draws[name] = np.array([metric._compute_score_from_stats(own).score for own in totals.astype(int).tolist()])
        signatures[name] = str(metric.get_signature())
        if name == "bleu":
            draws["length_ratio"] = ratio(totals[:, 0], totals[:, 1])
    return draws, signatures


def score_student(
    subject: TranslationSubject, guidance: Guidance, translations: Translations, resamples: int, *, in_full: bool
) -> Scores:
    gold, teacher_texts = list(subject.examples["reference"]), subject.teacher_texts
    references, n = gold if guidance.reference == GOLD else teacher_texts or [], len(gold)
    outputs = {"leak_free": translations.leak_free, "oracle": translations.oracle}
    texts = {name: subject.codec.decode(ids) for name, ids in outputs.items() if ids is not None}
    scored = {name: corpus_draws(own, references, resamples) for name, own in texts.items()}
    reported = "oracle" if guidance.is_oracle else "leak_free"
    own, signatures = scored[reported]

    metrics = {
        f"teacher_{name}": undefined(f"teacher_{name}", "this teacher does not translate") for name in signatures
    }
    if teacher_texts:
        draws = corpus_draws(teacher_texts, gold, resamples)[0]
        metrics = {f"teacher_{name}": estimate(f"teacher_{name}", draws[name], n) for name in signatures}
    metrics |= {name: estimate(name, own[name], n) for name in ("bleu", "chrf")}
    for name in signatures:
        key = f"{name}_oracle"
        has_oracle = "oracle" in scored
        why = "this protocol takes no maps of a translation in the test"
        metrics[key] = estimate(key, scored["oracle"][0][name], n) if has_oracle else undefined(key, why)
    metrics["leak_gap"] = undefined("leak_gap", "it needs both the oracle's and leak-free maps")
    if len(scored) == 2:
        metrics["leak_gap"] = estimate("leak_gap", scored["oracle"][0]["bleu"] - scored["leak_free"][0]["bleu"], n)
    metrics["length_ratio"] = estimate("length_ratio", own["length_ratio"], n)

    scores = Scores(metrics, {"hypothesis": np.array(texts[reported])}, details={"maps": guidance.maps})
    if in_full:
        others = {f"hypothesis_{name}": own for name, own in texts.items() if guidance.is_oracle or name == "oracle"}
        scores.explanation = others | ({"teacher_translation": teacher_texts} if teacher_texts else {})
        panels = {}
        for target in subject.test_targets(guidance):
            pairs, label = subject.pairs("test", target), "Oracle" if target == guidance.reference else "Leak-free"
            panels[f"{label}: from {ORIGINS[target]}"] = pairs, subject.maps(pairs, guidance)
        if not panels:  # no test maps; these show what the student was trained with
            pairs = subject.pairs("train", guidance.train_target)
            panels = {"A training pair": (pairs, subject.maps(pairs, guidance))}
        scores.details |= {
            "signatures": signatures,
            "notices": [ORACLE] * guidance.is_oracle,
            "samples": map_samples(subject.codec, panels) if guidance.maps != PLAIN else [],
        }
    return scores


def add_gains(scores: Scores, controls: dict[str, Scores]) -> None:
    """Set every arm against the one with no maps, and the method against its best control."""
    arms = [scores, *controls.values()]
    plain = next((arm for arm in reversed(arms) if arm.details["maps"] == PLAIN), None)
    for arm in arms:
        for gain, name in GAINS.items():
            if plain is None:
                arm.metrics[gain] = undefined(gain, f"it needs the control {PLAIN} in method.controls")
            else:
                arm.metrics[gain] = difference(gain, arm.metrics[name], plain.metrics[name])
        arm.metrics["bleu_over_control"] = undefined("bleu_over_control", "it sets a method against its controls")
        arm.metrics = {name: arm.metrics[name] for name in DEFINITIONS}  # in the order in which they are shown
    tests = {PLAIN: scores.metrics["bleu_gain"]}
    if controls:
        best = max(controls, key=lambda name: controls[name].metrics["bleu"].value or 0)
        tests[best] = difference("bleu_over_control", scores.metrics["bleu"], controls[best].metrics["bleu"])
        scores.metrics["bleu_over_control"] = tests[best]
    scores.details["p_values"] = {name: p_value(own.resamples) for name, own in tests.items() if own.value is not None}


def p_value(differences: Draws) -> float:
    """Two-sided, from how many resamples fall on the other side of 0."""
    return min(1.0, 2 * (1 + int(min((differences <= 0).sum(), (differences >= 0).sum()))) / (1 + len(differences)))
