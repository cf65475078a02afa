"""Tiny random checkpoints of every supported architecture, each with a real tokenizer of its kind."""

import copy
from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from benchmark.models.classifier import Classifier
from benchmark.models.classifier_config import ClassifierConfig
from benchmark.models.shapes import DECODERS, Shape
from benchmark.storage.hub import folder_fingerprint
from benchmark.tasks.datasets.shortcuts import NOUNS
from benchmark.tasks.datasets.topics import Topics

CLASSES = ["World", "Sports", "Business", "SciTech"]
SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, "max_position_embeddings": 512}
OPTIONS = {
    "bert": {"intermediate_size": 48},
    "roberta": {"intermediate_size": 48, "max_position_embeddings": 514},
    "distilbert": {"hidden_dim": 48},
    "deberta-v2": {
        "intermediate_size": 48,
        "pooler_hidden_size": 32,
        "relative_attention": True,
        "position_buckets": 16,
        "pos_att_type": ["p2c", "c2p"],
        "position_biased_input": False,
        "norm_rel_ebd": "layer_norm",
        "share_att_key": True,
    },
    "gpt2": {},
    "gpt_neox": {"intermediate_size": 48},
    "gptj": {"rotary_dim": 4},
    "llama": {"intermediate_size": 48, "num_key_value_heads": 2},
    "mistral": {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8, "sliding_window": 24},
}
WITH_TYPES = ["input_ids", "token_type_ids", "attention_mask"]
FAMILIES = list(OPTIONS)
OPTIONS |= dict.fromkeys(["xlm-roberta", "camembert"], OPTIONS["roberta"])
OPTIONS["modernbert"] = {"intermediate_size": 48, "classifier_pooling": "mean", "local_attention": 8}
OPTIONS["modernbert"] |= {"cls_token_id": 2, "sep_token_id": 3}
CHAT = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content | trim }}<|endoftext|>\n{% endfor %}<s>assistant\n"
CHAT = CHAT.replace("assistant\n", "assistant{{ '\\n' }}")
LATE_TOKENS = ["[MASK]", "##s", "##ing", *NOUNS[:5]]


def topics(split="test", size=100):
    return Topics("topics", None, train_size=size, test_size=size).load(split)


@cache
def tokenizer(family):
    """WordPiece for encoders, SentencePiece-style for Mistral, else byte-level BPE. Decoders get no padding token."""
    texts = [*topics(size=400)["text"], "OPTIONS:\n0123456789()"]
    if family not in DECODERS:
        names = {"unk_token": "[UNK]", "pad_token": "[PAD]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
        words = {word for text in texts for word, _ in pre_tokenizers.BertPreTokenizer().pre_tokenize_str(text.lower())}
        vocabulary = {word: index for index, word in enumerate([*names.values(), *sorted(words), *LATE_TOKENS])}
        core = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
        core.normalizer, core.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        core.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
        return transformers.PreTrainedTokenizerFast(tokenizer_object=core, mask_token="[MASK]", **names)
    core, special = Tokenizer(models.BPE()), ["<|endoftext|>", "<s>"]
    if family == "mistral":
        split, core.decoder, alphabet = pre_tokenizers.Metaspace(), decoders.Metaspace(), []
    else:
        split, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    core.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.Digits(individual_digits=True)])
    trainer = trainers.BpeTrainer(
        vocab_size=1200, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    core.train_from_iterator(texts, trainer)
    if family in ("llama", "mistral"):
        core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token=special[0], bos_token=special[1])


def chat_tokenizer():
    own = copy.deepcopy(tokenizer("llama"))
    own.chat_template = CHAT
    return own


def save_checkpoint(folder, family, seed=0, **changes):
    """Encoders are saved bare, as they are published; decoders with their output matrix."""
    own = tokenizer(family)
    tokens = {"vocab_size": len(own), "pad_token_id": own.pad_token_id, "bos_token_id": None, "eos_token_id": None}
    config = transformers.AutoConfig.for_model(family, **SIZES | OPTIONS[family] | tokens | changes)
    config.initializer_range = 0.2
    torch.manual_seed(seed)
    model = (transformers.AutoModelForCausalLM if family in DECODERS else transformers.AutoModel).from_config(config)
    return save(folder, jittered(model), own)


@torch.no_grad()
def jittered(model):
    """Biases and norms start as 0 and 1, which would hide a slip in using them."""
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.add_(0.1 * torch.randn_like(parameter))
    return model


def save(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


def classifier(folder, device="cpu", **changes):
    """Return a checked classifier of the checkpoint in `folder`. `changes` are fields of its config."""
    return Classifier.from_config(classifier_config(folder, **changes), torch.device(device))


def classifier_config(folder, **changes):
    shape = Shape.of(transformers.AutoConfig.from_pretrained(folder).to_dict())
    settings = {
        "path": str(folder),
        "commit": None,
        "fingerprint": None if changes.get("commit") else folder_fingerprint(folder),
        "family": shape.family,
        "class_names": CLASSES,
        "precision": "float32",
        "max_length": shape.positions,
        "tuning": "top_layers",
        "top_layers": 1,
        "prompt_length": 0,
        "seed": 0,
    }
    return ClassifierConfig(**settings | changes)
