import pytest
import torch

from benchmark.errors import NotEnoughMemoryError, UserError
from benchmark.models.classifier import Classifier
from benchmark.tasks.classification.settings import Training
from benchmark.tasks.classification.tuning import tune, tuning_schedule
from tests import tiny

TABLE = tiny.topics()[:32]
COLUMNS = [TABLE[column].tolist() for column in ("text", "label", "example_id")]


def weights(classifier):
    return {name: value.detach().clone() for name, value in classifier.named_parameters()}


@pytest.mark.parametrize(
    ("family", "options", "changed"),
    [
        ("bert", {"tuning": "top_layers"}, ("layer.2.", "pooler", "model.classifier")),
        ("llama", {"tuning": "top_layers"}, ("layers.2.", "model.norm", "lm_head")),
        ("llama", {"tuning": "soft_prompt", "prompt_length": 4}, ("soft_prompt",)),
        ("gpt2", {"tuning": "full"}, ("",)),
    ],
)
def test_each_mode_changes_its_own_weights_and_stores_only_those(checkpoint, tmp_path, family, options, changed):
    classifier = tiny.classifier(checkpoint(family), **options)
    before = weights(classifier)
    tune(classifier, *COLUMNS, Training(steps=2, batch_size=8, lr=1e-2))
    moved = {name for name, value in weights(classifier).items() if not torch.equal(value, before[name])}
    assert moved == {name for name in before if any(part in name for part in changed)}
    assert moved == classifier.tuned_parameters().keys()
    classifier.save(tmp_path)
    assert torch.equal(Classifier.load(tmp_path).predict(COLUMNS[0]), classifier.predict(COLUMNS[0]))


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("family", ["bert", "gpt_neox"])
@pytest.mark.exhaustive(but=["bert", "float32"])
def test_tuning_learns_the_rows_in_every_precision(checkpoint, family, precision):
    classifier = tiny.classifier(checkpoint(family), precision=precision, top_layers=2)
    tune(classifier, *COLUMNS, Training(epochs=25, batch_size=16, lr=1e-2))
    assert (classifier.predict(COLUMNS[0]).argmax(dim=1) == torch.tensor(COLUMNS[1])).float().mean() > 0.8
    assert {value.dtype for value in classifier.tuned_parameters().values()} == {torch.float32}


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_gradient_checkpointing_runs_blocks_twice_for_the_same_soft_prompt(checkpoint, family):
    prompts, passes = [], []
    for checkpointing in (False, True):
        classifier, calls = tiny.classifier(checkpoint(family), tuning="soft_prompt", prompt_length=4), []
        classifier.backbone.blocks[0].mlp.register_forward_pre_hook(lambda *_, calls=calls: calls.append(1))
        tune(classifier, *COLUMNS, Training(steps=3, batch_size=8, lr=1e-2, gradient_checkpointing=checkpointing))
        prompts.append(classifier.soft_prompt)
        passes.append(len(calls))
    torch.testing.assert_close(*prompts)
    assert passes == [3, 6]


def test_the_schedules():
    assert [tuning_schedule(Training(warmup=0.2), 10).share(step) for step in (0, 1, 2, 6)] == [0.5, 1, 1, 0.5]
    assert tuning_schedule(Training(schedule="cosine", warmup=0), 100).share(25) == pytest.approx(0.85355, abs=1e-5)
    assert 5e-3 * tuning_schedule(Training(warmup=0, final_lr_share=0.02), 2000).share(2000) == pytest.approx(1e-4)


def test_a_gradient_that_is_not_finite_names_the_examples(checkpoint):
    classifier = tiny.classifier(checkpoint("bert"))
    classifier.backbone.head[-1].weight.register_hook(lambda gradient: gradient * torch.inf)
    with pytest.raises(
        UserError, match=r"gradient is not finite at tuning step 1, on test-\d+.*wider model\.precision"
    ):
        tune(classifier, *COLUMNS, Training(steps=2))


def test_running_out_of_memory_names_the_settings(checkpoint):
    classifier = tiny.classifier(checkpoint("bert"))
    classifier.backbone.blocks[0].register_forward_hook(lambda *_: torch.empty(2**50))
    with pytest.raises(NotEnoughMemoryError, match=r"model\.training\.batch_size"):
        tune(classifier, *COLUMNS, Training(steps=2))
