"""The YAML configs, their typed schemas, and the `${name:...}` functions that they call.

Importing this registers them with Hydra.
"""

from typing import Any

from omegaconf import OmegaConf

from benchmark.conf import schema
from benchmark.conf.method_schema import register_methods

SCALES = ("smoke", "small", "paper")


def by_scale(smoke: Any, small: Any, paper: Any, *, _root_: Any) -> Any:
    """Return the value for the cell's `scale`, as in `${by_scale:20,1000,20000}`."""
    return (smoke, small, paper)[SCALES.index(_root_.scale)]


def by_task(usual: Any) -> Any:
    """Return `usual`. A setting written as `${by_task:20}` may later be changed to suit the model or the data."""
    return usual


def pick(key: str, default: Any, exceptions: dict[str, Any]) -> Any:
    """Return the exception for `key`, or else `default`, as in `${pick:${dataset.name},30000,{imdb:10000}}`."""
    return exceptions.get(key, default)


def unless_prompted(tuning: str, *, _root_: Any) -> str:
    """Return `tuning`, or `none` under a prompt, for next tokens and for contexts, as in `${unless_prompted:full}`."""
    keys = ("model.prompt", "dataset.foil", "dataset.context")
    return "none" if any(OmegaConf.select(_root_, key) for key in keys) else tuning


def if_set(key: str, then: Any, otherwise: Any, *, _root_: Any) -> Any:
    """Return `then` if the setting `key` has a value, as in `${if_set:dataset.foil,[a,b],[a]}`."""
    return then if OmegaConf.select(_root_, key) else otherwise


def if_flawed(then: Any, otherwise: Any, *, _root_: Any) -> Any:
    """Return `then` under `dataset.shortcut=flaws`, as in `${if_flawed:cues,concepts}`."""
    return then if OmegaConf.select(_root_, "dataset.shortcut") == "flaws" else otherwise


for resolver in (by_scale, by_task, pick, unless_prompted, if_set, if_flawed):
    OmegaConf.register_new_resolver(resolver.__name__, resolver, replace=True)
schema.register()
register_methods()
