"""The stored activations and the fast tails, against the stock model run on one text at a time."""

import numpy as np
import pytest
import torch

from benchmark.models.shapes import DECODERS
from benchmark.models.tail import ContextTail, IsolatedTail, StoredActivations, load_tail, save_tail, write_activations
from tests import tiny

TEXTS = ["Yes", *tiny.topics()["text"][:5], "the floods " * 20]
CLOSE = {"atol": 5e-5, "rtol": 1e-4}
CPU = torch.device("cpu")


def stored_and_tail(classifier, tmp_path, layer):
    """Store the classifier's activations, and load its saved tail. Saving cuts the classifier down."""
    write_activations(
        tmp_path, classifier, TEXTS, TEXTS, layer=layer, with_context=layer < 3, batch_tokens=200, title=""
    )
    save_tail(classifier.backbone, layer, tmp_path / "tail")
    return StoredActivations(tmp_path), load_tail(tmp_path / "tail", CPU)


def stock_pass(classifier, text, layer, vector=None):
    """Return the read-out state at `layer` and the logits, with that state replaced by `vector` if given."""
    model, blocks, position = classifier.backbone.model, classifier.backbone.blocks, -1 if classifier.prompt else 0
    ids = torch.tensor([classifier.tokenizer.encode(text + classifier.prompt if text else "a")])
    embeddings = model.get_input_embeddings()(ids if text else ids[:, :1])
    if classifier.soft_prompt is not None:
        embeddings = torch.cat([classifier.soft_prompt[None], embeddings], dim=1)
    seen = []

    def replace(module, inputs, output):
        states = (output[0] if isinstance(output, tuple) else output).clone()
        seen.append(states[0, position].clone())
        if vector is not None:
            states[0, position] = vector
        return (states, *output[1:]) if isinstance(output, tuple) else states

    with blocks[layer - 1].register_forward_hook(replace, prepend=True):
        logits = model(inputs_embeds=embeddings).logits[0]
    return seen[0], logits[-1] if classifier.prompt else logits


@pytest.mark.parametrize("layer", [1, 2, 3])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_activations_and_both_tails_equal_the_stock_model(built_in, tmp_path, family, layer):
    stored, tail = stored_and_tail(built_in(family), tmp_path, layer)
    classifier = built_in(family)
    hidden, logits = map(torch.stack, zip(*(stock_pass(classifier, text, layer) for text in TEXTS), strict=True))
    torch.testing.assert_close(stored.hidden(), hidden, **CLOSE)
    torch.testing.assert_close(stored.logits, logits, **CLOSE)
    assert [next(block.parameters()).is_meta for block in tail.blocks] == [True] * layer + [False] * (3 - layer)

    rows = torch.tensor([6, 0, 3, 3, 1])
    vectors = torch.randn(5, 32, generator=torch.Generator().manual_seed(0))
    on_one_token = [stock_pass(classifier, None, layer, vector)[1] for vector in vectors]
    torch.testing.assert_close(IsolatedTail(tail)(vectors, rows), torch.stack(on_one_token), **CLOSE)
    if layer < 3:
        hooked = [stock_pass(classifier, TEXTS[row], layer, own)[1] for row, own in zip(rows, vectors, strict=True)]
        for _ in range(2):  # a key-value cache that grew would show the second time
            torch.testing.assert_close(ContextTail(tail, stored, 150)(vectors, rows), torch.stack(hooked), **CLOSE)


@pytest.mark.parametrize("family", ["bert", "gpt2", "llama"])
def test_the_isolated_tail_never_waits_for_its_device(built_in, family):
    tail = built_in(family).backbone
    with torch.profiler.profile() as profile:
        tail.isolated(torch.randn(5, 32), 1)
    operations = {event.name for event in profile.events()}
    assert "aten::linear" in operations
    assert not operations & {"aten::item", "aten::nonzero", "aten::equal"}


@pytest.mark.parametrize("family", ["bert", "llama", "gptj"])
def test_the_context_tail_has_the_hooked_models_gradient_and_sees_the_soft_prompt(built_in, tmp_path, family):
    changes = {"tuning": "soft_prompt", "prompt_length": 3} if family in DECODERS else {}
    stored, tail = stored_and_tail(built_in(family, **changes), tmp_path, 1)
    vector = torch.linspace(-2, 2, 32, requires_grad=True)
    fast = ContextTail(tail, stored, 150)(vector[None], torch.tensor([2]))[0]
    plain = stock_pass(built_in(family, **changes), TEXTS[2], 1, vector)[1]
    torch.testing.assert_close(fast, plain, **CLOSE)
    torch.testing.assert_close(*(torch.autograd.grad(own[0], vector) for own in (fast, plain)), **CLOSE)


def test_a_batch_that_runs_out_of_memory_is_read_again_in_parts(built_in, tmp_path):
    expected = stored_and_tail(built_in("llama"), tmp_path, 2)[0]
    classifier = built_in("llama")

    def limit(module, inputs):
        if np.prod(inputs[0].shape[:2]) > 150:
            raise torch.OutOfMemoryError

    classifier.backbone.blocks[-1].register_forward_pre_hook(limit)
    (folder := tmp_path / "again").mkdir()
    write_activations(folder, classifier, TEXTS, TEXTS, layer=2, with_context=True, batch_tokens=9999, title="")
    stored, rows = StoredActivations(folder), torch.arange(len(TEXTS))
    torch.testing.assert_close(stored.hidden(), expected.hidden(), **CLOSE)
    own, reference = stored.context(rows, CPU), expected.context(rows, CPU)
    torch.testing.assert_close(own.values[own.mask], reference.values[reference.mask], **CLOSE)
