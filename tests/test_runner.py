"""Whole cells on tiny random models."""

import gc
import json
import shutil
import subprocess
import sys
import weakref

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file

from benchmark.errors import InapplicableError, NotEnoughMemoryError, UserError
from benchmark.evaluator.scorer import Scorer
from benchmark.methods.concepts.base import ConceptMethod
from benchmark.models.classifier import Classifier
from benchmark.results.record import Result
from benchmark.tasks.classification.subject import ClassifierSubject
from tests import tiny
from tests.conftest import Bench

METHODS = ["classifsae", "topk_sae", "ica", "conceptshap", "hi_concept"]
PAPER_MODELS = {
    "bert": "bert",
    "deberta": "deberta-v2",
    "pythia410m": "gpt_neox",
    "pythia1b": "gpt_neox",
    "gptj": "gptj",
    "mistral7b": "mistral",
    "llama8b": "llama",
}
SMALL_MODELS = {
    "distilbert": "distilbert",
    "roberta": "roberta",
    "gpt2": "gpt2",
    "pythia70m": "gpt_neox",
    "smollm2": "llama",
}


def cached(result):
    parts = result.cost["subject"].details
    return {"tuning": parts["tuning_cached"], "activations": parts["activations_cached"]} | {
        stage: result.cost[stage].cached for stage in ("embeddings", "fit")
    }


def write_news(folder, edit=lambda table: table):
    (folder / "ag_news").mkdir(parents=True, exist_ok=True)
    train, test = (edit(tiny.topics(split)[["text", "label"]]) for split in ("train", "test"))
    test["text"] = test["text"].where(~test["text"].isin(train["text"]), test["text"] + " again")
    for split, table in {"train": train, "test": test}.items():
        table.to_parquet(folder / "ag_news" / f"{split}.parquet")
    return "dataset=ag_news", f"data_dir={folder}", "dataset.train_size=null", "dataset.test_size=null"


@pytest.mark.parametrize(("model", "family"), PAPER_MODELS.items())
@pytest.mark.exhaustive(but=["llama8b", "bert-bert"])
def test_each_paper_config_runs_on_a_tiny_model_of_its_architecture(bench, checkpoint, model, family):
    """At the paper's own settings, but for the sizes and the numbers of steps."""
    bench.defaults.remove("scale=smoke")
    sizes = "dataset.train_size=100", "dataset.test_size=100", "model.training.steps=3", "method.steps=10"
    result = bench.run("method=classifsae", f"model={model}", f"model.path={checkpoint(family)}", *sizes)
    assert (result.status, result.scale, result.model) == ("ok", "paper", model)
    assert result.provenance["layer"] == (3 if model in ("bert", "deberta") else 2)
    assert result.metrics["racc"].n == 100
    classifier = Classifier.load(result.subject_path)
    assert (classifier.soft_prompt is not None) == (model in ("mistral7b", "llama8b"))
    predicted = [tiny.CLASSES[label] for label in classifier.predict(result.examples["text"].tolist()).argmax(dim=1)]
    assert (result.examples["prediction"] == predicted).mean() > 0.95  # bfloat16 rounds differently in other batches


@pytest.mark.parametrize(("model", "family"), SMALL_MODELS.items())
@pytest.mark.exhaustive(but=["smollm2", "minilm"])
def test_in_context_the_tail_agrees_with_the_model_at_any_layer(bench, checkpoint, model, family):
    result = bench.run(f"model={model}", f"model.path={checkpoint(family)}", "model.tail=context", "model.layer=1")
    assert result.metrics["tail_agreement"].value == 1


@pytest.mark.parametrize(
    ("overrides", "layer"),
    [
        (["scale=paper"], 2),
        (["scale=paper", "model.prompt=Is it good? {text}"], 3),
        (["scale=small"], 3),
        (["scale=paper", "model=qwen"], 3),
        (["model.layer=-2"], 1),
        (["model.tail=context"], 2),
    ],
)
def test_a_decoder_is_read_after_its_last_block_but_in_the_papers_setting(bench, checkpoint, overrides, layer):
    assert bench.job("model=llama8b", f"model.path={checkpoint('llama')}", *overrides).task.layer == layer


def test_a_decoders_tail_opens_with_only_two_classes(bench, checkpoint, tmp_path):
    (file := tmp_path / "two.csv").write_text("text,label\n" + "".join(f"storm {n},{n % 2}\n" for n in range(30)))
    data = "dataset=custom", f"dataset.path={file}", "method.concepts=2", "model.tail=context"
    assert bench.run("model=smollm2", f"model.path={checkpoint('llama')}", *data).metrics["tail_agreement"].value == 1


def test_the_two_tails_are_never_comparable(bench, checkpoint):
    decoder = "model=pythia70m", f"model.path={checkpoint('gpt_neox')}", "method=conceptshap", "method.extras=[]"
    isolated, context = (
        bench.run(*decoder, f"model.tail={tail}", "method.steps=10", "model.layer=-1")
        for tail in ("isolated", "context")
    )
    assert isolated.comparable != context.comparable
    assert isolated.metrics["tail_agreement"].value < context.metrics["tail_agreement"].value == 1


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.exhaustive(but=["bfloat16"])
def test_every_method_runs_on_a_half_precision_decoder_with_no_padding_token(bench, checkpoint, precision):
    model = "model=smollm2", f"model.path={checkpoint('llama')}", f"model.precision={precision}"
    for method in METHODS:
        result = bench.run(*model, f"method={method}", "evaluator.shapley_permutations=2")
        assert result.metrics["tvd_cond"].value > 0
        assert result.examples["concepts"][0].dtype == "float32"
        shares = [card["shapley"] for card in result.details["concepts"] if "shapley" in card]
        assert sum(shares) == pytest.approx(1 if method == "conceptshap" else 0)


def test_an_overflow_names_the_example_and_a_wider_type(bench, checkpoint, tmp_path):
    """Pitfall: float16 ends at 65,504."""
    folder = shutil.copytree(checkpoint("gpt2"), tmp_path / "model")
    weights = load_file(folder / "model.safetensors")
    weights["transformer.wte.weight"][tiny.tokenizer("gpt2").convert_tokens_to_ids("~")] = 1e6
    save_file(weights, folder / "model.safetensors")
    data = write_news(tmp_path, lambda table: table.assign(text=table["text"].where(table.index != 37, "A ~ sign")))
    model = "model=gpt2", f"model.path={folder}", "model.tuning=none"
    with pytest.raises(UserError, match=r"train-37 \('A ~ sign'\) are not finite in float16\. Use a wider"):
        bench.run(*model, *data, "model.precision=float16")
    with pytest.raises(UserError, match=r"loss is not finite .* on train-37\. Use a wider"):
        bench.run(*model, *data, "model.precision=float16", "model.tuning=top_layers", "model.training.batch_size=100")
    assert bench.run(*model, *data, "model.precision=bfloat16").status == "ok"


@pytest.mark.parametrize(("model", "family"), [("bert", "bert"), ("roberta", "roberta"), ("smollm2", "gpt2")])
@pytest.mark.exhaustive(but=["smollm2"])
def test_a_700_token_row_is_cut_to_the_models_limit_and_counted(bench, checkpoint, tmp_path, model, family):
    """Pitfall: the tokenizer declares no limit; RoBERTa reserves two positions, and a soft prompt takes ten."""
    assert tiny.tokenizer(family).model_max_length > 10**9
    start = "the floods " * 300
    texts = {0: start + "the hurricane " * 50, 1: start + "the jury " * 50}
    data = write_news(tmp_path, lambda table: table.assign(text=table["text"].to_dict() | texts))
    result = bench.run(f"model={model}", f"model.path={checkpoint(family)}", "model.max_length=null", *data)
    assert result.provenance["max_length"] == 512
    assert result.provenance["rows_shortened"] == {"train": 2, "test": 2}
    first, second = result.examples.set_index("example_id").loc[["test-0", "test-1"], "concepts"]
    assert first == pytest.approx(second, abs=1e-4)


def test_each_change_misses_just_the_stages_that_it_touches(bench, checkpoint, tmp_path):
    """Pitfall: one cache, and another model, retrained weights, an edited file, another layer or precision."""
    folder = tiny.save_checkpoint(tmp_path / "model", "bert")
    base = (f"model.path={folder}", *write_news(tmp_path))
    first = bench.run(*base)
    seen = {first.path}

    def hits(*changes):
        result = bench.run(*base, *changes)
        assert result.path not in seen
        seen.add(result.path)
        return {stage for stage, hit in cached(result).items() if hit}

    assert not any(cached(first).values())
    again = bench.run(*base, f"output_dir={tmp_path / 'other'}")
    assert all(cached(again).values())
    assert (again.path.name, again.metrics) == (first.path.name, first.metrics)

    assert hits("seed=1") == {"tuning", "activations", "embeddings"}
    assert hits("evaluator.resamples=60") == {"tuning", "activations", "embeddings", "fit"}
    assert hits("model.layer=2") == {"tuning", "embeddings"}
    assert hits("dataset.test_size=60") == {"tuning"}
    assert hits("model.precision=bfloat16") == {"embeddings"}
    assert hits("model.seed=1") == {"embeddings"}
    assert hits(f"model.path={checkpoint('distilbert')}") == {"embeddings"}
    tiny.save_checkpoint(folder, "bert", seed=1)
    assert hits() == {"embeddings"}
    write_news(tmp_path, lambda table: table.assign(text=table["text"].where(table.index != 3, "Edited")))
    assert hits() == set()


def test_paths_devices_and_batching_are_no_part_of_the_id(bench, checkpoint, tmp_path):
    copy = shutil.copytree(checkpoint("bert"), tmp_path / "elsewhere")
    other = bench.job(
        f"model.path={copy}", f"cache_dir={tmp_path / 'c'}", "device=cpu", "batch_tokens=77", "wandb.mode=offline"
    )
    idle = bench.job("model.training.gradient_checkpointing=true", "model.training.prompt_length=3")
    assert other.folder == idle.folder == bench.job().folder != bench.job("model.training.top_layers=1").folder


def test_an_empty_cache_gives_the_same_numbers(checkpoint, tmp_path):
    settings = "method=classifsae", "method.controls=[kmeans,class_split]"
    first, second = (Bench(tmp_path / name, checkpoint("bert")).run(*settings) for name in "ab")
    assert (first.path.name, first.metrics, first.controls) == (second.path.name, second.metrics, second.controls)
    pd.testing.assert_frame_equal(first.examples, second.examples)


@pytest.mark.warm
def test_a_sweep_pays_for_each_control_once_and_a_control_scores_as_it_would_alone(bench):
    settings = "method.controls=[kmeans]", "method.concepts=8", "seed=3"
    first, second = (bench.run(f"method={name}", *settings) for name in ("ica", "kmeans"))
    assert (first.cost["controls"].cached, second.cost["controls"].cached) == (False, True)
    assert first.controls["kmeans"] == second.metrics
    assert first.controls["kmeans"]["alive"].n == 8
    assert first.examples["kmeans/racc"].equals(second.examples["racc"])


@pytest.mark.warm
@pytest.mark.pages
def test_a_repeat_imports_no_torch_and_needs_no_cache(bench):
    result = bench.run()
    record = (result.path / "result.json").read_bytes()
    shutil.rmtree(bench.cache_dir)
    command = [sys.executable, "-X", "importtime", "-m", "benchmark", *bench.defaults]
    done = subprocess.run(command, capture_output=True, text=True, encoding="utf-8", check=True)
    assert " torch\n" not in done.stderr
    assert " hydra\n" in done.stderr
    assert f"{result.metrics['racc'].value:.3f}" in done.stdout
    assert (result.path / "result.json").read_bytes() == record


def test_only_the_tail_stays_in_memory(bench, checkpoint):
    def whole_models():
        return sum(type(own) is Classifier for own in gc.get_objects())

    gc.collect()
    before = whole_models()
    subject = ClassifierSubject(bench.job("model=llama8b", f"model.path={checkpoint('llama')}", "model.layer=2").task)
    assert whole_models() == before
    assert [next(block.parameters()).is_meta for block in subject.test.tail.backbone.blocks] == [True, True, False]


def test_a_cell_that_runs_out_of_memory_says_so_and_its_model_is_gone_before_the_next(bench, monkeypatch):
    loaded, alive = [], []

    def run_out(classifier, folder):
        classifier.cycle = [classifier]
        alive.append(sum(own() is not None for own in loaded))
        loaded.append(weakref.ref(classifier))
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")

    monkeypatch.setattr(Classifier, "save", run_out)
    for _ in range(2):
        with pytest.raises(NotEnoughMemoryError, match=r"\(CUDA out of memory\)\. Free the device"):
            bench.run()
    assert alive == [0, 0]


@pytest.mark.warm
def test_a_failure_is_recorded_and_the_retry_keeps_the_fit(bench, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Scorer, "score", lambda *_, **__: 1 / 0)
        bench.run()
    failed = Result.load(bench.job().folder)
    assert (failed.status, failed.reason) == ("failed", "ZeroDivisionError: division by zero")
    retried = bench.run()
    assert (retried.status, retried.cost["fit"].cached) == ("ok", True)


@pytest.mark.warm
def test_force_fits_again_and_a_forced_failure_loses_nothing(bench, monkeypatch):
    first, forced = bench.run(), bench.run("force=true")
    assert cached(forced) == {"tuning": True, "activations": True, "embeddings": True, "fit": False}
    monkeypatch.setattr(Scorer, "score", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bench.run("force=true")
    shutil.rmtree(first.method_path)
    with pytest.raises(ZeroDivisionError):
        bench.run()
    assert Result.load(first.path).metrics == first.metrics


@pytest.mark.warm
@pytest.mark.parametrize(
    "name",
    [
        "result.json",
        "examples.parquet",
        pytest.param("report.html", marks=pytest.mark.pages),
        "method/weights.safetensors",
    ],
)
def test_a_cell_with_a_missing_or_broken_file_is_made_whole(bench, name):
    result = bench.run()
    (result.path / name).write_text("{") if name == "result.json" else (result.path / name).unlink()
    assert bench.run().metrics == result.metrics
    assert (result.path / name).stat().st_size > 100


@pytest.mark.warm
@pytest.mark.pages
def test_a_report_that_fails_does_not_lose_the_result(bench, monkeypatch, capsys):
    monkeypatch.setattr("benchmark.report.page.write_page", lambda result: 1 / 0)
    assert bench.run().is_whole
    assert "could not write report.html" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("setting", "error", "message"),
    [
        ("method.batch_size=5", UserError, "plain L1"),
        ("method.lr=-1", UserError, r"method\.lr must be above 0"),
        ("method.extras=[shaply]", UserError, "Did you mean 'shapley'"),
        ("model.training.steps=99", UserError, r"either model\.training\.steps \(now 99\) or .* null"),
        ("model.layer=4", UserError, "from 1 to 3"),
        ("model.tuning=soft", UserError, r"Unknown model\.tuning 'soft'"),
        ("model.tuning=soft_prompt", InapplicableError, "is for decoders"),
        ("device=cuda:99", UserError, "PyTorch sees"),
    ],
)
def test_a_wrong_setting_is_refused_before_any_work(bench, setting, error, message):
    with pytest.raises(error, match=message):
        bench.run("method=classifsae", setting)
    assert not (bench.cache_dir / "classifier").exists()


def test_the_stored_concepts_and_classifier_encode_the_stored_texts_again(full_result):
    classifier, concepts = Classifier.load(full_result.subject_path), ConceptMethod.load(full_result.method_path)
    examples = full_result.examples[:20]
    codes = concepts.encode(classifier.hidden(examples["text"].tolist(), full_result.provenance["layer"]))
    torch.testing.assert_close(
        codes, torch.tensor([own.tolist() for own in examples["concepts"]]), atol=1e-4, rtol=1e-4
    )


def test_the_record_has_the_promised_form(full_result):
    record = json.loads((full_result.path / "result.json").read_text("utf-8"), parse_constant=pytest.fail)
    head = {"format": 1, "status": "ok", "reason": None, "method": "classifsae", "variant": "", "model": "minilm"}
    head |= {"dataset": "topics", "seed": 0, "kind": "concepts", "scale": "smoke"}
    assert list(record) == [*head, "comparable", "metrics", "controls", "cost", "config", "provenance", "warnings"]
    assert {key: record[key] for key in head} == head
    assert full_result.path.parts[-4:-1] == ("classifsae", "minilm", "topics")
    assert record["metrics"]["racc"].keys() == {"value", "low", "high", "n", "better"}
    assert record["cost"].keys() >= {"subject", "fit", "explain", "evaluate"}
    assert record["cost"]["fit"]["details"]["samples"] == 40 * 64
    examples = full_result.examples
    assert (examples["label"] == examples["prediction"]).mean() == record["metrics"]["accuracy"]["value"]
    assert examples["kmeans/racc"].mean() == record["controls"]["kmeans"]["racc"]["value"]
    assert set(examples["label"]) == set(tiny.CLASSES)
