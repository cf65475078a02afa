"""Fill the tables and pictures of docs/results.md from stored results: `python -m scripts.results_page DIR`.

The page has blocks between `<!-- report: RUN METRIC ... -->` and `<!-- end -->`. Each gets the picture and the short
table of DIR/RUN, with those metrics beside the one that ranks. It stays as it is if that folder is absent.
"""

import argparse
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import benchmark
from benchmark.cli.report import report
from benchmark.errors import UserError, require
from benchmark.report.markdown import escape, table
from benchmark.report.paper.figures import drawings
from benchmark.report.table import Cell, Table, leaderboard
from benchmark.results.compare import Comparison

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
BLOCK = re.compile(r"(<!-- report: (?P<run>[\w-]+)(?P<metrics>[\w ]*) -->\n).*?(<!-- end -->)", re.DOTALL)
COMPLETE = re.compile(r"^Cells: [\d,]+ ok, [\d,]+ skipped, 0 failed, 0 missing\.$", re.MULTILINE)


def leaderboards(folder: Path) -> list[Table]:
    """Return the tables of a run, and refuse one that is not complete."""
    with redirect_stdout(StringIO()):
        report(str(folder))
    written = folder / "report" / "tables.md"
    is_complete = COMPLETE.search(written.read_text("utf-8"))
    require(is_complete, f"{folder} has failed, missing or damaged cells. The end of {written} lists them.")
    return [leaderboard(comparison) for comparison in benchmark.compare(folder)]


def short_table(source: Table, metrics: Sequence[str]) -> str:
    """Return the ranking metric with its intervals and verdicts, the means of other `metrics`, and the seconds."""
    assert source.ranking
    by_metric = {column.metric: column for column in (*source.columns, *source.other_columns)}
    others = [*(by_metric[name] for name in metrics), *(own for own in source.columns if own.role == "seconds")]
    columns = [
        ["Method", *(f"`{row.label}`" for row in source.rows)],
        [escape(source.ranking.heading), *(f"{_mean(cell)} {cell.interval}" for cell in source.ranking.cells)],
        ["Verdict", *source.verdicts],
        *([escape(column.heading), *map(_mean, column.cells)] for column in others),
    ]
    return table(list(zip(*columns, strict=True)))


def side_by_side(sources: Sequence[Table]) -> str:
    """Return the means of the ranking metric, with a column for each model and dataset."""
    means = [
        dict(zip((row.label for row in own.rows), own.ranking.cells, strict=True)) for own in sources if own.ranking
    ]
    labels = dict.fromkeys(label for own in means for label in own)
    lines = [[f"`{label}`", *(_mean(own.get(label, Cell("–"))) for own in means)] for label in labels]
    return table([["Method", *(escape(own.title.partition(",")[0]) for own in sources)], *lines])


def fill(page: Path, directory: Path) -> None:
    """Fill each block of the page from its run's folder in `directory`, and write the pictures beside the page."""
    pictures = {}

    def block(found: re.Match[str]) -> str:
        folder = directory / found["run"]
        if not folder.is_dir():
            print(f"{found['run']}: left as it is, since there is no {folder}")
            return found[0]
        sources = leaderboards(folder)
        parts = [side_by_side(sources) if sources[1:] else short_table(sources[0], found["metrics"].split())]
        largest = max((own.comparison for own in sources if own.comparison), key=_size)
        for drawing in drawings(largest)[-1:]:  # the scores against the seconds, if there are several methods
            pictures[name := f"results/{found['run']}.png"] = drawing.saved_as("png")
            parts.insert(0, f"![The methods' scores for {escape(largest.title.partition(',')[0])}]({name})")
        print(f"{found['run']}: from {folder}")
        return "\n\n".join([found[1].rstrip(), *parts, found[4]])

    page.write_text(BLOCK.sub(block, page.read_text("utf-8")), "utf-8")
    for name, content in pictures.items():
        (page.parent / name).parent.mkdir(exist_ok=True)
        (page.parent / name).write_bytes(content)


def _size(comparison: Comparison) -> tuple[int, int]:
    """Return the number of a table's rows, and then that of the texts on which they are ranked."""
    return len(comparison.rows), max((summary.units for summary in comparison.against_best.values()), default=0)


def _mean(cell: Cell) -> str:
    return f"**{cell.text}**" if cell.is_best else cell.text


def main(arguments: list[str] | None = None) -> None:
    """Rewrite the page in place, or exit with the reason why not."""
    parser = argparse.ArgumentParser(prog="python -m scripts.results_page", description=__doc__)
    parser.add_argument("directory", metavar="DIR", type=Path, help="holds an output_dir for each run")
    parser.add_argument("--page", type=Path, default=PAGE)
    options = parser.parse_args(arguments)
    try:
        require(options.directory.is_dir(), f"{options.directory} is not a folder.")
        fill(options.page, options.directory)
    except UserError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
