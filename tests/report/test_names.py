"""The names that readers see for methods and controls."""

import pytest

from benchmark.report.names import proper_name


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("integrated_gradients", "Integrated gradients"),
        ("classifsae (concepts=4,steps=[1, 2]) [0a1b2c]", "ClassifSAE (4 concepts, [1, 2] steps) [0a1b2c]"),
        ("distill (site=encoder,maps=deeplift)", "Student with DeepLIFT (maps in the encoder's attention)"),
        ("random_tokens on bcos (b=2.0)", "Random scores on B-cos (alignment pressure 2)"),
        ("bcos (training.lr=2e-05,explanation_mode=False)", "B-cos (learning rate 0.00002, without explanation mode)"),
        ("abcd (max_nodes=1000,max_order=None)", "ABCD + CLEANN (maximum nodes 1,000, maximum order not set)"),
        ("mine (b=007,window_size=a_b)", "mine (b 007, window size a_b)"),
        ("my_lime", "my_lime"),
        ("mine on lime (v2)\n", "mine on lime (v2)\n"),
    ],
)
def test_a_label_gets_its_proper_name_and_a_users_is_kept(label, name):
    assert proper_name(label) == name
