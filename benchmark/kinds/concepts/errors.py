"""Which concepts gather the classifier's errors: found on one half of the test texts, and confirmed on the other."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from scipy.stats import hypergeom

from benchmark.evaluator.inference import ALPHA
from benchmark.kinds.concepts.coherence import Sets
from benchmark.tasks.datasets.corpus import stratified_order

CANDIDATES = 5


def error_concepts(shown: Sets, examples: pd.DataFrame) -> pd.DataFrame:
    """Return the concepts whose texts are wrong more often than the others in the first half, the clearest first.

    All the figures are from the second half. A concept is `confirmed` if Fisher's one-sided test holds there too, with
    Bonferroni's correction over the candidates. `mistake` is the commonest (label, prediction) among its errors.
    """
    labelled = np.flatnonzero(examples["label"].notna())
    wrong = (examples["label"] != examples["prediction"]).to_numpy(dtype=bool)
    order = labelled[stratified_order(wrong[labelled], 0)]
    finding, confirming = order[: len(order) // 2], order[len(order) // 2 :]
    suspicion = enrichment(shown[finding], wrong[finding])
    candidates = [int(at) for at in suspicion.argsort(kind="stable")[:CANDIDATES] if suspicion[at] < ALPHA]
    members, wrong, held_out = shown[confirming][:, candidates], wrong[confirming], examples.iloc[confirming]
    texts, errors = members.sum(axis=0), members[wrong].sum(axis=0)
    p_values = np.minimum(1, enrichment(members, wrong) * len(candidates))
    mistakes = [held_out[column & wrong].value_counts(["label", "prediction"]) for column in members.T]
    columns = {
        "texts": texts,
        "error_rate": errors / np.where(texts, texts, np.nan),
        "error_rate_elsewhere": (wrong.sum() - errors) / np.maximum(1, len(wrong) - texts),
        "share_of_errors": errors / max(1, wrong.sum()),
        "p_value": p_values,
        "confirmed": p_values < ALPHA,
        "mistake": [counts.index[0] if len(counts) else None for counts in mistakes],
    }
    return pd.DataFrame(columns, pd.Index(candidates, name="concept", dtype=int))


def enrichment(sets: Sets, wrong: Bool[np.ndarray, "example"]) -> Float[np.ndarray, "set"]:
    """Return the chance that as many texts, drawn at random, hold at least as many errors as each set."""
    return np.nan_to_num(hypergeom.sf(sets[wrong].sum(axis=0) - 1, len(wrong), wrong.sum(), sets.sum(axis=0)), nan=1)
