"""What 0.2.0 wrote must open for ever: a cell of each kind, and a prompted one. The sample is never written again."""

import json
import shutil

import numpy as np
import pytest
import torch

import benchmark
from benchmark.extend import Method
from benchmark.methods.distillation.distill import Sources
from benchmark.report.page import write_page
from benchmark.results.folders import find_results
from benchmark.results.record import Result
from benchmark.storage.cache import Cache
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.translation import scaling
from benchmark.tasks.translation.attribution import attention
from benchmark.tasks.translation.codec import Codec, Pairs
from benchmark.tasks.translation.teachers import Teacher
from tests.results.test_format import STORED, stored

SAMPLE = STORED.with_name("format1_v0.2.0")
METHODS = ["abcd", "attributor", "bcos", "classifsae", "cp_lrp", "distill", "head_forecast", "occlusion"]


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    return shutil.copytree(SAMPLE / "outputs", tmp_path_factory.mktemp("stored") / "outputs")


@pytest.mark.parametrize("method", METHODS)
def test_a_result_and_its_fit_open_whole(outputs, method):
    result = stored(method, outputs)
    assert result.is_whole and result.has_subject and len(result.resamples) == 20
    assert result.to_json() == json.loads((result.path / "result.json").read_text("utf-8"))
    assert type(Method.load(result.method_path)).__name__ == result.config["method"]["_target_"].rpartition(".")[2]
    write_page(result)
    assert method in (result.path / "report.html").read_text("utf-8")


def test_the_results_compare_and_report(outputs, cli):
    assert sorted(result.method for result in find_results(outputs)) == METHODS
    assert set(METHODS) <= {row.label.split()[0] for table in benchmark.compare(outputs) for row in table.rows}
    assert cli("report", outputs)[0] == 0


@pytest.mark.parametrize("method", ["cp_lrp", "bcos", "occlusion"])
def test_token_methods_explain_as_they_did(outputs, method, tmp_path):
    result = stored(method, outputs)
    rows = result.examples.dropna(subset="word_scores")
    if method == "occlusion":  # a decoder's `pad` is a space now, so name the token that it was
        settings = json.loads((file := result.method_path / "config.json").read_text("utf-8"))
        settings["settings"]["baseline"] = result.provenance["replacement_token"]
        result = Result.load(shutil.copytree(outputs, tmp_path / "outputs") / result.path.relative_to(outputs))
        (result.method_path / file.name).write_text(json.dumps(settings), "utf-8")
    base = {"cp_lrp": {"path": str(STORED / "base")}, "occlusion": {"path": str(SAMPLE / "language_model")}}
    explained = benchmark.explain(result, rows["text"].tolist(), "cpu", **base.get(method, {}))
    assert [text.label for text in explained] == rows["prediction"].tolist()
    scores = np.concatenate([text.word_scores for text in explained])
    np.testing.assert_allclose(scores, np.concatenate(rows["word_scores"].tolist()), atol=1e-3)


def test_the_search_ends_as_it_did(outputs):
    rows = (result := stored("abcd", outputs)).examples.dropna(subset="status")
    explained = benchmark.explain(result, rows["text"].tolist(), "cpu", path=str(STORED / "base"))
    assert [text.details["status"] for text in explained] == rows["status"].tolist()
    assert rows["status"].nunique() == 2


def test_the_concepts_encode_as_they_did(outputs):
    result = stored("classifsae", outputs)
    concepts = benchmark.load_concepts(result, path=str(STORED / "base"))
    codes = concepts.encode(result.examples["text"].tolist())
    np.testing.assert_allclose(codes, np.stack(result.examples["concepts"]), atol=1e-3)
    assert len(concepts.describe()) == result.metrics["alive"].value


def test_the_student_translates_as_it_did(outputs, tmp_path):
    rows = (result := stored("distill", outputs)).examples
    checkpoint = Checkpoint.find(str(result.subject_path), None, Cache(tmp_path), "model.path")
    teacher, codec = Teacher.load(checkpoint, torch.device("cpu")), Codec.load(checkpoint, ("en", "de"))
    sources = codec.encode(rows["source"], rows["reference"]).sources
    own = Pairs(sources, teacher.translate(sources, codec, 24))
    maps = [attention(teacher, teacher.forced(own.select([row]), []))[0].numpy() for row in range(len(own))]
    translated = Method.load(result.method_path).translate(Sources(sources, [scaling.scale(m, "minmax") for m in maps]))
    assert codec.decode(translated) == list(rows["hypothesis"])
