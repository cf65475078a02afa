"""The colours and markers of methods and classes, and figures as data URLs."""

import base64

import numpy as np
import pytest
from matplotlib.colors import to_rgb

from benchmark.evaluator.kind import built_in_kinds
from benchmark.report.names import NAMES_FILE, read_names
from benchmark.report.plots import (
    METHOD_COLOURS,
    Style,
    class_colours,
    line_styles,
    loss_curves,
    method_style,
    method_styles,
)


@pytest.mark.parametrize("kind", built_in_kinds(), ids=lambda kind: kind.name)
def test_no_two_methods_of_a_kind_look_alike_and_none_looks_like_a_users(kind):
    names = read_names(kind.folder / NAMES_FILE)
    styles = [method_style(name) for name in names["methods"] | names["controls"] if " " not in name]
    assert len(set(styles)) == len(styles)
    assert not set(styles) & {method_style(f"mine{number}") for number in range(200)}


def test_a_colour_follows_from_the_name_alone_and_variants_differ_by_marker():
    assert method_style("integrated_gradients") == Style(METHOD_COLOURS[0], "o")
    labels = ["lime", "lime (samples=1)", "lime (samples=2)", "sequential_ig", "mine"]
    styles = method_styles(labels)
    assert styles == method_styles(labels[::-1])
    assert len(set(styles.values())) == len(labels)
    assert {styles[label].colour for label in labels[:3]} == {method_style("lime").colour}
    assert all(styles[label] == method_style(label) for label in ("lime", "sequential_ig", "mine"))


def test_a_method_is_drawn_alike_whatever_else_is_in_the_plot():
    alone, among = line_styles(["occlusion"]), line_styles(["attention", "random_tokens", "occlusion"])
    assert alone["occlusion"] == among["occlusion"]
    assert among["occlusion"]["color"] == method_style("occlusion").colour


def test_each_of_many_classes_has_its_own_colour_and_none_is_pale():
    colours = class_colours([str(index) for index in range(77)]).values()
    assert len(set(colours)) == 77
    assert all(np.dot(to_rgb(colour), [0.2126, 0.7152, 0.0722]) < 0.8 for colour in colours)


def test_the_browser_draws_the_text_that_matplotlib_has_no_letters_for():
    def drawn(term):
        kind, _, data = loss_curves([{"step": 1, term: 0.5}]).partition(";base64,")
        return kind, base64.b64decode(data)

    assert drawn("Δf, потеря")[0] == "data:image/png"
    kind, picture = drawn("损失 خسارة")
    assert kind == "data:image/svg+xml"
    assert ">损失 خسارة</text>" in picture.decode()
