"""What a page of predicted maps shows."""

from typing import Any

from benchmark.report.heat_maps import heat_maps
from benchmark.results.record import Result


def page_values(result: Result) -> dict[str, Any]:
    return {"heat_maps": heat_maps(result)}
