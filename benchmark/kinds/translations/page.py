"""The page of one cell of translations: sample sentences, and heat maps of their attributions."""

from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from benchmark.kinds.translations.metrics import p_values
from benchmark.report.plots import STYLE, figure_url
from benchmark.results.record import Result

SENTENCES_SHOWN = 30

INCHES_PER_TOKEN = 0.19
MARGIN = 1.5  # inches


def page_values(result: Result) -> dict[str, Any]:
    """Return the variables of `page.html`."""
    protocol = result.config["method"]["protocol"]
    columns = {
        "source": "Source",
        "reference": "Reference",
        "teacher_translation": "Teacher (scored against)" if protocol == "oracle_teacher" else "Teacher",
        "hypothesis_leak_free" if protocol.startswith("oracle") else "hypothesis": "Student (leak-free)",
        "hypothesis_oracle": "Student (oracle)",
        "none/hypothesis": "With no maps",
    }
    shown = result.examples.head(SENTENCES_SHOWN).to_dict("records")
    sentences = [[(label, row[column]) for column, label in columns.items() if column in row] for row in shown]
    tests = p_values(result.metrics, result.controls)
    return {"heat_maps": heat_maps(result), "sentences": sentences, "p_values": tests}


def heat_maps(result: Result) -> list[str]:
    """Return a picture of each sample sentence's maps as a data URL, with target tokens as rows."""
    return [_side_by_side(panels) for panels in result.details["samples"]]


@mpl.rc_context(STYLE)
def _side_by_side(panels: list[dict[str, Any]]) -> str:
    columns, rows = (max(len(panel[side]) for panel in panels) for side in ("source", "target"))
    size = len(panels) * (max(columns, 12) * INCHES_PER_TOKEN + MARGIN) + 0.6, rows * INCHES_PER_TOKEN + MARGIN
    figure = Figure(figsize=size, layout="constrained")
    largest = max(max(map(max, panel["map"])) for panel in panels) or 1
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        image = axes.imshow(panel["map"], cmap="Blues", vmin=0, vmax=largest, aspect="auto")
        source, target = ([_token_label(token) for token in panel[side]] for side in ("source", "target"))
        axes.set_xticks(range(len(source)), source, rotation=90, size=8)
        axes.set_yticks(range(len(target)), target, size=8)
        axes.set_title(panel["title"], size=10)
    figure.colorbar(image, ax=figure.axes, shrink=0.6)
    return figure_url(figure)


def _token_label(token: str) -> str:
    """Return a token with a dot if it continues a word, in place of SentencePiece's mark where one begins."""
    if token.startswith("▁"):
        return token[1:] or "␣"
    return f"·{token}" if token[:1].isalpha() and "_" not in token else token
