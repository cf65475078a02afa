import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from benchmark.errors import InapplicableError, UserError
from benchmark.methods.attribution.bcos.classifier import BcosClassifier
from benchmark.methods.attribution.bcos.conversion import FAMILIES
from benchmark.methods.attribution.bcos.layers import GATES, BcosLinear, Mode
from benchmark.methods.attribution.bcos.method import one_vs_all
from benchmark.methods.attribution.gradients import gradient_scores
from benchmark.methods.attribution.saloss import Saloss, text_rank
from benchmark.models.removal import Engine
from benchmark.tasks.classification.settings import Training
from benchmark.tasks.classification.tuning import TuningOptions, tune
from tests import tiny

ROWS = torch.tensor([[2.0, 0], [1, -1], [0, -5]])
TEXTS = ["The storm hit Tokyo.", *tiny.topics()["text"][:3]]


def converted(folder, b=1.5, **settings):
    stock = tiny.classifier(folder, tuning="full")
    return BcosClassifier(stock.backbone, stock.tokenizer, stock.config, b, **settings)


def worst_error(model, *, on):
    inputs, targets = Engine(model).inputs(TEXTS), torch.arange(4)
    with model.explanation_mode(on):
        scores = gradient_scores(inputs, targets)
    return max(
        abs(own.sum() - logit) / own.abs().sum() for own, logit in zip(scores, inputs.logits().diag(), strict=True)
    )


@pytest.mark.parametrize(
    ("b", "outputs", "contributions"),
    [
        (1, [3, -0.707107, -4], [2.121320, -2.828427]),
        (1.5, [2.323790, -0.265915, -3.577709], [0.797744, -1.063659]),
        (2, [1.8, -0.1, -3.2], [0.3, -0.4]),
    ],
)
def test_the_layers_worked_example(b, outputs, contributions):
    x = torch.tensor([3.0, 4], requires_grad=True)
    y = BcosLinear(ROWS, b, Mode(explaining=True))(x)
    assert y.tolist() == pytest.approx(outputs, abs=1e-4)
    assert (x * torch.autograd.grad(y[1], x)[0]).tolist() == pytest.approx(contributions, abs=1e-4)


@pytest.mark.parametrize("b", [1, 1.25, 2, 2.5])
def test_the_layers_invariants(b):
    generator = torch.Generator().manual_seed(0)
    rows, x = torch.randn(7, 5, generator=generator), torch.randn(20, 5, generator=generator)
    layer = BcosLinear(rows, b, Mode())
    torch.testing.assert_close(BcosLinear(rows * torch.arange(1, 8)[:, None], b, Mode())(x), layer(x))
    torch.testing.assert_close(layer(3 * x), 3 * layer(x), atol=1e-4, rtol=0)
    assert (layer(x).abs() <= x.norm(dim=1, keepdim=True) + 1e-4).all()
    y = layer(zero := torch.zeros(5, requires_grad=True))
    assert not y.any()
    assert all(own.isfinite().all() for own in torch.autograd.grad(y.sum(), [zero, layer.weight]))


@pytest.mark.parametrize("name", GATES)
def test_each_gate_times_its_input_is_the_stock_activation(name):
    from transformers.activations import ACT2FN

    x = torch.linspace(-4, 4, 33)
    torch.testing.assert_close(x * GATES[name](x), ACT2FN[name](x))


@pytest.mark.parametrize("family", FAMILIES)
def test_contributions_add_up_to_the_logit_in_explanation_mode_only(checkpoint, family):
    model = converted(checkpoint(family))
    assert worst_error(model, on=True) <= 1e-5
    assert worst_error(model, on=False) > 1e-2
    assert not [name for name, _ in model.named_parameters() if "bias" in name]

    logits = model.predict(TEXTS)
    with model.explanation_mode():
        torch.testing.assert_close(model.predict(TEXTS), logits, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(model.predict(TEXTS[:1]), logits[:1], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_saved_model_predicts_and_explains_without_its_base(checkpoint, family, tmp_path):
    base = shutil.copytree(checkpoint(family), tmp_path / "base")
    model = converted(base, block_b=[1, 1.25, 2])
    model.save(tmp_path / "saved")
    shutil.rmtree(base)
    loaded = BcosClassifier.load(str(tmp_path / "saved"))
    assert loaded.explain(TEXTS) == model.explain(TEXTS)
    (own,) = loaded.explain(TEXTS[:1], label="Sports")
    assert (own.label, own.words) == ("Sports", TEXTS[0].split())
    assert sum(own.scores) == pytest.approx(float(loaded.predict(TEXTS[:1])[0, 1]), abs=1e-5)
    assert [{m.b for m in block.modules() if isinstance(m, BcosLinear)} for block in loaded.backbone.blocks] == [
        {1},
        {1.25},
        {2},
    ]


def test_conversion_keeps_every_matrix_and_leaves_queries_keys_and_values_plain(checkpoint):
    stock, model = tiny.classifier(checkpoint("gpt2")).backbone.blocks[0], converted(checkpoint("gpt2"))
    block = model.backbone.blocks[0]
    assert type(block.attn.c_attn) is torch.nn.Linear
    assert torch.equal(block.attn.c_attn.weight, stock.attn.c_attn.weight.T)
    assert torch.equal(block.mlp.c_fc.weight, stock.mlp.c_fc.weight.T)
    pooler = tiny.classifier(checkpoint("bert")).backbone.trunk.pooler.dense.weight
    assert torch.equal(converted(checkpoint("bert")).backbone.own_head[0].weight, pooler)


def test_mistakes_are_named(checkpoint, tmp_path):
    model = converted(checkpoint("bert"))
    with pytest.raises(UserError, match="converted already"):
        BcosClassifier(model.backbone, model.tokenizer, model.config, 1.5)
    with pytest.raises(InapplicableError, match="not gptj"):
        converted(checkpoint("gptj"))
    with pytest.raises(InapplicableError, match="not mish"):
        converted(tiny.save_checkpoint(tmp_path / "mish", "bert", hidden_act="mish"))
    with pytest.raises(UserError, match="needs 3 values"):
        converted(checkpoint("bert"), block_b=[1.5])
    with pytest.raises(UserError, match="Did you mean 'Sports'"):
        model.explain(TEXTS, label="ports")
    with pytest.raises(UserError, match="not one string"):
        model.explain("A text")
    with pytest.raises(UserError, match=r"no readable bcos\.json"):
        BcosClassifier.load(tmp_path)
    with pytest.raises(ZeroDivisionError), model.explanation_mode():
        _ = 1 / 0
    assert not model.mode.explaining


def test_the_loss_is_averaged_over_the_classes():
    losses = one_vs_all(lambda _: torch.tensor([[2, -1, 0.5]]), None, torch.tensor([0]))
    assert losses["loss"].item() == pytest.approx(0.471422, abs=1e-6)


@pytest.mark.parametrize("family", ["distilbert", "llama"])
def test_training_learns_and_stays_complete(checkpoint, family):
    model, table = converted(checkpoint(family)), tiny.topics(size=100)[:16]
    texts, labels = table["text"].tolist(), table["label"].tolist()
    training = Training(steps=40, lr=1e-2, gradient_checkpointing=family == "llama")
    tune(model, texts, labels, texts, training, TuningOptions(one_vs_all))
    assert (model.predict(texts).argmax(dim=1).numpy() == labels).mean() > 0.8
    assert worst_error(model, on=True) <= 1e-5


def test_the_most_accurate_checkpoint_is_kept_and_the_last_step_is_judged(checkpoint):
    model, seen, verdicts = tiny.classifier(checkpoint("bert")), [], iter([0.5, 0.9, 0.7])
    weight = model.backbone.head[-1].weight

    def accuracy():
        seen.append(weight.detach().clone())
        return next(verdicts)

    tune(
        model,
        TEXTS,
        [0, 1, 2, 3],
        TEXTS,
        Training(steps=5, lr=1e-2),
        TuningOptions(accuracy=accuracy, validate_every=2),
    )
    assert [torch.equal(weight, own) for own in seen] == [False, True, False]


def test_text_rank_is_even_on_a_complete_graph_and_favours_a_hub():
    assert text_rank(np.array([5, 6, 7, 5])) == pytest.approx([1] * 4)
    ranks = text_rank(np.array([*range(1, 11), 0, *range(11, 21), 0, *range(21, 31)]))
    assert ranks.argmax() == 10
    assert ranks[10] == ranks[21]
    assert text_rank(np.array([3])) == pytest.approx([0.15])


def test_saloss_adds_the_divergence_of_attention_from_salience():
    alpha = torch.tensor([[0.5, 0.25, 0.25, 0]])
    model = SimpleNamespace(attention=lambda _: ([alpha[:, None, None]], torch.tensor([0]), torch.zeros(1, 2)))
    model.read_out = SimpleNamespace(long_labels=[])
    batch = SimpleNamespace(ids=torch.tensor([[4, 5, 6, 0]]), mask=alpha > 0)
    losses = Saloss(weight=2, training={"steps": 1}).objective(model, batch, torch.tensor([0]))
    divergence = 0.5 * np.log(1.5) + 0.5 * np.log(0.75)
    assert losses["loss"].item() == pytest.approx(np.log(2) + 2 * divergence, abs=1e-6)
