"""The real clients of the hub and of datasets, against a stand-in on this machine."""

import io
import json
import shutil

import datasets
import numpy as np
import pytest
import yaml
from huggingface_hub import get_session

from benchmark.errors import UnavailableError
from benchmark.storage import snapshots
from benchmark.storage.cache import Cache
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.datasets.clinc import SLICES
from tests import hub_stand_in, tiny
from tests.conftest import COMPOSER

TEXTS = tiny.topics(size=100)["text"].tolist()
SPLITS = ("train", "validation", "test")
INTENTS = ["oos", *" ".join(SLICES["A"].values()).split()]


@pytest.fixture
def hub(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)
    with hub_stand_in.serving(monkeypatch, tmp_path / "hf") as stand_in:
        yield stand_in


def parquet(columns, **classes):
    table = datasets.Dataset.from_dict(columns)
    for column, names in classes.items():
        table = table.cast_column(column, datasets.ClassLabel(names=names))
    table.to_parquet(file := io.BytesIO())
    return file.getvalue()


def converted(configs, splits, content):
    """As the hub lays out a dataset in Parquet: a folder for each config, which the card lists."""
    folders = {config: "data" if config == "default" else config for config in configs}
    card = [
        {"config_name": config, "data_files": [{"split": split, "path": f"{folder}/{split}-*"} for split in splits]}
        for config, folder in folders.items()
    ]
    contents = {split: content(split) if callable(content) else content for split in splits}
    files = {
        f"{folder}/{split}-00000-of-00001.parquet": contents[split] for folder in folders.values() for split in splits
    }
    return files | {"README.md": f"---\n{yaml.dump({'configs': card})}---\n".encode()}


def texts_of(split, texts=TEXTS):
    return [f"the {text}" for text in texts] if split == "train" else texts


def labelled(classes, text="text", texts=TEXTS):
    names, labels = list(map(str, range(classes))), [row % classes for row in range(len(texts))]
    return lambda split: parquet({text: texts_of(split, texts), "label": labels}, label=names)


def rows_of(split):
    return range(start := 200 * SPLITS.index(split), start + 100)


def pairs(source, target, rows=None):
    def content(split):
        translations = [{source: f"source {row}", target: f"target {row}"} for row in rows or rows_of(split)]
        return parquet({"translation": translations})

    return content("train") if rows else content


def posts(split):
    annotators = [{"label": [row % 3] * 3, "annotator_id": [1, 2, 3], "target": [["None"]] * 3} for row in range(100)]
    words = [text.split() for text in texts_of(split)]
    masks = [[[1] + [0] * (len(post) - 1)] * 2 for post in words]
    return parquet({"id": TEXTS, "annotators": annotators, "rationales": masks, "post_tokens": words})


def captions():
    def lines(split):
        return "\n".join(json.dumps({"en": f"source {row}", "de": f"target {row}"}) for row in rows_of(split)).encode()

    return {"README.md": b"# Multi30k", **{f"{split.removesuffix('idation')}.jsonl": lines(split) for split in SPLITS}}


LAYOUTS = {
    "ag_news": lambda: converted(["default"], ["train", "test"], labelled(4)),
    "imdb": lambda: converted(["plain_text"], ["train", "test", "unsupervised"], labelled(2)),
    "sst2": lambda: converted(["default"], SPLITS, labelled(2, "sentence")),
    "tweet_eval_offensive": lambda: converted(["emoji", "offensive"], SPLITS, labelled(2)),
    "tweet_eval_sentiment": lambda: converted(["emoji", "sentiment"], SPLITS, labelled(3)),
    "clinc": lambda: converted(
        ["small", "plus"],
        SPLITS,
        lambda split: parquet({"text": texts_of(split), "intent": np.arange(100) % 21}, intent=INTENTS),
    ),
    "hatexplain": lambda: {f"plain_text/{split}/0000.parquet": posts(split) for split in SPLITS},
    "multi30k": captions,
    "wmt_de_en": lambda: converted(["de-en", "fr-en"], SPLITS, pairs("de", "en")),
    "wmt_fr_en": lambda: converted(["de-en", "fr-en"], SPLITS, pairs("fr", "en")),
    "opus_ar_en": lambda: converted(["ar-de", "ar-en"], SPLITS, pairs("ar", "en")),
}


def settings_of(name):
    return COMPOSER.settings(["method=pca", f"dataset={name}"])["dataset"]


def test_every_dataset_with_a_hub_id_has_a_layout_here():
    assert {name for name in COMPOSER.choices("dataset") if settings_of(name).get("hub_id")} == set(LAYOUTS)


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_built_in_dataset_loads_in_its_published_layout_and_then_needs_no_hub(hub, bench, name):
    dataset = settings_of(name)
    hub.publish(dataset["hub_id"], LAYOUTS[name](), dataset["revision"] or "main")
    if dataset["task"] == "translation":
        bench.defaults = [line for line in bench.defaults if line.startswith(("output_dir", "cache_dir", "scale"))]
        bench.defaults += ["method=distill", "model=marian_tiny"]
    bench.job(f"dataset={name}").task.corpus.download()
    hub.requests.clear()
    corpus = bench.job(f"dataset={name}").task.corpus
    if dataset["task"] == "translation":
        for table in corpus.splits.values():
            assert table["source"].str.replace("source", "target").tolist() == table["reference"].tolist() != []
    else:
        for table in map(corpus.load, ("train", "test")):
            assert set(table["label"]) == set(range(len(corpus.class_names)))
            assert set(table["text"]) <= {*TEXTS, *texts_of("train")}
    assert hub.requests == []


def test_a_large_corpus_is_cut_before_anything_is_converted(hub, study, tmp_path):
    files = converted(["fr-en"], ["validation", "test"], pairs("fr", "en"))
    files["README.md"] = converted(["fr-en"], SPLITS, b"")["README.md"]
    files |= {
        f"fr-en/train-0000{at}-of-00003.parquet": pairs("fr", "en", range(at * 50, at * 50 + 50)) for at in range(3)
    }
    hub.publish("wmt/wmt14", files)
    study.defaults = [line for line in study.defaults if not line.startswith("dataset")]
    train = study.job("dataset=wmt_fr_en", "dataset.pool_size=20").task.corpus.splits["train"]
    assert set(train["source"]) == {f"source {row}" for row in np.random.default_rng(0).choice(150, 20, False)}
    assert not list((tmp_path / "hf").rglob("*.arrow"))


def test_a_pinned_revision_holds_with_no_network(hub, bench):
    versions = [converted(["default"], ["train", "test"], labelled(4, texts=part)) for part in (TEXTS[:50], TEXTS[50:])]
    old, _ = (hub.publish("fancyzhx/ag_news", files) for files in versions)
    for revision in (old, "null"):
        bench.job("dataset=ag_news", f"dataset.revision={revision}").task.corpus.download()
    hub.stop()
    texts = bench.job("dataset=ag_news", f"dataset.revision={old}").task.corpus.load("test")["text"]
    assert set(texts) == set(TEXTS[:50])


@pytest.fixture
def on_hub(hub, bench, checkpoint):
    """A cell whose model, sentence encoder and data all come from the stand-in."""
    unused = dict.fromkeys(["pytorch_model.bin", "tf_model.h5", "onnx/model.onnx", "original/weights.json"], b"0")
    hub.publish_folder("lab/model", checkpoint("gpt2"), **unused)
    hub.publish_folder("lab/encoder", checkpoint("bert"))
    hub.publish("fancyzhx/ag_news", LAYOUTS["ag_news"]())
    return [*bench.defaults, "model.path=lab/model", "evaluator.sentence_encoder=lab/encoder", "dataset=ag_news"]


def test_after_download_a_cell_asks_the_hub_nothing(hub, on_hub, cli, monkeypatch):
    assert cli("download", *on_hub)[0] == 0
    fetched = {line.rpartition("/")[2] for line in hub.requests if line.startswith("GET /lab/model/")}
    assert fetched == {
        "config.json",
        "generation_config.json",
        "model.safetensors",
        "tokenizer.json",
        "tokenizer_config.json",
    }
    hub.stop()
    asked = []
    monkeypatch.setattr(type(get_session()), "send", lambda self, request, **_: asked.append(request.url))
    code, printed = cli(*on_hub)
    assert (code, asked) == (0, []), printed
    assert (cli("download", *on_hub)[0], asked) == (0, [])


def test_an_adapter_and_its_base_need_no_hub_after_download(hub, on_hub, cli, checkpoint, tmp_path, monkeypatch):
    import peft
    import transformers

    base = transformers.AutoModelForSequenceClassification.from_pretrained(checkpoint("bert"), num_labels=4)
    adapted = peft.get_peft_model(base, peft.LoraConfig(task_type="SEQ_CLS", r=2))
    adapted.peft_config["default"].base_model_name_or_path = "lab/encoder"
    adapted.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    hub.publish_folder("lab/adapter", tmp_path / "adapter")
    overrides = [*on_hub, "model=custom", "model.path=lab/adapter", "dataset.train_size=100"]
    assert cli("download", *overrides)[0] == 0
    asked = []
    monkeypatch.setattr(type(get_session()), "send", lambda self, request, **_: asked.append(request.url))
    code, printed = cli(*overrides)
    assert (code, asked) == (0, []), printed


@pytest.mark.parametrize("fault", [429, 503, "cut"])
def test_a_passing_fault_of_the_hub_costs_no_cell(hub, on_hub, cli, checkpoint, fault):
    seen = set()

    def once_for_each_file(method, path):
        if "/resolve/" in path and (method == "GET" or fault != "cut") and path not in seen:
            seen.add(path)
            return fault
        return None

    hub.fault = once_for_each_file
    code, printed = cli("download", *on_hub)
    assert (code, len(seen) > 10) == (0, True), printed
    weights = Checkpoint.find("lab/model", None, Cache(checkpoint("gpt2")), "").file("model.safetensors")
    assert weights.read_bytes() == (checkpoint("gpt2") / "model.safetensors").read_bytes()


@pytest.mark.parametrize("fault", [503, "cut"])
def test_a_lasting_fault_is_named_and_leaves_nothing_half_done(hub, on_hub, cli, fault):
    hub.fault = lambda method, path: fault if method == "GET" and path.endswith("safetensors") else None
    code, printed = cli("download", *on_hub)
    assert (code, "lab/model is unreachable" in printed, "Traceback" in printed) == (1, True, False)
    assert not snapshots.downloaded_folder("lab/model", hub.branches["lab/model", "main"])
    hub.fault = lambda method, path: None
    assert cli("download", *on_hub)[0] == 0


def test_a_gated_model_fails_before_any_weights_are_fetched(hub, on_hub, cli, checkpoint):
    hub.publish_folder("lab/gated", checkpoint("llama"))
    hub.gated.add("lab/gated")
    code, printed = cli("download", "-m", *on_hub, "model.path=lab/model,lab/gated")
    assert (code, "lab/gated is gated" in printed) == (1, True)
    assert not [line for line in hub.requests if line.startswith("GET") and line.endswith(("safetensors", "parquet"))]


def test_files_that_were_deleted_from_the_hubs_cache_are_fetched_again(hub, on_hub, cli, tmp_path):
    cli("download", *on_hub)
    shutil.rmtree(tmp_path / "hf" / "hub" / "models--lab--model")
    assert not snapshots.downloaded_folder("lab/model", commit := hub.branches["lab/model", "main"])
    cli("download", *on_hub)
    assert snapshots.downloaded_folder("lab/model", commit)
    with pytest.raises(UnavailableError, match="no such revision"):
        Checkpoint.find("lab/model", "v9", Cache(tmp_path), "model.path")


def test_only_one_form_of_the_weights_is_used():
    shards = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors", "model.safetensors.index.json"]
    small = ["config.json", "tokenizer.model", "chat_template.jinja", "1_Pooling/config.json"]
    others = ["consolidated.safetensors", "pytorch_model.bin.index.json", "pytorch_model-00001-of-00002.bin"]
    others += ["original/params.json", "README.md", "2_Dense/pytorch_model.bin"]
    used = [*shards, *small, "2_Dense/model.safetensors"]
    assert snapshots.used_files([*used, *others]) == sorted(used)
