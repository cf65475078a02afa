"""The names that readers see for methods, controls and weights."""

import re

import pytest

from benchmark.report.names import model_entry, proper_name
from benchmark.report.tracking.privacy import HIDDEN, redacted
from benchmark.report.tracking.run import run_config
from benchmark.results.labels import table_title
from tests.conftest import cell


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


@pytest.mark.parametrize(
    ("override", "title", "paper", "wandb"),
    [
        ("seed=0", "llama8b", "Llama-3.1-8B-Instruct", "llama8b"),
        ("model.path=HuggingFaceTB/SmolLM2-1.7B-Instruct", *["SmolLM2-1.7B-Instruct"] * 3),
        ("model.path=/zebra/run3/checkpoint-500", "run3/checkpoint-500", "run3/checkpoint-500", HIDDEN),
        ("model.path=/hub/models--zebra--own/snapshots/0123456789", "own@0123456", "own@0123456", HIDDEN),
        ("model.revision=zebra", "llama8b@zebra", "Llama-3.1-8B-Instruct (revision zebra)", f"llama8b@{HIDDEN}"),
    ],
)
def test_a_cell_is_named_after_the_weights_that_ran(tmp_path, override, title, paper, wandb):
    facts = {"method_recipe": "recipe", "setting": "", "family": "concepts"}
    result = cell("method=ica", "model=llama8b", override).result(tmp_path, "ok", provenance=facts)
    assert result.title == f"ica on {title} and ag_news, seed 0"
    assert (table_title(result), model_entry(result).name) == (f"{title} on ag_news, scale paper", paper)
    shown = redacted(result)
    sent = run_config(result, shown)
    assert re.sub(r"(?<=private-)\w+", "", sent["model"]) == wandb
    assert sent["table"].startswith(sent["model"])
    assert f" on {sent['model']} and " in shown.title
    assert "zebra" not in str([sent, shown.title])
