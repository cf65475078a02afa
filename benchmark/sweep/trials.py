"""What a search says: where it scores, each trial's values, and the command that runs the best on test rows."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress

from benchmark.config.arguments import PATH_KEYS, PROMPT_KEYS, is_hydras, key_of, other_swept, parse
from benchmark.errors import UserError
from benchmark.progress import say
from benchmark.report.formatting import UNDEFINED, interval, number
from benchmark.report.terminal import plain_table, show, show_table
from benchmark.sweep.assignment import NoValueError
from benchmark.sweep.schedule import Schedule
from benchmark.sweep.search import ROWS, Search


def announce_search(schedule: Schedule, search: Search) -> None:
    aims = " and ".join(f"{way} {name}" for way, name in zip(search.directions, search.objectives, strict=True))
    rows = schedule.cells[0].config["dataset"]["evaluate_on"]
    say(f"Searching to {aims}, with {ROWS}={rows}: no trial sees the test rows.")


def conclude_search(schedule: Schedule, search: Search) -> int:
    """Show the trials and the best of them. Return the exit code, which is 0 if any trial has a value."""
    table = plain_table("trial", "settings", *search.objectives, text_columns=2)
    signs = [1 if direction == "maximize" else -1 for direction in search.directions]
    merits, problems = {}, []
    for assignment, overrides in zip(schedule.assignments, schedule.launched, strict=True):
        outcome, result = assignment.ending()
        figures = [UNDEFINED] * len(signs)
        try:
            assignment.objective()
        except NoValueError as error:
            problems.append(f"Trial {assignment.number}: {'undefined' if result else outcome.status}. {error}")
        else:
            metrics = [result.metrics[name] for name in search.objectives if result]
            figures = [f"{number(metric.value)} {interval(metric)}" for metric in metrics]
            merits[assignment.number] = [
                sign * (metric.value or 0) for sign, metric in zip(signs, metrics, strict=True)
            ]
        table.add_row(str(assignment.number), " ".join(other_swept(overrides, [schedule.main.shared], ())), *figures)
    show()
    show_table(table)
    for problem in problems:
        show(problem)
    show(f"{len(merits)} of {len(schedule.assignments)} trials have a value.", "bold")
    for best in undominated(merits):
        show(f"\nBest: trial {best}. To run it on the test rows:", "bold")
        show(command_for_test_rows(schedule, schedule.launched[best]))
    if merits:
        show("\nThe best of several trials is flattered by chance. Report its test figures, not these.", "dim")
    return 0 if merits else 1


def undominated(merits: dict[int, list[float]]) -> list[int]:
    """Return the trials than which no other is as good in every objective. Of equal ones, that is the first."""

    def beats(other: int, trial: int) -> bool:
        is_as_good = all(theirs >= ours for theirs, ours in zip(merits[other], merits[trial], strict=True))
        return is_as_good and (merits[other] != merits[trial] or other < trial)

    return [trial for trial in merits if not any(beats(other, trial) for other in merits)]


def command_for_test_rows(schedule: Schedule, trial: Sequence[str]) -> str:
    """Return the shell command that runs a trial's settings as a single cell, with the same launcher."""
    command, composer = schedule.command, schedule.composer
    kept = [line for line in trial if key_of(line) not in (ROWS, "objective")]
    kept += [line for line in command.overrides if is_hydras(line) and key_of(line) != "hydra.mode"]
    kept = [line for line in kept if not key_of(line).startswith(("hydra.sweeper", "hydra/sweeper"))]
    if composer.hydra_of(parse(kept)).mode:  # a config of the user's asks for the search
        kept.append("hydra.mode=RUN")
    flags = [f"--config-dir={folder}" for folder in command.config_dirs] + command.naming
    return shlex.join(["python", "-m", "benchmark", *flags, *map(_as_typed, kept), f"{ROWS}=test"])


def _as_typed(override: str) -> str:
    """Drop the quotes and escapes that `parse` would put back."""
    if key_of(override) in PROMPT_KEYS:
        return re.sub(r"(\\*)\1\\\$\{", r"\1${", override)
    with suppress(UserError):
        if key_of(override) in PATH_KEYS and parse([bare := override.replace("'", "")]).overrides == [override]:
            return bare
    return override
