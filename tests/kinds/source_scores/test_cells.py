"""Whole cells of source scores, on a tiny Llama."""

import json
import re
import shutil
from functools import partial

import numpy as np
import pandas as pd
import peft
import pytest
import torch
import transformers
from scipy.stats import spearmanr

import benchmark
from benchmark.errors import InapplicableError, UserError
from benchmark.kinds.concepts.scorer import sentence_embeddings
from benchmark.kinds.source_scores import scorer
from benchmark.kinds.source_scores.explained import datamodeling_score, held_out
from benchmark.kinds.source_scores.page import page_values
from benchmark.kinds.source_scores.planting import NAMES, pattern_of, plant
from benchmark.methods.base import Method
from benchmark.models.responses import Response
from benchmark.models.rows import RowRunner
from benchmark.models.sentences import SplitText
from benchmark.results.folders import find_results
from benchmark.runner import Job
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.generation.task import BASE_PROMPT, CHAT_PROMPT
from tests import answers, tiny
from tests.answers import QUESTION, RESPONSE, SOURCES
from tests.conftest import Bench, cell
from tests.report.browser import visit
from tests.results.test_format import STORED

ROWS = answers.rows(12, response=RESPONSE, answer="team", evidence=[0, 1, 0, 0, 0, 0, 0])
ROWS = [row | {"document": f"d{min(at, 9)}"} for at, row in enumerate(ROWS)]
ROWS[0]["answer"] = "nobody"
ROWS[1]["context"] = ["<b>bold</b> </script> it's", *ROWS[1]["context"][1:]]


def bench_in(folder, checkpoint, rows=ROWS):
    bench = Bench(folder, checkpoint("bert"))
    bench.file = answers.write_rows(folder / "rows.jsonl", rows)
    bench.defaults += ["method=leave_one_out", "model=custom", f"model.path={checkpoint('llama')}", "method.extras=[]"]
    bench.defaults += ["dataset=custom_context", f"dataset.path={bench.file}", "dataset.explain_size=null"]
    bench.defaults += ["evaluator.held_out_masks=16", "dataset.max_new_tokens=5"]
    return bench


@pytest.fixture(scope="module")
def shared(tmp_path_factory, checkpoint):
    return bench_in(tmp_path_factory.mktemp("sources"), checkpoint)


@pytest.fixture(scope="module")
def result(shared):
    return shared.run("method.controls=[random_sources,source_position,word_overlap,similarity]")


@pytest.fixture
def sources(shared, monkeypatch):
    monkeypatch.setattr(Job, "_write_page", lambda *_: None)
    return shared


def test_lds_by_hand():
    masks = np.array([[1, 0, 0], [0, 1, 0], [0, 1, 1], [1, 0, 1]], dtype=bool)
    values = np.array([-1.0, -4, -3, -2])
    assert datamodeling_score(np.array([3, 1, -0.5]), masks, values) == pytest.approx(0.8)
    assert datamodeling_score(np.zeros(3), masks, values) == 0
    assert np.isnan(datamodeling_score(np.array([3, 1, -0.5]), masks, np.ones(4)))


def test_a_cell_has_the_plain_loops_scores_and_metrics(result, checkpoint):
    row, sources = result.examples.iloc[2], ROWS[2]["context"]
    plain = partial(answers.plain_log_probabilities, checkpoint("llama"), template=BASE_PROMPT)
    by_token = answers.plain_leave_one_out(checkpoint("llama"), sources, template=BASE_PROMPT)
    assert (row.response, list(row.sources)) == (RESPONSE, sources)
    np.testing.assert_allclose(row.source_scores, by_token.sum(axis=1), atol=1e-4)

    split = len(tiny.tokenizer("llama").encode(" The team won.", add_special_tokens=False))
    statements = [slice(split), slice(split, None)]
    scores = np.array([by_token[:, tokens].sum(axis=1) for tokens in statements])
    assert row.top1_drop == pytest.approx(scores.max(axis=1).mean(), abs=1e-4)
    kept = [[sources[at] for at in sorted(np.argsort(own)[:-3])] for own in scores]
    drops = [(plain(sources) - plain(own))[tokens].sum() for own, tokens in zip(kept, statements, strict=True)]
    assert row.top3_drop == pytest.approx(np.mean(drops), abs=1e-4)
    assert row.context_effect == pytest.approx((plain(sources) - plain([])).sum() / 2, abs=1e-4)
    assert row.evidence_ap == pytest.approx(1 / (scores[0] >= scores[0, 1]).sum())  # the statement with the answer
    assert row["source_position/evidence_ap"] == 0.5
    assert result.metrics["passes"].value == 8


def test_intervals_resample_documents_and_wrong_answers_have_no_evidence_score(result):
    metrics = result.metrics
    assert (metrics["lds"].n, metrics["evidence_ap"].n) == (10, 9)
    assert metrics["correct_answers"].value == pytest.approx(11 / 12)
    values = result.examples["lds"].to_numpy()
    counts = np.bincount(np.random.default_rng(0).integers(10, size=10), minlength=10)[[*range(10), 9, 9]]
    assert result.resample_columns()["lds"][0] == pytest.approx(np.average(values, weights=counts), abs=1e-6)
    (table,) = benchmark.compare([result])
    assert table.ranked_by == "lds"
    assert [row.label for row in table.rows if row.is_control] == list(result.controls) != []


def test_lds_is_on_the_held_out_masks_that_the_method_has_not_run(sources, result):
    overlaps = 0
    for response, row in zip(sources.job().task.subject().responses, result.examples.itertuples(), strict=True):
        masks, log_odds, _ = held_out(response, 16)
        unseen = masks.sum(axis=1) < 6  # leave-one-out keeps six or seven sources
        overlaps += (~unseen).sum()
        statements = zip(row.statement_scores, log_odds[unseen].T, strict=True)
        assert row.lds == pytest.approx(np.mean([spearmanr(masks[unseen] @ own, odds)[0] for own, odds in statements]))
    assert overlaps and result.metrics["lds"].note is None


@pytest.mark.parametrize("long_rows", [0, 10])
def test_rows_with_few_unseen_masks_are_scored_on_all_and_counted(long_rows, sources, tmp_path):
    short = [row | {"context": row["context"][:3], "evidence": None} for row in ROWS[:2]]
    file = answers.write_rows(tmp_path / "rows.jsonl", ROWS[2:][:long_rows] + short)
    settings = [f"dataset.path={file}", "dataset.document=none", "method.controls=[random_sources]"]
    results = [sources.run(*settings, f"method={name}") for name in ("leave_one_out", "word_overlap")]
    lds = results[0].metrics["lds"]
    assert lds.note.startswith(f"2 of {long_rows + 2} responses are scored on all")
    assert lds.n == long_rows + 2
    (table,) = benchmark.compare(results)
    assert len(table.methods) == 2 and repr(table)


def test_later_cells_repeat_no_pass(sources, result, monkeypatch):
    monkeypatch.setattr(RowRunner, "log_probabilities", lambda *_: pytest.fail("a pass was repeated"))
    again = sources.run("method=occlusion")
    assert again.kind == "source_scores"
    assert again.metrics == result.metrics
    assert again.cost["held_out_masks"].cached


@pytest.mark.exhaustive(but=["context_cite", "cp_lrp"])
@pytest.mark.parametrize(
    "method",
    [
        "context_cite",
        "attention",
        "cp_lrp",
        "attn_lrp",
        "gim",
        "input_x_gradient",
        "saliency",
        "integrated_gradients",
        "kernel_shap",
        "lime",
        "shapley_sampling",
        "last_token",
        "similarity",
    ],
)
def test_methods_of_token_scores_score_sources(method, sources):
    found = sources.run(f"method={method}", "dataset.explain_size=2")
    assert [len(scores) for scores in found.examples["source_scores"]] == [7, 7]
    assert found.metrics["lds"].value is not None


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["method=bcos"], "trains a classifier"),
        (["method=rollout"], "whole attention maps"),
        (["method=decompx"], "not on llama"),
        (["method=kmeans", "method.extras=[]"], "this dataset has contexts"),
        (["method=at2"], "dataset.train_share"),
        (["model.tuning=full"], "Use it untuned"),
        (["model.path={bert}"], "needs a decoder"),
    ],
)
def test_what_cannot_score_sources_is_skipped_with_the_cause(overrides, cause, sources, checkpoint):
    with pytest.raises(InapplicableError, match=cause):
        sources.run(*(line.format(bert=checkpoint("bert")) for line in overrides))


def test_a_method_of_sources_needs_contexts_and_a_prompt_its_fields(sources):
    with pytest.raises(InapplicableError, match="custom_context"):
        Job(cell("method=context_cite", "dataset=topics"))
    with pytest.raises(UserError, match=r"\{context\} and \{question\} once each"):
        sources.run("model.prompt='Say {context}'")
    assert (
        sources.job("model=gpt2").config["model"] | {"tuning": "none", "max_length": None}
        == sources.job("model=gpt2").config["model"]
    )


def test_our_prompt_is_a_chat_unless_she_says_otherwise(sources, checkpoint, tmp_path):
    folder = tiny.save(shutil.copytree(checkpoint("llama"), tmp_path / "chat"), tiny.chat_tokenizer())
    for setting, expected in {
        "seed=0": (CHAT_PROMPT, True, None),
        "model.chat=false": (BASE_PROMPT, False, None),
        "model.system=Hi": (CHAT_PROMPT, True, "Hi"),
    }.items():
        prompt = sources.job(f"model.path={folder}", setting).task.prompt
        assert (prompt.template, prompt.chat, prompt.system) == expected


def test_an_adapters_chat_template_is_in_the_key_of_the_passes(sources, checkpoint, tmp_path):
    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint("llama"))
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=2, task_type="CAUSAL_LM"))
    folder = tiny.save(tmp_path / "adapter", adapted, tiny.chat_tokenizer())
    before = sources.job(f"model.path={folder}").task.classifier_key()
    (folder / "chat_template.jinja").write_text(f"Be brief. {tiny.CHAT}")
    after = sources.job(f"model.path={folder}").task.classifier_key()
    assert [key for key in before if before[key] != after[key]] == ["templates"]


def test_similarity_embeds_a_long_source_in_pieces(sources, checkpoint):
    runtime = sources.job().runtime
    encoder = Checkpoint.find(str(checkpoint("bert")), None, runtime.cache, "method.encoder")
    words = encoder.config["max_position_embeddings"] - 2
    start, end = " ".join(["the"] * words), " ".join(["and"] * words)
    first, both, second = sentence_embeddings([start, f"{start} {end}", end], encoder, runtime, whole=True)
    np.testing.assert_allclose(both, (first + second) / np.linalg.norm(first + second), atol=1e-5)
    assert abs(both - first).max() > 0.01


def test_an_answer_is_found_as_whole_words_or_a_whole_number():
    cases = {
        "5": (["It is 5.", "5, or 6", "4-5", "$5", "有5个", "5년"], ["5.8", "1.5", "5,000", "15", "-5", "a .5", "B5"]),
        "-40": (["At -40.", "(−40)"], ["40", "30-40", "-400"]),
        "US": (["The US."], ["Tell us.", "USE"]),
        "YES": (["Yes."], ["Eyes"]),
        '"New York."': (["in new\nyork"], ["New Yorker"]),
        "서울": (["서울입니다"], ["동서울"]),
        "القاهرة": (["بالقاهرة", "في القاهرة", "للقاهرة", "والقاهرة"], ["مالقاهرة"]),
        "北京": (["在北京市"], ["南京"]),
    }
    for answer, (right, wrong) in cases.items():
        assert list(filter(pattern_of(answer).search, right + wrong)) == right


def test_at2_learns_on_other_documents_which_head_predicts_the_model(sources, monkeypatch):
    """Head 0 is made to hold a linear model's true effects, and the others noise."""

    def attention(response):
        values = np.random.default_rng(response.ids.tolist()).random((2, 7, 4))
        return torch.from_numpy(values).float()

    job = sources.job("method=at2", "dataset.train_share=0.5", "method.steps=300", "method.lr=0.02", "method.masks=16")
    subject, method = job.task.subject(), job._build_method(job.config["method"])
    train, test = ({row.document for row in rows} for rows in job.task.corpus.questions.values())
    assert train and test and not train & test
    monkeypatch.setattr(Response, "attention", attention)
    monkeypatch.setattr(Response, "log_odds", lambda own, masks: masks @ attention(own)[..., 0].double().numpy().T)
    method.fit(subject)
    np.testing.assert_allclose(method.weights, [1, 0, 0, 0], atol=0.02)
    monkeypatch.undo()
    monkeypatch.setattr(Job, "_write_page", lambda *_: None)
    stored = sources.run("method=at2", "dataset.train_share=0.5")
    assert benchmark.compare([stored])[0].methods[0].fits_once


def test_a_function_and_a_file_join_the_table(sources, result, checkpoint, tmp_path):
    def by_length(sources, question, response, statement):
        assert (question, response) == (QUESTION, RESPONSE) and statement in ("The team won.", "Shares fell.")
        return [len(source) for source in sources]

    settings = [line for line in sources.defaults if not line.startswith(("method=", "dataset.path"))]
    own = benchmark.evaluate(checkpoint("llama"), pd.DataFrame(ROWS), by_length, overrides=settings)
    assert list(own.examples["source_scores"][0]) == [2 * len(source) for source in ROWS[0]["context"]]
    from_file = sources.run("method=from_file", f"method.path={result.path / 'examples.parquet'}")
    assert from_file.metrics["top3_drop"] == result.metrics["top3_drop"]
    assert from_file.metrics["passes"].value is own.metrics["passes"].value is None
    assert len(benchmark.compare([own, from_file, result])) == 1

    short = answers.write_rows(tmp_path / "short.jsonl", [row | {"source_scores": [1, 2]} for row in ROWS])
    with pytest.raises(UserError, match=r"Line 1 of .* 2 scores for 7 sources"):
        sources.run("method=from_file", f"method.path={short}")


def test_rows_that_cannot_be_explained_are_counted_and_none_is_cut(tmp_path, checkpoint, monkeypatch):
    monkeypatch.setattr(Job, "_write_page", lambda *_: None)
    good = {"context": " ".join(SOURCES), "question": QUESTION}
    faulty = [{"context": "Only one."}, {"response": " "}, {"context": good["context"] * 40}, {"question": ""}, {}]
    rows = [good, *(good | change for change in faulty), good | {"response": "No " * 600}]
    found = bench_in(tmp_path, checkpoint, rows).run()
    assert found.provenance["rows_skipped"] == {
        "with a single source": 1,
        "with an empty response": 1,
        "with no context or no question": 1,
        "that repeat another": 1,
        "too long for the model's 512 tokens": 2,
    }
    assert (list(found.examples["sources"][0]), found.provenance["responses_cut"]) == (SOURCES, 1)
    assert "1 cut off, 1 left out as rows with a single source" in found.provenance["setting"]
    assert any("were cut off" in warning for warning in found.warnings)


def test_a_planted_row_is_kept_only_if_the_model_follows_the_source_and_not_the_decoy(sources, monkeypatch):
    subject = sources.job().task.subject()
    context = SplitText.of_parts(SOURCES)
    subject.questions = [row._replace(context=context, evidence=None) for row in subject.questions]
    subject.responses = [answers.response(subject.responder)] * len(subject.questions)
    assert plant(subject, 2) is None  # a random model does not copy

    def believe(gives_name):
        def holders(response, mask):
            name = response.statements[0]
            return {at for at, source in enumerate(response.sources) if name in source and mask[at]}

        monkeypatch.setattr(Response, "is_greedy", lambda own, mask: gives_name(holders(own, mask)))
        monkeypatch.setattr(
            Response,
            "log_probabilities",
            lambda own, masks: np.array([[-9.0 * (not own.is_greedy(mask))] for mask in masks]),
        )

    believe(bool)  # from the decoy too
    assert plant(subject, 2) is None
    believe(lambda holders: 1 in holders)
    _, response, source, decoy = plant(subject, 2)
    (name,) = response.statements
    assert name in NAMES and response.written.text == f" The {name}"
    assert (source, response.sources[1]) == (1, f"The {name} won the cup.")
    assert [at for at, text in enumerate(response.sources) if name in text] == sorted([source, decoy])

    job = sources.job("method.extras=[planted]")
    monkeypatch.setattr(scorer.SourceScorer, "_by_row", lambda _, __, *rest: (list(map(rest[-1], range(12))), None))
    job.scorer.prepare(subject, ["planted"])
    for name, expected in (("leave_one_out", 1), ("word_overlap", 0.5)):
        method = job._build_method(sources.job(f"method={name}").config["method"])
        explained = job.scorer.explained(subject, method, method.explain([response]), ["planted"])
        for metric in ("over_decoy", "planted_first"):
            assert np.nanmean(job.scorer.definitions[metric].function(explained)) == expected


def test_cite_explains_one_answer_of_a_chat_model_in_memory(tmp_path, checkpoint, shared):
    (model, _), tokenizer = answers.stock(checkpoint("llama")), tiny.chat_tokenizer()
    settings = [f"output_dir={tmp_path}", f"cache_dir={shared.cache_dir}"]
    cite = partial(benchmark.cite, model, tokenizer=tokenizer, method="leave_one_out", overrides=settings)
    sources = [*SOURCES, "<b>Bold</b> \x1b[0m."]
    cited = cite(" ".join(sources), QUESTION, response="The team won.")
    (folder,) = (tmp_path / "_inputs").iterdir()
    expected = answers.plain_leave_one_out(folder, sources, "The team won.", template=CHAT_PROMPT, chat=True)
    assert (cited.response, cited.sources) == ("The team won.", sources)
    np.testing.assert_allclose(cited.scores, expected.sum(axis=1), atol=1e-4)
    assert f"[{np.argmax(cited.scores)}]" in repr(cited).splitlines()[1] and "\x1b" not in repr(cited)
    assert "&lt;b&gt;Bold" in cited._repr_html_() and "rgba(230" in cited._repr_html_()
    halved = cite(["A \ud83d.", "B."], "Who \ud83d?", response="A \ud83d.")
    assert (halved.sources[0], halved.question, halved.response) == ("A \ufffd.", "Who \ufffd?", "A \ufffd.")
    with pytest.raises(UserError, match="a row with a single source"):
        benchmark.cite(checkpoint("llama"), "One.", QUESTION, overrides=settings)


def test_the_page_lights_up_a_statements_sources(result, tmp_path):
    script = """const card = document.querySelectorAll('.answer')[1], seen = {};
    const titles = () => [...card.querySelectorAll('.context span')].map(source => +source.title);
    const [first, second] = card.querySelectorAll('.response [role]');
    first.dispatchEvent(new Event('pointerenter')); seen.pointed = titles();
    first.dispatchEvent(new Event('pointerleave')); seen.left = titles();
    second.dispatchEvent(new Event('focus')); seen.focused = titles();
    document.title = JSON.stringify(seen)"""
    page, console = visit(result.path / "report.html", tmp_path, script)
    seen, row = json.loads(re.search("<title>(.*)</title>", page)[1]), result.examples.iloc[1]
    expected = {"pointed": row.statement_scores[0], "left": row.source_scores, "focused": row.statement_scores[1]}
    for action, scores in expected.items():
        np.testing.assert_allclose(seen[action], scores, rtol=0.01)
    assert not console
    assert "&lt;b&gt;bold&lt;/b&gt; &lt;/script&gt;" in page


def test_a_stored_result_opens_whole_and_its_fit_gives_its_scores():
    (stored,) = find_results(STORED.with_name("format1_sources"))
    row = stored.examples.iloc[0]
    responder = answers.responder(STORED.with_name("format1_v0.2.0") / "language_model", BASE_PROMPT)
    scores = Method.load(stored.method_path).score_sources(answers.response(responder, list(row.sources)))
    assert stored.is_whole
    np.testing.assert_allclose(scores, np.stack(row.statement_scores), atol=1e-5)
    assert len(page_values(stored)["answers"]) == 10
