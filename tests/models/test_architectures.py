"""Every architecture runs as itself, or is refused. None has code of its own here, beyond its tiny config."""

from itertools import product

import pytest
import torch
import transformers

from benchmark.errors import InapplicableError
from benchmark.methods.attribution.attention import MeanAttention, Rollout
from benchmark.methods.attribution.bcos.classifier import BcosClassifier
from benchmark.methods.attribution.decompx import DecompX
from benchmark.methods.attribution.gradients import InputXGradient
from benchmark.models.classifier import Classifier
from benchmark.models.removal import Engine
from benchmark.models.shapes import is_decoder
from benchmark.models.tail import ContextTail, IsolatedTail, StoredActivations, load_tail, save_tail, write_activations
from benchmark.tasks.classification.cases import text_cases
from benchmark.tasks.classification.settings import Training
from benchmark.tasks.classification.tuning import tune
from tests import architectures, tiny
from tests.reference import CLOSE, as_it_is, assert_runs_as_itself, stock_logits

TEXTS = ["the storm hit", "the floods and the hurricane " * 4, tiny.topics()["text"][0]]
NAMED = ["qwen2", "qwen3", "gemma2", "gemma3_text", "gemma3", "phi3", "olmo2", "modernbert", "xlm-roberta", "electra"]
UNUSUAL = ["bart", "t5", "longformer", "albert", "xlnet"]
TARGETS = torch.tensor([0, 2, 1])


def assert_tails_give_the_logits(ours, expected, folder):
    """From the last layer the isolated tail must, and from any other the context tail, with the lower blocks gone."""
    model, last, rows = ours.backbone, len(ours.backbone.blocks), torch.arange(len(TEXTS))
    write_activations(folder, ours, TEXTS, TEXTS, layer=1, with_context=True, batch_tokens=999, title="")
    stored, at_the_top = StoredActivations(folder), ours.hidden(TEXTS, last)
    save_tail(model, 1, folder / "tail")
    model = load_tail(folder / "tail", ours.device)
    model.fast_paths -= ours.check.switched_off.keys()
    torch.testing.assert_close(ContextTail(model, stored, 999)(stored.hidden(), rows), expected, atol=5e-4, rtol=1e-4)
    model.cut(last)
    torch.testing.assert_close(IsolatedTail(model)(at_the_top, rows), expected, atol=5e-4, rtol=1e-4)


@pytest.mark.longest(seconds=60)
@pytest.mark.exhaustive(but=["named"])
@pytest.mark.parametrize("families", [[*NAMED, *UNUSUAL], architectures.ARCHITECTURES], ids=["named", "all"])
def test_every_architecture_runs_as_itself_or_is_refused(tmp_path, trained, subtests, families):
    unbuilt, occluded, with_concepts, paths = [], set(), set(), {}
    for family in families:
        try:
            model, tokenizer = architectures.classifier(family)
            expected = stock_logits(model, tokenizer, TEXTS)
        except Exception:  # transformers itself cannot run it at this size, or without further packages
            unbuilt.append(family)
            continue
        with subtests.test(family):
            try:
                ours, _, _ = trained(family)
                (tmp_path / family).mkdir()
                assert_runs_as_itself(ours, model, tokenizer, TEXTS)
                paths[family] = ours.backbone.causal, ours.check
                occluded.add(family)
                assert_tails_give_the_logits(ours, expected, tmp_path / family)
                with_concepts.add(family)
            except InapplicableError:
                pass
    print(f"{len(occluded)} run occlusion and {len(with_concepts)} concepts; not built: {unbuilt}")
    for causal, name in product((True, False), ("packing", "tail")):
        found = {family: name in check.shortcuts for family, (own, check) in paths.items() if own == causal}
        off = [family for family, is_on in found.items() if not is_on]
        print(f"{name} is on in {sum(found.values())} of {len(found)} {'decoders' if causal else 'others'}; not {off}")
    assert all({"packing", "tail"} <= set(paths[family][1].shortcuts) for family in NAMED)
    assert len(unbuilt) <= 0.1 * len(families), unbuilt
    assert occluded >= {*NAMED, *UNUSUAL}
    assert with_concepts >= set(NAMED)
    assert families is not architectures.ARCHITECTURES or len(with_concepts) >= 90


@pytest.mark.parametrize("family", [*NAMED, "albert", "xlm"])
def test_gradients_are_those_of_the_models_own_forward(trained, family):
    ours, model, tokenizer = trained(family)
    found = InputXGradient().explain(Engine(ours).inputs(TEXTS), TARGETS).scores
    assert (ours.backbone.first_layer != 0) == (family in ("albert", "xlm"))  # these have no one stream through blocks
    for text, target, scores in zip(TEXTS, TARGETS, found, strict=True):
        words = []
        with model.get_input_embeddings().register_forward_hook(lambda *call, words=words: words.append(call[2])):
            output = model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True)
        states = output.hidden_states[0] if family in NAMED else words[0]
        (gradient,) = torch.autograd.grad(output.logits[0, target], states)
        torch.testing.assert_close(scores, (gradient * states).sum(dim=2)[0].detach(), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("family", [*NAMED, "convbert"])
def test_attention_is_the_models_own_in_a_batch_of_mixed_lengths(trained, family):
    ours, model, tokenizer = trained(family, classifier_pooling="mean") if family == "modernbert" else trained(family)
    assert ("padding" in ours.check.switched_off) == (family == "convbert")  # its convolutions run over the padding
    inputs = Engine(ours).inputs(TEXTS)
    means, rolled = (method.explain(inputs, TARGETS).scores for method in (MeanAttention(), Rollout()))
    model.set_attn_implementation("eager")
    for text, mean, rollout in zip(TEXTS, means, rolled, strict=True):
        with torch.no_grad():
            maps = torch.cat(model(**tokenizer(text, return_tensors="pt"), output_attentions=True).attentions).mean(1)
        first, second = (maps + torch.eye(len(mean))) / 2
        read = slice(None) if family == "modernbert" else [-1 if is_decoder(family) else 0]
        torch.testing.assert_close(mean, maps.mean(dim=0)[read].mean(dim=0), **CLOSE)
        torch.testing.assert_close(rollout, (second @ first)[read].mean(dim=0), **CLOSE)


@pytest.mark.parametrize(("family", "mixed"), [("qwen3", "self_attn.o_proj"), ("modernbert", "attn.Wo")])
def test_attention_times_values_is_what_the_heads_compute(trained, family, mixed):
    ours, seen = trained(family)[0], []
    (case,) = text_cases(Engine(ours).inputs(TEXTS[2:]))
    outputs = torch.from_numpy(case.attention(2, "all") @ case.values(2, "all")).transpose(0, 1).flatten(1)
    with (
        ours.backbone.blocks[1].get_submodule(mixed).register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    ):
        ours.predict(TEXTS[2:])
    torch.testing.assert_close(outputs.float(), seen[0][0], **CLOSE)
    assert (case.target, case.causal) == ((len(case.ids) - 1, True) if family == "qwen3" else (0, False))


@torch.no_grad()
def test_a_head_that_pools_is_read_at_its_pooled_vector(tmp_path, trained):
    ours, model, tokenizer = trained("modernbert", classifier_pooling="mean")
    outputs = [model.model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True) for text in TEXTS]
    torch.testing.assert_close(ours.hidden(TEXTS, 2), torch.cat([one[0].mean(dim=1) for one in outputs]), **CLOSE)
    below = torch.cat([one.hidden_states[1].mean(dim=1) for one in outputs])
    torch.testing.assert_close(ours.hidden(TEXTS, 1), below, **CLOSE)
    assert_tails_give_the_logits(ours, stock_logits(model, tokenizer, TEXTS), tmp_path)


@pytest.mark.parametrize("family", ["gemma2", "modernbert"])
@torch.no_grad()
def test_the_isolated_tail_is_a_stock_pass_of_one_token_with_its_state_replaced(trained, family):
    classifier, model, _ = trained(family)
    ours, vectors = classifier.backbone, torch.randn(4, 32)
    with model.model.layers[0].register_forward_hook(lambda *_: vectors[:, None]):
        expected = model(torch.full((4, 1), 9)).logits
    torch.testing.assert_close(ours.isolated(vectors, 1), expected, **CLOSE)
    ours.cut(1)
    torch.testing.assert_close(ours.isolated(vectors), expected, **CLOSE)
    assert all(weight.is_meta for weight in ours.blocks[0].parameters())


@pytest.mark.parametrize(
    ("family", "precision", "changed"),
    [
        ("modernbert", "float32", ("layers.1.", "final_norm", "model.head.", "classifier")),
        ("qwen3", "bfloat16", ("layers.1.", "model.norm", "score")),
    ],
)
def test_tuning_finds_the_top_block_and_the_head(tmp_path, family, precision, changed):
    folder = tiny.save(tmp_path / "base", *architectures.classifier(family))
    ours, table = tiny.classifier(folder, with_head=True, precision=precision), tiny.topics()[:32]
    before = {name: value.detach().clone() for name, value in ours.named_parameters()}
    texts, labels, ids = (table[column].tolist() for column in ("text", "label", "example_id"))
    tune(ours, texts, labels, ids, Training(epochs=20, batch_size=16, lr=1e-2))
    moved = {name for name, value in ours.named_parameters() if not torch.equal(value, before[name])}
    assert moved == {name for name in before if any(part in name for part in changed)}
    assert (ours.predict(texts).argmax(dim=1) == torch.tensor(labels)).float().mean() > 0.8
    ours.save(tmp_path)
    assert torch.equal(Classifier.load(tmp_path).predict(texts), ours.predict(texts))


def test_a_prompted_decoder_keeps_what_its_own_forward_does_to_the_logits(tmp_path):
    model, _ = architectures.classifier("gemma2", final_logit_softcapping=0.5, vocab_size=len(tiny.tokenizer("llama")))
    model = transformers.AutoModelForCausalLM.from_config(model.config).eval()
    ours = tiny.classifier(tiny.save(tmp_path, model, tiny.tokenizer("llama")), tuning="none", prompted=True)
    rows = [
        stock_logits(model, ours.tokenizer, [text + ours.prompt])[0, -1, ours.read_out.label_tokens] for text in TEXTS
    ]
    torch.testing.assert_close(ours.predict(TEXTS), torch.stack(rows), **CLOSE)


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("xlm-roberta", {}),
        ("modernbert", {"classifier_pooling": "mean"}),
        ("modernbert", {"classifier_pooling": "cls", "norm_bias": True, "attention_bias": True, "mlp_bias": True}),
    ],
)
def test_decompx_and_bcos_add_up_to_the_logit(tmp_path, trained, family, changes):
    ours, model, tokenizer = trained(family, **changes)
    parts = DecompX().explain(Engine(ours, 30).inputs(TEXTS), TARGETS).scores
    expected = stock_logits(model, tokenizer, TEXTS)[[0, 1, 2], TARGETS]
    torch.testing.assert_close(torch.stack([scores.sum() for scores in parts]), expected, **CLOSE)

    BcosClassifier(ours.backbone, ours.tokenizer, ours.config, b=1.5).save(tmp_path / "bcos")
    for explained in BcosClassifier.load(tmp_path / "bcos").explain(TEXTS):
        assert sum(explained.scores) == pytest.approx(explained.logit, abs=1e-4 * sum(map(abs, explained.scores)))


@pytest.mark.parametrize("family", ["big_bird", "bigbird_pegasus"])
def test_a_short_text_does_not_take_bigbirds_sparse_attention_from_long_ones(tmp_path, family):
    model, tokenizer = architectures.classifier(family, block_size=2, num_random_blocks=1)
    ours = as_it_is(tmp_path, model, tokenizer)
    ours.predict(TEXTS[:1])
    torch.testing.assert_close(ours.predict(TEXTS[1:2]), stock_logits(model, tokenizer, TEXTS[1:2]), **CLOSE)


def test_a_model_without_checkpointing_is_tuned_without(tmp_path, capsys):
    ours = tiny.classifier(tiny.save(tmp_path, *architectures.classifier("mpnet")))
    assert tune(ours, TEXTS, [0, 1, 2], TEXTS, Training(steps=1, gradient_checkpointing=True))
    assert "has no gradient checkpointing" in capsys.readouterr().err


def test_decoders_are_told_from_encoders_without_torch():
    assert all(map(is_decoder, ["qwen2", "gemma3_text", "opt", "bloom", "gpt2"]))
    assert not any(map(is_decoder, ["bert", "electra", "modernbert", "xlm-roberta", "bart", "t5", "mine"]))
