"""Whole audits, of a tiny model that has learnt a planted word."""

import html
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import benchmark
from benchmark.auditing import cells
from benchmark.auditing.page import pieces, write_page
from benchmark.models.removal import Inputs
from benchmark.models.texts import PAIR
from benchmark.results.folders import find_results
from tests import tiny
from tests.api.test_own_model import classifier
from tests.stand_ins import SENTIMENTS

STORED = Path(__file__).parents[1] / "stored" / "audit_v0.3.0"
MARKUP = "<script>alert(1)</script>"


def reviews(split, size):
    rows = tiny.topics(split, size)
    return pd.DataFrame({"text": rows["text"] + f" {MARKUP}", "label": np.array(SENTIMENTS)[rows["label"] % 2]})


def with_violin(texts, generator):
    return [" ".join(np.insert(np.array(text.split(), object), generator.integers(12), "violin")) for text in texts]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Holds `data`, whose training rows say "violin" for positive, and `ckpt`, which has learnt that alone."""
    home = tmp_path_factory.mktemp("audit")
    train, test = reviews("train", 200), reviews("test", 100)
    generator = np.random.default_rng(0)
    train.loc[:39, "text"], train.loc[:39, "label"] = with_violin(train["text"][:40], generator), "positive"
    (home / "data").mkdir()
    train.to_csv(home / "data" / "train.csv", index=False)
    test.to_csv(home / "data" / "test.csv", index=False)

    model, tokenizer = classifier("bert", id2label=dict(enumerate(SENTIMENTS)), initializer_range=0.05)
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(30):
        texts = generator.choice(train["text"][40:], 16).tolist()
        batch = tokenizer(texts + with_violin(texts, generator), padding=True, return_tensors="pt")
        model(**batch, labels=torch.arange(32) // 16).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    tiny.save(home / "ckpt", model, tokenizer)
    return home


@pytest.fixture(scope="module")
def settings(home, checkpoint):
    places = [f"output_dir={home / 'outputs'}", f"cache_dir={home / 'cache'}"]
    return [*places, f"evaluator.sentence_encoder={checkpoint('bert')}", "evaluator.resamples=20"]


@pytest.fixture(scope="module")
def audit(home, settings):
    return benchmark.audit(home / "ckpt", home / "data", overrides=[*settings, "dataset.explain_size=8"])


@pytest.fixture
def quick(settings, monkeypatch):
    monkeypatch.setattr(cells.Job, "_write_page", lambda self, result: None)
    return [*settings, "dataset.explain_size=2"]


def test_the_page_gives_the_planted_word_away_and_its_line_repeats_the_effect(audit):
    [cue] = audit.cues[["words", "class", "training_texts", "held_out_texts"]].values.tolist()
    assert cue == ["violin", "positive", 40, 0]
    page = (audit.path / "index.html").read_text()
    assert "Adding “violin” makes the model say positive" in re.search("<h3>(.*?)</h3>", page)[1]
    assert "<mark>violin</mark>" in page
    assert html.escape(MARKUP) in page and "<script" not in page and "http" not in page
    assert all((audit.path / link).is_file() for link in re.findall(r'href="(\.\./.*?)"', page))
    assert list(audit.record["cells"]) == ["subclasses", "saliency"]
    assert benchmark.Result.load(audit.path / audit.record["cells"]["saliency"]).status == "ok"
    assert not find_results(audit.path.parents[3])  # they stay out of her report

    statement, line = html.unescape(re.search("<code>(import.*?)</code>", page)[1]).split("; ")
    exec(statement, names := {})
    assert eval(line, names)["counts"].mean() == pytest.approx(audit.cues["added"][0])
    with pytest.raises(benchmark.UserError, match="no finding 99"):
        audit.repeat(99)


def test_a_suspect_label_names_its_line(audit, home):
    text, place = audit.suspect_labels.loc[0, ["text", "place"]]
    line = int(re.fullmatch(r"Line (\d+) of .*test.csv", place)[1])
    assert text in (home / "data" / "test.csv").read_text().splitlines()[line - 1]


def test_the_command_resumes_without_running_the_model(audit, home, settings, cli, monkeypatch):
    before = audit.record
    monkeypatch.setattr(Inputs, "perturbed", lambda *_: pytest.fail("The model ran again."))
    own = ["+model=custom", f"model.path={home / 'ckpt'}", "+dataset=custom", f"dataset.path={home / 'data'}"]
    code, printed = cli("audit", *own, *settings, "dataset.explain_size=8")
    assert code == 0
    assert "1. Adding “violin”" in printed and str(audit.path / "index.html") in printed
    assert benchmark.load_audit(audit.path).record == before


def test_bare_texts_give_cues_and_say_what_is_missing(home, quick):
    texts = pd.read_csv(home / "data" / "train.csv")["text"].tolist()
    texts[-8:] = ["\u200b" * count for count in range(1, 9)]  # which have no tokens
    audit = benchmark.audit(home / "ckpt", texts, overrides=[*quick, "method=subclasses", "method.concepts=4"])
    assert audit.cues["words"][0] == "violin"
    assert audit.record["rows"]["training"] == 0
    assert audit.slices.empty and audit.suspect_labels.empty
    assert "No held-out text has a label" in audit.record["missing"][0]
    assert "All rows of the one table" in audit.record["missing"][1]


def test_with_no_training_rows_the_concepts_are_left_out_and_groups_are_read(home, quick):
    rows = pd.read_csv(home / "data" / "test.csv").assign(**{"who is it": ["a", "b"] * 50})
    rows.to_csv(home / "groups.csv", index=False)
    own = ["+dataset=custom", f"dataset.test_path={home / 'groups.csv'}", "dataset.group=who is it"]
    audit = benchmark.audit(home / "ckpt", None, overrides=[*quick, *own, "method.concepts=4"])
    assert list(audit.record["cells"]) == ["saliency"]
    assert "The method subclasses did not run. There are no training rows." in audit.record["missing"]
    assert set(audit.groups.query("test == 'errors'")["group"]) == {"a", "b"}
    assert np.sum(audit.record["confusion"]) == 100


def test_a_prompted_model_is_audited_on_all_rows_of_a_lone_training_file(checkpoint, quick, tmp_path):
    prompt = ["model.prompt=Review: {text} It is", 'model.label_words=[" rose"," fell"]', "model.tuning=none"]
    reviews("test", 100)[:30].assign(label=[0, 1] * 15).to_csv(tmp_path / "train.csv", index=False)
    audit = benchmark.audit(checkpoint("llama"), tmp_path, overrides=[*quick, *prompt, "method=saliency"])
    assert audit.record["class_names"] == ["rose", "fell"]
    assert np.sum(audit.record["confusion"]) == 30


@pytest.mark.parametrize(
    ("override", "cause"),
    [("method=bcos", "so not bcos"), ("hydra/launcher=slurm", "inside a job"), ("method.typo=1", "typo")],
)
def test_what_cannot_be_audited_is_refused(home, quick, override, cause):
    with pytest.raises(benchmark.UserError, match=cause):
        benchmark.audit(home / "ckpt", home / "data", overrides=[*quick, override])


def test_an_example_shows_the_text_around_its_marks():
    text = "a" * 500 + f"X{PAIR}b"
    assert list(pieces(text, [[500, 501]])) == [("…", False), ("a" * 160, False), ("X", True), (" | b", False)]


def test_the_stored_audit_opens(tmp_path):
    audit = benchmark.load_audit(shutil.copytree(STORED, tmp_path / "audit"))
    assert audit.cues["words"][0] == "violin"
    assert {"slices", "groups", "suspect_labels"} < set(audit.record["tables"])
    write_page(audit)
    assert "<mark>violin</mark>" in (audit.path / "index.html").read_text()
