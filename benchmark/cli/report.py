"""`report`: compare all results in a folder, and write the tables as HTML, CSV, Markdown and LaTeX."""

import re
from collections.abc import Mapping
from pathlib import Path

from benchmark.errors import UserError, describe, require
from benchmark.progress import warn
from benchmark.report.folder import write_report
from benchmark.report.page import write_page
from benchmark.report.paper import write_paper
from benchmark.report.terminal import show, show_contents
from benchmark.results.compare import compare
from benchmark.results.folders import find_results, has_whole_page
from benchmark.results.record import REPORT, Result
from benchmark.results.runs import find_missing, without_mended
from benchmark.storage.files import require_writable


def main(arguments: list[str]) -> int:
    """Run `report [DIR] [objective=METRIC] [focus=METHOD] [margin.METRIC=NUMBER ...] [--figures | --no-figures]`."""
    folders = []
    margins = {}
    choices = {}
    figures = None
    for argument in arguments:
        if argument in ("--figures", "--no-figures"):
            figures = argument == "--figures"
        elif choice := re.fullmatch(r"\+?(objective|focus)=(.*)", argument):
            choices[choice[1]] = choice[2]
        elif margin := re.fullmatch(r"\+?margins?\.(.+)=(.*)", argument):
            metric, value = margin.groups()
            try:
                margins[metric] = float(value)
            except ValueError:
                raise UserError(f"A margin is a number, as in margin.{metric}=0.02, and not '{value}'.") from None
        else:
            folders.append(argument.removeprefix("output_dir="))
    require(
        len(folders) <= 1,
        "report takes one folder, and objective=METRIC, focus=METHOD, margin.METRIC=NUMBER and --figures.",
    )
    report(folders[0] if folders else "outputs", margins, figures, **choices)
    return 0


def report(
    directory: str,
    margins: Mapping[str, float] | None = None,
    figures: bool | None = None,
    objective: str | None = None,
    focus: str | None = None,
) -> None:
    """Show the comparisons of the results under `directory`, and write them to its folder `report`.

    Args:
        directory: The `output_dir` of earlier runs.
        margins: For any metric, how far behind the best a method may be and still count as good.
        figures: Whether to draw the PDF figures of a paper. None draws them if there are only a few tables.
        objective: The metric that ranks the methods, in place of their kind's own.
        focus: The method that every other row is tested against, in place of the best.
    """
    damaged: list[str] = []
    results = find_results(directory, damaged.append)
    results = without_mended([*results, *find_missing(directory, results, damaged.append)], directory)
    require(results, " ".join([f"There are no results in {directory}. Name the output_dir of a run.", *damaged]))
    folder = Path(directory).expanduser().absolute() / "report"
    require_writable(folder, "DIR")
    _redraw_truncated_pages(results)
    comparisons = compare(results, damaged.append, margins=margins, objective=objective, focus=focus)
    contents = write_report(folder, results, comparisons, damaged)
    show_contents(contents)
    show(write_paper(folder, contents, figures))
    for line in contents.left_out:
        show(line)
    show(contents.tally, "bold")
    show(f"Report: {folder / 'index.html'}, with findings.json, CSV, Markdown and LaTeX beside it")


def _redraw_truncated_pages(results: list[Result]) -> None:
    """Draw each cell's page again if its file was cut short, as by a full disk."""
    for result in results:
        if result.status == "ok" and (result.path / REPORT).exists() and not has_whole_page(result):
            try:
                write_page(result)
            except Exception as error:  # a kind's own code draws it, and one page must not end the report
                warn(
                    f"could not rebuild {result.path / REPORT} ({describe(error)}), so the report does not link to it."
                )
