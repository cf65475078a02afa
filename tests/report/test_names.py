"""Proper names, and the colours that follow from names."""

import pytest

from benchmark.evaluator.kind import built_in_kinds
from benchmark.report.colours import COLOURS, Style, method_style, method_styles
from benchmark.report.names import NAMES, proper_name, read_names


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("integrated_gradients", "Integrated gradients"),
        ("classifsae (concepts=4,steps=[1, 2]) [0a1b2c]", "ClassifSAE (concepts=4, steps=[1, 2]) [0a1b2c]"),
        ("distill (site=encoder,maps=deeplift)", "Student with DeepLIFT (site=encoder)"),
        ("random_tokens on bcos (b=2.0)", "Random scores on B-cos (b=2.0)"),
        ("my_lime", "my_lime"),
        ("mine on lime (v2)\n", "mine on lime (v2)\n"),
    ],
)
def test_a_label_gets_its_proper_name_and_a_users_is_kept(label, name):
    assert proper_name(label) == name


@pytest.mark.parametrize("kind", built_in_kinds(), ids=lambda kind: kind.name)
def test_no_two_methods_of_a_kind_look_alike_and_none_looks_like_a_users(kind):
    names = read_names(kind.folder / NAMES)
    styles = [method_style(name) for name in names["methods"] | names["controls"] if " " not in name]
    assert len(set(styles)) == len(styles)
    assert not set(styles) & {method_style(f"mine{number}") for number in range(200)}


def test_a_colour_follows_from_the_name_alone_and_variants_differ_by_marker():
    assert method_style("integrated_gradients") == Style(COLOURS[0], "o")
    labels = ["lime", "lime (samples=1)", "lime (samples=2)", "sequential_ig", "mine"]
    styles = method_styles(labels)
    assert styles == method_styles(labels[::-1])
    assert len(set(styles.values())) == len(labels)
    assert {styles[label].colour for label in labels[:3]} == {method_style("lime").colour}
    assert all(styles[label] == method_style(label) for label in ("lime", "sequential_ig", "mine"))
