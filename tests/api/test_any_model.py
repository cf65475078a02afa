"""Whole cells on architectures that have no adapter, on models in memory, and after files have moved."""

import copy
import shutil

import accelerate
import numpy as np
import pandas as pd
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file

import benchmark
from benchmark.errors import InapplicableError, UserError
from benchmark.models.checking import Checker
from benchmark.models.classifier import Classifier
from benchmark.models.packing import Packing
from benchmark.models.saving import save_model
from benchmark.results.record import Result
from tests import architectures, tiny
from tests.api.test_own_model import FRAME, assert_as_stock, classifier
from tests.tiny import save

FEW = "dataset.explain_size=3"


@pytest.mark.parametrize(("family", "tail"), [("modernbert", "isolated"), ("qwen3", "context")])
def test_concepts_are_fitted_stored_and_loaded(run, tmp_path, family, tail):
    model, tokenizer = architectures.classifier(family, classifier_pooling="mean")
    result = run("classifsae", save(tmp_path / "m", model, tokenizer), f"model.tail={tail}")
    assert_as_stock(result, model, tokenizer)
    assert result.metrics["tail_agreement"].value == 1
    codes = benchmark.load_concepts(result).encode(result.examples["text"].tolist())
    np.testing.assert_allclose(codes, np.stack(result.examples["concepts"]), atol=1e-3)


def test_a_bare_backbone_is_tuned_and_searched(run, tmp_path):
    model, tokenizer = architectures.classifier("modernbert")
    result = run("abcd", save(tmp_path / "m", model.model, tokenizer), FEW, "method.extras=[diagnostics]")
    assert result.provenance["tuning"] == "top_layers"
    assert np.isfinite(result.metrics["value_kurtosis"].value)


@pytest.mark.parametrize("family", ["bart", "t5"])
def test_an_encoder_decoder_offers_removal_alone(run, bench, tmp_path, family):
    model, tokenizer = architectures.classifier(family)
    folder = save(tmp_path / "m", model, tokenizer)
    for method, need in (("pca", "activations"), ("saliency", "gradients"), ("abcd", "attention")):
        with pytest.raises(InapplicableError, match=f"needs {need}, and {family} is an encoder-decoder"):
            run(method, folder)
    assert not (bench.cache_dir / "classifier").exists()
    frame = FRAME.assign(review=FRAME["review"].where(FRAME.index % 2 == 0, FRAME["review"] + " [SEP] and more"))
    method, more = ("occlusion", "method.extras=[seqpg]") if family == "bart" else ("greedy_set", FEW)
    assert_as_stock(run(method, folder, FEW, more, frame=frame), model, tokenizer)


def test_integrated_gradients_add_up_on_a_decoder_whose_baseline_is_its_padding(run, tmp_path):
    model, tokenizer = classifier("qwen2", pad_token_id=0)
    result = run("integrated_gradients", save(tmp_path / "m", model, tokenizer), "method.steps=256", FEW)
    assert_as_stock(result, model, tokenizer)
    assert result.metrics["completeness_error"].value < 0.05


def test_a_result_records_its_check_which_is_made_once(run, tmp_path, monkeypatch, capsys):
    folder, checked = save(tmp_path / "m", *classifier("bert")), []
    monkeypatch.setattr(
        Checker, "run", lambda self, *given, run=Checker.run: checked.append(self.texts) or run(self, *given)
    )
    monkeypatch.setattr(Packing, "attend", lambda self, module, query, *_, **__: query.transpose(1, 2))
    first, second = (run(method, folder, FEW) for method in ("occlusion", "random_tokens"))
    check = first.provenance["check"]
    assert check == second.provenance["check"]
    assert (list(check["switched_off"]), check["shortcuts"][:2]) == (["packing"], ["batching", "padding"])
    assert check["largest_difference"] < 1e-4
    assert "packing is off, as logits differ by" in capsys.readouterr().err
    assert [len(texts[0]) for texts in checked] == [first.examples["text"].str.len().max()]
    assert first.examples["confidence"].dropna().tolist() == second.examples["confidence"].dropna().tolist()
    assert_as_stock(second, *classifier("bert"))


@pytest.mark.warm
def test_a_users_method_keeps_the_keys_that_named_architectures(run, tmp_path):
    folder = save(tmp_path / "m", *classifier("electra"))
    with pytest.raises(InapplicableError, match="works on bert models, not on electra"):
        run("random_tokens", folder, "method.model_families=[bert]")
    with pytest.raises(InapplicableError, match="needs rationales, and the dataset has no rationales"):
        run("random_tokens", folder, "method.needs=[rationales]")


def test_spaces_round_a_text_in_a_table_reach_the_model(run):
    model, tokenizer = classifier("gpt2")
    frame = pd.DataFrame({"text": [f" {text} " for text in FRAME["review"][:10]] + ["  "]})
    result = run("random_tokens", model, frame=frame, tokenizer=tokenizer)
    assert set(result.examples["text"]) <= set(frame["text"][:10])
    assert_as_stock(result, model, tokenizer)


def test_a_built_in_dataset_in_json_keeps_its_spaces(bench, tmp_path):
    (folder := tmp_path / "data" / "ag_news").mkdir(parents=True)
    pd.DataFrame({"text": [" a ", " b "], "label": ["World", "Sports"]}).to_json(
        folder / "test.jsonl", orient="records", lines=True
    )
    corpus = bench.job("dataset=ag_news", f"data_dir={folder.parent}").task.corpus
    assert sorted(corpus.load("test")["text"]) == [" a ", " b "]


class Pooling(transformers.BertForSequenceClassification):
    def forward(self, **inputs):
        return transformers.modeling_outputs.SequenceClassifierOutput(
            logits=self.classifier(self.bert(**inputs)[0].mean(1))
        )


def hooked(model):
    model.bert.encoder.layer[0].register_forward_hook(lambda _, __, states: 2 * states)
    return model


def shortened(model):
    del model.bert.encoder.layer[-1]
    return model


@pytest.mark.parametrize("change", [lambda model: Pooling(model.config), hooked, shortened])
def test_a_model_in_memory_that_its_checkpoint_does_not_hold_is_refused(run, change):
    model, tokenizer = classifier("bert")
    with pytest.raises(UserError, match="Loaded again, it gives other outputs"):
        run("occlusion", change(model), tokenizer=tokenizer)


class Chunking(transformers.BertForSequenceClassification):
    def forward(self, **inputs):
        return super().forward(**{name: values[:, :64] for name, values in inputs.items()})


def with_backward_hook(model):
    model.bert.pooler.register_full_backward_hook(lambda _, gradients, __: (gradients[0].relu(),))
    return model


def with_forward_for_long_texts(model):
    forward = model.bert.pooler.forward
    model.bert.pooler.forward = lambda states: forward(states if states.shape[1] < 64 else states.flip(1))
    return model


def with_clipping(model):
    model.bert.pooler.activation = torch.nn.Sequential(torch.nn.Hardtanh(-99, 99), torch.nn.Tanh())
    return model


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (with_backward_hook, r"does not hold, at bert\.pooler\."),
        (with_forward_for_long_texts, r"does not hold, at bert\.pooler\."),
        (with_clipping, r"does not hold, at bert\.pooler\.activation"),
        (lambda model: Chunking(model.config), r"saved by Chunking.*model\.stock_class=true"),
    ],
)
def test_a_change_in_memory_that_a_sample_text_does_not_show_is_refused(run, change, cause):
    model, tokenizer = classifier("bert")
    with pytest.raises(UserError, match=cause):
        run("occlusion", change(model), tokenizer=tokenizer)


class Renamed(transformers.BertForSequenceClassification):
    pass


@pytest.mark.warm
def test_a_subclass_in_memory_with_the_stock_forward_runs_also_with_accelerates_wrappers(run):
    stock, tokenizer = classifier("bert")
    model = Renamed(stock.config).eval()
    accelerate.hooks.add_hook_to_module(model.classifier, accelerate.hooks.AlignDevicesHook("cpu"))
    assert_as_stock(run("random_tokens", model, FEW, tokenizer=tokenizer), model, tokenizer)


def test_an_adapter_in_memory_in_half_precision_keeps_its_small_changes(tmp_path):
    model, tokenizer = classifier("bert")
    model = peft.get_peft_model(model.bfloat16(), peft.LoraConfig(task_type="SEQ_CLS", target_modules=["value"]))
    layer = model.bert.encoder.layer[0].attention.self.value
    torch.nn.init.normal_(layer.lora_B["default"].weight, std=1e-3)
    save_model(model, tokenizer, tmp_path)
    saved = load_file(tmp_path / "model.safetensors")["bert.encoder.layer.0.attention.self.value.weight"]
    torch.testing.assert_close(saved - layer.weight.float(), layer.get_delta_weight("default"), atol=1e-6, rtol=0)


def test_a_tokenizer_in_memory_that_would_load_otherwise_is_refused(run):
    with pytest.raises(UserError, match="loads as a Qwen2Tokenizer that gives other ids"):
        run("occlusion", classifier("qwen2")[0], tokenizer=tiny.tokenizer("mistral"))


def test_settings_assigned_to_a_tokenizer_in_memory_hold(run):
    model, tokenizer = classifier("bert")
    tokenizer.truncation_side, tokenizer.model_input_names = "left", ["input_ids", "attention_mask"]
    frame = pd.DataFrame({"premise": FRAME["review"][:20], "hypothesis": "The storm hit Tokyo"})
    result = run("random_tokens", model, FEW, "model.max_length=14", frame=frame, tokenizer=tokenizer)
    assert_as_stock(result, model, tokenizer, truncation=True, max_length=14)


def test_an_adapter_that_cannot_be_merged_is_refused(run):
    model, tokenizer = classifier("bert")
    model = peft.get_peft_model(model, peft.PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=2))
    with pytest.raises(UserError, match="PROMPT_TUNING adapter"):
        run("occlusion", model, tokenizer=tokenizer)


def test_a_model_with_transformers_own_adapter_keeps_its_head_and_classes(run):
    model, tokenizer = classifier("bert")
    model.add_adapter(
        peft.LoraConfig(target_modules=["value"], init_lora_weights=False, modules_to_save=["classifier"])
    )
    before = copy.deepcopy(model.state_dict())
    assert_as_stock(run("random_tokens", model, FEW, tokenizer=tokenizer), model.eval(), tokenizer)
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)


def test_results_of_a_model_in_memory_can_be_moved(run, bench, tmp_path):
    model, tokenizer = classifier("bert")
    result = run("pca", model, tokenizer=tokenizer)
    moved = shutil.move(bench.output_dir, tmp_path / "elsewhere") / result.path.relative_to(bench.output_dir)
    assert_as_stock(Result.load(moved), model, tokenizer)
    assert benchmark.load_concepts(moved).encode(["the storm"]).shape == (1, 20)


def test_a_new_result_names_where_the_model_is_now(run, tmp_path):
    folder = save(tmp_path / "m", *classifier("bert"))
    run("random_tokens", folder, FEW)
    result = run("random_tokens", folder.rename(tmp_path / "moved"), FEW, "seed=1")
    assert Classifier.load(result.subject_path).config.path == str(tmp_path / "moved")


@pytest.mark.warm
def test_a_lost_or_cut_stored_model_is_restored_and_the_result_kept(bench):
    result = bench.run()
    record, files = (result.path / "result.json").read_bytes(), sorted(result.subject_path.iterdir())
    whole = [file.read_bytes() for file in files]
    damages = [lambda: shutil.rmtree(result.subject_path), files[0].unlink]
    for damage in (*damages, *(lambda file=file: file.write_bytes(file.read_bytes()[:-9]) for file in files)):
        damage()
        assert not result.has_subject
        bench.run()
        assert [file.read_bytes() for file in files] == whole
    assert (result.path / "result.json").read_bytes() == record
