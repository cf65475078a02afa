import pytest
import torch

import benchmark
from benchmark.methods.base import Method
from benchmark.models.classifier import Classifier


def test_a_decoders_only_word_is_scored_for_a_concept_against_a_space(bench, checkpoint):
    result = bench.run("model=gpt2", f"model.path={checkpoint('gpt2')}")
    (found,) = benchmark.explain(result, "Tokyo")
    classifier, method = Classifier.load(result.subject_path), Method.load(result.method_path)
    batch = classifier.tokenize(["Tokyo"]).batch([0, 0], classifier.device)
    batch.ids[1, batch.content[1]] = classifier.tokenizer.vocab["Ġ"]
    with torch.no_grad():
        codes = method.encode(classifier.run(batch, result.provenance["layer"]).hidden)
    intact, blank = codes[:, codes[0].abs().argmax()]
    assert found.word_scores == pytest.approx([float((intact - blank) * intact.sign())], abs=1e-3)
