"""B-cos as a method of the benchmark: convert, fine-tune, and explain with the model's own linear map."""

from pathlib import Path

import torch
import torch.nn.functional as F
from transformers import AutoConfig

from benchmark.errors import InapplicableError, require
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.methods.attribution.bcos.classifier import BcosClassifier
from benchmark.methods.attribution.bcos.conversion import plan
from benchmark.methods.attribution.gradients import gradient_scores
from benchmark.methods.attribution.settings import BcosSettings
from benchmark.methods.attribution.training import FineTuning
from benchmark.models.activations import Indices
from benchmark.models.classifier import Classifier
from benchmark.models.removal import Inputs
from benchmark.models.tokens import Batch
from benchmark.runtime.trainer import History
from benchmark.tasks.classification.subject import ClassifierSubject
from benchmark.tasks.classification.task import ClassificationTask
from benchmark.tasks.classification.tuning import Losses, Objective, cross_entropy


def one_vs_all(classifier: Classifier, batch: Batch, labels: Indices) -> Losses:
    """Return each text's binary cross-entropy against its one-hot label, averaged over the classes."""
    logits = classifier(batch)
    truth = F.one_hot(labels, logits.shape[1]).to(logits)
    return {"loss": F.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(dim=1)}


LOSSES: dict[str, Objective] = {"bce": one_vs_all, "cross_entropy": cross_entropy}


class Bcos(FineTuning):
    """Wang et al. (2025): a model that is rebuilt and tuned again, so that a logit is an exact sum over the tokens.

    Every bias is dropped, and every linear layer but the queries, keys and values becomes

        y = |cos(x, w)|^(B−1) · ⟨w, x⟩ / ‖w‖

    The head is two such layers. Explanation mode holds the cosine factors, the attention weights, the norms'
    denominators and the gates constant, so input × gradient splits a logit exactly among all positions. Conversion
    alone destroys a model, so all weights are then tuned, in float32 and with no clipping. A decoder gets a new head on
    its last token, so a cell with your prompt is skipped. Its accuracy is compared with that of the conventional model:
    the stock one, tuned by the same recipe and seed.
    """

    settings: BcosSettings
    is_by_text = True

    def check_task(self, task: ClassificationTask) -> None:
        if task.prompt:
            raise InapplicableError(
                "B-cos trains a model with a new head, which reads the text alone and would ignore model.prompt. "
                "Remove the prompt, or use a post-hoc method such as cp_lrp."
            )
        super().check_task(task)
        # Planning the conversion raises for a model or a B that it cannot take.
        plan(AutoConfig.for_model(**task.checkpoint.config), self.settings.b, self.settings.block_b)

    def learn(self, subject: ClassifierSubject) -> History:
        settings = self.settings
        config = self.tuned_config(subject)
        if settings.start == "random":
            architecture = AutoConfig.for_model(**subject.task.checkpoint.config)
            device = subject.task.runtime.device
            self.classifier = BcosClassifier.random(
                architecture, subject.tokenizer, config, device, b=settings.b, block_b=settings.block_b
            )
        else:
            stock = self.pretrained(subject) if settings.start == "pretrained" else self.fine_tuned(subject)
            self.classifier = BcosClassifier(stock.backbone, stock.tokenizer, config, settings.b, settings.block_b)
        return self.fine_tune(self.classifier, subject, LOSSES[settings.loss], "Tuning the B-cos model")

    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        model = inputs.engine.classifier
        require(isinstance(model, BcosClassifier), "B-cos explains only the model that it has trained.")
        with model.explanation_mode(self.settings.explanation_mode):
            scores = gradient_scores(inputs, targets, relative=self.settings.relative)
        if not self.settings.explanation_mode:
            return TokenScores(scores)
        return TokenScores(scores, "relative_logit" if self.settings.relative else "logit")

    def restore(self, folder: Path, device: torch.device) -> None:
        self.classifier = BcosClassifier.load(folder, device)
