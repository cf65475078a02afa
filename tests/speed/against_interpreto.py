"""Three explainers and their deletion curves, against Interpreto.

Its integrated gradients and LIME are other estimators than ours, at the same cost, so their scores cannot agree. We
compare occlusion's scores and curves, and for the other two the curves that each side draws from Interpreto's scores.
"""

import numpy as np
import torch

from benchmark.kinds.token_scores.deletion import PERCENTS, deletion_curves
from benchmark.methods.attribution.gradients import IntegratedGradients
from benchmark.methods.attribution.perturbing import Lime, Occlusion
from tests.speed.classifiers import contestants
from tests.speed.race import DisagreementError, Race, import_peer, relative_difference

STEPS, SAMPLES = 50, 100


def explain_and_score(setup):
    interpreto, metrics = import_peer("interpreto"), import_peer("interpreto.attributions.metrics")
    both = contestants(setup, "distilbert_sst2", "sst2", 2)
    tokenizer, targets = both.ours.tokenizer, both.inputs(both.texts).logits().argmax(dim=1)

    def curves(inputs, scores):
        return deletion_curves(inputs, targets, [own.numpy() for own in scores], tokenizer.mask_token_id)

    def ours(texts):
        inputs = both.inputs(texts)
        methods = (
            Occlusion(baseline="mask"),
            IntegratedGradients(steps=STEPS, tolerance=None),
            Lime(samples=SAMPLES, baseline="mask"),
        )
        all_scores = [method.explain(inputs, targets[: len(texts)]).scores for method in methods]
        return [(scores, curves(inputs, scores)) for scores in all_scores]

    def peer(texts, batch_size):
        given = {"model": both.stock, "tokenizer": tokenizer, "batch_size": batch_size, "device": setup.device}
        by_token = given | {"granularity": interpreto.Granularity.TOKEN}
        explainers = [
            interpreto.Occlusion(**by_token),
            interpreto.IntegratedGradients(**by_token, n_perturbations=STEPS),
            interpreto.Lime(**by_token, n_perturbations=SAMPLES),
        ]
        scorers = [kind(**given, n_perturbations=len(PERCENTS) + 1) for kind in (metrics.Deletion, metrics.Insertion)]
        explanations = [explainer(texts, targets[: len(texts)]) for explainer in explainers]
        return [(own, [scorer.evaluate(own)[1] for scorer in scorers]) for own in explanations]

    def difference(own, other):
        inputs, pairs = both.inputs(both.texts), []
        (occlusion, occlusion_curves), (integrated, _), (lime, _) = own
        for number, (explanations, their_curves) in enumerate(other):
            scores = [
                torch.zeros(len(content)).masked_scatter(content, explanation.attributions[0])
                for content, explanation in zip(inputs.texts.content, explanations, strict=True)
            ]
            pairs += _curve_pairs(inputs, curves(inputs, scores) if number else occlusion_curves, *their_curves)
            if not number:
                pairs.append((occlusion, scores))
        # Sums and signs are all that the other two can be held to.
        ends = [np.stack([content & False, content]) for content in map(np.asarray, inputs.texts.content)]
        changes = [logits[0] - logits[1] for logits in inputs.perturbed(ends, tokenizer.pad_token_id)]
        promised = torch.stack(changes).gather(1, targets[:, None])[:, 0]
        if not relative_difference(torch.stack([scores.sum() for scores in integrated]), promised) < 0.1:
            raise DisagreementError("Our integrated gradients do not add up to the change of the logit.")
        if not torch.cat(lime) @ torch.cat(occlusion) > 0:
            raise DisagreementError("Our LIME scores do not point the way of occlusion's.")
        return relative_difference(*zip(*pairs, strict=True))

    sizes = setup.batch_sizes(16, 64)
    yield Race("distilbert_sst2, sst2", both.texts, ours, peer, sizes, trial=1, difference=difference)


def _curve_pairs(inputs, ours, deletions, insertions):
    """Yield each text's falls in probability, ours and theirs, wherever both removed as many tokens."""
    for row, falls in enumerate(zip(*ours, strict=True)):
        steps, intact = _matching_steps(int(inputs.texts.content[row].sum())), deletions[row][0][0]
        theirs = torch.stack([intact - curve[row][0][steps] for curve in (deletions, insertions)])
        yield torch.tensor(np.array(falls))[:, steps >= 0], theirs[:, steps >= 0]


def _matching_steps(tokens):
    """For each of our shares, Interpreto's step that removes as many tokens, or -1 if it has none."""
    theirs = torch.linspace(0, tokens, min(tokens, len(PERCENTS) + 1) + 1).int().tolist()
    ours = np.maximum(1, PERCENTS * tokens // 100).tolist()
    return torch.tensor([theirs.index(count) if count in theirs else -1 for count in ours])
