"""Scoring responses: any rows of ids give what a plain loop over the stock model does."""

import pytest
import torch
import transformers

from benchmark.errors import UserError
from benchmark.models.removal import Engine
from tests import tiny
from tests.reference import CLOSE

INTACT = torch.arange(60) * 7 % 90 + 5
ROWS = [INTACT, *(torch.cat([INTACT[:at], INTACT[at + 6 :]]) for at in range(0, 54, 6)), INTACT, INTACT, INTACT[:2]]
LENGTHS = [5] * 11 + [30, 1]


@pytest.fixture(scope="module")
def models(checkpoint):
    """Our language model with its whole vocabulary, and the stock one."""
    plain = {"tuning": "none", "class_names": ["foil", "target"], "prompted": True, "max_length": 64}
    ours = tiny.classifier(checkpoint("mistral"), **plain, prompt={"template": "{text}", "label_words": []})
    return ours, transformers.AutoModelForCausalLM.from_pretrained(checkpoint("mistral"))


@pytest.mark.parametrize("batch_tokens", [1, 150, 4096])
def test_log_probabilities_are_those_of_a_plain_loop(models, batch_tokens):
    ours, stock = models
    engine = Engine(ours, batch_tokens)
    for row, length, found in zip(ROWS, LENGTHS, engine.log_probabilities(ROWS, LENGTHS), strict=True):
        steps = stock(row[None]).logits[0, -length - 1 : -1].log_softmax(dim=1)
        torch.testing.assert_close(found, steps[range(length), row[-length:]], **CLOSE)
    assert engine.forward_passes == len(ROWS) - 1
    with pytest.raises(UserError, match="at least one before it"):
        engine.log_probabilities([INTACT], [len(INTACT)])


def test_logits_at_given_tokens_have_the_stock_gradients(models):
    ours, stock = models
    batch = ours.tokenize(["The storm hit Tokyo on Monday", "Yes it did"]).batch([0, 1], ours.device)
    read = batch.mask & (torch.arange(batch.ids.shape[1]) % 2 == 1)
    states = ours.first_states(batch).requires_grad_()
    found, expected = ours.from_first_states(states, batch.mask, read), stock(inputs_embeds=states).logits[read]
    torch.testing.assert_close(found, expected, **CLOSE)
    torch.testing.assert_close(*(torch.autograd.grad(own[:, 9].sum(), states) for own in (found, expected)), **CLOSE)
