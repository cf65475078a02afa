"""The classifier: padding, precision, and opening a checkpoint or a stored one."""

import shutil

import numpy as np
import pytest
import torch
import transformers

from benchmark.errors import UserError
from benchmark.models.classifier import Classifier
from benchmark.models.shapes import DECODERS
from benchmark.models.tokens import Batch
from tests import tiny

SHORT, LONG = "The jury made headlines today", " ".join(["the floods and the hurricane"] * 12)
CPU = torch.device("cpu")
BRIEF = ["dataset.train_size=100", "method.concepts=2"]


def batch_of(classifier, texts):
    return classifier.tokenize(texts).batch(np.arange(len(texts)), CPU)


def from_embeddings(classifier, batch, layer):
    """Run the model on the batch's word embeddings, with no sight of its ids. A soft prompt always does."""
    if classifier.soft_prompt is not None:
        return classifier.run(batch, layer)
    model = classifier.backbone
    return model.run(model.dummy_batch(batch.mask), layer, embeddings=model.model.get_input_embeddings()(batch.ids))


def padded_left(batch):
    shifts = (~batch.mask).sum(dim=1).tolist()
    return Batch(*(torch.stack([row.roll(n) for row, n in zip(part, shifts, strict=True)]) for part in batch[:3]))


@pytest.mark.parametrize(
    ("family", "prompt_length"), [*((family, 0) for family in tiny.FAMILIES), ("llama", 3), ("gpt2", 3)]
)
def test_padding_on_either_side_changes_nothing(built_in, family, prompt_length):
    """Pitfall: a five-word text alone, and beside a sixty-word one."""
    classifier = built_in(family, prompt_length=prompt_length) if prompt_length else built_in(family)
    alone, together = batch_of(classifier, [SHORT]), batch_of(classifier, [SHORT, LONG])
    classifier.tokenizer.padding_side = "left"
    expected = from_embeddings(classifier, alone, layer=2)
    for batch in (together, padded_left(together), batch_of(classifier, [SHORT, LONG])):
        reading = from_embeddings(classifier, batch, layer=2)
        torch.testing.assert_close(reading.hidden[:1], expected.hidden, atol=2e-5, rtol=1e-4)
        torch.testing.assert_close(reading.logits[:1], expected.logits, atol=2e-5, rtol=1e-4)
        assert batch.content[0].sum() == alone.content.sum()


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_logits_from_embeddings_of_a_mixed_batch_equal_the_stock_models_from_ids(built_in, checkpoint, family):
    """Pitfall: given embeddings, a decoder must still read each row's last real token."""
    classifier, texts = built_in(family), [SHORT, LONG, "Yes"]
    batch = batch_of(classifier, texts)
    logits = from_embeddings(classifier, batch, layer=1).logits
    stock = transformers.AutoModelForCausalLM.from_pretrained(checkpoint(family)) if family in DECODERS else None
    for text, own in zip(texts, logits, strict=True):
        ids = torch.tensor([classifier.tokenizer.encode(text + classifier.prompt)])
        expected = (
            stock(ids).logits[0, -1, classifier.read_out.label_tokens]
            if stock
            else classifier.backbone.model(ids).logits[0]
        )
        torch.testing.assert_close(own, expected, atol=2e-5, rtol=1e-4)


def test_a_tokenizer_with_no_padding_token_and_a_text_with_the_end_marker(checkpoint, bench):
    """Pitfall: the mask comes from lengths, the stand-in is recorded, and the checkpoint stays as it was."""
    folder = checkpoint("gpt2")
    files = {file: file.read_bytes() for file in folder.iterdir()}
    classifier, text = tiny.classifier(folder), "The jury <|endoftext|> made headlines"
    batch, alone = batch_of(classifier, [text, LONG]), batch_of(classifier, [text])
    assert (batch.ids[0][batch.mask[0]] == classifier.tokenizer.eos_token_id).sum() == 1
    torch.testing.assert_close(classifier(batch)[:1], classifier(alone), atol=2e-5, rtol=1e-4)
    assert (classifier.tokenizer.pad_token, len(classifier.tokenizer)) == (None, len(tiny.tokenizer("gpt2")))

    result = bench.run("model=gpt2", f"model.path={folder}", "model.tuning=full", *BRIEF)
    assert result.provenance["padding_token"] == "<|endoftext|>"
    assert {file: file.read_bytes() for file in folder.iterdir()} == files


def test_label_logits_near_1000_are_resolved_in_half_precision(checkpoint):
    classifier = tiny.classifier(checkpoint("gptj"), precision="bfloat16", tuning="none")
    output = classifier.backbone.head[-1]
    output.weight.zero_()
    output.bias.copy_(torch.tensor([1067.0, 1067.5, 1067.25, 1067.125]))
    assert classifier.backbone.blocks[0].mlp.fc_in.weight.dtype == torch.bfloat16
    assert classifier.predict([SHORT]).tolist() == [[1067.0, 1067.5, 1067.25, 1067.125]]


def test_a_bare_encoder_is_not_used_untuned(checkpoint):
    with pytest.raises(UserError, match="no trained head for 4 classes"):
        tiny.classifier(checkpoint("bert"), tuning="none")


def test_a_finetuned_checkpoint_is_used_as_it_is(checkpoint, tmp_path):
    trained = tiny.classifier(checkpoint("bert"), seed=5)
    trained.backbone.model.save_pretrained(tmp_path)
    trained.tokenizer.save_pretrained(tmp_path)
    torch.testing.assert_close(tiny.classifier(tmp_path, tuning="none").predict([SHORT]), trained.predict([SHORT]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: [file.unlink() for file in folder.glob("tokenizer*")], "tokenizer"),
        (lambda folder: (folder / "model.safetensors").write_text("cut short"), "Could not load"),
        (
            lambda folder: _edit(folder / "config.json", '"num_hidden_layers": 3', '"num_hidden_layers": 4'),
            "lacks weights",
        ),
    ],
)
def test_an_incomplete_checkpoint_is_refused(checkpoint, tmp_path, damage, message):
    damage(folder := shutil.copytree(checkpoint("bert"), tmp_path / "copy"))
    with pytest.raises(UserError, match=message):
        tiny.classifier(folder)


def test_a_stored_classifier_refuses_a_base_model_that_has_changed(bench, tmp_path):
    folder = tiny.save_checkpoint(tmp_path / "base", "bert")
    stored = bench.run(f"model.path={folder}", *BRIEF).subject_path
    expected = Classifier.load(stored).predict([SHORT])
    moved = shutil.copytree(folder, tmp_path / "moved")
    tiny.save_checkpoint(folder, "bert", seed=1)
    with pytest.raises(UserError, match="has changed"):
        Classifier.load(stored)
    assert torch.equal(Classifier.load(stored, path=str(moved)).predict([SHORT]), expected)


def _edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))
