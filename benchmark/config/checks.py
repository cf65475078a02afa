"""Checks a cell's general settings and its `objective`, and explains Hydra's errors in the user's terms."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hydra.errors import MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from benchmark.choices import AXES
from benchmark.config.arguments import GROUPS, configures_hydra, key_of
from benchmark.errors import UserError, require, require_choice, require_non_negative, require_positive, suggest
from benchmark.evaluator.catalogue import catalogues
from benchmark.evaluator.kind import kind_named
from benchmark.evaluator.metric import Definition
from benchmark.report.tracking import MODES
from benchmark.storage.files import flatten
from benchmark.user_code.plugins import import_extension


def check_general_settings(config: dict[str, Any]) -> None:
    """Refuse a bad value of any setting that no method, model or dataset checks itself."""
    require(0 <= config["seed"] < 2**32, f"seed must be from 0 to 2^32 - 1, not {config['seed']}.")
    require(config["fit_seeds"] > 0, "fit_seeds must be at least 1.")
    require(re.fullmatch(r"auto|cpu|cuda(:\d+)?", config["device"]), "device must be auto, cpu, cuda or cuda:N.")
    require(config["batch_tokens"] is None or config["batch_tokens"] > 0, "batch_tokens must be above 0, or null.")
    require_choice("wandb.mode", config["wandb"]["mode"], MODES)
    require_non_negative("wandb", examples=config["wandb"]["examples"] or 0)
    require_non_negative("resources", gpus=config["resources"]["gpus"])
    require_positive("resources", **{key: value for key, value in config["resources"].items() if key != "gpus"})
    for group in AXES:
        name = config[group]["name"]
        require(re.fullmatch(r"[^\W_][\w.-]*", name), f"{group}.name names a folder: use letters, digits, _ . and -.")
    objectives(config)


def objectives(config: dict[str, Any]) -> dict[str, Definition]:
    """Return the definitions of the metrics that a cell's `objective` names, in its order. Refuse an unknown name."""
    objective = config["objective"]
    if objective is None:
        return {}
    names = objective if isinstance(objective, list) else [objective]
    require(
        names and all(isinstance(name, str) and names.count(name) == 1 for name in names),
        f"objective is a metric's name, or a list of different ones; not {objective}.",
    )
    known = available_metrics(config)
    for name in names:
        require_choice("objective", name, known)
    return {name: known[name] for name in names}


def available_metrics(config: dict[str, Any]) -> dict[str, Definition]:
    """Return the metrics of a cell's kind of explanation, including those of `evaluator.imports`."""
    for module in config["evaluator"]["imports"]:
        import_extension(module, "evaluator.imports")
    return catalogues()[kind_named(config["method"]["kind"]).name]


@contextmanager
def explaining_omegaconf_errors() -> Iterator[None]:
    """Turn OmegaConf's errors in the block, such as a broken `${...}`, into a `UserError` that names the key."""
    try:
        yield
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from None


def explain_hydra_error(
    error: Exception, overrides: Sequence[str], compose: Callable[[Sequence[str]], DictConfig]
) -> UserError:
    """Return an error that says why Hydra has refused `overrides`.

    `compose` composes other overrides. It is called with the chosen groups alone, to learn which keys exist.
    """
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
        known = [key for key in [*flatten(plain), *GROUPS] if not configures_hydra(key)]
        for key in map(key_of, overrides):
            if not configures_hydra(key) and not any(f"{name}.".startswith(f"{key}.") for name in known):
                return _unknown_key_error(key, known, config.hydra.runtime.choices)
    causes = (error, error.__cause__ or error.__context__ or "")
    return UserError(": ".join(line.rstrip(":") for cause in causes for line in str(cause).splitlines()[:1]))


def _unknown_key_error(key: str, known: list[str], choices: DictConfig) -> UserError:
    """Name the unknown key, and suggest the nearest one of its section."""
    section, _, name = key.partition(".")
    belongs_to_choice = bool(name) and section in AXES
    if belongs_to_choice and not choices[section]:
        return UserError(f"Choose a method before setting {key}, as in +method=classifsae.")
    owner = f" for {choices[section]}" if belongs_to_choice else ""
    prefix = f"{section}." if any(setting.startswith(f"{section}.") for setting in known) else ""
    nearby = [setting.removeprefix(prefix) for setting in known if setting.startswith(prefix)]
    # The right name at the wrong depth, as in model.lr for model.training.lr, is as likely as a typo.
    same_name = [setting for setting in nearby if setting.rpartition(".")[2] == key.rpartition(".")[2]]
    hint = suggest(same_name[0] if same_name else key.removeprefix(prefix), nearby).replace("'", f"'{prefix}", 1)
    return UserError(f"Unknown setting '{key}'{owner}.{hint} Add --cfg job to see them all.")
