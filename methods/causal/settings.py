"""The settings of the searches for token sets. For a limit, None means that there is none."""

from typing import Any

from benchmark.errors import require, require_choice, require_non_negative, require_positive
from benchmark.methods.settings import MethodSettings, method_settings

SCHEDULES = ("sequential", "frozen")


@method_settings("token_sets")
class SetSettings(MethodSettings):
    """The settings that every search for token sets has."""

    removal: str = "auto"
    """`pad` or `mask` keeps the position, and `delete` closes the gap. `auto` pads for an encoder, and else deletes."""
    max_queries: int | None = 1000
    """Sets tried for one input."""
    max_set_size: int | None = None
    """The most tokens in a set. None sets no limit, as for all budgets."""
    max_seconds: float | None = None
    """The time for one input. A search that it stops may not repeat."""
    layer: int | None = None
    """The layer whose attention is read, counted from 1. None: the last."""
    head: Any = "mean"
    """`mean`, a head's index from 0, or `all`, which learns a graph for each head."""
    ranking: str | None = None
    """The name of the attribution method that ranks the tokens. None: attention does."""

    def check(self) -> None:
        require_choice("method.removal", self.removal, ("auto", "pad", "mask", "delete"))
        require_positive("method", max_queries=self.max_queries, max_set_size=self.max_set_size)
        require_positive("method", max_seconds=self.max_seconds, layer=self.layer)
        require(
            self.head in ("mean", "all") or (type(self.head) is int and self.head >= 0),
            f"method.head must be mean, all, or a head's index from 0, not {self.head}.",
        )


@method_settings("greedy_set")
class GreedySetSettings(SetSettings):
    """The settings of `GreedySet`."""

    procedure: str = "pure"
    """`pure` removes tokens in rank order until the prediction flips. `smart` puts back those that do not help."""

    def check(self) -> None:
        super().check()
        require_choice("method.procedure", self.procedure, ("pure", "smart"))


@method_settings("cleann")
class CleannSettings(SetSettings):
    """The settings of CLEANN's search, on any graph."""

    max_set_size: int | None = 8
    """The most tokens in a set."""
    max_nodes: int = 128
    """The most nodes. Beyond it, the graph keeps the tokens that the target attends to most."""
    max_sets: int | None = 100_000
    """The most sets that ICD and CLEANN each list. The search goes on with what they have."""
    returns: str = "first"
    """`first`, or `all_minimal` for every flipping set of the smallest size."""

    def check(self) -> None:
        super().check()
        require_positive("method", max_nodes=self.max_nodes, max_sets=self.max_sets)
        require_choice("method.returns", self.returns, ("first", "all_minimal"))


@method_settings("abcd")
class AbcdSettings(CleannSettings):
    """The settings of `Abcd`, which learns the graph that CLEANN searches."""

    alpha: float = 0.01
    """The level of the tests of independence. Nothing is sampled, so with `n_eff` it only sets a threshold."""
    n_eff: int | None = None
    """The sample size that those tests assume. None: the model's hidden size."""
    schedule: str = "sequential"
    """`sequential` deletes an edge at the first independence. `frozen` tests all sets of the graph as an order began.
    """
    ordered: bool | None = None
    """Whether every edge has an arrowhead at its later token. None: true for a decoder."""
    selection_rules: bool = True
    """Orient with R5 to R7 too."""
    one_sided: bool = False
    """Count a negative correlation as none."""
    noise: str = "independent"
    """`independent`, or `values`, which takes the noises' covariance from the head's values."""
    numbering: str = "position"
    """The order of the nodes: by `position`, or `random`."""
    max_order: int | None = 8
    """The largest set that a test conditions on."""
    max_range: int | None = None
    """Leave out tokens that lie more edges from the target."""
    max_graph_seconds: float | None = None
    """The time for one graph, after which the search goes on with it as it is."""

    def check(self) -> None:
        super().check()
        require(0 < self.alpha < 1, f"method.alpha must lie between 0 and 1, not {self.alpha}.")
        require(self.n_eff is None or self.n_eff >= 4, f"method.n_eff must be at least 4, not {self.n_eff}.")
        require_choice("method.schedule", self.schedule, SCHEDULES)
        require_choice("method.noise", self.noise, ("independent", "values"))
        require_choice("method.numbering", self.numbering, ("position", "random"))
        require_non_negative("method", max_order=self.max_order or 0)
        require_positive("method", max_range=self.max_range, max_graph_seconds=self.max_graph_seconds)
