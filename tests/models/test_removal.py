"""Running texts with tokens removed: each variant once, and as a pass of its own would."""

import numpy as np
import pytest
import torch

from benchmark.errors import NotEnoughMemoryError, UserError
from benchmark.models.removal import Engine
from benchmark.models.tokens import Batch, replacement_id
from tests import additive, tiny


@pytest.mark.parametrize("family", ["roberta", "gpt2"])
@pytest.mark.parametrize("replacement", [0, 7, None])
def test_packed_variants_equal_one_pass_each(built_in, family, replacement):
    classifier, generator = built_in(family), np.random.default_rng(0)
    inputs = Engine(classifier, batch_tokens=150).inputs(["Rain.", *tiny.topics()["text"][:3]])
    removals = [(generator.random((5, len(own))) < 0.4) & own.numpy() for own in inputs.texts.content]
    for ids, removed, logits in zip(inputs.texts.ids, removals, inputs.perturbed(removals, replacement), strict=True):
        for gone, own in zip(torch.from_numpy(removed), logits, strict=True):
            edited = (ids[~gone] if replacement is None else ids.masked_fill(gone, replacement))[None]
            plain = classifier(Batch(edited, torch.ones_like(edited, dtype=torch.bool), None))[0]
            torch.testing.assert_close(own, plain, atol=1e-4, rtol=1e-4)


def test_equal_variants_run_once_even_across_rounds():
    inputs = additive.inputs([1, 2, 3], texts=[[1, 2, 3]] * 40, batch_tokens=1)
    removed = np.array([[0, 1, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0]], dtype=bool)
    assert all(own[:, 1].tolist() == [5, 4, 5] for own in inputs.perturbed([removed] * 40, additive.BLANK))
    assert inputs.engine.forward_passes == 2


def test_removals_are_read_only_a_little_ahead():
    inputs, asked = additive.inputs([1, 2], texts=[[1, 2]] * 5000, batch_tokens=6), []
    results = inputs.perturbed((asked.append(row) or np.zeros((1, 3), dtype=bool) for row in range(5000)), 0)
    next(results)
    assert len(asked) < 200


def test_lack_of_memory_names_the_setting_and_overflow_names_the_text(monkeypatch):
    with pytest.raises(UserError, match=r"logits of text 1 are not finite.*model\.precision"):
        additive.inputs([1, np.inf], texts=[[1], [1, 2]]).logits()
    monkeypatch.setattr(additive.Additive, "forward", lambda *_: (_ for _ in ()).throw(torch.OutOfMemoryError()))
    with pytest.raises(NotEnoughMemoryError, match=r"model\.max_length"):
        additive.inputs([1, 2]).logits()


def test_a_stand_in_is_the_named_token_or_else_none():
    bert, gpt2 = tiny.tokenizer("bert"), tiny.tokenizer("gpt2")
    assert [replacement_id(bert, name) for name in ("mask", "pad", "delete")] == [bert.mask_token_id, 1, None]
    assert replacement_id(bert, "violin") == bert.vocab["violin"]
    assert replacement_id(gpt2, "mask") is None
    for tokenizer in (bert, gpt2):
        with pytest.raises(UserError, match="Cannot replace tokens by 'msak'"):
            replacement_id(tokenizer, "msak")
