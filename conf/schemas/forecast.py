"""The types of the settings of forecasts and of the parentheses task."""

from dataclasses import dataclass
from typing import Any

from omegaconf import MISSING, OmegaConf

from benchmark.conf.schema import AnyMethod, Choice
from benchmark.core.choices import source_digest
from benchmark.tasks.parentheses.data import ParenthesesSettings
from benchmark.tasks.parentheses.settings import PopulationSettings


@dataclass
class PopulationModel(PopulationSettings, Choice):
    task: str = "parentheses"
    _target_: str = "benchmark.tasks.parentheses.task.PopulationTask"
    default_scale: str = "small"


@dataclass
class ParenthesesDataset(ParenthesesSettings, Choice):
    task: str = "parentheses"
    _target_: str = "benchmark.tasks.parentheses.data.Parentheses"


@dataclass
class HeadForecast(AnyMethod):
    version: Any = MISSING
    scorer: str = MISSING
    threshold: float = MISSING


@dataclass
class AttentionStatistics(AnyMethod):
    trees: int = MISSING


def with_source(version: int, function: str) -> int | str:
    """`${with_source:1,module.function}` adds the digest of the module, so that an edit does not find old results."""
    return f"{version}+{source}" if (source := source_digest(function)) else version


OmegaConf.register_new_resolver("with_source", with_source, replace=True)

NODES: dict[str, dict[str, type]] = {
    "model": {"population": PopulationModel},
    "dataset": {"parentheses": ParenthesesDataset},
    "method": {"forecast": AnyMethod, "head_forecast": HeadForecast, "attention_statistics": AttentionStatistics},
}
