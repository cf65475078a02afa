"""The colours and markers of methods."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.markers import MarkerStyle

from benchmark.evaluator.kind import built_in_kinds
from benchmark.report.names import NAMES_FILE, read_names
from benchmark.report.styles import CONTROL_COLOUR, METHOD_COLOURS, RESERVED, Style, method_styles


def outline(marker):
    style = MarkerStyle(marker)
    return frozenset(map(tuple, style.get_path().transformed(style.get_transform()).vertices.round(3)))


@pytest.mark.parametrize("users", [2, 40])
@pytest.mark.parametrize("kind", [kind for kind in built_in_kinds() if kind.name != "cues"], ids=lambda kind: kind.name)
def test_no_two_methods_share_a_colour_or_a_marker_and_built_in_ones_keep_theirs(kind, users):
    names = read_names(kind.folder / NAMES_FILE)
    built_in = [name for name in names["methods"] if " " not in name]
    methods = [*built_in, *(f"{built_in[0]} (steps={n})" for n in range(3)), *(f"mine{n}" for n in range(users))]
    styles = method_styles([*methods, *names["controls"]])
    assert len({styles[label].colour for label in methods} - {CONTROL_COLOUR}) == len(methods)
    assert len({outline(style.marker) for style in styles.values()}) == len(styles)
    assert {styles[label].colour for label in names["controls"]} == {CONTROL_COLOUR}
    assert all(method_styles([label]) == {label: styles[label]} for label in built_in)
    assert styles == method_styles(reversed(styles))
    assert len(names["methods"]) <= RESERVED


def test_a_lone_variant_and_a_users_method_keep_their_styles():
    assert method_styles(["integrated_gradients (steps=9)"]).popitem()[1] == Style(METHOD_COLOURS[0], "o")
    assert method_styles(["mine"])["mine"] == method_styles(["lime", "lime (samples=9)", "mine", "gim"])["mine"]


def test_a_control_that_competes_as_a_method_gets_a_colour():
    assert len({style.colour for style in method_styles(["kmeans", "pca"], controls=()).values()}) == 2


def test_no_two_colours_are_close():
    pairs = combinations(map(to_rgb, (*METHOD_COLOURS, CONTROL_COLOUR)), 2)
    assert min(np.linalg.norm(np.subtract(*pair)) for pair in pairs) > 0.15
