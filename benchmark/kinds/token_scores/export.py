"""Writes word scores to a file that `+method=from_file` can read, for `benchmark.export_scores`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from benchmark.errors import require
from benchmark.report.coloured import Explanation
from benchmark.results.record import Result
from benchmark.storage.files import require_writable, write_text

Row = dict[str, Any]


def of_result(result: Result) -> list[Row]:
    """Return a row to export for each text that a result has explained."""
    require(
        "word_scores" in result.examples, f"{result.title} has no word scores. Export what benchmark.explain gives."
    )
    rows = result.examples[result.examples["word_scores"].notna()]
    return of_explanations(
        Explanation(row.text, label, row.word_scores.tolist(), [span.tolist() for span in row.word_spans])
        for row, label in zip(rows.itertuples(), rows["choice" if "choice" in rows else "prediction"], strict=True)
    )


def of_explanations(explanations: Iterable[Explanation]) -> list[Row]:
    """Return a row to export for each explanation."""
    return [
        {"text": one.text, "prediction": one.label, "words": one.words}
        | {"word_scores": one.word_scores, "word_spans": one.word_spans}
        for one in explanations
    ]


def write_scores(rows: list[Row], path: Path) -> Path:
    """Write the rows as JSON Lines or Parquet, by the suffix of `path`, and return that path."""
    require(path.suffix.lower() in (".jsonl", ".parquet"), f"Export to a .jsonl or .parquet file, not to {path}.")
    require_writable(path.parent, "path")
    if path.suffix.lower() == ".parquet":
        pd.DataFrame(rows).to_parquet(path, index=False)
    else:
        write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    return path
