"""The YAML configs, their typed schema and two resolvers. Importing this registers them with Hydra."""

from typing import Any

from omegaconf import OmegaConf

from benchmark.conf import schema
from benchmark.conf.schemas import attribution, causal, forecast, translation

SCALES = ("smoke", "small", "paper")


def by_scale(smoke: Any, small: Any, paper: Any, *, _root_: Any) -> Any:
    """`${by_scale:20,1000,20000}`"""
    return (smoke, small, paper)[SCALES.index(_root_.scale)]


def pick(key: str, default: Any, exceptions: dict[str, Any]) -> Any:
    """`${pick:${dataset.name},30000,{imdb:10000}}`"""
    return exceptions.get(key, default)


OmegaConf.register_new_resolver("by_scale", by_scale, replace=True)
OmegaConf.register_new_resolver("pick", pick, replace=True)
schema.register(attribution.NODES, causal.NODES, translation.NODES, forecast.NODES)
