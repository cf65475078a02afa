"""A stack against its oracle, the plain model."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector
from transformers import GPT2Config, GPT2Model

from benchmark.errors import UserError
from benchmark.runtime import trainer
from benchmark.storage.checkpoints import training_checkpoints
from benchmark.tasks.parentheses.data import ParenthesesSettings
from benchmark.tasks.parentheses.members import Transformer, members_of
from benchmark.tasks.parentheses.probing import probe
from benchmark.tasks.parentheses.settings import StackSettings
from benchmark.tasks.parentheses.stack import Prefixes, Stack
from benchmark.tasks.parentheses.strings import EOS, is_nested, parse, tokens_of
from benchmark.tasks.parentheses.training import StackTraining, initial_model
from tests.plain_training import train_plainly

CPU = torch.device("cpu")
DATA = ParenthesesSettings(train_size=100, test_size=24).generate()
STRINGS = np.concatenate([DATA.id, parse(["()", "()", "()()", ")" * 40, "(" * 40, "(" * 39 + ")"])])
TOKENS, BATCH = torch.from_numpy(tokens_of(STRINGS)), Prefixes.of(STRINGS, CPU)
UNIFORM = torch.ones(42, 42, dtype=torch.float64).tril() / torch.arange(1, 43)[:, None]


def settings_of(layers, **changes):
    plain = StackSettings(layers, 2, 8, (0.0, 0.01), 1, 0, steps=20, batch_size=6, lr=1e-3, cooldown=0.25, seed=0)
    return replace(plain, **changes)


def wild_weights(settings, scale=0.5):
    """Far from the initial ones, so that every bias, gain and attention pattern matters."""
    shape, generator = (len(settings.members), settings.parameters), torch.Generator().manual_seed(0)
    return scale * torch.randn(shape, dtype=torch.float64, generator=generator)


def trained(module):
    module.learn(DATA.train, CPU)
    return module.weights.detach()


def test_the_plain_model_is_gpt2_with_the_published_size_and_initialisation():
    paper = settings_of(2, width=64)
    model = initial_model(paper, 0.0, 0)
    assert len(parameters_to_vector(model.parameters())) == paper.parameters == 103_232
    spreads = [getattr(model.blocks[1], name).weight.std().item() for name in ("qkv", "mix", "up", "down")]
    assert spreads == pytest.approx([0.02, 0.01, 0.02, 0.01], rel=0.05)

    model = next(members_of(settings_of(2), wild_weights(settings_of(2)))).model
    config = GPT2Config(vocab_size=5, n_positions=42, n_embd=8, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=2)
    peer = GPT2Model(config).double().eval()
    for (name, theirs), ours in zip(peer.named_parameters(), model.parameters(), strict=False):
        theirs.data = ours.data.t() if ".c_" in name else ours.data
    expected = model.readout(peer(TOKENS).last_hidden_state[TOKENS == EOS])
    torch.testing.assert_close(model(TOKENS)[0], expected, atol=1e-9, rtol=0)


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_stacked_training_equals_plain_training(layers):
    settings = settings_of(layers)
    weights = trained(StackTraining(settings).double())
    stack = Stack(weights, Transformer(layers, 2, 8))
    for row, (decay, number) in enumerate(settings.members):
        plain = train_plainly(initial_model(settings, decay, number).double(), decay, DATA.train, settings)
        torch.testing.assert_close(stack.logits(BATCH)[row], plain(TOKENS)[0], atol=1e-9, rtol=0)
        for name, expected in plain.named_parameters():
            # The key bias changes no output. Its gradient is rounding error, which Adam with decay blows up.
            compared = np.r_[:8, 16:24] if name.endswith("qkv.bias") else ...
            torch.testing.assert_close(stack.weights[name][row][compared], expected[compared], atol=1e-9, rtol=0)


@pytest.mark.parametrize(("layers", "scale"), [(1, 0.5), (2, 0.5), (3, 0.5), (2, 5)])
def test_logits_and_gradients_agree_at_any_weights_even_where_one_slot_drowns_the_rest(layers, scale):
    weights = wild_weights(settings_of(layers), scale).requires_grad_()
    models = [member.model for member in members_of(settings_of(layers), weights.detach())]
    stacked, plain = Stack(weights, models[0]).logits(BATCH), torch.stack([model(TOKENS)[0] for model in models])
    (stacked.sin().sum() + plain.sin().sum()).backward()
    torch.testing.assert_close(stacked, plain, atol=1e-9, rtol=0)
    gradients = torch.stack([parameters_to_vector(own.grad for own in model.parameters()) for model in models])
    torch.testing.assert_close(weights.grad, gradients, atol=1e-8, rtol=1e-8)


def test_changing_or_adding_a_model_leaves_the_others_as_they_were():
    settings = settings_of(3, steps=5)
    before, changed = trained(StackTraining(settings).double()), StackTraining(settings).double()
    changed.weights.data[0], changed.decays[0] = wild_weights(settings)[0], 1
    after = trained(changed)
    assert torch.equal(after[1], before[1])
    assert not torch.allclose(after[0], before[0])
    more = trained(StackTraining(replace(settings, initialisations=2)).double())
    torch.testing.assert_close(more[::2], before, atol=1e-9, rtol=0)
    assert len(StackTraining(replace(settings, initialisations=2)).weights[:, 0].unique()) == 4


def test_the_learning_rate_falls_to_nothing_over_the_cooldown():
    assert [settings_of(1, steps=16).schedule.share(step) for step in (0, 12, 13, 15, 16)] == [1, 1, 0.75, 0.25, 0]
    assert settings_of(1, cooldown=0).schedule.share(19) == 1


def test_a_stopped_stack_goes_on_to_the_same_weights(tmp_path, monkeypatch):
    settings, seen, step = settings_of(2, steps=8), [], StackTraining.training_step
    whole = trained(StackTraining(settings))

    def stopping_once(self, *batch):
        seen.append(self.global_step)
        if len(seen) == 7:
            raise MemoryError
        return step(self, *batch)

    monkeypatch.setattr(StackTraining, "training_step", stopping_once)
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(trainer, "SAVING_SHARE", np.inf)
    with pytest.raises(MemoryError), training_checkpoints(tmp_path / "resume"):
        trained(StackTraining(settings))
    with training_checkpoints(tmp_path / "resume"):
        assert torch.equal(trained(StackTraining(settings)), whole)
    assert seen[7:] == [6, 7]


def test_divergence_names_the_learning_rate():
    with pytest.raises(UserError, match=r"diverged. Lower model\.training\.lr"):
        trained(StackTraining(settings_of(2, steps=3, lr=1e30)))


def test_uniform_ablation_zeroes_the_query_and_the_mean_of_one_string_changes_nothing():
    model = next(members_of(settings_of(2), wild_weights(settings_of(2)))).model.requires_grad_(False)
    zeroed = deepcopy(model)
    zeroed.blocks[0].qkv.weight[4:8] = zeroed.blocks[0].qkv.bias[4:8] = 0
    torch.testing.assert_close(model(TOKENS, {(0, 1): UNIFORM})[0], zeroed(TOKENS)[0])
    assert not torch.allclose(model(TOKENS)[0], zeroed(TOKENS)[0])
    logits, attention = model(TOKENS[:1])
    own = {(layer, head): attention[layer][0, head] for layer, head in np.ndindex(2, 2)}
    torch.testing.assert_close(model(TOKENS[:1], own)[0], logits)


@pytest.mark.parametrize("layers", [1, 2, 3])
@torch.no_grad()
def test_every_ablation_of_a_stack_equals_that_of_the_plain_model(layers):
    settings = settings_of(layers, initialisations=3)
    weights, heads = wild_weights(settings), list(np.ndindex(layers, 2))
    members = list(members_of(settings, weights))
    for member in members:  # shift the read-out to divide the strings, or no ablation would change an answer
        model = member.model
        gap, direction = model(TOKENS)[0].diff().mean(), model.readout.weight.diff(dim=0)[0]
        model.norm.bias -= gap * direction / direction.square().sum()
    probes = probe(settings, weights, DATA, budget=400)
    assert len(np.unique(probes.ablated)) > 5
    for row, member in enumerate(members[:2]):
        attention = member.model(torch.from_numpy(tokens_of(DATA.ood)))[1]
        means = {(layer, head): attention[layer][:, head].mean(dim=0) for layer, head in heads}
        stacked = Stack(weights[row : row + 1], member.model).logits(
            BATCH, {at: own[None] for at, own in means.items()}
        )
        torch.testing.assert_close(stacked[0], member.model(TOKENS, means)[0], atol=1e-9, rtol=0)
        for split, steps in enumerate((DATA.id, DATA.ood)):
            tokens = torch.from_numpy(tokens_of(steps))
            assert (probes.accepts[row, split] == member.model(tokens)[0].argmax(dim=1).numpy()).all()
            for number, patterns in enumerate((dict.fromkeys(heads, UNIFORM), means)):
                variants = [patterns, *({at: patterns[at]} for at in heads)]
                answers = np.array([member.model(tokens, fixed)[0].argmax(dim=1).numpy() for fixed in variants])
                assert probes.ablated[row, split, number].tolist() == (answers == is_nested(steps)).mean(1).tolist()
