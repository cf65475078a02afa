"""Every warning of a run is stored with its result, and shown wherever that is."""

import json
import shutil

import pandas as pd
import pytest
import transformers

import benchmark
from benchmark.progress import collecting_warnings, warn
from benchmark.results.record import Result
from benchmark.storage.cache import Cache
from benchmark.tasks.classification.cautions import of_predictions
from tests import tiny
from tests.results.test_format import STORED, stored


def test_a_warning_is_printed_once_and_kept_as_a_sentence(capsys):
    with collecting_warnings([]) as outer:
        warn("the model is odd.")
        with collecting_warnings([]) as inner:
            warn("the model is odd.")
            warn("dataset.path is odd.")
        with collecting_warnings([], muted=True) as muted:
            warn("a secret.")
    assert outer == inner == ["The model is odd.", "dataset.path is odd."]
    assert muted == ["A secret."]
    assert capsys.readouterr().err == "Warning: the model is odd.\nWarning: dataset.path is odd.\n"


def test_a_label_in_a_warning_cannot_command_the_terminal(capsys):
    warn("the class '\x1b[2J体育' is odd.")
    assert capsys.readouterr().err == "Warning: the class '\\x1b[2J体育' is odd.\n"


def test_a_cached_stage_repeats_its_warnings_and_those_of_stages_within_it(tmp_path):
    cache = Cache(tmp_path)
    cache.get("inner", 1, lambda folder: warn("Inner."))
    cache.get("outer", 1, lambda folder: cache.get("inner", 1, pytest.fail) and warn("Outer."))
    with collecting_warnings([]) as warnings:
        cache.find("outer", 1)
        assert warnings == []
        cache.get("outer", 1, pytest.fail)
    assert warnings == ["Inner.", "Outer."]


@pytest.mark.warm
def test_a_result_keeps_the_warnings_of_its_fit_and_controls_also_from_the_cache(bench, capsys):
    unconverged = "ICA did not converge in method.max_iterations=1; using its last estimate."
    settings = ["method=ica", "method.concepts=4", "method.max_iterations=1"]
    assert unconverged in bench.run(*settings).warnings
    second = bench.run(*settings, "evaluator.resamples=20")
    assert second.cost["fit"].cached
    assert unconverged in json.loads((second.path / "result.json").read_text("utf-8"))["warnings"]
    assert unconverged in second._repr_html_()
    assert benchmark.load_results(bench.output_dir)["warnings"].str.contains(unconverged).all()

    capsys.readouterr()
    bench.run(*settings)
    printed = capsys.readouterr().err
    assert "Finished before" in printed
    assert printed.count(unconverged) == 1


def test_an_earlier_result_shows_its_notices_and_the_notes_of_its_check(tmp_path):
    folder = shutil.copytree(stored("occlusion", STORED / "token_scores").path, tmp_path / "cell")
    assert Result.load(folder).warnings == []
    record, details = (json.loads((folder / name).read_text("utf-8")) for name in ("result.json", "details.json"))
    record["provenance"]["check"] = {"notes": ["most words are unknown."], "switched_off": {"packing": "it differs"}}
    (folder / "result.json").write_text(json.dumps(record))
    (folder / "details.json").write_text(json.dumps(details | {"notices": ["No SeqPG."]}, indent=1))
    assert Result.load(folder).warnings == ["Most words are unknown.", "Packing is off, as it differs.", "No SeqPG."]


def cautions_of(labels, predictions, classes="abc"):
    return list(of_predictions(pd.DataFrame({"label": list(labels), "prediction": list(predictions)}), list(classes)))


def test_a_constant_classifier_and_a_class_that_is_never_predicted_are_named():
    (constant,) = cautions_of("aabb", "bbbb")
    assert "every test text the same class, 'b'" in constant
    (never,) = cautions_of("aaabbbcc", "aaabbbab")
    assert "never predicts the class 'c', the label of 2 of the 8 test texts" in never
    (unlabelled,) = cautions_of([None] * 30, "ab" * 15)
    assert "never predicts the class 'c' on the test texts" in unlabelled
    (many,) = cautions_of("abcdefghi" * 2, "ab" * 9, "abcdefghi")
    assert "classes 'c', 'd', 'e', 'f', 'g' and 2 more, the label of 14 of the 18" in many


@pytest.mark.parametrize(("labels", "predictions"), [("abc", "cab"), ("aabb", "abab"), ("aabc", "aabb"), ("a", "a")])
def test_errors_and_classes_that_the_test_texts_lack_are_no_cause_for_a_warning(labels, predictions):
    assert cautions_of(labels, predictions) == []


@pytest.fixture
def overlapping(bench, tmp_path):
    """A ready classifier that is constant, and 8 test texts of which 3 are training texts."""
    tokenizer = tiny.tokenizer("bert")
    options = (
        tiny.SIZES | tiny.OPTIONS["bert"] | {"vocab_size": len(tokenizer), "id2label": dict(enumerate(tiny.CLASSES))}
    )
    model = transformers.BertForSequenceClassification(transformers.BertConfig(**options))
    model.classifier.bias.data[1] = 9
    rows = tiny.topics()[["text", "label"]][:45]
    rows[:40].to_csv(tmp_path / "train.csv", index=False)
    rows[37:].to_csv(tmp_path / "test.csv", index=False)
    bench.defaults += [
        "model=custom",
        f"model.path={tiny.save(tmp_path / 'ready', model, tokenizer)}",
        "dataset=custom",
    ]
    bench.defaults += [f"dataset.path={tmp_path / 'train.csv'}", f"dataset.test_path={tmp_path / 'test.csv'}"]
    return bench


def test_a_cell_warns_of_its_classifier_and_its_replacement(overlapping):
    def warns(*settings):
        said = " ".join(overlapping.run(*settings).warnings)
        cues = {
            "constant": "test text the same class",
            "shared": "shares its",
        }
        return {name for name, cue in cues.items() if cue in said}

    assert warns("method=occlusion") == {"constant"}
    assert warns("method=occlusion", "method.baseline=mask") == {"constant", "shared"}
    assert warns("method=occlusion", "method.baseline=delete", "evaluator.replacement=delete") == {"constant", "shared"}
    assert warns("method=attention", "evaluator.replacement=delete") == {"constant"}


def test_a_warning_from_reading_the_data_is_kept_though_the_id_was_found_earlier(overlapping, tmp_path):
    with (tmp_path / "test.csv").open("a") as file:
        file.write(",1\n")
    job = overlapping.job("method=attention")
    assert not job.finished()
    assert any(warning.startswith("Rows with no text or no label are left out: 1.") for warning in job.run().warnings)
