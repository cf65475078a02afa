"""`report DIR`: the comparisons as HTML, Markdown and LaTeX, and every figure as CSV."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from benchmark.core.files import write_text
from benchmark.report.figures import LEADS, LEGEND, UNDEFINED, heading, interval, mark, number, setting
from benchmark.report.searches import Searches
from benchmark.report.templating import render
from benchmark.results.compare import Comparison, Row
from benchmark.results.frame import results_frame
from benchmark.results.record import REPORT, Result

COLUMNS_PER_LATEX_TABLE = 4
LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "Δ": r"$\Delta$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "†": r"$\dagger$",
    "–": "--",
}


def write_report(folder: Path, results: list[Result], comparisons: list[Comparison]) -> None:
    def link(result: Result) -> str:
        return quote(Path(os.path.relpath(result.path / REPORT, folder)).as_posix())

    unfinished = [result for result in results if result.status != "ok"]
    index = render("index.html", comparisons=comparisons, unfinished=unfinished, link=link, searches=Searches.of_table)
    write_text(folder / "index.html", index)
    write_text(folder / "tables.md", "\n".join([*map(_markdown, comparisons), _md(LEGEND.format(leads="Bold")), ""]))
    write_text(folder / "tables.tex", "\n".join(["% Needs \\usepackage{booktabs}.", *map(_latex, comparisons)]))
    write_text(folder / "results.csv", _csv(results_frame(results)))
    summaries = [
        {"table": comparison.title, "method": row.label, "control": row.is_control, "metric": name, **vars(summary)}
        for comparison in comparisons
        for row in comparison.rows
        for name, summary in row.summaries.items()
    ]
    write_text(folder / "comparisons.csv", _csv(pd.DataFrame(summaries)))


def _cells(row: Row, names: list[str], escape: Callable[[str], str], bold: str) -> list[str]:
    cells = [escape(row.label + " (control)" * row.is_control), str(len(row.by_seed))]
    for name in names:
        if (summary := row.summaries.get(name)) is None:
            cells.append(escape(UNDEFINED))
        else:
            value, sign = number(summary.value), mark(row, name)
            cells.append(f"{bold % value if sign == LEADS else escape(value + sign)} {interval(summary)}".strip())
    return cells


def _md(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|])", r"\\\1", text)


def _tex(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in text)


def _markdown(comparison: Comparison) -> str:
    names = comparison.headline
    rows = [
        ["Method", "Seeds", *(_md(heading(comparison.definitions[name])) for name in names)],
        ["---", *["--:"] * (1 + len(names))],
        *(_cells(row, names, _md, "**%s**") for row in comparison.rows),
    ]
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in rows)
    return f"## {_md(comparison.title)}\n\n{_md(setting(comparison.example))}.\n\n{table}"


def _latex(comparison: Comparison) -> str:
    lines, names = [r"\begin{table}", r"\centering\scriptsize\setlength{\tabcolsep}{3pt}"], comparison.headline
    for start in range(0, len(names), COLUMNS_PER_LATEX_TABLE):
        shown = names[start : start + COLUMNS_PER_LATEX_TABLE]
        header = ["Method", "Seeds", *(_tex(heading(comparison.definitions[name])) for name in shown)]
        lines += [rf"\begin{{tabular}}{{l{'r' * (1 + len(shown))}}}", r"\toprule", " & ".join(header) + r" \\ \midrule"]
        lines += [" & ".join(_cells(row, shown, _tex, r"\textbf{%s}")) + r" \\" for row in comparison.rows]
        lines += [r"\bottomrule", r"\end{tabular}\par\smallskip"]
    caption = f"{comparison.title}; {setting(comparison.example)}. {LEGEND.format(leads='Bold')}"
    return "\n".join([*lines, rf"\caption{{{_tex(caption)}}}", r"\end{table}", ""])


def _csv(table: pd.DataFrame) -> str:
    def as_text(value: object) -> object:  # or a spreadsheet would run it as a formula
        return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@")) else value

    return str(table.map(as_text).to_csv(index=False, lineterminator="\n"))
