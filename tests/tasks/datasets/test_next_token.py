"""Next tokens, target against foil."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import benchmark
from benchmark.errors import InapplicableError, UnavailableError, UserError
from benchmark.kinds.token_scores.plausibility import alignment
from tests import architectures, tiny
from tests.tiny import chat_tokenizer

ROWS = pd.DataFrame(
    [
        ("a in of the", "jury", "storm", "in", "one"),
        ("a in of the", "phone", "jury", "a; the", "one"),
        ("a the in of the ", "a", "the", "a", "one"),
        ("a the in a of", "in", "of", "of", "two"),
        ("the phone", "storm", "storm front", "phone", "two"),
        ("the jury", "a", "the", "", "two"),
    ],
    columns=["prefix", "target", "foil", "evidence", "paradigm"],
)


def test_the_alignment_of_a_worked_example():
    found = alignment(np.array([0.1, 0.7, 0.4, -0.2]), np.arange(4) == 2)
    assert found == pytest.approx({"dot_product": 0.285714, "probes_needed": 1, "mrr": 0.5}, abs=1e-6)
    assert alignment(np.zeros(3), np.arange(3) == 2) == {"dot_product": 0, "probes_needed": 2, "mrr": 1 / 3}


@pytest.fixture
def hers(bench, tmp_path, checkpoint):
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    bench.defaults.remove("method.controls=[]")
    bench.defaults += ["model=gpt2", f"model.path={checkpoint('gpt2')}", "dataset=custom_next_token"]
    bench.defaults += [f"dataset.path={tmp_path / 'rows.csv'}"]
    return bench


@pytest.mark.warm
@pytest.mark.parametrize("family", ["gpt2", "gemma2"])
def test_scores_are_those_of_the_difference_of_two_logits(hers, checkpoint, tmp_path, family):
    tokenizer, model = tiny.tokenizer("gpt2"), transformers.AutoModelForCausalLM.from_pretrained(checkpoint("gpt2"))
    if family == "gemma2":
        config = architectures.classifier(family, vocab_size=len(tokenizer), final_logit_softcapping=3.0)[0].config
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
    hers.defaults += [f"model.path={tiny.save(tmp_path / 'model', model, tokenizer)}", "method.controls=[]"]
    occluded, salient = (
        hers.run("method=occlusion").examples,
        hers.run("method=saliency", "method.reduction=l1").examples,
    )
    assert len(occluded) == 4
    for row, saliency in zip(occluded.itertuples(), salient["scores"], strict=True):
        ids = torch.tensor([tokenizer.bos_token_id, *tokenizer.encode(row.text)])
        target, foil = (tokenizer.encode(f" {word}")[0] for word in (row.target, row.foil))
        space = tokenizer.vocab["Ġ"]
        copies = torch.stack([ids, *(ids.index_fill(0, torch.tensor(at), space) for at in range(1, len(ids)))])
        output = model(copies, attention_mask=torch.ones_like(copies), output_hidden_states=True)
        margins = output.logits[:, -1, target] - output.logits[:, -1, foil]
        (gradient,) = torch.autograd.grad(margins[0], output.hidden_states[0])
        np.testing.assert_allclose(saliency, gradient[0].abs().sum(dim=1), atol=1e-4, rtol=1e-3)
        np.testing.assert_allclose(row.scores, (margins[0] - margins).detach(), atol=1e-4)
        assert row.confidence == pytest.approx(margins[0].sigmoid().item(), abs=1e-4)
        assert row.prediction == ("target" if margins[0] > 0 else "foil")


@pytest.mark.pages
@pytest.mark.warm
def test_a_cell_skips_and_counts_rows_and_weighs_paradigms_equally(hers, tmp_path):
    result = hers.run("method=cp_lrp")
    assert list(result.provenance["rows_skipped"].values()) == [1, 1]
    rows = result.examples.sort_values("example_id")
    assert rows["first_token/mrr"].tolist() == [1 / 2, 1, 1, 1 / 5] and rows["last_token/mrr"].tolist() == [
        1 / 3,
        1,
        1 / 5,
        1,
    ]
    assert result.controls["first_token"]["mrr"].value == pytest.approx((2.5 / 3 + 1 / 5) / 2)
    assert result.metrics["comprehensiveness"].n == 4 and result.metrics["seqpg"].value is None
    page = (result.path / "report.html").read_text()
    assert "jury, not storm" in page and "MRR by paradigm" in page
    (new,) = benchmark.explain(result, [tuple(ROWS.iloc[0, :3])])
    assert new.label == "jury, not storm" and new.word_scores == pytest.approx(rows["word_scores"].iloc[0], abs=1e-4)
    with pytest.raises(UserError, match="triple"):
        benchmark.explain(result, "the storm")


def test_in_a_chat_the_prefix_starts_the_assistants_answer(hers, checkpoint, tmp_path):
    model, tokenizer = transformers.AutoModelForCausalLM.from_pretrained(checkpoint("gpt2")), chat_tokenizer()
    hers.defaults += [f"model.path={tiny.save(tmp_path / 'chat', model, tokenizer)}", "model.chat=true"]
    hers.defaults += ["method=random_tokens", "method.controls=[]"]
    with pytest.raises(UserError, match=r"starts the assistant's answer.*Leave \{text\} out"):
        hers.run("model.prompt=Go on: {text}")
    rows = hers.run("model.prompt=Go on.").examples
    assert len(rows) == 4
    for row in rows.itertuples():
        ids = tokenizer.encode(f"<s>user\nGo on.<|endoftext|>\n<s>assistant\n{row.text}", add_special_tokens=False)
        target, foil = (tokenizer.encode(f" {word}", add_special_tokens=False)[0] for word in (row.target, row.foil))
        logits = model(torch.tensor([ids])).logits[0, -1]
        assert row.confidence == pytest.approx((logits[target] - logits[foil]).sigmoid().item(), abs=1e-4)
        assert list(row.words) == row.text.split()


def test_what_has_no_meaning_for_next_tokens_is_refused(hers, checkpoint):
    with pytest.raises(InapplicableError, match="needs classes"):
        hers.run("method=pca")
    with pytest.raises(InapplicableError, match="needs a language model"):
        hers.run("method=occlusion", f"model.path={checkpoint('bert')}")
    with pytest.raises(UserError, match=r"\+dataset=custom_next_token"):
        hers.run("method=occlusion", "dataset=custom")
    with pytest.raises(UserError, match=r"No column 'wrong'"):
        hers.run("method=occlusion", "dataset.foil=wrong")


def test_blimp_loads_from_a_clone_of_the_published_files(hers, tmp_path):
    (folder := tmp_path / "data" / "blimp_with_targets").mkdir(parents=True)
    published = {"one_prefix_prefix": ["This thistle hid this", "Rose saw"], "one_prefix_word_good": ["cat", "herself"]}
    published |= {"one_prefix_word_bad": ["cats", "itself"], "target": ["this", "NA"], "target_phrase": ["x", "NA"]}
    pd.DataFrame(published).to_csv(folder / "mine.csv")
    hers.defaults += ["method=occlusion", "dataset=blimp", "dataset.paradigms=[mine]"]
    rows = hers.job(f"dataset.path={tmp_path}").task.corpus.load("test").sort_values("example_id")
    assert rows[["target", "evidence"]].to_numpy().tolist() == [["cat", [[17, 21]]], ["herself", []]]
    with pytest.raises(UserError, match="Did you mean 'mine'"):
        hers.run(f"dataset.path={folder}", "dataset.paradigms=[mien]")
    with pytest.raises(UnavailableError, match="git clone"):
        hers.run("dataset.path=null")


@pytest.mark.real
def test_gpt2s_tokenizer_leaves_8216_rows_of_blimp(hers, real_data):
    from benchmark.tasks.datasets.next_token import answerable
    from tests.conftest import require_weights

    require_weights(repo := "openai-community/gpt2")
    settings = "dataset=blimp", "dataset.path=null", "dataset.test_size=null", f"data_dir={real_data}"
    task = hers.job("method=occlusion", f"model.path={repo}", *settings).task
    assert len(answerable(task.corpus.load("test"), task.template)) == 8216
