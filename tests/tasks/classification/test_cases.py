from functools import cache

import numpy as np
import pytest
import torch

from benchmark.errors import UserError
from benchmark.models.removal import Engine
from benchmark.models.tokens import Batch
from benchmark.tasks.classification.cases import text_cases
from tests import tiny

TEXT = tiny.topics()["text"][0]


@cache
def engine_of(folder, prompt_length):
    return Engine(tiny.classifier(folder, prompt_length=prompt_length))


def case_of(folder, prompt_length=0):
    return text_cases(engine_of(folder, prompt_length).inputs([TEXT]))[0]


@torch.no_grad()
def plain_logits(case, ids):
    ids = torch.tensor([ids])
    return case.model(Batch(ids, torch.ones_like(ids, dtype=torch.bool), None))[0]


@pytest.mark.parametrize(("family", "removal"), [("bert", "pad"), ("gpt2", "delete")])
def test_a_removal_edits_ids_and_keeps_the_explained_class(checkpoint, family, removal):
    case = case_of(checkpoint(family))
    gone, pad = case.removable[1:3], case.model.tokenizer.pad_token_id
    edited = [pad if at in gone else own for at, own in enumerate(case.ids) if removal == "pad" or at not in gone]
    logits = plain_logits(case, edited)
    (outcome,) = case.outcomes([gone], case.removal("auto"))
    gap = logits[case.prediction] - np.delete(logits.numpy(), case.prediction).max()
    np.testing.assert_allclose(outcome, [logits.argmax(), gap, logits.softmax(dim=0)[case.prediction]], atol=1e-4)
    assert case.target == (0 if family == "bert" else len(case.ids) - 1)
    assert case.model.tokenizer.decode([case.ids[at] for at in case.removable]).replace(" ", "").lower() == (
        TEXT.replace(" ", "").lower()
    )
    assert case.removal("mask") == ("mask" if family == "bert" else "delete")  # the decoder has no such token


@pytest.mark.parametrize(
    ("family", "mixed", "prompt"),
    [
        ("bert", "attention.output.dense", 0),
        ("distilbert", "attention.out_lin", 0),
        ("deberta-v2", "attention.output.dense", 0),
        ("gpt_neox", "attention.dense", 0),
        ("gpt2", "attn.c_proj", 3),
        ("llama", "self_attn.o_proj", 0),
    ],
)
def test_attention_times_values_is_what_the_heads_compute(checkpoint, family, mixed, prompt):
    case, seen = case_of(checkpoint(family), prompt_length=prompt), []
    projection = case.model.backbone.blocks[1].get_submodule(mixed)
    with projection.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0])):
        plain_logits(case, case.ids)
    outputs = np.hstack(case.attention(2, "all") @ case.values(2, "all"))
    np.testing.assert_allclose(outputs[: len(case.ids)], seen[0][prompt:], atol=1e-4)
    np.testing.assert_allclose(case.attention(2, "mean")[0], case.attention(2, "all").mean(axis=0))
    assert (case.attention(None, 1)[0] == case.attention(3, "all")[1]).all()


def test_a_head_or_layer_that_the_model_lacks_is_refused(checkpoint):
    case = case_of(checkpoint("bert"))
    with pytest.raises(UserError, match=r"method\.head must be mean, all, or from 0 to 3"):
        case.attention(None, 4)
    with pytest.raises(UserError, match=r"method\.layer must be from 1 to 3"):
        case.attention(4, "mean")


def test_an_edited_input_remembers_nothing_of_the_original(checkpoint):
    case = case_of(checkpoint("bert"))
    before, attention = case.intact, case.attention(None, "mean")
    edited = case.with_token(1, case.ids[1] + 1)
    assert edited.intact.gap != before.gap and (edited.attention(None, "mean") != attention).any()
    assert case.run([()], "pad")[0] == pytest.approx(before)
