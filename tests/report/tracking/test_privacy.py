"""Nothing of a user's texts reaches W&B unless she asks."""

import json
import sys
from dataclasses import replace

import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from benchmark.report.tracking.privacy import HIDDEN, is_public, redacted
from benchmark.report.tracking.run import log_result, run_config
from benchmark.storage.files import flatten
from tests import answers, movielens, teachers, tiny
from tests.conftest import COMPOSER, cell
from tests.report import offline

MARKER = "zebrafish"


def her_texts(folder):
    """The marker is in each text, in the classes, and in the names of the file and its column."""
    texts = [f"{MARKER} {text}" for text in tiny.topics()["text"][:40]]
    table = pd.DataFrame({MARKER: texts, "label": [f"{MARKER}_a", f"{MARKER}_b"] * 20})
    table.to_csv(file := folder / f"{MARKER}.csv", index=False)
    return ["dataset=custom", "dataset.name=patients", f"dataset.path={file}", f"dataset.text={MARKER}"], texts


def concepts(folder, checkpoint):
    return [*her_texts(folder)[0], "method=kmeans", "method.concepts=4", f"model.path={checkpoint('bert')}"]


def scores(folder, checkpoint):
    data, texts = her_texts(folder)
    rows = [json.dumps({"text": text, "word_scores": list(range(len(text.split())))}) for text in texts]
    (file := folder / f"{MARKER}.jsonl").write_text("\n".join(rows))
    return [*data, "method=from_file", f"method.path={file}", f"model.path={checkpoint('bert')}"]


def prompt(folder, checkpoint):
    model = ["model=gpt2", f"model.path={checkpoint('gpt2')}", "model.label_words=[a,b,c,d]"]
    return [*model, f"model.prompt=A {MARKER}: a\\n{{text}}:", "dataset=topics", "method=attention", "method.extras=[]"]


def sources(folder, checkpoint):
    file = answers.write_rows(folder / f"{MARKER}.jsonl", answers.rows(2, question=MARKER, response=MARKER))
    model = ["model=custom", f"model.path={checkpoint('llama')}", "evaluator.held_out_masks=8"]
    return ["method=leave_one_out", "dataset=custom_context", f"dataset.path={file}", *model]


def token_sets(folder, checkpoint):
    return [
        *her_texts(folder)[0],
        "method=abcd",
        "method.extras=[]",
        "model=minilm",
        f"model.path={checkpoint('bert')}",
    ]


def ratings(folder, checkpoint):
    films = movielens.write(folder / "films")
    table = pd.read_csv(films / "movies.csv")
    table.assign(title=f"{MARKER} " + table["title"]).to_csv(films / "movies.csv", index=False)
    return ["method=abcd", "method.extras=[]", "model=bert4rec", "dataset=movielens_small", f"dataset.path={films}"]


def translations(folder, checkpoint):
    sides = ([f"{MARKER} {line}" for line in side] for side in teachers.toy_pairs(80))
    pd.DataFrame(dict(zip(("en", MARKER), sides, strict=True))).to_csv(folder / "pairs.csv", index=False)
    data = ["dataset=custom", f"dataset.path={folder / 'pairs.csv'}", "dataset.source=en", f"dataset.target={MARKER}"]
    return [*data, "model=marian_tiny", "method=distill"]


def predicted_maps(folder, checkpoint):
    return [*translations(folder, checkpoint), "method=attributor"]


def sent(folder):
    """Return the run, and all that W&B has written. Its own file is also decoded, as it cuts records into pieces."""
    (run,) = offline.runs(folder)
    files = [file for file in (folder / "wandb").rglob("*") if file.is_file()]
    written = [file.name.encode() + file.read_bytes() for file in files]
    return run, b"".join([*written, *(record.SerializeToString() for record in run.records)]).lower()


@pytest.mark.warm
@pytest.mark.pages
@pytest.mark.parametrize(
    "inputs", [concepts, scores, prompt, sources, token_sets, ratings, translations, predicted_maps]
)
def test_a_marker_in_her_inputs_is_sent_only_if_she_asks(inputs, bench, checkpoint, tmp_path, monkeypatch):
    drawn, save = [], Figure.savefig

    def save_and_read(figure, *arguments, **options):
        save(figure, *arguments, **options)
        drawn.extend(text.get_text() for text in figure.findobj(Text))

    monkeypatch.setattr(Figure, "savefig", save_and_read)
    monkeypatch.setattr(sys, "argv", ["glassbench", f"model.prompt={MARKER}"])
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_SAVE_CODE", "true")
    bench.defaults = [own for own in bench.defaults if not own.startswith("model.path")]
    job = bench.job(*inputs(tmp_path, checkpoint))
    job.warnings.append(f"Row 3 reads '{MARKER}'.")
    result = job.run()

    run, everything = sent(bench.output_dir)
    assert MARKER.encode() not in everything
    assert b"\x89png" not in everything
    assert not [file for file in bench.output_dir.glob("wandb/offline-*/files/**/*.*") if "metrics" not in file.name]
    values = {name: metric.value for name, metric in result.metrics.items() if metric.value is not None}
    assert {name: run.summary[name] for name in values} == values != {}

    (asked := tmp_path / "asked").mkdir()
    log_result(result, asked, **job.config["wandb"] | {"own_texts": True})
    run, everything = sent(asked)
    assert MARKER.encode() in everything
    assert MARKER in json.dumps(run.config["settings"]) or inputs is ratings
    assert MARKER in run.table("tables/examples").to_csv() or inputs is prompt
    if inputs in (concepts, translations, predicted_maps):
        assert any(MARKER in text for text in drawn)
        assert b"\x89png" in everything


def record(*overrides, origin="hub: fancyzhx/ag_news", classes=tiny.CLASSES, **sections):
    own = cell("method=occlusion", *overrides)
    config = own.config | {name: own.config[name] | settings for name, settings in sections.items()}
    facts = {"data_origin": origin, "class_names": classes, "method_recipe": "recipe"}
    return replace(own, config=config).result(COMPOSER.folders[0], "ok", provenance=facts, warnings=["A warning."])


@pytest.mark.parametrize(
    ("overrides", "changes"),
    [
        ([], {"origin": "data_dir"}),
        ([f"dataset.hub_id=me/{MARKER}"], {"origin": f"hub: me/{MARKER}"}),
        ([f"dataset.class_names=[a,b,c,{MARKER}]"], {}),
        (["dataset.shortcut=single", f"dataset.shortcut_words=[{MARKER}]"], {}),
        ([f"dataset.explain_label={MARKER}"], {}),
        ([f"model.system={MARKER}"], {}),
        ([f"model.label_words=[{MARKER}]"], {}),
        ([f"evaluator.replacement={MARKER}"], {}),
        ([f"model.path={MARKER}"], {"classes": ["a", MARKER]}),
        (["method=from_file", f"method.path={MARKER}.jsonl"], {}),
        (["method=distill", "dataset.test_path=test"], {"origin": "hub: bentrevett/multi30k"}),
        ([], {"dataset": {"domains": {MARKER: [1]}}}),
        ([], {"dataset": {"_target_": "mine.Texts"}, "origin": "generated"}),
        ([], {"model": {"_target_": "mine.Task"}}),
        ([], {"method": {"_target_": "mine.Method", "seeds": {MARKER: 1}, "shots": [{"text": MARKER}]}}),
    ],
)
def test_whatever_she_brings_keeps_a_cell_of_a_built_in_dataset_private(overrides, changes):
    result = record(*overrides, **changes)
    shown = redacted(result)
    assert (is_public(result), shown.warnings) == (False, [])
    assert MARKER not in json.dumps([run_config(result, shown), shown.title])


def test_digests_tell_her_prompts_apart_and_numbers_and_choices_stay_readable():
    first, again, other = (
        redacted(record("method=lime", "method.samples=9", f"model.prompt={word} {{text}}")) for word in "aab"
    )
    assert first.config["model"]["prompt"] == again.config["model"]["prompt"] != other.config["model"]["prompt"]
    assert (first.label, first.config["model"]["training"]["schedule"]) == ("lime (samples=9)", "linear")


def test_every_default_of_a_built_in_method_is_on_the_allow_list():
    for method in COMPOSER.choices("method"):
        result = record(f"method={method}")
        hidden = [key for key, value in flatten(redacted(result).config).items() if str(value).startswith(HIDDEN)]
        assert ([key for key in hidden if not key.endswith(".description")], is_public(result)) == ([], True), method


def test_a_number_of_examples_sends_those_rows_and_nothing_else(full_result, tmp_path):
    hers = replace(full_result, provenance=full_result.provenance | {"data_origin": "dataset.path"}, warnings=[MARKER])
    log_result(hers, tmp_path, "offline", "glassbench", None, None, examples=2)
    run, everything = sent(tmp_path)
    assert run.table("tables/examples")["text"].tolist() == hers.examples["text"][:2].tolist()
    assert (MARKER.encode() in everything, b"\x89png" in everything, run.config["warning_count"]) == (False, False, 1)
