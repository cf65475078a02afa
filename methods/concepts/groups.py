"""Controls that put each text in one group: by k-means, or by its predicted class."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from sklearn.cluster import KMeans
from torch import Tensor

from benchmark.errors import UserError
from benchmark.kinds.concepts.explanation import Codes, Concepts
from benchmark.methods.concepts.base import ConceptMethod
from benchmark.models.activations import Activations, Hidden, Indices


class Groups(ConceptMethod):
    """Concepts that are groups of texts. A one-hot code decodes to its group's mean, and zeros to the overall one."""

    mean: Tensor
    offsets: Tensor
    """Each group's mean minus the overall `mean`."""

    def build(self, width: int, classes: int) -> None:
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("offsets", torch.zeros(self.group_count(classes), width))

    def group_count(self, classes: int) -> int:
        return self.concepts

    def decode(self, codes: Codes) -> Hidden:
        return codes @ self.offsets + self.mean

    @property
    def directions(self) -> Float[Tensor, "concept hidden"]:
        return self.offsets

    def decoder_scale(self, hidden: Hidden, codes: Codes) -> Float[Tensor, "batch 1"]:
        return hidden.new_ones(len(hidden), 1)

    def graded(self, hidden: Hidden, codes: Codes) -> Codes:
        return self.strengths(hidden, codes)

    def one_hot(self, groups: Indices) -> Codes:
        return F.one_hot(groups, len(self.offsets)).to(self.offsets.dtype)


class KMeansConcepts(Groups):
    """Control: the nearest of K centroids."""

    def learn(self, data: Activations) -> None:
        self.mean.copy_(data.hidden.mean(dim=0))
        clusters = KMeans(self.concepts, n_init=1, random_state=self.seed).fit((data.hidden - self.mean).cpu().numpy())
        self.offsets.copy_(torch.from_numpy(clusters.cluster_centers_))

    def encode(self, hidden: Hidden) -> Codes:
        return self.one_hot(self._distances(hidden).argmin(dim=1))

    def strengths(self, hidden: Hidden, codes: Codes) -> Codes:
        return -self._distances(hidden)

    def _distances(self, hidden: Hidden) -> Codes:
        return torch.cdist(hidden - self.mean, self.offsets)


class ClassLevel(Groups):
    """Control: the predicted class itself. It says nothing that the prediction did not."""

    counts_by_classes = True
    """The classes decide its number of concepts, so the evaluator does not hold it to `method.concepts`."""

    def group_count(self, classes: int) -> int:
        return classes

    def membership(self, predicted: Indices) -> Codes:
        """Return 1 for each group that a text with this predicted class is in."""
        return self.one_hot(predicted)

    def learn(self, data: Activations) -> None:
        members = self.membership(data.predicted)
        self.mean.copy_(data.hidden.mean(dim=0))
        self.offsets.copy_(members.T @ (data.hidden - self.mean) / members.sum(dim=0).clamp(min=1)[:, None])

    def encode(self, hidden: Hidden) -> Codes:
        raise UserError(f"{type(self).__name__} needs the predicted classes: call explain(hidden, predicted).")

    def explain(self, inputs: Hidden, targets: Indices) -> Concepts:
        codes = self.membership(targets)
        return Concepts(codes, codes, F.normalize(self.directions, dim=1), self.decode)


class ClassParts(ClassLevel):
    """K groups dealt out to the classes in turn: group j belongs to class j mod C."""

    def group_count(self, classes: int) -> int:
        return max(self.concepts, classes)

    def membership(self, predicted: Indices) -> Codes:
        class_of_group = torch.arange(len(self.offsets), device=predicted.device) % self.sizes["classes"]
        return (predicted[:, None] == class_of_group).to(self.offsets.dtype)

    def noise(self, *shape: int) -> Tensor:
        """Return standard normal numbers that depend only on the seed and the shape."""
        return torch.randn(shape, generator=torch.Generator().manual_seed(self.seed)).to(self.offsets)


class ClassSplit(ClassParts):
    """Control: each predicted class, cut at random."""

    def membership(self, predicted: Indices) -> Codes:
        allowed = super().membership(predicted) > 0
        return self.one_hot(self.noise(*allowed.shape).where(allowed, -torch.inf).argmax(dim=1))


class ClassRandom(ClassParts):
    """Control: each concept ranks one class's texts along a random direction. It has no decoder."""

    def explain(self, inputs: Hidden, targets: Indices) -> Concepts:
        codes = self.membership(targets)
        strengths = (inputs @ self.noise(*self.offsets.shape).T).where(codes > 0, -torch.inf)
        return Concepts(codes, strengths, F.normalize(self.directions, dim=1), decode=None)
