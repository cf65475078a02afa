"""The types of the settings of token sets and of recommendation."""

from dataclasses import dataclass
from typing import Any

from omegaconf import MISSING

from benchmark.conf.schema import AnyMethod, Choice
from benchmark.tasks.recommendation.data import MovieLensSettings
from benchmark.tasks.recommendation.settings import RecommenderSettings


@dataclass
class RecommenderModel(RecommenderSettings, Choice):
    task: str = "recommendation"
    _target_: str = "benchmark.tasks.recommendation.task.RecommendationTask"
    default_scale: str = "small"


@dataclass
class MovieLensDataset(MovieLensSettings, Choice):
    task: str = "recommendation"
    _target_: str = "benchmark.tasks.recommendation.data.MovieLens"


@dataclass
class SetMethod(AnyMethod):
    removal: str = MISSING
    max_queries: int | None = MISSING
    max_set_size: int | None = MISSING
    max_seconds: float | None = MISSING
    layer: int | None = MISSING
    head: Any = MISSING
    ranking: str | None = MISSING


@dataclass
class GreedySet(SetMethod):
    procedure: str = MISSING


@dataclass
class Cleann(SetMethod):
    max_nodes: int = MISSING
    max_sets: int | None = MISSING
    returns: str = MISSING


@dataclass
class Abcd(Cleann):
    alpha: float = MISSING
    n_eff: int | None = MISSING
    schedule: str = MISSING
    ordered: bool | None = MISSING
    selection_rules: bool = MISSING
    one_sided: bool = MISSING
    noise: str = MISSING
    numbering: str = MISSING
    max_order: int | None = MISSING
    max_range: int | None = MISSING
    max_graph_seconds: float | None = MISSING


NODES: dict[str, dict[str, type]] = {
    "model": {"recommender": RecommenderModel},
    "dataset": {"movielens": MovieLensDataset},
    "method": {"greedy_set": GreedySet, "cleann": Cleann, "abcd": Abcd},
}
