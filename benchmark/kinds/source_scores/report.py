"""What a report shows of a method of source scores, beside its table."""

import numpy as np

from benchmark.errors import shortened
from benchmark.report.table import Exhibit
from benchmark.results.record import Result

EXHIBITS = 3


def exhibits(result: Result) -> list[Exhibit]:
    """Return the first few responses, each with its top source."""
    columns = result.example_columns("response", "sources", "source_scores", limit=EXHIBITS)
    rows = zip(columns["response"], columns["sources"], columns["source_scores"], strict=True)
    return [
        Exhibit(
            f"Top source of: {shortened(' '.join(response.split()), 100)}",
            [],
            shortened(sources[np.argmax(scores)], 240),
        )
        for response, sources, scores in rows
    ]
