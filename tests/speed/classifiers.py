"""The same checkpoint as our classifier and as the stock model, and real texts for them."""

from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

from benchmark.models.loading import quiet
from benchmark.tasks.classification.classifier import Classifier
from benchmark.tasks.classification.perturbation import Engine
from tests import tiny

FAMILIES = {"distilbert_sst2": "distilbert", "gpt2": "gpt2"}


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
        if not self.ours.prompt:
            output = self.stock(input_ids=ids, attention_mask=mask, **options)
            return output.logits, output
        output = self.stock.base_model(input_ids=ids, attention_mask=mask, use_cache=False, **options)
        last = output.last_hidden_state[torch.arange(len(ids)), mask.sum(dim=1) - 1]
        return last @ self.stock.lm_head.weight[self.ours.label_tokens].T, output


def contestants(setup, model, dataset, count):
    """Take the first `count` texts of the dataset's seeded test sample. GPT-2 answers our prompt untuned."""
    choice = [f"model={model}", f"dataset={dataset}"]
    if setup.smoke:
        folder = tiny.save_checkpoint(setup.scratch / model, FAMILIES[model])
        if model != "gpt2":
            with quiet():
                AutoModelForSequenceClassification.from_pretrained(folder, num_labels=4).save_pretrained(folder)
        choice, count = [choice[0], f"model.path={folder}", "dataset=topics", "scale=smoke"], 2
    job = setup.job("method=pca", "model.tuning=none", "model.max_length=512", *choice)
    blueprint = job.task.blueprint
    ours = Classifier(blueprint, setup.device)
    with quiet():
        auto = AutoModelForCausalLM if ours.prompt else AutoModelForSequenceClassification
        stock = auto.from_pretrained(blueprint.path, revision=blueprint.commit, dtype=torch.float32)
    texts = job.task.corpus.load("test")["text"][:count].tolist()
    stock = stock.to(setup.device).requires_grad_(False)
    return Contestants(ours, stock, job.runtime.batch_tokens, job.task.layer, texts)
