"""A sweep whose sweeper draws the cells, as Optuna's does. One that has an objective scores on validation rows."""

from dataclasses import dataclass
from enum import Enum
from typing import Any, Self

from omegaconf import DictConfig

from benchmark.config.arguments import Command, key_of
from benchmark.config.composer import Composer
from benchmark.config.objective import metrics_of, objectives
from benchmark.errors import UserError, require, require_choice, require_positive
from benchmark.evaluator.metric import Definition
from benchmark.runner import Cell

ROWS = "dataset.evaluate_on"
DIRECTIONS = {"higher": "maximize", "lower": "minimize"}


@dataclass(frozen=True)
class Search:
    overrides: list[str]
    """The command's, and those that the search takes by default."""
    trials: int
    """0 if the sweeper does not say."""
    objectives: dict[str, Definition]
    directions: list[str]

    @classmethod
    def of(cls, composer: Composer, command: Command) -> Self | None:
        """Return the command's search, or None for a single cell or a grid."""
        if not composer.is_multirun(command):
            return None
        overrides = composer.sweep_overrides(command)
        samples = composer.samples(overrides)
        sweeper = composer.hydra_of(command).sweeper
        if sweeper._target_.endswith(".BasicSweeper"):
            return None
        config, *_ = (_sample(composer, sample, overrides).config for sample in samples)
        wanted = objectives(config)
        if wanted:
            _require_one_test(samples)
        directions = _directions(wanted, sweeper.get("direction"))
        defaults: dict[str, Any] = {}
        if wanted and config["dataset"].get("evaluate_on") == "test":
            defaults[ROWS] = "validation"
        if sweeper._target_.endswith(".OptunaSweeper"):
            _check_for_optuna(sweeper, config, is_varied=len(samples) > 1)
            defaults |= _for_optuna(sweeper, config["seed"])
            overrides = [*overrides, f"hydra.sweeper.direction=[{','.join(directions)}]"]
        given = set(map(key_of, overrides))
        overrides = [*overrides, *(f"{key}={value}" for key, value in defaults.items() if key not in given)]
        return cls(overrides, sweeper.get("n_trials", 0), wanted, directions)

    def check(self, cell: Cell) -> None:
        """Refuse a trial that would choose settings by its test rows."""
        dataset = cell.config["dataset"]
        require(
            not self.objectives or "evaluate_on" in dataset,
            f"A search must not see test rows, and {dataset['name']} has no validation rows. Choose the settings with "
            "a grid on other data, such as that of another dataset.seed.",
        )
        require(
            not self.objectives or dataset["evaluate_on"] != "test",
            f"A search must not see test rows. Leave out {ROWS}=test, and it scores on validation rows; at its end it "
            "gives the command for the test rows.",
        )


def _sample(composer: Composer, sample: list[str], overrides: list[str]) -> Cell:
    try:
        return composer.cell(sample)
    except UserError as error:
        intervals = (f"{key_of(line)}=" for line in overrides if "interval(" in line)
        if "converted to Integer" in str(error) and any(key in str(error) for key in intervals):
            raise UserError(f"{error}. For whole numbers, write int(interval(low,high)).") from None
        raise


def _require_one_test(samples: list[list[str]]) -> None:
    """Refuse a search that varies a seed, the data or the scoring."""
    varied = {key_of(line) for sample in samples for line in sample if line not in samples[0]}
    for key in sorted(varied - {ROWS}):  # `Search.check` says more of that one
        require(
            key.rpartition(".")[2] != "seed" and key.partition(".")[0] not in ("dataset", "evaluator"),
            f"A search cannot vary {key}: a trial would win by a lucky draw or an easier test, not by a better method. "
            "Give it one value, and compare its values in a grid.",
        )


def _directions(wanted: dict[str, Definition], given: Any) -> list[str]:
    """Follow each metric's `better`. The user's directions count only where it has none, and may not contradict it."""
    known = [DIRECTIONS.get(definition.better) for definition in wanted.values()]
    is_unset = given is None or isinstance(given, Enum) or not wanted  # the plug-in's default is an enum
    chosen = known if is_unset else [given] if isinstance(given, str) else list(given)
    require(len(chosen) == len(wanted), f"Give one hydra.sweeper.direction for each of {', '.join(wanted)}, or none.")
    for (name, definition), natural, direction in zip(wanted.items(), known, chosen, strict=True):
        require(direction, f"Neither more nor less of {name} is better. Set hydra.sweeper.direction to say which.")
        require_choice("hydra.sweeper.direction", str(direction), DIRECTIONS.values())
        require(
            natural in (None, direction),
            f"{name} is better when {definition.better}, so a search cannot {direction} it. Leave out "
            "hydra.sweeper.direction.",
        )
    return [str(direction) for direction in chosen]


def _check_for_optuna(sweeper: DictConfig, config: dict[str, Any], *, is_varied: bool) -> None:
    main = [name for name, metric in metrics_of(config).items() if metric.headline and metric.better in DIRECTIONS]
    require(config["objective"], f"A search needs a metric to tune for. Add objective=NAME, such as {', '.join(main)}.")
    require(
        is_varied or sweeper.custom_search_space or sweeper.search_space,
        "A search needs a setting to vary, as in 'method.lr=interval(1e-4,1e-2)'.",
    )
    require_positive("hydra.sweeper", n_trials=sweeper.n_trials, n_jobs=sweeper.n_jobs)


def _for_optuna(sweeper: DictConfig, seed: int) -> dict[str, Any]:
    """Go on past failed trials, and draw the same ones when the command is repeated, unless a storage has them."""
    defaults: dict[str, Any] = {}
    if not sweeper.max_failure_rate:
        defaults["hydra.sweeper.max_failure_rate"] = 1
    if sweeper.storage is None and "seed" in sweeper.sampler and sweeper.sampler.seed is None:
        defaults["hydra.sweeper.sampler.seed"] = seed
    return defaults
