"""The page of one cell of predicted maps: heat maps of the teacher's and the predicted ones."""

from typing import Any

from benchmark.kinds.translations.page import heat_maps
from benchmark.results.record import Result


def page_values(result: Result) -> dict[str, Any]:
    """Return the variables of `page.html`."""
    return {"heat_maps": heat_maps(result)}
