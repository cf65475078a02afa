"""The default command: run one cell, a grid or a search, and show how it went."""

import shlex
from collections import Counter

from benchmark.config.arguments import parse
from benchmark.config.composer import Composer
from benchmark.errors import UserError
from benchmark.progress import release_warnings, say, warn
from benchmark.report.formatting import UNDEFINED, interval, number
from benchmark.report.terminal import plain_table, show, show_contents, show_result, show_table
from benchmark.storage.files import require_writable, write_text
from benchmark.sweep.hydra_app import print_config, run_sweep
from benchmark.sweep.job import NoValueError, SweepJob
from benchmark.sweep.search import EVALUATE_ON, Search, command_for_test_rows, pareto_front
from benchmark.sweep.sweep import Sweep


def main(arguments: list[str]) -> int:
    """Run the cells that the flags and overrides name, or print their config."""
    command = parse(arguments)
    composer = Composer(command.config_dirs, command.config_name)
    if command.print_flags:
        print_config(composer, command)
        return 0
    return run_and_show(Sweep(composer, command))


def run_and_show(sweep: Sweep) -> int:
    """Run a sweep, show what its jobs have recorded, and return the exit code."""
    if launcher := sweep.own_launcher():
        launcher.check()
    require_writable(sweep.output_dir, "output_dir")
    if sweep.search and sweep.search.objectives:
        _announce_search(sweep, sweep.search)
        run_sweep(sweep)
        release_warnings()
        return _show_search(sweep, sweep.search)
    run_sweep(sweep)
    return _show_grid(sweep) if sweep.is_multirun else _show_cell(sweep.jobs[0])


def _show_cell(job: SweepJob) -> int:
    outcome, result = job.outcome_and_result()
    if result is None:
        raise UserError(outcome.reason)
    release_warnings(but=result.warnings)
    show_result(result)
    if job.cell.config["objective"]:
        try:
            show(f"Objective: {job.objective()}")
        except NoValueError as error:
            warn(str(error))
    return 0


def _show_grid(sweep: Sweep) -> int:
    """Show the finished cells' verdicts, write their page, and list the other cells.

    Return 0 if one is ok, and none is failed or missing. The page lies in the sweep's own folder, since
    `<output_dir>/report` is of all results.
    """
    from benchmark.report.contents import Contents  # these import pandas
    from benchmark.report.page import index_page
    from benchmark.results.compare import compare

    ended = [job.outcome_and_result() for job in sweep.jobs]
    results = [result for _, result in ended if result]
    release_warnings(but={warning for result in results for warning in result.warnings})
    others = [
        job.cell.result(job.folder, outcome.status, outcome.reason, provenance={"swept": job.swept})
        for job, (outcome, result) in zip(sweep.jobs, ended, strict=True)
        if not result
    ]
    objective = sweep.objective(results)
    contents = Contents.of([*results, *others], compare(results, objective=objective))
    show_contents(contents)
    for message in contents.damaged:
        warn(message)
    for outcome, result in ended:
        if not result:
            show(f"{outcome.cell}: {outcome.status}. {outcome.reason}")
    counts = Counter(outcome.status for outcome, _ in ended)
    tally = [f"{counts[status]} {status}" for status in ("ok", "skipped", "failed")]
    if counts["missing"]:
        tally.append(f"{counts['missing']} missing")
    show(", ".join(tally), "bold")
    unfinished = counts["failed"] + counts["missing"]
    if unfinished:
        show("The same command tries the failed and missing cells again.")
    if counts["ok"]:
        page = sweep.folder / "index.html"
        write_text(page, index_page(contents, sweep.folder))
        arguments = [str(sweep.output_dir), *([f"objective={objective}"] if objective else [])]
        show(f"For LaTeX, Markdown and CSV: python -m benchmark report {shlex.join(arguments)}", "dim")
        show(f"Report: {page}")
    return 0 if counts["ok"] and not unfinished else 1


def _announce_search(sweep: Sweep, search: Search) -> None:
    aims = " and ".join(f"{way} {name}" for way, name in zip(search.directions, search.objectives, strict=True))
    rows = sweep.cells[0].config["dataset"]["evaluate_on"]
    say(f"Searching to {aims}, with {EVALUATE_ON}={rows}: no trial sees the test rows.")


def _show_search(sweep: Sweep, search: Search) -> int:
    """Show the trials, and the command that runs the best on the test rows. Return 0 if any trial has a value."""
    table = plain_table("trial", "settings", *search.objectives, text_columns=2)
    signs = [1 if direction == "maximize" else -1 for direction in search.directions]
    scores = {}
    problems = []
    for job in sweep.jobs:
        outcome, result = job.outcome_and_result()
        figures = [UNDEFINED] * len(signs)
        try:
            job.objective()
        except NoValueError as error:
            problems.append(f"Trial {job.number}: {'undefined' if result else outcome.status}. {error}")
        else:
            metrics = [result.metrics[name] for name in search.objectives if result]
            figures = [f"{number(metric.value)} {interval(metric)}" for metric in metrics]
            scores[job.number] = [sign * (metric.value or 0) for sign, metric in zip(signs, metrics, strict=True)]
        drawn = [override for override in job.overrides if override not in sweep.shared_overrides]
        table.add_row(str(job.number), " ".join(drawn), *figures)
    show()
    show_table(table)
    for problem in problems:
        show(problem)
    show(f"{len(scores)} of {len(sweep.jobs)} trials have a value.", "bold")
    if not scores:
        return 1
    for best in pareto_front(scores):
        show(f"\nBest: trial {best}. To run it on the test rows:", "bold")
        show(command_for_test_rows(sweep.composer, sweep.command, sweep.jobs[best].overrides))
    show("\nThe best of several trials is flattered by chance. Report its test figures, not these.", "dim")
    return 0
