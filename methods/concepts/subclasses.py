"""Subclasses (ours): subtract each vector's class mean, whiten what is left, and cluster that within each class."""

import warnings

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from benchmark.errors import InapplicableError
from benchmark.kinds.concepts.explanation import Codes
from benchmark.methods.concepts.groups import Groups
from benchmark.methods.concepts.linear import principal_components
from benchmark.methods.concepts.settings import SubclassesSettings
from benchmark.models.activations import Activations, Hidden, Indices

GATE_INVERSE_STRENGTH = 1000
GATE_ITERATIONS = 300
OTHER_CLASS = -3  # added to a cosine, it ranks a text after all those of the concept's class


class Subclasses(Groups):
    """Ours: each concept is a cluster of x within one predicted class.

        x = unit((h − μ_c) P)

    μ_c is the mean of a class, and P holds the whitened top directions of h − μ_ŷ. A linear gate, fitted to the
    predictions ŷ, picks the class c. The text's concept is that class's cluster nearest to x. We cluster x because
    tuning stretches the class directions until k-means on h finds little but degrees of confidence.

    Each class gets concepts in proportion to its size, and at least one. A concept decodes to its cluster's mean h. We
    designed it on `clinc`'s slice A and on `topics`, where none of 13 further variants gained more than 0.014 in
    Recovery.
    """

    settings: SubclassesSettings
    class_means: Tensor
    whitening: Tensor
    centres: Tensor
    owners: Tensor
    """The class that each concept belongs to."""
    gate: Tensor
    gate_bias: Tensor

    def build(self, width: int, classes: int) -> None:
        super().build(width, classes)
        kept = min(self.settings.directions_per_concept * self.concepts, width)
        self.register_buffer("class_means", torch.zeros(classes, width))
        self.register_buffer("whitening", torch.zeros(width, kept))
        self.register_buffer("centres", torch.zeros(self.concepts, kept))
        self.register_buffer("owners", torch.full((self.concepts,), -1))
        self.register_buffer("gate", torch.zeros(classes, width))
        self.register_buffer("gate_bias", torch.full((classes,), -torch.inf))  # for a class that is never predicted

    def learn(self, data: Activations) -> None:
        hidden, predicted = data.hidden, data.predicted
        counts = allot(predicted.bincount(minlength=data.classes).cpu(), self.concepts)
        self.mean.copy_(hidden.mean(dim=0))
        self.class_means.copy_(group_means(hidden, predicted, data.classes))
        variances, components = principal_components(hidden - self.class_means[predicted], self.whitening.shape[1])
        varies = variances > 1e-9 * variances[0]  # a final norm leaves directions with nothing but rounding
        self.whitening.copy_(components.T * variances.rsqrt().where(varies, 0))
        self.owners.copy_(torch.repeat_interleave(counts))

        residuals = self._residuals(hidden, predicted)
        clusters = torch.empty_like(predicted)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for label in counts.nonzero()[:, 0].tolist():
                kmeans = KMeans(int(counts[label]), n_init=self.settings.starts, random_state=self.seed)
                found = kmeans.fit_predict(residuals[predicted == label].cpu().numpy())
                clusters[predicted == label] = torch.from_numpy(found).to(clusters) + int(counts[:label].sum())
            self._fit_gate(hidden - self.mean, predicted)
        self.centres.copy_(F.normalize(group_means(residuals, clusters, self.concepts), dim=1))
        self.offsets.copy_(group_means(hidden - self.mean, clusters, self.concepts))

    def encode(self, hidden: Hidden) -> Codes:
        return self.one_hot(self._closeness(hidden).argmax(dim=1))

    def strengths(self, hidden: Hidden, codes: Codes) -> Codes:
        return self._closeness(hidden)

    def _closeness(self, hidden: Hidden) -> Codes:
        """Return each text's cosine with each cluster's centre, lowered for the clusters of other classes."""
        classes = F.linear(hidden - self.mean, self.gate, self.gate_bias).argmax(dim=1)
        cosines = self._residuals(hidden, classes) @ self.centres.T
        return cosines.where(classes[:, None] == self.owners, cosines + OTHER_CLASS)

    def _residuals(self, hidden: Hidden, classes: Indices) -> Float[Tensor, "batch direction"]:
        return F.normalize((hidden - self.class_means[classes]) @ self.whitening, dim=1)

    def _fit_gate(self, centred: Hidden, predicted: Indices) -> None:
        present = predicted.unique()
        scale = centred.norm(dim=1).mean()
        self.gate_bias[present] = 0
        if len(present) > 1:
            gate = LogisticRegression(C=GATE_INVERSE_STRENGTH, max_iter=GATE_ITERATIONS)
            gate.fit((centred / scale).cpu().numpy(), predicted.cpu().numpy())
            rows = present[-len(gate.coef_) :]  # of two classes, only the second gets weights
            self.gate[rows] = torch.from_numpy(gate.coef_).to(self.gate) / scale
            self.gate_bias[rows] = torch.from_numpy(gate.intercept_).to(self.gate)


def allot(sizes: Int[Tensor, "class"], concepts: int) -> Int[Tensor, "class"]:
    """Return how many of the `concepts` each class gets, given the classes' `sizes`.

    Each class with a text gets one. Each further one goes to the class with the largest n / (k + ½), where it has n
    texts and k concepts so far.
    """
    counts = (sizes > 0).long()
    present = int(counts.sum())
    if present > concepts:
        raise InapplicableError(
            f"subclasses needs a concept for each of the {present} predicted classes. Raise method.concepts."
        )
    for _ in range(concepts - present):
        counts[(sizes / (counts + 0.5)).where(counts < sizes, -1).argmax()] += 1
    return counts


def group_means(values: Float[Tensor, "example column"], groups: Indices, count: int) -> Float[Tensor, "group column"]:
    """Return the mean row of each of `count` groups. An empty group's mean is 0."""
    return F.normalize(F.one_hot(groups, count).to(values), p=1, dim=0).T @ values
