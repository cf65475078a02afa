"""What it takes to open the results of earlier releases. Each function supplies something that they lack.

A stored result is never rewritten, so these run each time that it is read.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.evaluator.catalogue import catalogues
from benchmark.evaluator.kind import DEFAULT_KIND
from benchmark.evaluator.metric import Definition, Metric
from benchmark.progress import as_sentence
from benchmark.storage.files import read_json

if TYPE_CHECKING:
    import numpy as np

UNSEEDED = {
    "attribution.attention": ("MeanAttention", "Rollout"),
    "attribution.decompx": ("DecompX",),
    "attribution.from_file": ("FromFile",),
    "attribution.gradients": ("Saliency", "InputXGradient", "IntegratedGradients", "SequentialIG"),
    "attribution.perturbing": ("Occlusion",),
    "attribution.position": ("FirstToken", "LastToken"),
    "attribution.relevance": ("CpLrp", "AttnLrp", "Gim"),
    "causal.abcd": ("Abcd",),
    "causal.controls": ("ExhaustiveSearch",),
    "causal.greedy": ("GreedySet",),
    "concepts.linear": ("PCA",),
    "forecast.head_forecast": ("HeadForecast",),
}
"""The released classes that drew nothing at random, by their module in `benchmark.methods`. New ones need no entry."""


def recover_warnings(provenance: Mapping[str, Any], details_file: Path) -> list[str]:
    """Return the warnings of a record with no `warnings` key, as far as its model check and its details kept them."""
    check = provenance.get("check", {})
    warnings = list(check.get("notes", ()))
    warnings += [f"{name} is off, as {why}." for name, why in check.get("switched_off", {}).items()]
    with suppress(OSError, ValueError):
        if re.search(rb'"notices": \[\s*"', details_file.read_bytes()):  # far faster than parsing every file
            warnings += read_json(details_file).get("notices", ())
    return list(dict.fromkeys(map(as_sentence, warnings)))


def without_control_warnings(warnings: list[str]) -> list[str]:
    """Return stored warnings without those that a control beats the method. That is for a table's verdict to say."""
    return [line for line in warnings if not re.fullmatch(r"The control .+ beats this method on .+\.", line)]


def infer_family(kind: str) -> str:
    """Return the registered kind that scored a record with no `provenance.family`.

    `kind` is what the method called its explanation. Only a concept method may choose a name that is not registered.
    """
    return kind if kind in catalogues() else DEFAULT_KIND


def infer_subject_files(folder: Path) -> list[Path]:
    """Return the files of the explained model, for a record that does not list them: all that are in its `folder`."""
    return [file for file in folder.rglob("*") if file.is_file()]


def recompute_intervals(
    metrics: Mapping[str, Metric],
    resamples: Mapping[str, "np.ndarray"],
    define: Callable[[str], Definition],
    prefix: str = "",
) -> dict[str, Metric]:
    """Return the metrics with their resamples attached, and their intervals by this release's procedure.

    Args:
        metrics: As they were stored, by key.
        resamples: The columns of the cell's `resamples.parquet`.
        define: Returns the definition of a metric's key.
        prefix: What precedes the keys in `resamples`: `<control>/` for a control's metrics.
    """
    from benchmark.evaluator.bootstrap import with_interval  # imports numpy, which opening a record does not need

    return {
        name: with_interval(replace(metric, resamples=resamples.get(prefix + name)), define(name))
        for name, metric in metrics.items()
    }


def infer_uses_seed(method: dict[str, Any]) -> bool:
    """Return whether a record with no `provenance.uses_seed` may depend on its seed, given its method's config."""
    module, _, name = str(method.get("_target_")).rpartition(".")
    if name not in UNSEEDED.get(module.removeprefix("benchmark.methods."), ()):
        return True
    # A search for token sets may number its nodes at random, or follow the ranking of a seeded method.
    return method.get("numbering") == "random" or bool(method.get("ranking"))
