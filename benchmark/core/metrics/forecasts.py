"""The metrics of forecasts. Deep models have two layers or more. All but `converged` leave out unconverged models."""

from functools import partial

from benchmark.core.metrics.base import SIGNED, Definition

_fact = partial(Definition, better="neither", of_subject=True)
_of_threshold = partial(Definition, better="higher", ours=True, ranked=False)

# A short label, and what is predicted.
TARGETS = {
    "acc": ("OOD ≥ 0.5", "an OOD accuracy of 0.5 or more"),
    "rule": ("not first symbol", "an OOD accuracy of 0.5 or more by another rule than FIRST-SYMBOL"),
    "nested": ("NESTED", "the rule NESTED"),
    "nested_deep": ("NESTED, deep", "the rule NESTED, among the models of two layers or more"),
}
SCHEMES = {
    "random": ("random", "for the held-out models of 50 random splits"),
    "cell": ("new cell", "within each held-out pair of depth and weight decay"),
}
THRESHOLD_TARGETS = ("acc", "nested")
HEAD_TYPES = {
    "sign_matching": "sign-matching",
    "detector": "negative-depth detector",
    "both": "both",
    "neither": "neither",
}

POPULATION = {
    "converged": _fact("Converged", meaning="Models with an ID accuracy of 0.99 or more. The rest are set aside."),
    "nested_share": _fact("Deep models that are NESTED", meaning="Their OOD accuracy is 0.8 or more."),
    "hierarchical_share": _fact("Deep models with an ID hierarchical head", meaning="By the published test."),
    **{
        f"ablation_{kind}": _fact(
            f"Ablation effect, {HEAD_TYPES[kind]}",
            meaning="The change in OOD accuracy when all attention is made uniform, in deep models of this OOD type.",
            bounds=SIGNED,
        )
        for kind in ("sign_matching", "detector", "neither")
    },
    "ablation_agreement": _fact(
        "Uniform against mean ablation",
        meaning="Spearman's correlation of their effects on deep models.",
        bounds=SIGNED,
    ),
}
HELD_OUT = {
    f"auroc_{target}_{scheme}": Definition(
        f"AUROC {label}, {held}",
        "higher",
        f"Predicting {what}, {how}. Chance is 0.5.",
        ours=target != "acc",
        headline=target != "rule" and (target, scheme) != ("nested_deep", "cell"),
    )
    for target, (label, what) in TARGETS.items()
    for scheme, (held, how) in SCHEMES.items()
}
OF_SCORES = {
    **{
        f"{name}_{target}": _of_threshold(f"{name.title()}, {TARGETS[target][0]}", meaning=text % TARGETS[target][1])
        for target in THRESHOLD_TARGETS
        for name, text in (
            ("precision", "Of the models whose score reaches the threshold, those with %s."),
            ("recall", "Of the models with %s, those whose score reaches the threshold."),
        )
    },
    "ood_gap": _of_threshold(
        "OOD gap",
        meaning="OOD accuracy of the models that reach the threshold, less the rest.",
        ours=False,
        bounds=SIGNED,
    ),
    "ood_gap_deep": _of_threshold("OOD gap, deep", meaning="The same among deep models.", bounds=SIGNED),
    "correlation_deep": _of_threshold(
        "Correlation, deep", meaning="Spearman's, of score and OOD accuracy among deep models.", bounds=SIGNED
    ),
}
DEFINITIONS = POPULATION | HELD_OUT | OF_SCORES
