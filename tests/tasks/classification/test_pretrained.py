"""A model that is not tuned reads as far as it would itself."""

import copy

import pytest
import torch
import transformers

import benchmark
from benchmark.models.classifier import Classifier
from tests import tiny
from tests.api.test_own_model import NAMES, classifier
from tests.conftest import cell
from tests.reference import CLOSE, stock_logits

LONG = " ".join(tiny.topics()["text"][:16])


def test_only_a_model_that_is_tuned_has_the_recipes_limit():
    def limit(*overrides):
        return cell("method=occlusion", "scale=small", *overrides).config["model"]["max_length"]

    assert (limit("model=distilbert"), limit("model=gpt2")) == (128, 160)
    assert limit("model=distilbert_sst2", "model.max_length=20") == 20
    assert limit("model=distilbert_sst2") is limit("model=bert", "model.tuning=auto") is None
    assert limit("model=gpt2", "model.prompt={text}") is limit("model=gpt2", "dataset=blimp") is None


def test_a_ready_classifier_reads_a_long_text_whole_also_when_its_result_is_opened(bench, tmp_path):
    model, tokenizer = classifier("distilbert")
    assert len(tokenizer.encode(LONG)) > 160
    (file := tmp_path / "rows.jsonl").write_text('{"text": "the storm"}\n')
    settings = "model=distilbert_sst2", f"model.path={tiny.save(tmp_path / 'hers', model, tokenizer)}", "dataset=custom"
    result = bench.run("method=attention", "method.extras=[]", *settings, f"dataset.test_path={file}")
    expected = stock_logits(model, tokenizer, [LONG])
    torch.testing.assert_close(benchmark.load_classifier(result).predict([LONG]), expected, **CLOSE)
    (explained,) = benchmark.explain(result, LONG)
    assert (explained.label, explained.words) == (NAMES[expected.argmax()], LONG.split())


@torch.no_grad()
@pytest.mark.parametrize("tokenizer_limit", [32, 10**9])
def test_a_prompted_model_reads_as_far_as_it_would_to_generate(bench, checkpoint, tmp_path, tokenizer_limit):
    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint("gpt2"))
    (tokenizer := copy.deepcopy(tiny.tokenizer("gpt2"))).model_max_length = tokenizer_limit
    words, folder = [" the", " a", " in", " of"], tiny.save(tmp_path / "hers", model, tokenizer)
    job = bench.job("model=gpt2", f"model.path={folder}", "model.prompt={text} Topic:", f"model.label_words={words}")
    ours = Classifier.from_config(job.task.classifier_config, torch.device("cpu"))
    logits = model(**tokenizer(f"{LONG} Topic:", return_tensors="pt")).logits
    torch.testing.assert_close(ours.predict([LONG]), logits[:, -1, tokenizer.encode("".join(words))], **CLOSE)
