"""One text at a time through `load_explainer`, against its prediction. A ratio of 0.25 is four predictions' time."""

from unittest.mock import patch

import torch
from transformers import AutoModelForSequenceClassification

import benchmark
from benchmark.models.pretrained import quiet
from tests import tiny
from tests.speed.race import Race, relative_difference


def one_text(setup):
    choice = ["dataset=sst2", "dataset.test_size=16"]
    if setup.smoke:
        folder = tiny.save_checkpoint(setup.scratch / "explainer", "distilbert")
        with quiet():
            AutoModelForSequenceClassification.from_pretrained(folder, num_labels=4).save_pretrained(folder)
        choice = [f"model.path={folder}", "dataset=topics", "scale=smoke"]
    least = ["dataset.explain_size=1", "method.controls=[]", "method.extras=[]", "wandb.mode=disabled"]
    job = setup.job("method=input_x_gradient", "model=distilbert_sst2", "model.tuning=none", *choice, *least)
    with patch.object(job, "_write_page"):
        result = job.run()
    texts = result.examples["text"][: setup.pick(16, 2)].tolist()
    explainer = benchmark.load_explainer(result, setup.device)
    classifier = explainer.classifier
    with quiet():
        stock = AutoModelForSequenceClassification.from_pretrained(
            classifier.config.path, revision=classifier.config.commit, dtype=torch.float32
        )
    plain = [_input_x_gradient(stock, classifier.tokenizer(text, return_tensors="pt")) for text in texts]

    def difference(explanations, logits):
        found = [torch.tensor(one.details[name]) for name in ("scores", "probability") for one in explanations]
        return relative_difference(found, plain + [row.softmax(dim=1).max() for row in logits])

    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):  # which a GPU does not have
        yield Race(
            "distilbert_sst2, sst2",
            texts,
            lambda texts: [explainer(text)[0] for text in texts],
            lambda texts, _: [classifier.predict([text]) for text in texts],
            difference=difference,
        )


def _input_x_gradient(model, inputs):
    states = []
    with model.distilbert.embeddings.register_forward_hook(lambda _, __, output: states.append(output)):
        logit = model(**inputs).logits.max()
    return (torch.autograd.grad(logit, states)[0] * states[0]).sum(dim=2)[0]
