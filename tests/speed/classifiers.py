"""The same checkpoint as our classifier and as the stock model, and real texts for them."""

import shutil
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

from benchmark.models.classifier import Classifier
from benchmark.models.pretrained import quiet
from benchmark.models.removal import Engine
from benchmark.runtime.contexts import seeded
from tests import architectures, tiny

FAMILIES = {"distilbert_sst2": "distilbert", "gpt2": "gpt2", "smollm2_instruct": "llama"}
# SmolLM2-135M's sizes, in which other architectures get random weights.
SIZES = {"hidden_size": 576, "num_hidden_layers": 30, "intermediate_size": 1536, "vocab_size": 49152}
SIZES |= {"num_attention_heads": 9, "num_key_value_heads": 3, "head_dim": 64}
TINY_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "intermediate_size": 48, "head_dim": 8}
TINY_SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2}
SHOTS = 10  # the first training texts, which make a prompt of about 300 tokens


@dataclass
class Contestants:
    ours: Classifier
    stock: Any
    batch_tokens: int
    layer: int
    texts: list[str]

    def inputs(self, texts):
        return Engine(self.ours, self.batch_tokens).inputs(texts)

    def stock_outputs(self, ids, mask=None, **options):
        """Return the class logits and the model's output. A decoder is spared all rows of its head but the labels'."""
        mask = torch.ones_like(ids) if mask is None else mask
        if not self.ours.read_out.label_tokens:
            output = self.stock(input_ids=ids, attention_mask=mask, **options)
            return output.logits, output
        output = self.stock.base_model(input_ids=ids, attention_mask=mask, use_cache=False, **options)
        last = output.last_hidden_state[torch.arange(len(ids)), mask.sum(dim=1) - 1]
        return last @ self.stock.lm_head.weight[self.ours.read_out.label_tokens].T, output


def contestants(setup, model, dataset, count, architecture=None):
    """Take the first `count` texts of the dataset's seeded test sample. GPT-2 answers our prompt untuned.

    SmolLM2 gets ten examples before each text. A random model of another `architecture` may take its place.
    """
    choice = [f"model={model}", f"dataset={dataset}"]
    if model == "gpt2":  # after the last block, the stock model gives its states only with the final norm
        choice.append("model.layer=-1")
    if model == "modernbert":
        data, count = setup.pick(([choice[1]], count), (["dataset=topics", "scale=smoke"], 2))
        choice = ["model=custom", f"model.path={_modernbert(setup)}", *data]
    elif setup.smoke:
        folder = tiny.save_checkpoint(setup.scratch / model, FAMILIES[model])
        if model == "distilbert_sst2":
            with quiet():
                AutoModelForSequenceClassification.from_pretrained(folder, num_labels=4).save_pretrained(folder)
        choice, count = [choice[0], *choice[2:], f"model.path={folder}", "dataset=topics", "scale=smoke"], 2
    job = setup.job("method=pca", "model.tuning=none", "model.max_length=512", *choice)
    if architecture:
        path = _random_decoder(setup, architecture, job.task.tokenizer)
        choice = [*(own for own in choice if "path=" not in own), f"model.path={path}", "model.stock_class=true"]
    if model == "smollm2_instruct":
        job = setup.job("method=occlusion", "model.max_length=512", *choice, *_few_shots(setup, job.task.corpus))
    config = job.task.classifier_config
    ours = Classifier.from_config(config, setup.device)
    with quiet():
        auto = AutoModelForCausalLM if ours.read_out.label_tokens else AutoModelForSequenceClassification
        stock = auto.from_pretrained(config.path, revision=config.commit, dtype=torch.float32)
    texts = job.task.corpus.load("test")["text"][:count].tolist()
    stock = stock.to(setup.device).requires_grad_(False)
    return Contestants(ours, stock, job.runtime.batch_tokens, job.task.layer, texts)


def _few_shots(setup, corpus):
    words = setup.pick([" negative", " positive"], [" the", " a", " in", " of"])
    shots = corpus.load("train")[: setup.pick(SHOTS, 1)].itertuples()
    prompt = "".join(f"Review: {shot.text}\nSentiment:{words[shot.label]}\n\n" for shot in shots)
    return f"model.prompt={prompt}Review: {{text}}\nSentiment:", f"model.label_words={words}"


def _random_decoder(setup, architecture, tokenizer):
    sizes = setup.pick(SIZES, TINY_SIZES | {"vocab_size": len(tokenizer)})
    config = transformers.AutoConfig.for_model(architecture, **sizes, pad_token_id=0, bos_token_id=1, eos_token_id=2)
    shutil.rmtree(folder := setup.scratch / "random", ignore_errors=True)
    with quiet(), seeded(0):
        return tiny.save(folder, AutoModelForCausalLM.from_config(config), tokenizer)


def _modernbert(setup):
    """The published weights under a random head, which costs what a trained one does."""
    if setup.smoke:
        names = dict(enumerate(tiny.CLASSES))
        return tiny.save(setup.scratch / "modern", *architectures.classifier("modernbert", id2label=names))
    with quiet(), seeded(0):
        path, names = "answerdotai/ModernBERT-base", {0: "negative", 1: "positive"}
        model = AutoModelForSequenceClassification.from_pretrained(path, id2label=names)
        return tiny.save(setup.scratch / "modern", model, transformers.AutoTokenizer.from_pretrained(path))
