"""The names that readers see for methods and controls."""

import pytest

from benchmark.report.names import proper_name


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
