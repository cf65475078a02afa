"""Writes `report/paper/`: for each table the files that a paper can input, and one bibliography for all."""

from pathlib import Path

from benchmark.report.contents import Contents
from benchmark.report.paper.latex import named_tables, paper_table
from benchmark.report.paper.latex_text import escape
from benchmark.report.paper.paragraph import REFERENCES, Bibliography, paragraph
from benchmark.results.compare import Comparison
from benchmark.storage.files import write_text

PAPER = "paper"
FIGURES_UP_TO = 4  # tables; with more, drawing would be most of a report's time
WRITTEN = ".written"  # lists the files of the last report, so that the next removes only those


def write_paper(folder: Path, contents: Contents, figures: bool | None = None) -> str:
    """Write `folder/paper/`, and return a message on what it holds.

    `figures` says whether to draw the PDF figures. By default they are drawn for up to `FIGURES_UP_TO` tables.
    """
    tables = named_tables(contents)
    bibliography = Bibliography()
    comparisons = {name: table.comparison for name, table in tables.items() if table.comparison}
    draws = len(comparisons) <= FIGURES_UP_TO if figures is None else figures
    files: dict[str, str | bytes] = {f"{name}.tex": paper_table(table, name) for name, table in tables.items()}
    for name, comparison in comparisons.items():
        files[f"{name}_methods.tex"] = paragraph(comparison, bibliography)
        if draws:
            files |= _figure_files(comparison, name)
    _replace_files(folder / PAPER, files | {REFERENCES: str(bibliography)})
    if draws:
        return f"For a paper: tables, figures, methods and BibTeX in {folder / PAPER}"
    message = f"For a paper: tables, methods and BibTeX in {folder / PAPER}"
    if figures is None:
        message += f". With more than {FIGURES_UP_TO} tables, --figures draws their PDF figures"
    return message


def _figure_files(comparison: Comparison, name: str) -> dict[str, str | bytes]:
    """Return each figure's PDF and the LaTeX that includes it, by file name."""
    from benchmark.report.paper.figures import drawings  # matplotlib's PDF backend is slow to load

    files: dict[str, str | bytes] = {}
    for drawing in drawings(comparison):
        stem = f"{name}_{drawing.name}"
        lines = [
            r"% Needs \usepackage{graphicx}.",
            r"\begin{figure}[tp]",
            r"\centering",
            rf"\includegraphics{{{PAPER}/{stem}.pdf}}",
            rf"\caption{{{escape(drawing.caption)}}}",
            rf"\label{{fig:{name}:{drawing.name}}}",
            r"\end{figure}",
        ]
        files |= {f"{stem}.pdf": drawing.saved_as("pdf"), f"{stem}.tex": "\n".join(lines) + "\n"}
    return files


def _replace_files(folder: Path, files: dict[str, str | bytes]) -> None:
    """Write the files, and remove those of an earlier report, whose figures would no longer match its tables."""
    folder.mkdir(parents=True, exist_ok=True)
    earlier = set((folder / WRITTEN).read_text("utf-8", "replace").split()) if (folder / WRITTEN).exists() else set()
    for file in folder.iterdir():
        if file.name in earlier and file.name not in files:
            file.unlink()
    write_text(folder / WRITTEN, "\n".join(files) + "\n")
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
