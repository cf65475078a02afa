"""KernelSHAP against Captum's two estimators of Shapley values, each with the samples that it needs for one error."""

from functools import partial

import numpy as np
import torch
from scipy.special import comb

from benchmark.methods.attribution.kernel_shap import KernelShap
from benchmark.models.tokens import padding_id
from benchmark.progress import collecting_warnings
from benchmark.runtime.contexts import seeded
from tests.speed.against_captum import removing
from tests.speed.classifiers import contestants
from tests.speed.race import Race, import_peer

ERROR, GROWTH = 0.15, 1.2


class Game:
    """One text, with the logit of every subset of its tokens. Estimators are calibrated on these, with no model."""

    def __init__(self, both, text):
        inputs = both.inputs([text])
        self.text, self.ids, self.content = text, inputs.texts.ids[0], inputs.texts.content[0]
        self.bits = 2 ** np.arange(tokens := int(self.content.sum()))
        subsets = np.arange(2**tokens)
        kept = subsets[:, None] & self.bits > 0
        removed = np.zeros((len(kept), len(self.ids)), dtype=bool)
        removed[:, self.content.numpy()] = ~kept
        (logits,) = inputs.perturbed([removed], padding_id(both.ours.tokenizer))
        self.target = int(logits[-1].argmax())
        self.logits = logits[:, self.target]
        rises = self.logits.numpy()[subsets[:, None] | self.bits] - self.logits.numpy()[:, None]
        sizes = kept.sum(axis=1).clip(max=tokens - 1)
        self.exact = (rises / (tokens * comb(tokens - 1, sizes))[:, None]).sum(axis=0)

    def worth(self, kept):
        return self.logits[np.asarray(kept, dtype=bool) @ self.bits]

    def error(self, scores):
        return np.linalg.norm(np.asarray(torch.as_tensor(scores).cpu()) - self.exact) / np.linalg.norm(self.exact)


def shapley_at_equal_error(setup):
    """The slower of the two cases is that of the quicker peer."""
    captum, both = import_peer("captum.attr"), contestants(setup, "distilbert_sst2", "sst2", 872)
    texts = both.texts[:1] if setup.smoke else _of_lengths(both, (10, 11, 12))
    games, draws = [Game(both, text[: setup.pick(None, 12)]) for text in texts], setup.pick(10, 1)

    def needed(estimate, samples):
        def error(game, draw):
            with seeded(draw), collecting_warnings([], muted=True):
                return game.error(estimate(game, samples, draw))

        while np.mean([error(game, draw) for game in games for draw in range(draws)]) > ERROR and samples < 4096:
            samples = max(samples + 1, round(samples * GROWTH))
        return samples

    def our_estimate(game, samples, draw):
        removed = (method := KernelShap(samples=samples)).design(len(game.bits), np.random.default_rng(draw))
        return method.estimate(removed, game.worth(~removed)[:, None].double(), 0)

    def their_estimate(explainer, game, samples, _):
        whole = torch.ones(1, len(game.bits))
        return explainer(game.worth).attribute(whole, 0, n_samples=samples, perturbations_per_eval=64)[0]

    method = KernelShap(samples=needed(our_estimate, 72))

    def ours(games):
        found = method.explain(
            both.inputs([game.text for game in games]), torch.tensor([game.target for game in games])
        )
        return [scores[game.content] for scores, game in zip(found.scores, games, strict=True)]

    def peer(explainer, samples, games, batch_size):
        options = {"n_samples": samples, "perturbations_per_eval": batch_size}
        places = [(game.ids.to(setup.device), game.content.to(setup.device), game.target) for game in games]
        with seeded(0):
            return [removing(explainer, both, *text)(target=target, **options)[0] for *text, target in places]

    def larger_error(*sides):
        return max(np.mean([game.error(own) for game, own in zip(games, side, strict=True)]) for side in sides)

    for explainer, fewest in ((captum.ShapleyValueSampling, 2), (captum.KernelShap, 24)):
        samples = needed(partial(their_estimate, explainer), fewest)
        case = f"{method.settings.samples} samples, against {explainer.__name__} with {samples}"
        timed, sizes = partial(peer, explainer, samples), setup.batch_sizes(16, 64)
        yield Race(case, games, ours, timed, sizes, trial=1, tolerance=2 * ERROR, difference=larger_error)


def _of_lengths(both, lengths):
    found = [int(content.sum()) for content in both.ours.tokenize(both.texts).content]
    return [both.texts[found.index(length)] for length in lengths]
