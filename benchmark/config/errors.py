"""Mistakes in the settings, explained in the user's terms."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hydra.errors import MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from benchmark.choices import AXES
from benchmark.config.arguments import GROUPS, is_hydras, key_of
from benchmark.errors import UserError, require, require_choice, require_non_negative, require_positive, suggest
from benchmark.report.tracking import MODES
from benchmark.storage.files import flatten


def check_general_settings(config: dict[str, Any]) -> None:
    require(0 <= config["seed"] < 2**32, f"seed must be from 0 to 2^32 - 1, not {config['seed']}.")
    require(re.fullmatch(r"auto|cpu|cuda(:\d+)?", config["device"]), "device must be auto, cpu, cuda or cuda:N.")
    require(config["batch_tokens"] is None or config["batch_tokens"] > 0, "batch_tokens must be above 0, or null.")
    require_choice("wandb.mode", config["wandb"]["mode"], MODES)
    require_non_negative("wandb", examples=config["wandb"]["examples"] or 0)
    require_non_negative("resources", gpus=config["resources"]["gpus"])
    require_positive("resources", **{key: value for key, value in config["resources"].items() if key != "gpus"})
    for group in AXES:
        name = config[group]["name"]
        require(re.fullmatch(r"[^\W_][\w.-]*", name), f"{group}.name names a folder: use letters, digits, _ . and -.")


@contextmanager
def resolving() -> Iterator[None]:
    try:
        yield
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from None


def diagnose(error: Exception, overrides: Sequence[str], compose: Callable[[Sequence[str]], DictConfig]) -> UserError:
    """Explain why Hydra refused `overrides`. Composing their groups alone shows which keys there are."""
    if isinstance(error, YAMLError):
        return UserError(f"A config file is not valid YAML: {error}")
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        if (group, name) == ("hydra/sweeper", "optuna"):
            return UserError('hydra/sweeper=optuna needs an extra. In the clone: pip install ".[optuna]"')
        return UserError(
            f"Unknown {group} '{name}'.{suggest(name, error.options)} Choices: {', '.join(error.options)}."
        )
    groups = [override for override in overrides if key_of(override) in GROUPS]
    if len(groups) < len(overrides):
        config = compose(groups)
        plain: Any = OmegaConf.to_container(config)
        known = [key for key in [*flatten(plain), *GROUPS] if not is_hydras(key)]
        for key in map(key_of, overrides):
            if not is_hydras(key) and not any(f"{name}.".startswith(f"{key}.") for name in known):
                return _unknown_key(key, known, config.hydra.runtime.choices)
    causes = (error, error.__cause__ or error.__context__ or "")
    return UserError(": ".join(line.rstrip(":") for cause in causes for line in str(cause).splitlines()[:1]))


def _unknown_key(key: str, known: list[str], choices: Any) -> UserError:
    section, _, name = key.partition(".")
    if name and section in AXES and not choices[section]:
        return UserError(f"Choose a method before setting {key}, as in +method=classifsae.")
    owner = f" for {choices[section]}" if name and section in AXES else ""
    # A right name at the wrong depth is as likely as a slip of the finger. Neither leads out of the section.
    prefix = f"{section}." if any(setting.startswith(f"{section}.") for setting in known) else ""
    nearby = [setting.removeprefix(prefix) for setting in known if setting.startswith(prefix)]
    same_name = [setting for setting in nearby if setting.rpartition(".")[2] == key.rpartition(".")[2]]
    hint = suggest(same_name[0] if same_name else key.removeprefix(prefix), nearby).replace("'", f"'{prefix}", 1)
    return UserError(f"Unknown setting '{key}'{owner}.{hint} Add --cfg job to see them all.")
