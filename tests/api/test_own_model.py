import copy
import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import peft
import pytest
import torch
import transformers

import benchmark
from benchmark.config.arguments import parse
from benchmark.config.in_memory import path_overrides
from benchmark.errors import UserError
from benchmark.models.classifier import Classifier
from benchmark.report.terminal import plain_table, show_table
from benchmark.storage.hub import folder_fingerprint
from tests import tiny
from tests.reference import stock_logits
from tests.tiny import save

NAMES = ["Sports", "World", "SciTech"]
TABLE = tiny.topics(size=200).query("label != 2").reset_index()
FRAME = pd.DataFrame({"review": TABLE["text"], "category": np.array(tiny.CLASSES)[TABLE["label"]]})
LIKE = {"electra": "bert", "qwen2": "llama"}


def classifier(family, **changes):
    """Return a random classifier and its tokenizer, which gives token types where the family has them."""
    like = LIKE.get(family, family)
    tokenizer = copy.deepcopy(tiny.tokenizer(like))
    if like == "bert":
        tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"] = tiny.WITH_TYPES
    settings = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id, "initializer_range": 0.3}
    settings |= {"id2label": dict(enumerate(NAMES)), "bos_token_id": None, "eos_token_id": None} | changes
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **tiny.SIZES | tiny.OPTIONS[like] | settings)
    return transformers.AutoModelForSequenceClassification.from_config(config).eval(), tokenizer


def assert_as_stock(result, model, tokenizer, **options):
    texts = result.examples["text"].tolist()
    expected = stock_logits(model, tokenizer, texts, **options)
    torch.testing.assert_close(Classifier.load(result.subject_path).predict(texts), expected, atol=1e-3, rtol=1e-3)
    assert result.examples["prediction"].tolist() == [NAMES[own] for own in expected.argmax(dim=1)]


@pytest.mark.parametrize("family", ["bert", "gpt2", "llama"])
@pytest.mark.warm
def test_a_classifier_is_used_as_it_is_and_never_altered(run, tmp_path, family):
    model, tokenizer = classifier(family)
    folder = save(tmp_path / "my módel, v2", model, tokenizer)
    before = folder_fingerprint(folder)
    for method in ("input_x_gradient", "pca"):
        result = run(method, folder, "model.tail=context")
        assert_as_stock(result, model, tokenizer)
        assert result.metrics["accuracy"].value == (result.examples["label"] == result.examples["prediction"]).mean()
    assert result.metrics["tail_agreement"].value == 1
    assert (
        result.examples["label"].tolist()
        == FRAME["category"][result.examples["example_id"].str[4:].astype(int)].tolist()
    )
    assert (folder_fingerprint(folder), result.provenance["tuning"]) == (before, "none")


@pytest.mark.parametrize("family", ["bert", "electra", "llama"])
def test_pairs_get_the_stock_template_types_and_shortening(run, tmp_path, family):
    model, tokenizer = classifier(family)
    frame = pd.DataFrame({"premise": FRAME["review"][:30], "hypothesis": "The storm hit Tokyo"})
    result = run("occlusion", save(tmp_path / "m", model, tokenizer), "model.max_length=18", frame=frame)
    assert_as_stock(result, model, tokenizer, truncation=True, max_length=18)
    assert result.examples["words"][0][-4:].tolist() == ["The", "storm", "hit", "Tokyo"]
    assert result.provenance["rows_shortened"]["test"] > 0


@pytest.mark.parametrize("family", ["distilbert", "roberta", "llama"])
def test_a_lora_adapter_is_merged_with_its_head(run, tmp_path, family):
    model, tokenizer = classifier(family, id2label=None)
    base = save(tmp_path / "base", model.base_model, tokenizer)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(base, num_labels=3)
    targets = {"distilbert": "v_lin", "roberta": "value", "llama": "v_proj"}[family]
    adapted = peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_CLS", target_modules=[targets])).eval()
    with torch.no_grad():
        for parameter in adapted.parameters():
            parameter.add_(0.3 * torch.randn_like(parameter) * parameter.requires_grad)
    folder, named = save(tmp_path / "adapter", adapted), f"dataset.class_names=[{','.join(NAMES)}]"
    assert_as_stock(run("saliency", folder, named), adapted, tokenizer)
    if family == "llama":
        assert_as_stock(run("saliency", adapted, named, tokenizer=tokenizer), adapted, tokenizer)
        assert any("lora_A" in name for name, _ in adapted.named_parameters())
        moved = base.rename(tmp_path / "moved")
        with pytest.raises(UserError, match=r"model\.base: there is no folder"):
            run("saliency", folder, named)
        assert run("pca", folder, named, f"model.base={moved}").status == "ok"


@pytest.mark.parametrize(
    ("family", "kind", "task", "target"),
    [("bert", "AutoModel", "FEATURE_EXTRACTION", "value"), ("llama", "AutoModelForCausalLM", "CAUSAL_LM", "v_proj")],
)
def test_an_adapter_with_no_head_is_merged_and_then_tuned(run, checkpoint, tmp_path, family, kind, task, target):
    config = peft.LoraConfig(task_type=task, target_modules=[target], init_lora_weights=False)
    adapted = peft.get_peft_model(getattr(transformers, kind).from_pretrained(checkpoint(family)), config)
    result = run("attention", save(tmp_path / "adapter", adapted))
    ours, theirs = (
        next(weight for name, weight in model.named_parameters() if name.endswith(f"{target}.weight"))
        for model in (Classifier.load(result.subject_path), adapted.merge_and_unload())
    )
    torch.testing.assert_close(ours, theirs)
    assert result.provenance["tuning"] == "top_layers"


@pytest.mark.warm
def test_a_sorted_test_file_is_explained_across_its_classes_with_no_training_data(bench, tmp_path):
    FRAME.sort_values("category").to_csv(file := tmp_path / "test.csv", index=False)
    model = "model=custom", f"model.path={save(tmp_path / 'm', *classifier('bert'))}", "method=attention"
    result = bench.run(*model, "dataset=custom", f"dataset.test_path={file}", "method.extras=[]")
    assert result.examples["label"].tolist() == sorted(FRAME["category"])
    assert result.examples.dropna(subset="scores")["label"].nunique() == 3


@pytest.mark.parametrize(("family", "classes"), [("bert", 3), ("gpt2", 25)])
def test_a_bare_backbone_is_tuned_for_any_number_of_classes(run, checkpoint, family, classes):
    frame = FRAME.assign(category=np.arange(len(FRAME)) % classes)
    result = run("pca", checkpoint(family), "method.controls=[class_split]", frame=frame)
    assert result.provenance["class_names"] == [str(label) for label in range(classes)]
    assert (result.provenance["tuning"], len(result.details["history"]["subject"])) == ("top_layers", 12)


@pytest.mark.pages
@pytest.mark.parametrize("method", ["occlusion", "pca"])
@pytest.mark.warm
def test_a_ready_classifier_needs_no_labels(run, tmp_path, method):
    result = run(method, save(tmp_path / "m", *classifier("bert")), frame=FRAME[["review"]])
    assert (result.metrics["accuracy"].value, result.metrics["accuracy"].note) == (None, "the dataset has no labels")
    assert result.examples["label"].isna().all()
    assert result.metrics["racc" if method == "pca" else "comprehensiveness"].value is not None
    assert "The label is" not in (result.path / "report.html").read_text("utf-8")


class Touch:
    """Unpickling this makes a file."""

    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return Path.touch, (self.file,)


def test_a_pickle_that_runs_code_is_loaded_only_on_request(run, tmp_path):
    model, tokenizer = classifier("bert")
    folder, marker = save(tmp_path / "m", model, tokenizer), tmp_path / "ran"
    (folder / "model.safetensors").unlink()
    weights = model.state_dict()
    torch.save(weights, folder / "pytorch_model.bin")
    assert run("saliency", folder).status == "ok"
    weights._metadata = Touch(marker)
    torch.save(weights, folder / "pytorch_model.bin")
    with pytest.raises(UserError, match=r"model\.allow_pickle=true"):
        run("saliency", folder)
    assert not marker.exists()
    assert run("saliency", folder, "model.allow_pickle=true").status == "ok"
    assert marker.exists()


def test_a_checkpoints_own_code_runs_only_on_request(run, tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    folder, marker = save(tmp_path / "m", *classifier("bert")), tmp_path / "ran"
    (folder / "mine.py").write_text(
        f"import transformers\nopen({str(marker)!r}, 'w').close()\n"
        "class Config(transformers.BertConfig):\n    model_type = 'mine'\n"
        "class Model(transformers.BertForSequenceClassification):\n    config_class = Config\n"
    )
    classes = {"AutoConfig": "mine.Config", "AutoModelForSequenceClassification": "mine.Model"}
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "mine", "auto_map": classes}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match=r"model\.trust_remote_code=true"):
        run("saliency", folder)
    assert not marker.exists()
    assert run("saliency", folder, "model.trust_remote_code=true").status == "ok"
    assert marker.exists()


@pytest.mark.parametrize(
    ("method", "changes", "frame", "overrides", "message"),
    [
        ("classifsae", {}, FRAME[:20], [], "16 training rows are too few for 20 concepts"),
        ("bcos", {}, FRAME[["review"]], [], "Bcos takes labels"),
        ("saliency", {}, FRAME, ["dataset.class_names=[World,Games,SciTech]"], "named like the dataset's Games"),
        ("saliency", {"problem_type": "multi_label_classification"}, FRAME, [], "dataset.explain_label"),
        ("pca", {"id2label": {0: "score"}}, FRAME, [], "one score"),
    ],
)
def test_what_cannot_work_is_refused_before_any_training(
    run, bench, tmp_path, method, changes, frame, overrides, message
):
    with pytest.raises(UserError, match=message):
        run(method, save(tmp_path / "m", *classifier("bert", **changes)), *overrides, frame=frame)
    assert not (bench.cache_dir / "classifier").exists()


def test_objects_in_memory_run_unchanged_and_their_result_outlives_the_cache(run, bench):
    model, tokenizer = classifier("bert")
    config = model.train().config.to_dict()
    result = run("pca", model, "method.controls=[kmeans]", tokenizer=tokenizer)
    assert (model.training, model.config.to_dict()) == (True, config)
    assert run("pca", model, "method.controls=[kmeans]", tokenizer=tokenizer).provenance == result.provenance
    shutil.rmtree(bench.cache_dir)
    assert_as_stock(result, model.eval(), tokenizer)
    codes = benchmark.load_concepts(result.path).encode(result.examples["text"].tolist())
    np.testing.assert_allclose(codes, np.stack(result.examples["concepts"]), atol=1e-3)
    assert result.table.loc["racc", "kmeans"] == result.controls["kmeans"]["racc"].value
    assert re.search(rf"<th>racc</th>\s*<td>{result.metrics['racc'].value:.3f}</td>", result._repr_html_())
    with pytest.raises(UserError, match="needs its tokenizer"):
        run("pca", model)


def test_names_with_spaces_and_accents_need_no_quotes(bench, tmp_path):
    frame = pd.DataFrame({"Avis (détaillé)": FRAME["review"], "Note": ["très bien", "+/-"] * 75})
    frame.to_csv(file := tmp_path / "mes avis, 2.csv", index=False)
    settings = "dataset.text=avis (détaillé)", "dataset.label=Note", "dataset.class_names=[très bien, +/-]"
    assert bench.job("dataset=custom", f"dataset.path={file}", *settings).task.corpus.class_names == [
        "très bien",
        "+/-",
    ]
    assert len(bench.job("dataset=custom", f"dataset.path={file}", *settings).task.corpus.load("test")) == 30


def test_a_file_with_no_header_and_a_name_like_a_reference_reads_as_it_is(bench, tmp_path):
    FRAME.iloc[:, :2].to_csv(file := tmp_path / "${seed}.csv", index=False, header=False)
    job = bench.job("dataset=custom", f"dataset.path={file}", "dataset.text=0", "dataset.label=1")
    assert job.config["dataset"]["path"] == str(file)
    assert sum(len(job.task.corpus.load(split)) for split in ("train", "test")) == len(FRAME)
    assert path_overrides({"dataset": file}, None, str(tmp_path)) == parse([f"dataset.path={file}"]).overrides


def test_a_label_in_a_table_cannot_command_the_terminal(capsys):
    (table := plain_table("class")).add_row("\x1b[2Jgood")
    show_table(table)
    assert r"\x1b[2Jgood" in capsys.readouterr().out
