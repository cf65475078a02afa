"""Format 1 must open for ever. The sample in tests/stored/ is never written again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import benchmark
from benchmark.errors import UserError
from benchmark.methods.attribution.base import TokenMethod
from benchmark.methods.causal.base import SetMethod
from benchmark.methods.concepts.base import ConceptMethod
from benchmark.models.classifier import Classifier
from benchmark.models.removal import Engine
from benchmark.report.page import write_page
from benchmark.results.compare import compare
from benchmark.results.folders import find_results
from benchmark.results.record import Result
from benchmark.tasks.classification.cases import text_cases
from benchmark.tasks.recommendation.bert4rec import Bert4Rec

STORED = Path(__file__).parent.parent / "stored" / "format1"
METHODS = ["classifsae", "conceptshap", "hi_concept", "ica", "topk_sae"]


def stored(method, folder=STORED / "outputs"):
    (result,) = find_results(folder / method)
    return result


@pytest.mark.parametrize("method", METHODS)
def test_a_stored_result_opens_whole(method):
    result = stored(method)
    assert result.is_whole
    assert result.to_json() == json.loads((result.path / "result.json").read_text("utf-8"))
    assert result.examples["racc"].mean() == result.metrics["racc"].value
    assert np.quantile(result.resamples["racc"], 0.025) == pytest.approx(result.metrics["racc"].low)

    classifier = Classifier.load(result.subject_path, path=str(STORED / "base"))
    texts = result.examples["text"].tolist()
    predicted = np.array(classifier.config.class_names)[classifier.predict(texts).argmax(dim=1)]
    assert (predicted == result.examples["prediction"]).all()
    codes = ConceptMethod.load(result.method_path).encode(classifier.hidden(texts, result.provenance["layer"]))
    np.testing.assert_allclose(codes, np.stack(result.examples["concepts"]), atol=1e-3)


def test_stored_results_load_compare_and_report(tmp_path):
    folder = shutil.copytree(STORED / "outputs", tmp_path / "outputs")
    frame, result = benchmark.load_results(folder), stored("ica", folder)
    assert len(frame) == len(METHODS) * len(result.metrics)
    row = frame.set_index(["method", "metric"]).loc["ica", "racc"]
    assert (row["value"], row["control_kmeans"]) == (
        result.metrics["racc"].value,
        result.controls["kmeans"]["racc"].value,
    )
    assert [row.label.split()[0] for row in compare(folder)[0].rows] == [*METHODS, "kmeans"]
    write_page(result)
    assert "Concept 0" in (result.path / "report.html").read_text("utf-8")


def test_stored_token_scores_open_and_their_models_explain_as_they_did(tmp_path):
    folder = shutil.copytree(STORED / "token_scores", tmp_path / "outputs")
    for name in ("bcos", "occlusion"):
        result = stored(name, folder)
        assert result.is_whole
        assert result.to_json() == json.loads((result.path / "result.json").read_text("utf-8"))
        method, rows = TokenMethod.load(result.method_path), result.examples.dropna(subset="scores")
        model = method.classifier if name == "bcos" else Classifier.load(result.subject_path, path=str(STORED / "base"))
        scores = method.explain(Engine(model).inputs(rows["text"].tolist())).scores
        np.testing.assert_allclose(np.concatenate(scores), np.concatenate(rows["scores"].tolist()), atol=1e-3)
        write_page(result)
    assert len(compare(folder)[0].rows) == 4


def test_stored_token_sets_open_and_still_flip_their_models(tmp_path):
    folder = shutil.copytree(STORED / "token_sets", tmp_path / "outputs")
    films, texts = find_results(folder)
    for result in (films, texts):
        assert result.is_whole
        assert result.to_json() == json.loads((result.path / "result.json").read_text("utf-8"))
        write_page(result)
    assert len(compare(folder)) == 2
    assert set(films.examples["prediction"]) <= set(Bert4Rec.load(films.subject_path).titles)
    rows = texts.examples[texts.examples["status"] == "found"]
    assert len(rows)
    inputs = Engine(Classifier.load(texts.subject_path, path=str(STORED / "base"))).inputs(rows["text"].tolist())
    found = SetMethod.load(texts.method_path).explain(text_cases(inputs)).sets
    assert [list(own.positions) for own in found] == rows["positions"].map(list).tolist()


def test_new_keys_are_passed_over_but_a_newer_format_is_refused(tmp_path):
    record = stored("ica").to_json()
    record["metrics"]["racc"]["added"] = 1
    (tmp_path / "result.json").write_text(json.dumps(record | {"added": 1}))
    assert Result.load(tmp_path).metrics == stored("ica").metrics
    (tmp_path / "result.json").write_text(json.dumps(record | {"format": 2}))
    with pytest.raises(UserError, match=r"format 2\. Upgrade"):
        Result.load(tmp_path)


def test_an_empty_folder_gives_an_empty_table_and_a_draft_is_no_result(tmp_path):
    shutil.copytree(stored("ica").path, tmp_path / ".draft")
    frame = benchmark.load_results(tmp_path)
    assert frame.empty
    assert {"method", "metric", "value"} <= set(frame.columns)
