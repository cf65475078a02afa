"""Whether a method used its seed, for results from before `provenance["uses_seed"]` recorded that."""

from typing import Any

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


def used_seed(method: dict[str, Any]) -> bool:
    """Return whether an older result may depend on its seed, given the `method` section of its config."""
    module, _, name = str(method.get("_target_")).rpartition(".")
    if name not in UNSEEDED.get(module.removeprefix("benchmark.methods."), ()):
        return True
    # A search for token sets may number its nodes at random, or follow the ranking of a seeded method.
    return method.get("numbering") == "random" or bool(method.get("ranking"))
