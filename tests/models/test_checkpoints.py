"""What a checkpoint or its tokenizer can do differently. Each runs as itself, or is refused with the cause."""

import copy
from dataclasses import replace

import peft
import pytest
import torch
import transformers
from tokenizers import processors

from benchmark.errors import InapplicableError, UserError
from benchmark.methods.attribution.gradients import IntegratedGradients
from benchmark.models.classifier import Classifier
from benchmark.models.pretrained import load_tokenizer
from benchmark.models.prompt import options_prompt
from benchmark.models.removal import Engine
from benchmark.models.texts import PAIR
from benchmark.models.words import words_of
from benchmark.runtime.device import Runtime
from benchmark.storage import hub
from benchmark.storage.cache import Cache
from benchmark.tasks.classification.task import ClassificationTask
from benchmark.tasks.datasets.corpus import Corpus
from tests import architectures, tiny
from tests.api.test_own_model import NAMES, classifier
from tests.reference import CLOSE, assert_runs_as_itself, stock_logits

LONG = " ".join(tiny.topics()["text"][:4])
TEXTS = ["the storm hit Tokyo", LONG, "Yes"]
PAIRS = [f"the storm [SEP] hit{PAIR}the floods", f"{LONG}{PAIR}Yes", f"Yes{PAIR}{LONG}", f"{LONG}{PAIR}{LONG[9:]}"]


class NoRows(Corpus):
    class_names, is_paired = NAMES, False
    recipe = expected_rows = load = lambda self, split: None


@pytest.fixture
def task(tmp_path):
    """Save the parts, and return the task of `model=custom` for them."""

    def task(*parts, folder="model", paired=False, **settings):
        (corpus := NoRows()).is_paired = paired
        settings = {"tuning": "auto", "decoder_head": "classification", "training": {"steps": 1}} | settings
        path = str(tiny.save(tmp_path / folder, *parts))
        return ClassificationTask(corpus, Runtime(Cache(tmp_path / "cache"), None, "cpu"), path=path, **settings)

    return task


def opened(task, texts=TEXTS):
    task.check()
    ours = Classifier.from_config(task.classifier_config, task.runtime.device, task.settings.trust, texts)
    ours.require([])
    return ours


def with_settings(tokenizer, **settings):
    for name, value in settings.items():
        setattr(tokenizer, name, value)
    tokenizer.init_kwargs |= settings
    return tokenizer


@pytest.mark.parametrize("texts", [TEXTS[1:], PAIRS[::-1]], ids=["texts", "pairs"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_the_tokenizers_own_limit_and_sides_hold(task, side, texts):
    model, tokenizer = classifier("bert")
    with_settings(tokenizer, model_max_length=16, truncation_side=side, padding_side="left")
    ours = opened(task(model, tokenizer, paired=PAIR in texts[0]), texts)
    assert_runs_as_itself(ours, model, tokenizer, texts, truncation=True)
    tokenized = ours.tokenize(texts[:1], with_spans=True)
    words = words_of(texts[0], tokenized.spans[0], tokenized.content[0].numpy()).words
    assert (words[0] == LONG.split()[0], words[-1] == LONG.split()[-1]) == (side == "right", side == "left")
    assert len(words) <= 14
    assert opened(task(model, tokenizer, max_length=40)).tokenize([LONG]).lengths == [40]


@pytest.mark.parametrize("family", ["bert", "electra", "xlnet", "bart"])
def test_a_pairs_token_types_are_the_tokenizers_whatever_is_written_or_removed(task, family):
    model, tokenizer = architectures.classifier(family)
    assert_runs_as_itself(ours := opened(task(model, tokenizer, paired=True), PAIRS), model, tokenizer, PAIRS)
    inputs, gone = Engine(ours).inputs(PAIRS[:1]), torch.tensor([0, 1, 0, 1, 0, 0, 1, 0, 0]).bool()
    kept = {name: values[:, ~gone] for name, values in tokenizer(*PAIRS[0].split(PAIR), return_tensors="pt").items()}
    torch.testing.assert_close(next(inputs.perturbed([gone[None].numpy()], None)), model(**kept).logits, **CLOSE)


def test_token_types_reach_a_decoder_that_embeds_them(task):
    model, tokenizer = classifier("gpt2")
    with_settings(tokenizer, model_input_names=tiny.WITH_TYPES)
    assert_runs_as_itself(opened(task(model, tokenizer)), model, tokenizer, TEXTS)


@pytest.mark.parametrize("family", ["llama", "qwen2"])
@pytest.mark.parametrize("pad", [0, 1, None], ids=["the end token pads", "another token pads", "none pads"])
@pytest.mark.parametrize("closes", [False, True])
def test_a_decoders_head_reads_where_its_own_forward_does(task, family, pad, closes):
    model, tokenizer = classifier(family, pad_token_id=pad)
    if closes:
        closing = processors.TemplateProcessing(single="$A <|endoftext|>", special_tokens=[("<|endoftext|>", 0)])
        tokenizer.backend_tokenizer.post_processor = closing
    texts = ["The storm <|endoftext|> hit<|endoftext|><|endoftext|>", "<|endoftext|>", *TEXTS]
    ours = opened(found := task(model, tokenizer), texts)
    assert_runs_as_itself(ours, model, transformers.AutoTokenizer.from_pretrained(found.checkpoint.path), texts)
    assert not ours.check.switched_off


@pytest.mark.parametrize(("family", "pad"), [("llama", 0), ("roberta", 1)])
def test_a_path_from_padding_adds_up_although_padding_moves_positions(task, family, pad):
    model, tokenizer = classifier(family, pad_token_id=pad, initializer_range=0.1)
    inputs = Engine(opened(task(model, tokenizer))).inputs(TEXTS[:1])
    found = IntegratedGradients(steps=400).explain(inputs, torch.tensor([0]))
    change = inputs.logits() - inputs.at_baseline(found.baseline)
    assert float(found.scores[0].sum()) == pytest.approx(float(change[0, 0]), rel=0.02)


@pytest.mark.parametrize("family", ["roberta", "xlm-roberta", "mpnet", "longformer"])
def test_reserved_positions_are_not_overrun(task, family):
    model, tokenizer = architectures.classifier(family, max_position_embeddings=22)
    assert_runs_as_itself(opened(task(model, tokenizer)), model, tokenizer, TEXTS, truncation=True, max_length=20)


def test_a_model_with_no_limit_of_its_own_reads_long_texts_whole(task):
    assert opened(task(*architectures.classifier("t5"))).tokenize([LONG * 9]).shortened == 0


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("bert", {"is_decoder": True}),
        ("bert", {"return_dict": False}),
        ("llama", {"is_causal": False}),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
        ("deberta-v2", {"conv_kernel_size": 3}),
    ],
)
def test_unusual_settings_of_a_usual_architecture(task, family, changes):
    model, tokenizer = classifier(family, **changes)
    assert_runs_as_itself(ours := opened(task(model, tokenizer)), model, tokenizer, TEXTS)
    ours.require(["gradients", "activations"], layer=2)


def test_a_token_that_the_model_does_not_embed_is_no_stand_in_and_is_named_in_a_text(task):
    model, tokenizer = classifier("gpt2")
    tokenizer.add_special_tokens({"pad_token": "[PAD]"})
    assert_runs_as_itself(ours := opened(found := task(model, tokenizer)), model, tokenizer, TEXTS)
    assert found.tokenizer.pad_token is None
    with pytest.raises(UserError, match=r"the token '\[PAD\]'.*embeds only"):
        ours.predict(["a [PAD]"])


@pytest.mark.parametrize("kind", ["bertweet", "bytes"])
def test_a_tokenizer_without_offsets_gets_its_words(task, tmp_path, kind):
    (tmp_path / "vocab").write_text("".join(f"{letter} 1\n{letter}@@ 1\n" for letter in "abcdefghijklmnopqrstuvwxyz"))
    (tmp_path / "codes").write_text("q z 1\n")
    files = str(tmp_path / "vocab"), str(tmp_path / "codes")
    tokenizer = transformers.BertweetTokenizer(*files) if kind == "bertweet" else transformers.ByT5Tokenizer()
    model, _ = classifier("roberta", vocab_size=400, pad_token_id=tokenizer.pad_token_id)
    texts = [f"ab cde{PAIR}f gh ijklmnopqrstuv wx", f"a{PAIR}b"]
    ours = opened(task(model, tokenizer, paired=True, max_length=16), texts)
    assert_runs_as_itself(ours, model, tokenizer, texts, truncation=True, max_length=16)
    tokenized = ours.tokenize(texts, with_spans=True)
    words = words_of(texts[0], tokenized.spans[0], tokenized.content[0].numpy())
    assert words.words == ["ab", "cde", "f", "gh", "ijklmnopqrstuv"]
    assert words.sum(torch.ones(16).numpy())[:4].tolist() == ([2, 3, 1, 2] if kind == "bertweet" else [2, 4, 1, 3])


@pytest.mark.parametrize("family", ["bert", "deberta-v2", "xlm-roberta", "t5", "llama", "qwen2", "bart", "gemma2"])
def test_a_folder_with_no_tokenizer_is_refused(tmp_path, family):
    transformers.AutoConfig.for_model(family).save_pretrained(tmp_path)
    with pytest.raises(UserError, match="tokenizer"):
        load_tokenizer(str(tmp_path), None)


def test_a_tokenizer_that_knows_few_of_the_words_is_pointed_out(task):
    found = task(*classifier("bert"))
    assert "knows few" in opened(found, ["шторм обрушился на Токио"]).check.notes[0]
    assert not opened(found).check.notes


def test_a_tokenizer_that_transformers_loads_otherwise_than_it_was_saved_is_refused(task):
    model, _ = classifier("qwen2")
    with pytest.raises(UserError, match=r"as Qwen2Tokenizer, which splits.*model\.stock_class=true"):
        opened(task(model, tiny.tokenizer("mistral")))
    assert opened(task(stock_class=True)).predict(TEXTS).shape == (3, 3)


class Weighted(transformers.BertForSequenceClassification):
    """As one writes to weight the loss."""


class Deeper(transformers.BertForSequenceClassification):
    def __init__(self, config):
        super().__init__(config)
        self.between = torch.nn.Linear(32, 32)


class OtherHead(transformers.BertPreTrainedModel):
    def __init__(self, config):
        super().__init__(config)
        self.bert, self.out = transformers.BertModel(config), torch.nn.Linear(32, 3)
        self.post_init()


class Bare(transformers.BertModel):
    pass


def test_a_subclass_is_refused_until_she_says_that_it_is_the_stock_class(task, tmp_path):
    stock, tokenizer = classifier("bert")
    model = Weighted(stock.config).eval()
    for tuning in ("auto", "top_layers"):
        with pytest.raises(UserError, match=r"saved by Weighted.*model\.stock_class=true"):
            opened(task(model, tokenizer, tuning=tuning))
    assert_runs_as_itself(opened(found := task(stock_class=True)), model, tokenizer, TEXTS)
    assert found.settings.tuning == "none"
    assert found.classifier_key() != task().classifier_key()
    assert task(Bare(stock.config), tokenizer, folder="bare").settings.tuning == "top_layers"

    trained = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "model")
    adapter = peft.get_peft_model(trained, peft.LoraConfig(task_type="SEQ_CLS"))
    with pytest.raises(UserError, match="saved by Weighted"):
        opened(task(adapter, folder="adapter"))


class SteeredForCausalLM(transformers.LlamaForCausalLM):
    pass


def test_a_prompted_language_model_is_held_to_its_class_and_its_weights(task, checkpoint):
    model, prompted = transformers.AutoModelForCausalLM.from_pretrained(checkpoint("llama")), {"tuning": "none"}
    prompted["decoder_head"] = "prompt"
    with pytest.raises(UserError, match=r"saved by SteeredForCausalLM.*'AutoModelForCausalLM'"):
        opened(task(SteeredForCausalLM(copy.deepcopy(model.config)), tiny.tokenizer("llama"), **prompted))
    model.model.layers[0].steering = torch.nn.Linear(32, 32)
    with pytest.raises(UserError, match=r"no place for 2 of its weights, such as model\.layers\.0\.steering"):
        opened(task(model, **prompted))


@pytest.mark.parametrize(("kind", "weight"), [(Deeper, "between.bias"), (OtherHead, "out.bias")])
def test_weights_that_the_stock_class_has_no_place_for_are_refused(task, kind, weight):
    stock, tokenizer = classifier("bert")
    with pytest.raises(UserError, match=f"saved by {kind.__name__}.*such as {weight}.*register_for_auto_class"):
        opened(task(kind(stock.config), tokenizer))


@pytest.mark.filterwarnings("ignore:Found unexpected adapter keys")
def test_an_adapter_that_was_trained_on_a_subclass_is_refused(task, tmp_path):
    stock, tokenizer = classifier("bert")
    base = tiny.save(tmp_path / "base", stock, tokenizer)
    deeper = peft.LoraConfig(task_type="SEQ_CLS", modules_to_save=["between"])
    for kind, config, cause in [(Deeper, deeper, "such as between"), (Weighted, peft.LoraConfig(), "by Weighted")]:
        with pytest.raises(UserError, match=cause):
            opened(task(peft.get_peft_model(kind.from_pretrained(base), config), folder=kind.__name__))


@pytest.mark.parametrize("named", [None, ["BertForMaskedLM"]])
def test_weights_that_were_saved_apart_from_their_config_are_refused_and_not_tuned_again(task, tmp_path, named):
    model, tokenizer = classifier("bert", architectures=named)
    task(model.config, tokenizer)
    torch.save(model.state_dict(), tmp_path / "model" / "pytorch_model.bin")
    with pytest.raises(UserError, match="a class that it does not name"):
        opened(task())
    assert_runs_as_itself(opened(task(stock_class=True)), model, tokenizer, TEXTS)


def test_a_stray_tensor_beside_the_stock_classes_weights_is_refused_until_she_says_that_it_is_idle(task):
    model, tokenizer = classifier("bert")
    model.register_buffer("temperature", torch.ones(1))
    with pytest.raises(UserError, match="such as temperature"):
        opened(task(model, tokenizer))
    assert_runs_as_itself(opened(task(stock_class=True)), model, tokenizer, TEXTS)


def test_a_trained_decoder_beyond_the_built_in_ones_keeps_its_head_as_released(task):
    model, tokenizer = classifier("qwen2")
    found = task(model, tokenizer, tuning="none", decoder_head="prompt")
    assert_runs_as_itself(opened(found), model, tokenizer, TEXTS[:1])
    released = Classifier.from_config(replace(found.classifier_config, with_head=False), found.runtime.device)
    assert_runs_as_itself(released, model, tokenizer, TEXTS[:1])


def test_a_padding_id_past_the_embeddings_of_a_model_that_cannot_be_built_so(task):
    model, tokenizer = classifier("llama")
    model.config.pad_token_id = len(tokenizer)
    with pytest.raises(UserError, match="resize_token_embeddings"):
        opened(task(model, tokenizer))


def test_a_pooler_that_the_class_never_used_is_no_fault(task):
    model, tokenizer = classifier("roberta")
    model.roberta.pooler = transformers.RobertaModel(model.config).pooler
    assert_runs_as_itself(ours := opened(task(model, tokenizer)), model, tokenizer, TEXTS)
    assert not ours.check.notes


def test_a_head_in_another_file_is_not_replaced_unasked(task, tmp_path):
    model, tokenizer = classifier("bert")
    found = task(model.bert, tokenizer)
    (tmp_path / "model" / "model_head.pkl").touch()
    with pytest.raises(UserError, match=r"keeps a head in model_head\.pkl.*model\.tuning=top_layers"):
        opened(found)
    opened(task(tuning="top_layers"))


def test_the_stock_class_does_not_stand_in_for_a_checkpoints_own_code(task, tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path)
    model, tokenizer = classifier("bert", auto_map={"AutoModelForSequenceClassification": "mine.Mean"})
    found = task(model, tokenizer)
    (tmp_path / "model" / "mine.py").write_text(
        "import transformers\n"
        "class Mean(transformers.BertForSequenceClassification):\n"
        "    def forward(self, input_ids, attention_mask, token_type_ids=None):\n"
        "        return (self.classifier(self.bert(input_ids, attention_mask)[0].mean(dim=1)),)\n"
    )
    with pytest.raises(UserError, match=r"mine\.Mean.*model\.trust_remote_code=true"):
        opened(found)
    ours = opened(task(trust_remote_code=True))
    hers = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "model", trust_remote_code=True)
    assert_runs_as_itself(ours, hers, tokenizer, TEXTS)
    assert list(ours.check.switched_off) == ["padding"]  # her mean takes the padding in
    torch.testing.assert_close(ours.backbone.isolated(ours.hidden(TEXTS, 3), 3), ours.predict(TEXTS), **CLOSE)


@pytest.mark.parametrize("tuning", ["auto", "none"])
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"problem_type": "multi_label_classification"}, "multi_label"),
        ({"problem_type": "regression"}, "regression"),
    ],
)
def test_no_softmax_is_put_over_another_kind_of_head(task, tmp_path, tuning, changes, cause):
    model, tokenizer = classifier("bert", **changes)
    with pytest.raises(UserError, match=cause):
        opened(task(model, tokenizer, tuning=tuning))
    adapter = adapted(tmp_path, model, tokenizer)
    with pytest.raises(UserError, match=cause):
        opened(task(adapter, model.config, folder="adapter", tuning=tuning))


def adapted(tmp_path, model, tokenizer, added=(), **options):
    """Return a trained LoRA adapter, whose base is the model's trunk alone."""
    config = copy.deepcopy(model.config)
    trunk = copy.deepcopy(model.base_model)
    trunk.config.problem_type = None
    base = tiny.save(tmp_path / "base", trunk, tokenizer)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(base, config=config)
    if tokenizer.add_tokens(list(added)):
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    adapter = peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_CLS", r=2, **options))
    with torch.no_grad():
        for weight in adapter.parameters():
            weight += 0.2 * torch.randn_like(weight) * weight.requires_grad
    return adapter.eval()


@pytest.mark.filterwarnings("ignore:Setting `save_embedding_layers`")
@pytest.mark.parametrize(
    "options",
    [
        {"use_dora": True, "use_rslora": True},
        {"bias": "all"},
        {"layer_replication": [[0, 3], [1, 3]]},
        {"added": ["zzz"]},
        {"added": ["zzz"], "modules_to_save": ["word_embeddings"]},
        {"added": ["zzz"], "trainable_token_indices": [len(tiny.tokenizer("bert"))]},
    ],
    ids=str,
)
def test_a_lora_adapter_runs_as_peft_runs_it(task, tmp_path, options):
    model, tokenizer = classifier("bert")
    adapter, texts = adapted(tmp_path, model, tokenizer, **options), ["the zzz storm", *TEXTS]
    ours = opened(found := task(adapter, tokenizer), texts)
    assert_runs_as_itself(ours, adapter, tokenizer, texts)
    assert ("merged_lora" in ours.check.shortcuts) == ("layer_replication" not in options)
    assert (found.shape.blocks, found.shape.vocabulary) == (len(ours.backbone.blocks), len(tokenizer))
    top = ours.hidden(texts, found.layer)
    torch.testing.assert_close(
        ours.backbone.isolated(top, len(ours.backbone.blocks)), stock_logits(adapter, tokenizer, texts), **CLOSE
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("options", "precision"),
    [
        ({"target_modules": ["q_proj", "lm_head"]}, "float32"),
        ({"target_modules": ["embed_tokens"]}, "float32"),
        ({"modules_to_save": ["lm_head"]}, "float32"),
        ({"target_modules": ["q_proj", "lm_head"], "layer_replication": [[0, 3], [1, 3]]}, "float32"),
        ({"target_modules": ["q_proj", "lm_head"]}, "float16"),
    ],
    ids=str,
)
def test_a_lora_on_a_tied_output_matrix_gives_the_adapters_own_logits(task, tmp_path, options, precision):
    base = tiny.save_checkpoint(tmp_path / "base", "llama", tie_word_embeddings=True)
    model, tokenizer = transformers.AutoModelForCausalLM.from_pretrained(base), tiny.tokenizer("llama")
    adapter = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", r=2, **options)).eval()
    with torch.no_grad():
        for weight in adapter.parameters():
            weight += 0.1 * torch.randn_like(weight) * weight.requires_grad
        rows = (tokenizer(text + options_prompt(NAMES), return_tensors="pt") for text in TEXTS)
        expected = torch.cat([adapter(**row).logits[:, -1, tokenizer.convert_tokens_to_ids([*"012"])] for row in rows])
    ours = opened(task(adapter, tuning="none", decoder_head="prompt", precision=precision))
    torch.testing.assert_close(ours.predict(TEXTS), expected, atol=1e-4 if precision == "float32" else 0.02, rtol=0)
    assert ("merged_lora" in ours.check.shortcuts) == (precision == "float32" and "layer_replication" not in options)
    ours.require(["gradients", "activations"], layer=2)


def test_attention_weights_of_another_model_are_refused(task, monkeypatch):
    eager = transformers.models.bert.modeling_bert.eager_attention_forward
    capped = lambda module, query, *rest, **options: eager(module, query.tanh(), *rest, **options)  # noqa: E731
    ours = opened(task(*classifier("bert")))
    monkeypatch.setattr(transformers.models.bert.modeling_bert, "eager_attention_forward", capped)
    with pytest.raises(InapplicableError, match="computes another model"):
        ours.require(["attention"])


def test_a_passing_hub_error_does_not_read_as_a_missing_file(monkeypatch, tmp_path):
    def busy(*_):
        raise hub.HubError("HTTP 429")

    monkeypatch.setattr(hub, "_on_hub", busy)
    checkpoint = hub.Checkpoint("someone/model", "0" * 40, "", {})
    with pytest.raises(hub.HubError, match="429"):
        checkpoint.json_file("tokenizer_config.json")
    monkeypatch.setattr(hub.Checkpoint, "_local", lambda _, name: tmp_path if name == "model.safetensors" else None)
    assert checkpoint.json_file("tokenizer_config.json") == {}  # a downloaded model needs no network


def test_no_kernels_are_fetched(task, monkeypatch):
    asked, stock = [], transformers.PreTrainedModel.set_use_kernels
    spy = lambda self, wanted, *rest: asked.append(wanted) or stock(self, wanted, *rest)  # noqa: E731
    monkeypatch.setattr(transformers.PreTrainedModel, "set_use_kernels", spy)
    opened(task(*classifier("llama")))
    assert asked == [False]
