"""What a user can do with `load_concepts(result)`."""

import numpy as np
import pytest
import torch

import benchmark
from benchmark.errors import UserError

pytestmark = pytest.mark.warm
TEXTS = ["The striker scored late.", "Shares fell", "In Tokyo, the phone maker drew a large crowd on Monday."]


@pytest.fixture(scope="module")
def results():
    return {}


@pytest.fixture
def result_of(bench, results):
    """Return a method's cell, which runs once for all tests here."""

    def result_of(name):
        if name not in results:
            results[name] = bench.run(f"method={name}")
        return results[name]

    return result_of


def with_shift(concepts, shifts):
    """The model's own forward, one text at a time, with a hook that moves the read-out state."""
    classifier, logits = concepts.classifier, []
    for text, shift in zip(TEXTS, shifts, strict=True):

        def move(_block, _inputs, output, shift=shift):
            (output[0] if isinstance(output, tuple) else output)[0, -1 if classifier.backbone.causal else 0] += shift

        with classifier.backbone.blocks[concepts.layer - 1].register_forward_hook(move), torch.no_grad():
            logits.append(classifier.reference(classifier.encode(text)))
    return torch.cat(logits)


@pytest.mark.parametrize(("family", "layer"), [("bert", 1), ("bert", 2), ("gpt2", 1), ("gpt2", 2)])
def test_removing_and_strengthening_move_the_real_models_vector(bench, checkpoint, family, layer):
    result = bench.run(f"model.path={checkpoint(family)}", f"model.layer={layer}")
    concepts = benchmark.load_concepts(result)
    codes, directions, intact = concepts.encode(TEXTS), concepts.method.directions, concepts.classifier.predict(TEXTS)
    torch.testing.assert_close(concepts.predict(TEXTS), intact, atol=1e-5, rtol=0)
    typical = concepts.find(2)["activation"].mean()
    expected = with_shift(concepts, 50 * typical * directions[2] - codes[:, :2] @ directions[:2])
    assert (expected - intact).abs().max() > 1e-3
    torch.testing.assert_close(concepts.predict(TEXTS, remove=[0, 1], strengthen={2: 50}), expected, atol=2e-5, rtol=0)


def test_an_autoencoders_concept_is_removed_in_the_units_of_the_vector(full_result):
    concepts = benchmark.load_concepts(full_result)
    codes, hidden = concepts.encode(TEXTS), concepts.classifier.hidden(TEXTS, concepts.layer)
    concept = int(codes.sum(dim=0).argmax())
    centring = concepts.method.centring
    assert centring.is_on
    lengths = centring(hidden).norm(dim=1, keepdim=True) * centring.radius / centring.norm
    parts = codes[:, [concept]] * concepts.method.directions[concept] * lengths / 32**0.5
    assert parts.any()
    torch.testing.assert_close(concepts.predict(TEXTS, remove=concept), with_shift(concepts, -parts), atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", ["subclasses", "ica", "classifsae"])
def test_a_concept_is_described_by_the_texts_that_are_found_for_it(result_of, name):
    result = result_of(name)
    concepts, texts = benchmark.load_concepts(result), result.examples["text"]
    described = concepts.describe(words=4, texts=2)
    assert sorted(described.index) == sorted(card["index"] for card in result.details["concepts"])
    assert (described["shown"] > 0).sum() > 3
    for concept, row in described[described["shown"] > 0].head(6).iterrows():
        found, anew = concepts.find(concept), concepts.find(concept, texts)
        assert len(found) / len(texts) == row["shown"]
        assert found["text"].head(2).tolist() == row["texts"]
        assert sorted(anew.index) == sorted(found.index)
        assert anew.index[0] == found.index[0]
        assert all(word.split()[0] in " ".join(found["text"]).lower() for word in row["words"])
        without = concepts.predict(found["text"], remove=concept).argmax(dim=1).numpy()
        assert row["flips"] == (np.array(result.provenance["class_names"])[without] != found["prediction"]).mean()
        assert row["classes"] == pytest.approx(found["prediction"].value_counts(normalize=True).to_dict())


def test_a_trigger_is_what_the_concept_loses_without_the_word(result_of):
    concepts = benchmark.load_concepts(result_of("ica"))
    for concept in range(4):
        (explained,) = concepts.triggers("Shares fell again", concept)
        codes = concepts.encode(["Shares fell again", "fell again", "Shares again", "Shares fell"])[:, concept]
        codes = codes * np.sign(concepts.find(concept)["activation"].mean())
        assert explained.words == ["Shares", "fell", "again"]
        np.testing.assert_allclose(explained.word_scores, codes[0] - codes[1:], atol=1e-3)


def test_one_hot_concepts_have_graded_triggers(result_of):
    scores = benchmark.load_concepts(result_of("subclasses")).triggers(TEXTS[2], 0)[0].word_scores
    assert len(set(scores)) == len(scores)


def test_mistakes_are_named(full_result):
    concepts = benchmark.load_concepts(full_result)
    for call in (lambda: concepts.find(20), lambda: concepts.predict(TEXTS, remove=[-1])):
        with pytest.raises(UserError, match="no living concept"):
            call()
    with pytest.raises(UserError, match="Item 1 is neither a text"):
        concepts.predict(["a", None])
    assert concepts.predict("One text").shape == (1, 4)
    assert concepts.find(concepts.describe().index[0], []).empty
