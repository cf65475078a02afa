"""Methods, metrics and kinds from outside, as docs/extending.md gives them."""

import re

import numpy as np
import pytest
import torch

import benchmark
from benchmark import UserError, extend
from benchmark.extend import NotMeasuredError, metric
from benchmark.methods.concepts.probe import rank_features
from benchmark.methods.concepts.sparse import SparseCodes
from benchmark.report.tracking.run import flat_figures
from benchmark.user_code import plugins
from tests import manual

pytestmark = [pytest.mark.warm, pytest.mark.usefixtures("forget")]
QUICK = "method.extras=[]", "dataset.explain_size=12"


def test_every_public_name_resolves():
    assert all(getattr(module, name) for module in (benchmark, extend) for name in module.__all__)


@pytest.mark.pages
def test_an_installed_package_adds_a_method_and_a_metric(bench, cli, tmp_path, monkeypatch, forget):
    package = manual.write_files(site := tmp_path / "site", "mine")
    (package / "__init__.py").write_text("from mine import metrics\n")
    imported = {name for file in package.glob("*.py") for name in re.findall(r"benchmark[\w.]*", file.read_text())}
    assert imported == {"benchmark.extend"}
    (record := site / "mine-1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[glassbench.plugins]\nmine = mine\n")
    monkeypatch.syspath_prepend(site)
    plugins.plugin_modules.cache_clear()
    plugins.import_plugins.cache_clear()

    code, printed = cli("-m", *bench.defaults, *QUICK, "method=window,attention", "method.controls=[random_tokens]")
    assert (code, "Top word" in printed) == (0, True), printed
    forget()
    (comparison,) = benchmark.compare(bench.output_dir)
    assert comparison.definitions["top_word_drop"].label == "Top word"
    assert sum(row.summaries["top_word_drop"].p_value is not None for row in comparison.rows) == 2
    (result,) = benchmark.results.folders.find_results(bench.output_dir / "window")
    assert {"top_word_drop_low", "control/random_tokens/top_word_drop"} <= flat_figures(result).keys()
    assert "masking the one strongest word" in (result.path / "report.html").read_text("utf-8")

    row, classifier = result.examples.iloc[0], benchmark.load_classifier(result)
    tokenized, (start, end) = (
        classifier.tokenize([row["text"]], with_spans=True),
        row["word_spans"][row["word_scores"].argmax()],
    )
    batch, spans = tokenized.batch([0], classifier.device), tokenized.spans[0]
    masked = batch.ids.masked_fill(
        torch.from_numpy((spans[:, 0] < end) & (spans[:, 1] > start)), classifier.tokenizer.mask_token_id
    )
    after = classifier(batch._replace(ids=masked)).softmax(dim=1)[
        0, result.provenance["class_names"].index(row["prediction"])
    ]
    assert row["top_word_drop"] == pytest.approx(row["confidence"] - after.item(), abs=1e-5)


def test_a_wide_autoencoder_trains_and_gets_its_concepts_from_the_probe(bench, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = manual.write_files(tmp_path, "mine")
    code, printed = cli("--config-dir", folder, *bench.defaults, "method=wide_sae", "method.controls=[]")
    assert code == 0, printed
    (result,) = benchmark.results.folders.find_results(bench.output_dir)
    history = result.details["history"]["fit"]
    assert history[-1]["step"] == 40 and history[-1]["loss"] < history[0]["loss"]
    stored, train = extend.ConceptMethod.load(result.method_path), bench.job().task.subject().train
    ranked = rank_features(
        SparseCodes(*stored.all_codes(train.hidden).detach().topk(10)), train.predicted, 512, 200, [0.1], 0
    )
    assert stored.selected.tolist() == ranked[:20].tolist() != list(range(20))


@pytest.mark.pages
def test_a_new_kind_is_one_folder(bench, cli, tmp_path, monkeypatch, forget):
    monkeypatch.chdir(tmp_path)
    folder = manual.write_files(tmp_path, "neighbours")
    (folder / "page.html").write_text(
        '{% extends "cell.html" %}{% block explanation %}<h2>Its own part</h2>{% endblock %}'
    )
    code, printed = cli("--config-dir", folder, *bench.defaults, "method=nearest", "evaluator.imports=[neighbours]")
    assert (code, "Same class" in printed) == (0, True), printed
    (result,) = benchmark.results.folders.find_results(bench.output_dir)
    subject = bench.job().task.subject()
    nearest = [int((subject.train.hidden - vector).norm(dim=1).argmin()) for vector in subject.test.hidden]
    agreement = (subject.train.predicted[nearest] == subject.test.predicted).double().mean().item()
    assert (
        result.metrics["same_class"].value == pytest.approx(agreement) and result.metrics["same_class"].low < agreement
    )
    assert "Its own part" in (result.path / "report.html").read_text("utf-8")
    forget()
    assert cli("report", bench.output_dir)[0] == 0
    assert re.search(
        r"# Neighbours.*Same class", (bench.output_dir / "report" / "tables.md").read_text("utf-8"), re.DOTALL
    )


def test_a_new_metric_adds_a_column_and_an_edited_one_another(bench):
    plain, scale = bench.run("method=attention", *QUICK), 1

    @metric("scaled", better="higher")
    def scaled(texts):
        return [scale * len(words) for words in texts.words]

    @metric("absent", better="lower")
    def absent(texts):
        raise NotMeasuredError("it is Tuesday")

    first, scale = bench.run("method=attention", *QUICK), 2
    second = bench.run("method=attention", *QUICK)
    assert len({plain.path, first.path, second.path}) == 3
    assert (first.metrics["absent"].value, first.metrics["absent"].note) == (None, "it is Tuesday")
    (comparison,) = benchmark.compare([plain, first, second])
    (row,) = comparison.rows
    words = np.mean([len(words) for words in first.examples["words"].dropna()])
    assert [summary.value for name, summary in row.summaries.items() if name.startswith("scaled [")] == pytest.approx(
        [words, 2 * words]
    )


def test_metrics_of_other_kinds_and_their_needs(bench):
    metric("active", kind="concepts", better="lower")(lambda concepts: (concepts.codes != 0).sum(dim=1))
    metric("gold", better="higher", needs={"rationales", "gradients"})(lambda texts: map(np.mean, texts.gold_words))
    assert bench.run("method=kmeans").metrics["active"].value == 1
    assert 0 < bench.run("method=random_tokens", *QUICK).metrics["gold"].value < 1


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (0.5, "one number for each of the 12"),
        ([0.5], "not 1"),
        ([2.0] * 12, "gives 2 for test row 0"),
        (["a"] * 12, "one number"),
    ],
)
def test_a_wrong_answer_names_the_metric(bench, answer, message):
    metric("faulty", better="higher", bounds=(0, 1))(lambda texts: answer)
    with pytest.raises(UserError, match=f"The metric faulty.*{message}"):
        bench.run("method=attention", *QUICK)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("sufficiency", {}, "is a built-in metric"),
        ("racc", {}, "of concepts too"),
        ("a/b", {}, "letters, digits"),
        ("mine", {"better": "high"}, "Did you mean 'higher'"),
        ("mine", {"kind": "token_score"}, "Did you mean 'token_scores'"),
        ("mine", {"needs": ["gradient"]}, "Did you mean 'gradients'"),
    ],
)
def test_a_wrong_definition_is_refused(name, options, message):
    with pytest.raises(UserError, match=message):
        metric(name, **{"better": "higher"} | options)(lambda texts: [])


def test_a_metric_cannot_take_the_place_of_a_column(bench):
    metric("words", better="lower")(lambda texts: map(len, texts.words))
    with pytest.raises(UserError, match="words has the name of a column"):
        bench.run("method=attention", *QUICK)


def test_a_module_that_does_not_import_is_named(bench):
    with pytest.raises(UserError, match=r"Cannot import no_such_module, which evaluator\.imports names"):
        bench.run("evaluator.imports=[no_such_module]")
