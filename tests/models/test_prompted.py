"""A user's prompt, held against the loop that she would write herself."""

import copy

import pandas as pd
import pytest
import torch
import transformers

import benchmark
from benchmark.errors import InapplicableError, UserError
from benchmark.methods.attribution.gradients import InputXGradient, IntegratedGradients, shared_prefix_length
from benchmark.methods.attribution.perturbing import Occlusion
from benchmark.methods.attribution.saloss import Saloss
from benchmark.models.packing import Packing
from benchmark.models.removal import Engine
from benchmark.tasks.classification import cautions
from tests import architectures, tiny
from tests.conftest import cell, require_weights

PROMPT, WORDS, LONG_WORDS = (
    'Like {"a": 1}. News: {text}\nTopic:',
    [" the", " a"],
    [" the storm", " a", " the jury said"],
)
TEXTS = ["The storm hit {text} Tokyo", "In Tokyo, the phone maker drew a large crowd on Monday", "Yes"]
TARGETS = torch.tensor([0, 1, 0])
CLOSE = {"atol": 1e-4, "rtol": 1e-4}


@pytest.fixture(scope="module")
def folders(tmp_path_factory, checkpoint):
    """Gemma 2 caps its logits."""
    gemma, _ = architectures.classifier("gemma2", vocab_size=len(tiny.chat_tokenizer()), final_logit_softcapping=3.0)
    load = transformers.AutoModelForCausalLM.from_pretrained
    models = {name: load(checkpoint(name)) for name in ("llama", "gpt2")}
    models["gemma2"] = transformers.AutoModelForCausalLM.from_config(gemma.config)
    return {
        name: tiny.save(tmp_path_factory.mktemp(name), model, tiny.chat_tokenizer()) for name, model in models.items()
    }


def prompted(folder, words, **prompt):
    plain = {"tuning": "none", "class_names": words, "prompted": True, "max_length": 64}
    return tiny.classifier(folder, **plain, prompt={"template": PROMPT, "label_words": words} | prompt)


def by_hand(tokenizer, text, chat, prompt=PROMPT, system="Be brief.", answer_prefix="It is"):
    message = prompt.replace("{text}", text)
    if not chat:
        return tokenizer(message)["input_ids"]
    messages = [{"role": "system", "content": system}, {"role": "user", "content": message}]
    filled = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False) + answer_prefix
    return tokenizer(filled, add_special_tokens=False)["input_ids"]


def scores_by_hand(model, tokenizer, ids, words):
    """Logits of single tokens, and else each word's log-probability by teacher forcing."""
    tokens = [tokenizer.encode(word, add_special_tokens=False) for word in words]
    if all(len(of_word) == 1 for of_word in tokens):
        return model(torch.tensor([ids])).logits[0, -1, [token for (token,) in tokens]]
    steps = (model(torch.tensor([ids + of_word])).logits[0, len(ids) - 1 : -1].log_softmax(1) for of_word in tokens)
    return torch.stack([step[range(len(of_word)), of_word].sum() for step, of_word in zip(steps, tokens, strict=True)])


@torch.no_grad()
def assert_equals_her_loop(ours, model, texts, words, ids):
    tokenizer, inputs = ours.tokenizer, Engine(ours).inputs(texts)
    assert [row.tolist() for row in inputs.texts.ids] == ids
    expected = torch.stack([scores_by_hand(model, tokenizer, row, words) for row in ids])
    torch.testing.assert_close(ours.predict(texts).softmax(dim=1), expected.softmax(dim=1), atol=1e-4, rtol=0)
    found, content = Occlusion().explain(inputs.select([0]), torch.tensor([0])), inputs.texts.content[0]
    assert tokenizer.decode(inputs.texts.ids[0][content]).strip() == texts[0]
    edited = ([*ids[0][:at], found.baseline, *ids[0][at + 1 :]] for at in content.nonzero()[:, 0])
    falls = expected[0, 0] - torch.stack([scores_by_hand(model, tokenizer, row, words)[0] for row in edited])
    torch.testing.assert_close(found.scores[0][content], falls, **CLOSE)
    assert not found.scores[0][~content].any()


@pytest.mark.parametrize(
    ("family", "words", "chat"),
    [("llama", WORDS, False), ("llama", LONG_WORDS, True), ("gemma2", WORDS, True), ("gemma2", LONG_WORDS, False)],
)
def test_probabilities_and_occlusion_equal_her_own_loop(folders, family, words, chat):
    ours = prompted(
        folders[family], words, **{"chat": True, "system": "Be brief.", "answer_prefix": "It is"} if chat else {}
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(folders[family])
    ids = [by_hand(ours.tokenizer, text, chat) for text in TEXTS]
    assert_equals_her_loop(ours, model, TEXTS, words, ids)
    with torch.no_grad():  # beside a long word, each is scored by its log-probability
        held = [scores_by_hand(model, ours.tokenizer, row, [*words, " a a"])[:-1].exp().sum() for row in ids]
    torch.testing.assert_close(ours.label_probability(TEXTS), torch.stack(held), atol=0, rtol=1e-3)


def test_gradients_of_a_long_label_word_are_those_of_its_log_probability(folders):
    ours, model = (
        prompted(folders["gpt2"], LONG_WORDS),
        transformers.AutoModelForCausalLM.from_pretrained(folders["gpt2"]),
    )
    inputs, word = Engine(ours).inputs(TEXTS), ours.tokenizer.encode(LONG_WORDS[2], add_special_tokens=False)
    for ids, scores in zip(
        inputs.texts.ids, InputXGradient().explain(inputs, torch.tensor([2] * 3)).scores, strict=True
    ):
        output = model(torch.tensor([[*ids, *word]]), output_hidden_states=True)
        total = output.logits[0, len(ids) - 1 : -1].log_softmax(dim=1)[range(len(word)), word].sum()
        (gradient,) = torch.autograd.grad(total, states := output.hidden_states[0])
        torch.testing.assert_close(scores, (gradient * states).sum(dim=2)[0, : len(ids)].detach(), atol=1e-4, rtol=1e-3)
    with pytest.raises(InapplicableError, match="' the jury said' is"):
        ours.hidden(TEXTS, 1)


def test_a_prompt_switches_tuning_off_unless_she_sets_it_and_is_taken_as_typed():
    def model(*overrides):
        return cell("method=occlusion", *overrides).config["model"]

    typed = r'model.prompt="{text}" costs ${text}, [or not]?\nAnswer:'
    for name in ("gpt2", "smollm2", "pythia410m", "llama8b", "qwen", "gemma"):
        assert model(f"model={name}", typed)["tuning"] == "none" != model(f"model={name}")["tuning"]
    assert model("model=gpt2", typed, "model.tuning=full")["tuning"] == "full"
    assert model("model=gpt2", typed)["prompt"] == '"{text}" costs ${text}, [or not]?\nAnswer:'
    assert model("model=gpt2", "model.prompt='a, {text}'", "model.label_words=[no,true]")["label_words"] == [
        "no",
        "true",
    ]


@pytest.fixture
def hers(bench, folders):
    bench.defaults += ["model=custom", f"model.path={folders['llama']}", f"model.prompt={PROMPT}", "method.extras=[]"]
    bench.defaults += ["model.label_words=[' the',' a',' in',' of']", "dataset.train_size=100"]
    return bench


@pytest.mark.parametrize("method", ["cp_lrp", "abcd", "classifsae"])
def test_every_family_runs_on_a_prompted_model_and_opens_it_again(hers, method):
    result = hers.run(f"method={method}", "dataset.explain_size=2", "model.chat=true")
    assert result.provenance["tuning"] == "none" and 0 < result.provenance["label_probability"] < 0.1
    assert any("label words together hold only" in warning for warning in result.warnings)
    texts, names = result.examples["text"].tolist(), result.provenance["class_names"]
    predicted = benchmark.load_classifier(result).predict(texts).argmax(dim=1)
    assert [names[index] for index in predicted] == result.examples["prediction"].tolist()
    assert benchmark.explain(result, "the storm hit")[0].words == ["the", "storm", "hit"]


def test_texts_with_no_labels_take_the_label_words_as_classes_and_another_prompt_is_another_cell(hers, tmp_path):
    pd.DataFrame({"text": TEXTS}).to_csv(file := tmp_path / "texts.csv", index=False)
    data = "method=occlusion", "dataset=custom", f"dataset.test_path={file}"
    assert hers.run(*data).provenance["class_names"] == ["the", "a", "in", "of"]
    changes = ["seed=0", "model.prompt={text}", "model.chat=true", "model.answer_prefix=A", "model.label_words=[a,b]"]
    assert len({hers.job(*data, change).folder for change in changes}) == len(changes)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.prompt=Topic:"], r"has \{text\} 0 times"),
        (["model.prompt={text} {text_pair}"], "For single texts"),
        (["model.label_words=[a,b]"], "2 words for the 4 classes"),
        (["model.label_words=[sports,world,business,scitech]"], "order of the classes"),
        (["model.label_words=[' sport',' world',' money',' tech']"], "order of the classes"),
        (["model.system=Be brief."], "Set model.chat=true"),
        (["model.prompt=null"], "goes with a prompt"),
    ],
)
def test_a_mistake_in_the_settings_is_named(hers, overrides, message):
    with pytest.raises(UserError, match=message):
        hers.run("method=occlusion", *overrides)


def test_an_encoder_and_a_model_with_no_chat_template_are_refused(hers, checkpoint):
    with pytest.raises(InapplicableError, match="needs a language model"):
        hers.run("method=occlusion", f"model.path={checkpoint('bert')}")
    with pytest.raises(UserError, match="has no chat template"):
        hers.run("method=occlusion", f"model.path={checkpoint('gpt2')}", "model.chat=true")


@pytest.mark.parametrize(("right", "held", "expected"), [(55, 0.9, 1), (65, 0.9, 0), (65, 0.05, 1)])
def test_chance_and_a_low_probability_are_warned_of(right, held, expected):
    labels = ["a", "b"] * 50
    examples = pd.DataFrame({"label": labels, "prediction": labels[:right] + ["c"] * (100 - right)})
    assert len(list(cautions.of_prompt(examples, held))) == expected


@pytest.mark.real
@pytest.mark.parametrize("chat", [False, True])
def test_smollm2_instruct_equals_her_own_loop(chat):
    repo, words, texts = "HuggingFaceTB/SmolLM2-135M-Instruct", [" negative", " positive"], ["a dull film", "Lovely!"]
    asked = {"template": "Review: {text}\nSentiment:", "label_words": words}
    asked |= {"chat": True, "system": "Be brief.", "answer_prefix": "It is"} if chat else {}
    model = transformers.AutoModelForCausalLM.from_pretrained(repo, revision=require_weights(repo), dtype=torch.float32)
    plain = {
        "tuning": "none",
        "class_names": words,
        "prompted": True,
        "fingerprint": "",
        "commit": require_weights(repo),
    }
    ours = tiny.classifier(repo, **plain, prompt=asked)
    ids = [by_hand(ours.tokenizer, text, chat, asked["template"]) for text in texts]
    assert_equals_her_loop(ours, model, texts, words, ids)


def three_explanations(classifier):
    methods = Occlusion(), IntegratedGradients(steps=3, tolerance=None), InputXGradient()
    return [method.explain(Engine(classifier, 200).inputs(TEXTS), TARGETS).scores for method in methods]


@pytest.fixture(scope="module", params=["llama", "gpt2", "mistral", "gpt_neox"])
def with_long_prompt(request, checkpoint):
    """A checked classifier, and the scores that it gives with no packing."""
    words = LONG_WORDS if request.param == "gpt2" else WORDS
    fast = prompted(checkpoint(request.param), words, template="The jury said the storm hit Tokyo. " * 3 + PROMPT)
    IntegratedGradients(steps=1, tolerance=None).explain(Engine(fast).inputs(TEXTS), TARGETS)  # checks its gradients
    assert "packing" in fast.check.shortcuts
    (plain := copy.deepcopy(fast)).backbone.fast_paths.discard("packing")
    return fast, three_explanations(plain)


@pytest.mark.parametrize("most_padded", [1000, 0], ids=["padded", "in chunks"])
def test_a_long_prompt_runs_once_and_gives_the_stock_scores(with_long_prompt, most_padded, monkeypatch):
    monkeypatch.setattr("benchmark.models.packing.MOST_PADDED", most_padded)
    fast, expected = copy.deepcopy(with_long_prompt)
    torch.testing.assert_close(three_explanations(fast), expected, atol=1e-3, rtol=1e-3)

    length, runs = shared_prefix_length(fast.tokenize(TEXTS)), []
    monkeypatch.setattr(Packing, "finish", lambda self, run=Packing.finish: runs.append(self.positions) or run(self))
    for method in (Occlusion(), IntegratedGradients(steps=3, tolerance=None)):
        runs.clear()
        method.explain(Engine(fast, 60).inputs(TEXTS), TARGETS)
        assert len(runs) > 1
        assert (torch.cat(runs) < length).sum() == length


def test_a_prompt_for_pairs_runs_a_whole_cell(hers, tmp_path):
    pd.DataFrame({"premise": TEXTS, "hypothesis": TEXTS[::-1]}).to_csv(file := tmp_path / "pairs.csv", index=False)
    result = hers.run(
        "method=occlusion", "dataset=custom", f"dataset.test_path={file}", "model.prompt={text} {text_pair}"
    )
    assert result.metrics["comprehensiveness"].value is not None


def test_a_method_that_trains_reads_the_prompt_or_is_skipped(hers, folders):
    with pytest.raises(InapplicableError, match=r"would ignore model\.prompt"):
        hers.run("method=bcos")
    assert not (hers.cache_dir / "classifier").exists()
    ours, labels = prompted(folders["gpt2"], LONG_WORDS), torch.tensor([2, 0, 1])
    losses = Saloss(training={"steps": 1}).objective(ours, ours.tokenize(TEXTS).batch([0, 1, 2], ours.device), labels)
    expected = torch.nn.functional.cross_entropy(ours.predict(TEXTS), labels, reduction="none")
    torch.testing.assert_close(losses["cross_entropy"], expected, **CLOSE)
