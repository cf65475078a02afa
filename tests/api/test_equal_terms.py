"""What stands in for a removed token, and what is removed as one, favour no method."""

import copy

import numpy as np
import pytest
import torch

from benchmark.errors import UserError
from benchmark.kinds.token_scores import deletion
from benchmark.models.removal import Engine
from benchmark.models.tokens import Batch, baseline_id, path_start_id, replacement_id
from tests import tiny
from tests.api.test_own_model import classifier, save
from tests.conftest import COMPOSER, cell

REMOVING = ["occlusion", "lime", "kernel_shap", "shapley_sampling", "integrated_gradients", "sequential_ig", "gim"]
TEXTS = ["The storm hit Tokyo.", "violining storms, on Monday"]


def stock_logits(model, ids):
    with torch.no_grad():
        return model(torch.tensor([ids])).logits[0]


@pytest.mark.parametrize(
    ("family", "of_methods", "of_metrics"), [("bert", "[PAD]", "[MASK]"), ("gpt2", "Ġ", None), ("mistral", "▁", None)]
)
def test_all_methods_have_one_baseline_which_is_not_the_metrics_replacement(checkpoint, family, of_methods, of_metrics):
    engine, vocabulary = Engine(tiny.classifier(checkpoint(family))), tiny.tokenizer(family).vocab
    for config in (cell(f"method={name}").config for name in REMOVING):
        assert engine.baseline(config["method"]["baseline"]) == vocabulary[of_methods]
        assert engine.replacement(config["evaluator"]["replacement"]) == vocabulary.get(of_metrics)


def test_the_papers_preset_keeps_its_choices_and_says_so():
    preset = COMPOSER.compose(["experiment=attribution_paper"])
    assert "lime_paper" in preset.hydra.sweeper.params.method.split(",") and "mask" in preset.description
    config = cell("experiment=attribution_paper", "method=lime_paper").config
    assert (config["method"]["baseline"], config["method"]["samples"]) == ("mask", 3000)
    assert (config["evaluator"]["replacement"], config["evaluator"]["unit"]) == ("mask", "tokens")


@pytest.mark.parametrize("pad", ["<|endoftext|>", "<s>", "<|im_start|>"])
@pytest.mark.parametrize("name", ["pad", "mask", "unk"])
def test_no_special_token_enters_a_decoder_whatever_it_pads_with(pad, name):
    tokenizer = copy.deepcopy(tiny.tokenizer("llama"))
    tokenizer.add_special_tokens({"pad_token": pad, "unk_token": "<|endoftext|>"})
    assert replacement_id(tokenizer, name, causal=True) is None
    assert baseline_id(tokenizer, name, causal=True) == tokenizer.vocab["Ġ"]
    assert baseline_id(tokenizer, "delete", causal=True) is None


def test_an_encoder_that_pads_with_its_separator_gets_another_blank():
    tokenizer = copy.deepcopy(tiny.tokenizer("bert"))
    tokenizer.pad_token = "[SEP]"
    assert (replacement_id(tokenizer, "pad"), baseline_id(tokenizer, "pad")) == (None, tokenizer.vocab["[UNK]"])
    tokenizer.unk_token = "[SEP]"
    with pytest.raises(UserError, match=r"Set method\.baseline to a token"):
        path_start_id(tokenizer, "pad")


def test_a_decoders_scores_and_metrics_are_those_of_spaces_and_deletions_by_hand(evaluate, tmp_path):
    model, tokenizer = classifier("gpt2", pad_token_id=0)
    tokenizer.pad_token = tokenizer.eos_token
    result = evaluate("occlusion", "method.controls=[]", model=save(tmp_path / "m", model, tokenizer), data=TEXTS)
    assert not any("replacement" in warning for warning in result.warnings)
    for row in result.examples.itertuples():
        words = [tokenizer.encode(" " * bool(at) + word) for at, word in enumerate(row.text.split())]
        ids, space = [token for word in words for token in word], tokenizer.vocab["Ġ"]
        target = (intact := stock_logits(model, ids)).argmax()
        spaced = [stock_logits(model, [*ids[:at], space, *ids[at + 1 :]])[target] for at in range(len(ids))]
        assert row.scores == pytest.approx((intact[target] - torch.stack(spaced)).numpy(), abs=1e-3)
        order, falls = np.argsort(-row.word_scores), []
        for count in np.maximum(1, deletion.PERCENTS * len(words) // 100):
            kept = [token for at in sorted(order[count:]) for token in words[at]]
            falls.append(intact.softmax(0)[target] - stock_logits(model, kept).softmax(0)[target])
        assert row.comprehensiveness == pytest.approx(np.mean(falls), abs=1e-4)


def test_deleting_a_whole_text_leaves_the_start_token(checkpoint):
    model = tiny.classifier(checkpoint("gpt2"))
    inputs, start = Engine(model).inputs(TEXTS[:1]), torch.tensor([[model.tokenizer.bos_token_id]])
    (logits,) = inputs.perturbed([np.ones((1, inputs.texts.lengths[0]), dtype=bool)], None)
    torch.testing.assert_close(logits, model(Batch(start, torch.ones_like(start, dtype=torch.bool), None)))


@pytest.mark.warm
def test_a_function_is_judged_by_its_own_order_of_the_words(evaluate, ready):
    """The first word has two tokens. Shared among them, its score would rank below the second word's."""
    result = evaluate(lambda text, _: [3, 2, 0], "method.controls=[]", data=["storms hit Tokyo"])
    ids, mask = ready.tokenizer.encode("storms hit Tokyo"), ready.tokenizer.mask_token_id
    assert len(ids) == 6
    intact, one, two = (
        stock_logits(ready.model, [ids[0], *[mask] * gone, *ids[1 + gone :]]).softmax(0) for gone in (0, 2, 3)
    )
    falls = (intact - (6 * one + 3 * two) / 9)[intact.argmax()]
    assert result.metrics["comprehensiveness"].value == pytest.approx(falls.item(), abs=1e-5)


@pytest.mark.warm
def test_a_control_of_position_ranks_a_long_word_no_higher(evaluate):
    (row,) = evaluate("last_token", "method.controls=[]", data=["hit storms Tokyo"]).examples.itertuples()
    assert np.argsort(row.word_scores).tolist() == [0, 1, 2]


@pytest.mark.warm
def test_texts_of_one_word_are_judged_by_their_tokens(evaluate):
    default, by_tokens = (
        evaluate("occlusion", "method.controls=[]", *unit, data=["storm-hit-Tokyo"])
        for unit in ([], ["evaluator.unit=tokens"])
    )
    assert default.provenance["unit"] == "tokens"
    assert default.metrics["sufficiency"].value == by_tokens.metrics["sufficiency"].value != 0
