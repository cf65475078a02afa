"""`report DIR`."""

from pathlib import Path

from benchmark.core.errors import require
from benchmark.core.files import require_writable
from benchmark.report.figures import LEADS, LEGEND
from benchmark.report.tables import write_report
from benchmark.report.terminal import show, show_comparison
from benchmark.results import Result, find_results
from benchmark.results.compare import Comparison, compare


def show_comparisons(results: list[Result]) -> list[Comparison]:
    comparisons = compare(results)
    for comparison in comparisons:
        show_comparison(comparison)
    if comparisons:
        show(f"\n{LEGEND.format(leads=LEADS)}", "dim")
    return comparisons


def report(directory: str) -> int:
    results = find_results(directory)
    require(results, f"There are no results in {directory}. Name the output_dir of a run.")
    folder = Path(directory).expanduser().absolute() / "report"
    require_writable(folder, "DIR")
    write_report(folder, results, show_comparisons(results))
    for result in results:
        if result.status != "ok":
            show(f"{result.title}: {result.status}. {result.reason}")
    show(f"Report: {folder / 'index.html'}, with CSV, Markdown and LaTeX beside it")
    return 0
