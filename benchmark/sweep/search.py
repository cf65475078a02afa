"""Searches: sweeps whose sweeper draws the cells, as Optuna's does. One with an objective scores on validation rows."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from omegaconf import DictConfig

from benchmark.config.arguments import Command, as_typed, configures_hydra, key_of, parse
from benchmark.config.checks import available_metrics, objectives
from benchmark.config.composer import Composer
from benchmark.errors import UserError, require, require_choice, require_positive
from benchmark.evaluator.metric import Definition
from benchmark.runner import Cell

EVALUATE_ON = "dataset.evaluate_on"
DIRECTIONS = {"higher": "maximize", "lower": "minimize"}


@dataclass(frozen=True)
class Search:
    """A search whose settings have been checked."""

    overrides: list[str]
    """The command's, and those that a search takes by default."""
    samples: list[list[str]]
    """The overrides of a few cells from the search space: its first, then each axis varied alone."""
    trials: int
    """The number of trials, or 0 if the sweeper does not say."""
    objectives: dict[str, Definition]
    directions: list[str]
    """`maximize` or `minimize`, for each objective."""

    def refuse_test_rows(self, cell: Cell) -> None:
        """Refuse a trial that would choose settings by its test rows."""
        if not self.objectives:
            return
        dataset = cell.config["dataset"]
        require(
            "evaluate_on" in dataset,
            f"A search must not see test rows, and {dataset['name']} has no validation rows. Choose the settings with "
            "a grid on other data, such as that of another dataset.seed.",
        )
        require(
            dataset["evaluate_on"] != "test",
            f"A search must not see test rows. Leave out {EVALUATE_ON}=test, and it scores on validation rows; at its "
            "end it gives the command for the test rows.",
        )


def find_search(composer: Composer, command: Command) -> Search | None:
    """Check and return the search that a command asks for, or None if it asks for a single cell or a grid."""
    if not composer.is_multirun(command):
        return None
    overrides = composer.sweep_overrides(command)
    samples = composer.samples(overrides)
    sweeper = composer.hydra_settings(command).sweeper
    if sweeper._target_.endswith(".BasicSweeper"):
        return None
    config = _compose_samples(composer, samples, overrides)
    wanted = objectives(config)
    if wanted:
        _require_equal_terms(samples)
    directions = _directions(wanted, sweeper.get("direction"))
    defaults: dict[str, Any] = {}
    if wanted and config["dataset"].get("evaluate_on") == "test":
        defaults[EVALUATE_ON] = "validation"
    if sweeper._target_.endswith(".OptunaSweeper"):
        _check_for_optuna(sweeper, config, is_varied=len(samples) > 1)
        defaults |= _optuna_defaults(sweeper, config["seed"])
        overrides = [*overrides, f"hydra.sweeper.direction=[{','.join(directions)}]"]
    given = set(map(key_of, overrides))
    overrides = [*overrides, *(f"{key}={value}" for key, value in defaults.items() if key not in given)]
    return Search(overrides, composer.samples(overrides), sweeper.get("n_trials", 0), wanted, directions)


def pareto_front(scores: dict[int, list[float]]) -> list[int]:
    """Return the trials that no other beats, which takes being as good in every objective. Of equals, the first wins.

    `scores` has each trial's objectives by its number, signed so that higher is better.
    """

    def beats(other: int, trial: int) -> bool:
        is_as_good = all(theirs >= ours for theirs, ours in zip(scores[other], scores[trial], strict=True))
        return is_as_good and (scores[other] != scores[trial] or other < trial)

    return [trial for trial in scores if not any(beats(other, trial) for other in scores)]


def command_for_test_rows(composer: Composer, command: Command, trial: Sequence[str]) -> str:
    """Return the shell command that runs the overrides of a `trial` on the test rows, with the search's launcher."""
    kept = [line for line in trial if key_of(line) not in (EVALUATE_ON, "objective")]
    kept += [line for line in command.overrides if configures_hydra(line) and key_of(line) != "hydra.mode"]
    kept = [line for line in kept if not key_of(line).startswith(("hydra.sweeper", "hydra/sweeper"))]
    if composer.hydra_settings(parse(kept)).mode:  # a config of the user's asks for the search
        kept.append("hydra.mode=RUN")
    flags = [f"--config-dir={folder}" for folder in command.config_dirs] + command.config_name_flag
    return shlex.join(["python", "-m", "benchmark", *flags, *map(as_typed, kept), f"{EVALUATE_ON}=test"])


def _compose_samples(composer: Composer, samples: list[list[str]], overrides: list[str]) -> dict[str, Any]:
    """Compose all samples, which shows any unknown key or wrong type, and return the settings of the first."""
    try:
        for sample in samples:
            composer.compose(sample)
    except UserError as error:
        intervals = (f"{key_of(line)}=" for line in overrides if "interval(" in line)
        if "converted to Integer" in str(error) and any(key in str(error) for key in intervals):
            raise UserError(f"{error}. For whole numbers, write int(interval(low,high)).") from None
        raise
    config = composer.compose(samples[0])
    return composer.resolve(config, config.hydra).settings


def _require_equal_terms(samples: list[list[str]]) -> None:
    """Refuse a search that varies a seed, the data or the scoring."""
    varied = {key_of(line) for sample in samples for line in sample if line not in samples[0]}
    for key in sorted(varied - {EVALUATE_ON}):  # `Search.refuse_test_rows` has a better message for that one
        require(
            key.rpartition(".")[2] != "seed" and key.partition(".")[0] not in ("dataset", "evaluator"),
            f"A search cannot vary {key}: a trial would win by a lucky draw or an easier test, not by a better method. "
            "Give it one value, and compare its values in a grid.",
        )


def _directions(wanted: dict[str, Definition], given: Any) -> list[str]:
    """Return `maximize` or `minimize` for each objective, as its metric's `better` says.

    `given` is `hydra.sweeper.direction`. It decides for a metric that has no better side, and may contradict no other.
    """
    natural = [DIRECTIONS.get(definition.better) for definition in wanted.values()]
    if given is None or isinstance(given, Enum) or not wanted:  # the plug-in's default is an enum
        chosen = natural
    else:
        chosen = [given] if isinstance(given, str) else list(given)
    require(len(chosen) == len(wanted), f"Give one hydra.sweeper.direction for each of {', '.join(wanted)}, or none.")
    for (name, definition), own, direction in zip(wanted.items(), natural, chosen, strict=True):
        require(direction, f"Neither more nor less of {name} is better. Set hydra.sweeper.direction to say which.")
        require_choice("hydra.sweeper.direction", str(direction), DIRECTIONS.values())
        require(
            own in (None, direction),
            f"{name} is better when {definition.better}, so a search cannot {direction} it. Leave out "
            "hydra.sweeper.direction.",
        )
    return [str(direction) for direction in chosen]


def _check_for_optuna(sweeper: DictConfig, config: dict[str, Any], *, is_varied: bool) -> None:
    metrics = available_metrics(config)
    main = [name for name, metric in metrics.items() if metric.headline and metric.better in DIRECTIONS]
    require(config["objective"], f"A search needs a metric to tune for. Add objective=NAME, such as {', '.join(main)}.")
    require(
        is_varied or sweeper.custom_search_space or sweeper.search_space,
        "A search needs a setting to vary, as in 'method.lr=interval(1e-4,1e-2)'.",
    )
    require_positive("hydra.sweeper", n_trials=sweeper.n_trials, n_jobs=sweeper.n_jobs)


def _optuna_defaults(sweeper: DictConfig, seed: int) -> dict[str, Any]:
    """Return settings that go on past failed trials, and draw the same trials again unless a storage has them."""
    defaults: dict[str, Any] = {}
    if not sweeper.max_failure_rate:
        defaults["hydra.sweeper.max_failure_rate"] = 1
    if sweeper.storage is None and "seed" in sweeper.sampler and sweeper.sampler.seed is None:
        defaults["hydra.sweeper.sampler.seed"] = seed
    return defaults
