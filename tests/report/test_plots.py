"""The colours and markers of methods and classes, and figures as data URLs."""

import base64

import numpy as np
from matplotlib.colors import to_rgb

from benchmark.report.plots import class_colours, line_styles, loss_curves
from benchmark.report.styles import method_styles


def test_a_method_is_drawn_alike_whatever_else_is_in_the_plot():
    alone, among = line_styles(["occlusion"]), line_styles(["attention", "random_tokens", "occlusion"])
    assert alone["occlusion"] == among["occlusion"]
    assert among["occlusion"]["color"] == method_styles(["occlusion"])["occlusion"].colour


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
