"""`report/paper/`: for each table, the files that a paper can input, and one bibliography."""

from pathlib import Path

from benchmark.report.citations import REFERENCES, Bibliography
from benchmark.report.contents import Contents
from benchmark.report.latex import named_tables, paper_table
from benchmark.report.latex_text import escape
from benchmark.report.paragraph import paragraph
from benchmark.results.compare import Comparison
from benchmark.storage.files import write_text

PAPER = "paper"
FIGURES_UP_TO = 4  # tables; with more, drawing would be most of a report's time
WRITTEN = ".written"  # lists the files of the last report, so that the next removes only those


def write_paper(folder: Path, contents: Contents, figures: bool | None = None) -> str:
    """Write `folder/paper/`, and say what it holds. `figures` overrules `FIGURES_UP_TO`."""
    tables, bibliography = named_tables(contents), Bibliography()
    comparisons = {name: table for name, table in tables.items() if isinstance(table, Comparison)}
    draws = len(comparisons) <= FIGURES_UP_TO if figures is None else figures
    files: dict[str, str | bytes] = {f"{name}.tex": paper_table(table, name) for name, table in tables.items()}
    for name, comparison in comparisons.items():
        files[f"{name}_methods.tex"] = paragraph(comparison, bibliography)
        files |= _figures(comparison, name) if draws else {}
    _replace(folder / PAPER, files | {REFERENCES: str(bibliography)})
    if draws:
        return f"For a paper: tables, figures, methods and BibTeX in {folder / PAPER}"
    hint = f". With more than {FIGURES_UP_TO} tables, --figures draws their PDF figures" * (figures is None)
    return f"For a paper: tables, methods and BibTeX in {folder / PAPER}{hint}"


def _figures(comparison: Comparison, name: str) -> dict[str, str | bytes]:
    from benchmark.report.pdf_figures import drawings  # matplotlib's PDF backend is slow to load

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
        files |= {f"{stem}.pdf": drawing.pdf, f"{stem}.tex": "\n".join(lines) + "\n"}
    return files


def _replace(folder: Path, files: dict[str, str | bytes]) -> None:
    """Write the files, and remove those of an earlier report, whose figures would no longer match its tables."""
    folder.mkdir(parents=True, exist_ok=True)
    earlier = set((folder / WRITTEN).read_text("utf-8", "replace").split()) if (folder / WRITTEN).exists() else set()
    for file in folder.iterdir():
        if file.name in earlier and file.name not in files:
            file.unlink()
    write_text(folder / WRITTEN, "\n".join(files) + "\n")
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
