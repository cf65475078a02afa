"""Input × gradient under rules that pass a logit down to the tokens: two forms of LRP, and GIM."""

from functools import partial
from typing import ClassVar

from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.methods.attribution.base import TokenMethod
from benchmark.methods.attribution.gradients import gradient_scores
from benchmark.methods.attribution.settings import GimSettings
from benchmark.models import relevance
from benchmark.models.activations import Indices
from benchmark.models.removal import Inputs
from benchmark.models.tokens import path_start_id
from benchmark.progress import warn
from benchmark.tasks.classification.task import ClassificationTask

PATENT = (
    "The authors of AttnLRP state that layer-wise relevance propagation (LRP) is patented, and free only for personal "
    "and scientific use. For any other use, get a licence or choose a method without LRP, such as occlusion."
)


class RelevanceMethod(TokenMethod):
    """Input × gradient, with the derivatives that `rules` prescribe. Biases absorb relevance, so no sum is promised."""

    is_by_text = True
    explains_logits = True
    rules: ClassVar[relevance.Rules]

    def check_task(self, task: ClassificationTask) -> None:
        warn(PATENT)

    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        classifier = inputs.engine.classifier
        classifier.require(["relevance"])
        rules = partial(relevance.propagating, classifier, self.rules)
        return TokenScores(gradient_scores(inputs, targets, rules=rules))


class CpLrp(RelevanceMethod):
    """Ali et al. (2022): attention weights, gates and the norms' denominators are constants.

    An activation y = φ(x) has the slope y / x. The forward pass stays as it is.
    """

    uses_seed = False
    rules = relevance.CP_LRP


class AttnLrp(RelevanceMethod):
    """Achtibat et al. (2024): relevance also flows through attention weights and gates, half to each factor.

    The norms' denominators are constants, an activation has the slope y / x, and the softmax keeps its Jacobian.
    """

    uses_seed = False
    rules = relevance.ATTN_LRP


class Gim(RelevanceMethod):
    """Edin et al. (2025): AttnLRP's halving, a softer softmax Jacobian, and the input minus a baseline.

    The Jacobian is that at temperature 2, and activations keep their true slope. It needs eager attention, which is
    slower. Its authors' baseline is the space token. So is ours in a decoder, and in an encoder it is padding.
    """

    settings: GimSettings
    uses_seed = False
    rules = relevance.GIM

    def check_task(self, task: ClassificationTask) -> None:
        path_start_id(task.tokenizer, self.settings.baseline, causal=task.shape.causal)
        super().check_task(task)

    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        classifier = inputs.engine.classifier
        classifier.require(["relevance"])
        rules = partial(relevance.propagating, classifier, self.rules)
        baseline = inputs.engine.path_start(self.settings.baseline)
        with classifier.backbone.eager_attention():
            scores = gradient_scores(inputs, targets, times=baseline, rules=rules)
        return TokenScores(scores, baseline=baseline, along_path=True)
