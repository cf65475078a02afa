"""Results with made-up figures, for any catalogue: reports and W&B runs see only a result's files."""

import numpy as np
import pandas as pd

from benchmark.cost import Cost
from benchmark.evaluator.catalogue import catalogues
from benchmark.evaluator.metric import Definition, Metric
from benchmark.results.record import DETAILS, EXAMPLES, RESAMPLES, Result
from benchmark.storage.files import write_json

POINTS = (0, 100)
# Tests put this in the place of one kind's catalogue.
CATALOGUE = {
    "teacher": Definition("Teacher's score", "higher", "", of_subject=True, bounds=POINTS),
    "score": Definition("Score", "higher", "", headline=True, bounds=POINTS),
    "peeking": Definition("Score, oracle τ@3", "higher", "", headline=True, ours=True, bounds=POINTS),
    "loss": Definition("Loss", "lower", "", headline=True, bounds=POINTS),
    "minor": Definition("Minor", "neither", "", bounds=POINTS),
}
SETTING = "200 sentences, maps withheld at test time"
# Markup of every form that a report writes.
HOSTILE = "=1+1 <img src=x.png><script>document.title='changed'</script> \\input{x} $^_%&#~ [a](b) |\r@é中😀"


def figures(kind, level, generator, resamples):
    """Return each metric of the catalogue near `level`, with a standard error of a hundredth of that."""
    metrics = {}
    for name, definition in catalogues()[kind].items():
        value = 0.5 if definition.of_subject else level * generator.normal(1, 0.002)
        draws = value * (1 + 0.01 * generator.standard_normal(resamples, dtype=np.float32))
        metrics[name] = Metric(value, 0.98 * value, 1.02 * value, 200, definition.better, resamples=draws)
    return metrics


def store(
    folder,
    kind,
    level,
    variant="",
    seed=0,
    *,
    controls=(),
    resamples=50,
    seconds=1.0,
    facts=None,
    examples=None,
    **names,
):
    """Write a finished cell. Its controls score half as much as 10 does."""
    names = {"method": "distill", "model": "teacher", "dataset": "pairs", "comparable": "same"} | names
    generator = np.random.default_rng([seed, round(1000 * level)])
    metrics = figures(kind, level, generator, resamples)
    scored = {name: figures(kind, 5, np.random.default_rng(seed), resamples) for name in controls}
    provenance = {"subject": "weights", "method_recipe": "recipe", "finished": "1", "setting": SETTING} | (facts or {})
    cost = {"subject": Cost(1000), "fit": Cost(seconds), "explain": Cost(seconds), "evaluate": Cost(1000)}
    measured = {"metrics": metrics, "controls": scored, "cost": cost, "provenance": provenance}
    path = folder / "cells" / f"{len(list(folder.glob('cells/*'))):04}"
    Result(path, "ok", None, variant=variant, seed=seed, kind=kind, scale="small", **names, **measured).write(path)
    owners = {"": metrics} | {f"{name}/": own for name, own in scored.items()}
    draws = {prefix + name: metric.resamples for prefix, own in owners.items() for name, metric in own.items()}
    pd.DataFrame(draws, dtype="float32").to_parquet(path / RESAMPLES, compression="zstd")
    pd.DataFrame({"source": ["ein Hund", None], "tokens": [[1], [2, 3]]} if examples is None else examples).to_parquet(
        path / EXAMPLES
    )
    history = [{"step": step, "loss": 1 / step} for step in (1, 2)]
    write_json(path / DETAILS, {"history": {"subject": history, "fit": history}})
    return Result.load(path)
