"""The metrics of a student's translations."""

import math
from functools import partial

from benchmark.core.metrics.base import Definition

_score = partial(Definition, better="higher", bounds=(0, 100))
_gain = partial(Definition, better="higher", bounds=(-100, 100))

PLAIN = "none"  # the student that gains are measured from
CONTROLS = (PLAIN, "length_only", "random", "diagonal", "shuffled")
ALIGNMENT = {
    "aer": Definition(
        "AER",
        "lower",
        "Alignment error rate of the maps against human word alignments of English and French.",
        ours=True,
    )
}
DEFINITIONS = {
    "teacher_bleu": _score("Teacher's BLEU", meaning="Of the teacher's greedy translations.", of_subject=True),
    "teacher_chrf": _score("Teacher's chrF", meaning="Of the teacher's greedy translations.", of_subject=True),
    "bleu": _score("BLEU", meaning="Corpus BLEU of the student, under the protocol named above.", headline=True),
    "chrf": _score("chrF", meaning="Corpus chrF of the student, under that protocol.", headline=True),
    "bleu_gain": _gain("BLEU gain", meaning="BLEU above that of the same student with no maps.", headline=True),
    "chrf_gain": _gain("chrF gain", meaning="chrF above that of the same student with no maps."),
    "bleu_over_control": _gain("BLEU over control", meaning="BLEU above that of the best control.", ours=True),
    # Not ranked, so that they never order a table of leak-free results.
    "bleu_oracle": _score(
        "BLEU (oracle)",
        ranked=False,
        meaning="With test maps of the references themselves, as published. It has seen the answer.",
    ),
    "chrf_oracle": _score("chrF (oracle)", ranked=False, meaning="The same for chrF."),
    "bleu_gain_oracle": _gain(
        "BLEU gain (oracle)",
        ranked=False,
        meaning="The oracle's BLEU above that of the student with no maps.",
        headline=True,
    ),
    "leak_gap": Definition(
        "Leak gap",
        "neither",
        "The oracle's BLEU above the leak-free BLEU of the same student: what sight of the reference is worth.",
        ours=True,
        headline=True,
        ranked=False,
        bounds=(-100, 100),
    ),
    "length_ratio": Definition(
        "Length ratio",
        "neither",
        "The hypotheses' words for each of the references'.",
        ranked=False,
        bounds=(0, math.inf),
    ),
    **ALIGNMENT,
}
