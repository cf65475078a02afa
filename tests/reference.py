"""The reference in plain transformers, to which our passes are held: a text at a time, and no code of ours."""

import torch

from benchmark.methods.attribution.perturbing import Occlusion
from benchmark.models.removal import Engine
from benchmark.models.texts import PAIR
from tests import tiny

CLOSE = {"atol": 1e-4, "rtol": 1e-4}


def as_it_is(folder, *parts, **changes):
    """Save a trained classifier with its tokenizer, and open it as the benchmark does."""
    names = list(parts[0].config.id2label.values())
    return tiny.classifier(tiny.save(folder, *parts), tuning="none", class_names=names, with_head=True, **changes)


@torch.no_grad()
def stock_logits(model, tokenizer, texts, **options):
    inputs = (tokenizer(*text.split(PAIR), return_tensors="pt", **options) for text in texts)
    return torch.cat([model(**encoding)[0] for encoding in inputs])


@torch.no_grad()
def stock_occlusion(model, tokenizer, text, baseline, **options):
    """Return the fall of the first logit as each of the text's own tokens becomes `baseline`."""
    inputs = tokenizer(*text.split(PAIR), return_tensors="pt", return_special_tokens_mask=True, **options)
    is_special, ids = inputs.pop("special_tokens_mask")[0], inputs.pop("input_ids")
    edited = (ids.index_fill(1, torch.tensor(at), baseline) for at in (is_special == 0).nonzero()[:, 0].tolist())
    return model(input_ids=ids, **inputs)[0][0, 0] - torch.stack(
        [model(input_ids=row, **inputs)[0][0, 0] for row in edited]
    )


def assert_runs_as_itself(ours, model, tokenizer, texts, **options):
    """Its probabilities in one padded batch, and occlusion on the first text, with padding as the stand-in."""
    expected = stock_logits(model, tokenizer, texts, **options)
    torch.testing.assert_close(ours.predict(texts).softmax(dim=1), expected.softmax(dim=1), atol=1e-4, rtol=0)
    inputs = Engine(ours).inputs(texts[:1])
    found = Occlusion().explain(inputs, torch.tensor([0]))
    expected = stock_occlusion(model, tokenizer, texts[0], found.baseline, **options)
    torch.testing.assert_close(found.scores[0][inputs.texts.content[0]], expected, **CLOSE)
