"""Whole cells of token sets, on tiny random models and generated data."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch

from benchmark.config.arguments import parse
from benchmark.errors import InapplicableError, UserError
from benchmark.evaluator.metric import Metric
from benchmark.kinds.token_sets.page import neighbourhood
from benchmark.kinds.token_sets.report import Searches
from benchmark.methods.causal.abcd import Abcd
from benchmark.methods.causal.base import SetMethod
from benchmark.models.classifier import Classifier
from benchmark.models.removal import Engine
from benchmark.models.tokens import Batch
from benchmark.report.terminal import show_result
from benchmark.storage.hub import fetch
from benchmark.tasks.classification.cases import text_cases
from tests import movielens, tiny
from tests.conftest import COMPOSER, Bench, require_weights
from tests.methods.causal.oracles import GOLDEN

TEXTS = ["model=minilm", "model.max_length=12", "dataset.explain_size=12", "evaluator.stability_inputs=1"]
CONTROLS = "method.controls=[exhaustive_search,shuffled_graph]"


@pytest.fixture(scope="module")
def shared(tmp_path_factory, checkpoint):
    return Bench(tmp_path_factory.mktemp("sets"), checkpoint("bert"))


@pytest.fixture(scope="module")
def abcd(shared):
    return shared.run(*TEXTS, "method=abcd", CONTROLS, "method.max_queries=40")


def films(bench, folder):
    bench.defaults = [own for own in bench.defaults if not own.startswith("model.path")]
    return ["model=bert4rec", "dataset=movielens_small", f"dataset.path={movielens.write(folder / 'films')}"]


def test_every_set_flips_the_stored_classifier_and_failures_stay_in_the_denominator(abcd):
    classifier, rows = Classifier.load(abcd.subject_path), abcd.examples[abcd.examples["status"].notna()]
    solved = rows[rows["status"] == "found"]
    assert 0 < len(solved) < len(rows) == abcd.metrics["found_rate"].n == 12
    assert abcd.metrics["found_rate"].value == pytest.approx(len(solved) / 12)
    assert abcd.metrics["set_size"].value == pytest.approx(solved["positions"].map(len).mean())
    assert rows["positions"].isna().sum() == 12 - len(solved)
    assert abcd.details["statuses"] == rows["status"].value_counts().to_dict()
    for row in solved.itertuples():
        ids = torch.tensor([classifier.tokenizer.convert_tokens_to_ids(list(row.tokens))])
        ids[0, row.positions.tolist()] = classifier.tokenizer.pad_token_id
        after = classifier.config.class_names[classifier(Batch(ids, ids >= 0, None)).argmax()]
        assert row.prediction != after == row.new_prediction


def test_the_controls_are_paired_and_exhaustive_search_is_never_beaten_on_size(abcd):
    table = abcd.examples
    assert (table["set_size"] < table["exhaustive_search/set_size"]).sum() == 0
    for control in abcd.controls:
        expected = (table["queries"] - table[f"{control}/queries"]).mean()
        assert abcd.metrics[f"queries_over_{control}"].value == pytest.approx(expected)
    assert abcd.metrics["recovered_share"].note.startswith("unverified")
    assert abcd.metrics["skeleton_overlap_noise_low"].value > abcd.metrics["skeleton_overlap_layer"].value


def test_the_terminal_keeps_the_zeros_of_a_count(abcd, capsys, monkeypatch):
    monkeypatch.setattr("benchmark.results.record.Result.restated", lambda result, controls: result)
    show_result(replace(abcd, metrics={"queries": Metric(20.5, 10.0, 30.5, 12, "lower")}))
    assert "[10.0, 30.5]" in capsys.readouterr().out


def test_a_control_takes_the_settings_that_it_has():
    cell = COMPOSER.cell(["method=abcd", "method.alpha=0.05", "method.removal=mask"])
    assert [own["removal"] for own in cell.controls.values()] == ["mask", "mask"]
    assert [own.get("alpha") for own in cell.controls.values()] == [None, 0.05]


def test_the_report_sets_all_searches_on_the_same_inputs_side_by_side(shared, abcd, cli):
    greedy = shared.run(*TEXTS, "method=greedy_set", "method.ranking=occlusion", "method.max_queries=40")
    assert greedy.comparable == abcd.comparable
    assert greedy.metrics["forward_passes"].value >= greedy.metrics["queries"].value + 10
    sizes = list(Searches.of([greedy, abcd]).sizes())
    both = (greedy.examples["set_size"] - abcd.examples["set_size"]).dropna()
    assert [row["label"] for row in sizes] == [abcd.label, *abcd.controls, greedy.label]
    assert (sizes[-1]["difference"].value, sizes[-1]["difference"].n) == (pytest.approx(both.mean()), len(both))
    assert cli("report", shared.output_dir)[0] == 0
    assert "Size minus that of abcd" in (shared.output_dir / "report" / "index.html").read_text()
    page, row = (abcd.path / "report.html").read_text(), abcd.examples.dropna(subset="positions").iloc[0]
    assert f"<bdi>{row['prediction']}</bdi> → <bdi>{row['new_prediction']}</bdi>" in page
    assert f"<del>{row['tokens'][row['positions'][0]]}" in page.lower()
    assert page.count('<svg class="graph"') == page.count('<section class="card"') > 0


def test_the_drawing_keeps_each_mark_at_its_own_end():
    drawing = neighbourhood(["01200", "20000", "30020", "00201", "00010"], [0, 2, 5, 6, 7], 0, "abcdefgh", removed={5})
    assert [(node["label"], node["role"]) for node in drawing["nodes"]] == [
        ("a", "target"),
        ("c", "kept"),
        ("f", "removed"),
        ("g", "kept"),
    ]
    assert [(edge["start_mark"], edge["end_mark"]) for edge in drawing["edges"]] == [("2", "2"), ("3", "2"), ("2", "1")]
    assert drawing["hidden"] == 1


def test_a_decoder_gets_an_ordered_graph_and_deletes(bench, checkpoint):
    model = ["model=pythia70m", f"model.path={checkpoint('gpt_neox')}", "model.tuning=none", "model.max_length=48"]
    result = bench.run(*model, "method=abcd", "dataset.explain_size=2", "evaluator.stability_inputs=1")
    row = result.examples.iloc[0]
    marks = np.array([list(map(int, own)) for own in row["graph_marks"][0]])
    assert (result.details["removal"], row["target"]) == ("delete", len(row["tokens"]) - 1)
    assert set(marks[np.triu_indices(len(marks))]) == {0, 2}
    assert "skeleton_overlap_numbering" not in result.metrics


@pytest.mark.pages
def test_a_recommender_is_explained_with_its_replacement_rank(bench, tmp_path):
    result = bench.run(*films(bench, tmp_path), "method=abcd", "evaluator.stability_inputs=1")
    solved = result.examples.dropna(subset="positions")
    assert result.metrics["recall_at_10"].value == pytest.approx((result.examples["rank"] <= 10).mean())
    assert result.metrics["popularity_recall_at_10"].n == 40
    assert len(solved) and (solved["replacement_rank"] >= 2).all()
    assert result.metrics["recovered_share"].n == 6
    page = (result.path / "report.html").read_text()
    assert "<del>Amélie &lt;" in page and "Replacement rank" in page


def test_a_ranking_that_trains_its_own_classifier_is_searched_on_that_one(bench):
    result = bench.run(*TEXTS, "method=greedy_set", "method.ranking=bcos", "dataset.explain_size=2")
    assert "own_subject" in result.provenance
    assert type(SetMethod.load(result.method_path).ranker).__name__ == "Bcos"


def test_own_texts_need_no_labels(bench, checkpoint, tmp_path):
    (tmp_path / "texts.csv").write_text("text\nthe team won\nprices rose\n")
    tiny.classifier(checkpoint("bert")).backbone.model.save_pretrained(tmp_path / "ready")
    tiny.tokenizer("bert").save_pretrained(tmp_path / "ready")
    own = ["model=custom", f"model.path={tmp_path / 'ready'}", "dataset=custom"]
    result = bench.run(*own, f"dataset.test_path={tmp_path / 'texts.csv'}", "method=smart_attention")
    assert (result.metrics["accuracy"].value, result.metrics["found_rate"].n) == (None, 2)


def test_what_cannot_apply_is_refused_before_any_work(bench, checkpoint, tmp_path):
    with pytest.raises(UserError, match="must give token scores"):
        bench.job("method=greedy_set", "method.ranking=pca")
    with pytest.raises(InapplicableError, match="not on gpt2"):
        bench.run("method=greedy_set", "method.ranking=decompx", f"model.path={checkpoint('gpt2')}")
    with pytest.raises(UserError, match=r"method\.head must be mean, all, or from 0 to 3"):
        bench.run(*TEXTS, "method=abcd", "method.head=4")
    with pytest.raises(InapplicableError, match="explainer of classifiers"):
        bench.job(*films(bench, tmp_path), "method=abcd", "method.ranking=lime")
    assert not (bench.cache_dir / "classifier").exists()


@pytest.mark.parametrize(("preset", "subjects"), [("causal_small", 4), ("causal_paper", 2)])
def test_a_preset_pairs_each_model_with_its_own_dataset(preset, subjects):
    cells = [own for own in COMPOSER.expand(parse([f"+experiment={preset}"])) if "method=pure_attention" in own]
    configs = [COMPOSER.settings(own) for own in cells]
    assert len({(own["model"]["name"], own["dataset"]["name"]) for own in configs}) == len(configs) == subjects
    assert all(own["model"]["task"] == own["dataset"]["task"] for own in configs)


@pytest.mark.real
def test_distilbert_gives_the_golden_attention_and_sets():
    cases = [case for case in GOLDEN["cases"] if "flip_sets" in case]
    folder = fetch(cases[0]["model"], "config.json", require_weights(cases[0]["model"])).parent
    options = {"path": cases[0]["model"], "commit": folder.name, "class_names": ["neg", "pos"], "tuning": "none"}
    engine = Engine(tiny.classifier(folder, **options))
    for golden, case in zip(cases, text_cases(engine.inputs([own["text"] for own in cases])), strict=True):
        np.testing.assert_allclose(case.attention(None, golden["head"])[0], golden["attention"], atol=1e-4)
        method = Abcd(head=golden["head"], max_set_size=golden["max_set_size"], returns="all_minimal")
        found = method.explain_one(case)
        assert [found.positions, *found.alternatives] == (
            [tuple(own) for own, _ in golden["expected"]["cleann"]] or [None]
        )
        tried = [own for size in range(golden["max_set_size"]) for own in combinations(case.removable, size + 1)]
        flipping = [list(own) for own, after in zip(tried, case.outcomes(tried, "pad"), strict=True) if after.gap < 0]
        assert sorted(flipping) == sorted(golden["flip_sets"])
