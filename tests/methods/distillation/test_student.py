import math

import pytest
import torch
import torch.nn.functional as F

from benchmark.methods.distillation.attributor import divergence, mix
from benchmark.methods.distillation.blocks import OPERATORS, Attention, Injection, KeysValues
from benchmark.methods.distillation.student import Student, beam_search
from benchmark.methods.distillation.vocabulary import EOS, PAD, UNK, Batch, Padded, Vocabulary
from benchmark.runtime import trainer
from benchmark.storage.checkpoints import training_checkpoints
from benchmark.tasks.translation import learning
from benchmark.tasks.translation.learning import Learner, TrainingData
from benchmark.tasks.translation.settings import StudentShape, TranslationTraining

TOKENS = 9
SOURCES = [[4, 5, 6, 7, 8, EOS], [8, 3, EOS], [5, 5, 4, EOS]]
VOCABULARY = Vocabulary(range(TOKENS))


def student(style="tiny", seed=0):
    torch.manual_seed(seed)
    network = Student(StudentShape(2, 16, 4, style=style), TOKENS, TOKENS).double().eval().requires_grad_(False)
    for weight in network.parameters():  # so that the output depends on the source, and is not just its last token
        weight += 0.4 * torch.randn_like(weight)
    return network


def random_maps(rows=4):
    return torch.rand(len(SOURCES), rows, 6, dtype=torch.float64) * VOCABULARY.encode(SOURCES).mask[:, None]


@pytest.mark.parametrize(
    ("operator", "wanted"),
    [
        (None, [0.8438, 0.1142, 0.0420]),
        ("add", [0.6897, 0.2537, 0.0566]),
        ("multiply", [0.3837, 0.3837, 0.2327]),
        ("average", [0.5283, 0.3204, 0.1513]),
        ("replace", [0.1863, 0.5065, 0.3072]),
    ],
)
def test_the_operators_with_a_padded_key(operator, wanted):
    attention = Attention(1, 1).requires_grad_(False)
    attention.query.weight[:], attention.query.bias[:] = 0, 1
    keys = torch.tensor([2.0, 0, -1, 9]).view(1, 1, 4, 1)
    injection = operator and Injection(torch.tensor([[[0, 1, 0.5, 0]]]), operator)
    _, weights = attention(torch.zeros(1, 1, 1), KeysValues(keys, keys), torch.tensor([True] * 3 + [False]), injection)
    assert weights.flatten().tolist() == pytest.approx([*wanted, 0], abs=1e-4)


def test_missing_rows_are_zeros_extra_rows_are_lost_and_odd_heads_can_be_spared():
    logits, maps = torch.full((1, 2, 3, 3), 7.0), torch.arange(1.0, 13).view(1, 4, 3)
    assert Injection(maps[:, :2], "replace")(logits)[0, 1].tolist() == [[1, 2, 3], [4, 5, 6], [0, 0, 0]]
    spared = Injection(maps, "replace", every=2)(logits)[0]
    assert spared[0].tolist() == maps[0, :3].tolist() and (spared[1] == 7).all()


@pytest.mark.parametrize("site", ["encoder", "cross"])
def test_neutral_maps_change_nothing_and_others_do(site):
    network, source, given = student(), VOCABULARY.encode(SOURCES), torch.randint(TOKENS, (3, 6))

    def states(injection):
        encoded = network.encode(source, injection if site == "encoder" else None)
        return network.decode(given, encoded, injection if site == "cross" else None).states

    ones = torch.ones(3, 6, 6, dtype=torch.float64)
    for neutral in (Injection(0 * ones, "add"), Injection(ones[:, :2], "add"), Injection(ones, "multiply")):
        assert torch.equal(states(neutral), states(None))
    for operator in OPERATORS:
        assert not torch.allclose(states(Injection(random_maps(), operator)), states(None))


def plain_search(network, ids, maps, operator, limit, beams):
    """One sentence, no padding and no cache: each beam is decoded again from its start."""
    encoded, alive = network.encode(VOCABULARY.encode([ids])), [(0.0, [])]
    while any(tokens[-1:] != [EOS] for _, tokens in alive):
        grown = [own for own in alive if own[1][-1:] == [EOS]]
        for score, tokens in (own for own in alive if own[1][-1:] != [EOS]):
            states = network.decode(torch.tensor([[PAD, *tokens]]), encoded, Injection(maps[None], operator)).states
            steps = (states[0, -1] @ network.target_embedding.weight.T).log_softmax(dim=0)
            allowed = [EOS] if len(tokens) + 1 == limit else set(range(TOKENS)) - {PAD, UNK}
            grown += [(score + float(steps[token]), [*tokens, token]) for token in allowed]
        alive = sorted(grown, reverse=True)[:beams]
    return max(alive, key=lambda own: own[0] / len(own[1]))[1]


@pytest.mark.parametrize("beams", [1, 3, 8])
@pytest.mark.parametrize(("style", "operator"), [("tiny", "add"), ("tiny", "multiply"), ("marian", "replace")])
def test_cached_batched_search_equals_the_plain_one(style, operator, beams):
    found, limits = [], [7, 3, 6]
    for seed in range(3):
        network, maps = student(style, seed), 3 * random_maps()

        def guide(sentences, tokens, maps=maps):
            return Injection(maps[sentences, tokens.shape[1] - 1 : tokens.shape[1]], operator)

        fast = beam_search(network, network.encode(VOCABULARY.encode(SOURCES)), guide, torch.tensor(limits), beams)
        rows = zip(SOURCES, maps, limits, strict=True)
        assert fast == [plain_search(network, ids, own[:, : len(ids)], operator, n, beams) for ids, own, n in rows]
        found += fast
    assert len(set(map(tuple, found))) > 3


def test_the_vocabulary_keeps_what_it_saw():
    vocabulary = Vocabulary.of([[70, 30, 1]], special=[90, 2, 1])
    ids = vocabulary.encode([[30, 31, 500, 1], [70]]).ids
    assert ids.tolist() == [[3, UNK, UNK, EOS], [4, PAD, PAD, PAD]]
    assert vocabulary.decode(ids[0].tolist()) == [30, 2, 2, 1]


def test_the_loss_in_blocks_equals_the_plain_one(monkeypatch):
    monkeypatch.setitem(learning.LOGITS_AT_ONCE, "cpu", 1)
    torch.manual_seed(0)
    states, output = (torch.randn(rows, 8, dtype=torch.float64).mul(9).requires_grad_() for rows in (150, 11))
    targets = torch.randint(11, (150,))
    fast, plain = learning.projected_cross_entropy(states, output, targets), F.cross_entropy(states @ output.T, targets)
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(*(torch.autograd.grad(3 * own, (states, output)) for own in (fast, plain)))


def test_the_gate_mixes_logits_and_the_loss_is_the_forward_kl_of_real_rows():
    mixed = mix(torch.tensor([[[[2.0, 0]], [[0, 4]]]]), torch.tensor([[[0.75, 0.25]]]))
    assert mixed.softmax(dim=-1).flatten().tolist() == pytest.approx([0.6225, 0.3775], abs=1e-4)
    wanted = torch.tensor([[[0.5, 0.3, 0.15, 0.05, 0], [0] * 5]])
    source, target = (Padded(None, torch.tensor([own])) for own in ([True] * 4 + [False], [True, False]))
    predicted = torch.tensor([[[0.3, 0.4, 0.1, 0.2, 0]] * 2])
    assert float(divergence(Batch(source, target, wanted), predicted.log())) == pytest.approx(0.1606, abs=1e-4)


class Drifting(Learner):
    """Training pulls its one weight towards 10, and validation likes it best at 3."""

    def __init__(self, patience, stop_at=math.inf):
        super().__init__(
            TranslationTraining(epochs=20, batch_size=1, lr=0.5, warmup=0, weight_decay=0, patience=patience), "test"
        )
        self.weight, self.stop_at = torch.nn.Parameter(torch.zeros(())), stop_at

    def losses(self, batch):
        if self.global_step >= self.stop_at:
            raise KeyboardInterrupt
        return {"loss": (self.weight - batch).abs()}

    def run(self):
        train, validation = (TrainingData([[1], [1]], lambda _, aim=aim: torch.tensor(aim)) for aim in (10.0, 3.0))
        self.learn(train, lambda: validation, 0, torch.device("cpu"), "Drifting")
        return self.weight.item(), self.effort


def test_patience_keeps_the_best_epoch_also_after_a_restart(tmp_path, monkeypatch):
    assert Drifting(None).run()[0] > 9
    weight, effort = Drifting(2).run()
    assert weight == pytest.approx(0.5 * sum(1 - step / 40 for step in range(6)), abs=1e-4)
    assert (effort["kept_step"], effort["steps"]) == (6, 10)

    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(trainer, "SAVING_SHARE", math.inf)
    with pytest.raises(KeyboardInterrupt), training_checkpoints(tmp_path):
        Drifting(2, stop_at=9).run()
    with training_checkpoints(tmp_path):
        assert Drifting(2).run() == (weight, effort)
