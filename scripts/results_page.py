"""Fill the tables of docs/results.md from stored results: `python -m scripts.results_page DIR`.

The page has blocks between `<!-- report: RUN -->` and `<!-- end -->`. Each is replaced by the Markdown that `report`
writes for DIR/RUN, and stays as it is if that folder is absent.
"""

import argparse
import re
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

from benchmark.cli.report import report
from benchmark.errors import UserError, require
from benchmark.report.markdown import FOOTNOTE, escape

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
BLOCK = re.compile(r"(<!-- report: (?P<run>[\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
COMPLETE = re.compile(r"^Cells: [\d,]+ ok, [\d,]+ skipped, 0 failed, 0 missing\.$", re.MULTILINE)


def tables(folder: Path) -> str:
    """Return the run's Markdown, one heading level down. The page has its own family titles, and the footnote once."""
    with redirect_stdout(StringIO()):
        report(str(folder))
    written = folder / "report" / "tables.md"
    text = written.read_text("utf-8")
    require(COMPLETE.search(text), f"{folder} has failed, missing or damaged cells. The end of {written} lists them.")
    kept = [part for part in text.strip().split("\n\n") if not part.startswith("# ") and part != escape(FOOTNOTE)]
    return "\n\n".join(f"#{part}" if part.startswith("#") else part for part in kept)


def fill(page: str, directory: Path) -> str:
    """Return the text `page` with each block filled from its run's folder in `directory`."""

    def block(found: re.Match[str]) -> str:
        folder = directory / found["run"]
        if not folder.is_dir():
            print(f"{found['run']}: left as it is, since there is no {folder}")
            return found[0]
        filled = f"{found[1]}\n{tables(folder)}\n\n{found[3]}"
        print(f"{found['run']}: from {folder}")
        return filled

    return BLOCK.sub(block, page)


def main(arguments: list[str] | None = None) -> None:
    """Rewrite the page in place, or exit with the reason why not."""
    parser = argparse.ArgumentParser(prog="python -m scripts.results_page", description=__doc__)
    parser.add_argument("directory", metavar="DIR", type=Path, help="holds an output_dir for each run")
    parser.add_argument("--page", type=Path, default=PAGE)
    options = parser.parse_args(arguments)
    try:
        require(options.directory.is_dir(), f"{options.directory} is not a folder.")
        options.page.write_text(fill(options.page.read_text("utf-8"), options.directory), "utf-8")
    except UserError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
