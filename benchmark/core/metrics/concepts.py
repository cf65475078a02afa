"""The metrics of concepts."""

import math

from benchmark.core.metrics.base import SIGNED, Definition

# In the order of every table: the published metrics, then ours.
DEFINITIONS = {
    "accuracy": Definition("Accuracy", "higher", "The classifier against the gold labels.", of_subject=True),
    "tail_agreement": Definition(
        "Tail agreement", "higher", "RAcc with no bottleneck at all.", ours=True, of_subject=True
    ),
    "concept_sim_floor": Definition(
        "ConceptSim floor", "neither", "ConceptSim of all texts.", ours=True, of_subject=True, bounds=SIGNED
    ),
    "concept_sim_class": Definition(
        "ConceptSim of classes", "neither", "ConceptSim of whole classes.", ours=True, of_subject=True, bounds=SIGNED
    ),
    "racc": Definition("RAcc", "higher", "Predictions that the concepts alone reproduce.", headline=True),
    "concept_sim": Definition(
        "ConceptSim", "higher", "Mean cosine of texts that show one concept.", headline=True, bounds=SIGNED
    ),
    "concept_sim_unweighted": Definition(
        "ConceptSim, unweighted", "higher", "The same with equal weight for each concept.", bounds=SIGNED
    ),
    "delta_f_cond": Definition(
        "Δf_cond", "higher", "Predictions flipped by removing an active concept.", headline=True
    ),
    "delta_f_global": Definition("Δf_global", "higher", "The same over all texts."),
    "delta_f_segment": Definition("Δf_segment", "higher", "The same for all of a class's concepts at once."),
    "tvd_cond": Definition("TVD_cond", "higher", "Probability moved by removing an active concept.", headline=True),
    "tvd_global": Definition("TVD_global", "higher", "The same over all texts."),
    "tvd_segment": Definition("TVD_segment", "higher", "The same for all of a class's concepts at once."),
    "delta_acc_cond": Definition("ΔAcc_cond", "lower", "Accuracy change on removing an active concept.", bounds=SIGNED),
    "delta_acc_global": Definition("ΔAcc_global", "lower", "The same over all texts.", bounds=SIGNED),
    "delta_acc_segment": Definition(
        "ΔAcc_segment", "lower", "The same for all of a class's concepts at once.", bounds=SIGNED
    ),
    **{
        f"sentence_sim_{k}": Definition(
            f"SentenceSim({k})",
            "higher",
            f"Mean cosine of texts with {k} in common among their top concepts.",
            headline=k == 1,
            bounds=SIGNED,
        )
        for k in range(1, 5)
    },
    "activation_rate": Definition("Rate", "lower", "Texts on which a concept is active.", headline=True, ranked=False),
    "activation_rate_max": Definition("Rate, largest", "lower", "The same for the most active concept.", ranked=False),
    "alive": Definition(
        "Alive", "higher", "Concepts active on the train split.", headline=True, ranked=False, bounds=(0, math.inf)
    ),
    "coverage": Definition("Coverage", "higher", "Texts that show at least one concept.", ours=True),
    "detail": Definition(
        "Detail", "higher", "Meaning explained within classes.", ours=True, headline=True, bounds=(-math.inf, 1)
    ),
    "erasure": Definition(
        "Erasure",
        "higher",
        "Effect on the real model of erasing a concept's direction, less a random one's. A check, not a ranking.",
        ours=True,
        headline=True,
        ranked=False,
        bounds=SIGNED,
    ),
    "recovery": Definition("Recovery", "higher", "Match with the true sub-topics.", ours=True, headline=True),
    "distraction": Definition(
        "Distraction", "lower", "Concepts that follow an irrelevant attribute.", ours=True, ranked=False
    ),
}
