"""`ConceptMethod`, the base of methods that encode a text's vector into K activations and decode them back."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from benchmark.cost import measure
from benchmark.errors import UserError, describe, require
from benchmark.kinds.concepts.explanation import Codes, Concepts
from benchmark.methods.base import Method
from benchmark.methods.concepts.probe import rank_features
from benchmark.methods.concepts.settings import ConceptSettings
from benchmark.methods.concepts.sparse import SparseCodes
from benchmark.methods.storing import (
    CONFIG,
    HOW_TO_STORE,
    changed_attributes,
    is_storable,
    load_learned,
    load_weights,
    method_config,
    save_learned,
    save_weights,
    unfitted_copy,
)
from benchmark.models.activations import Activations, Hidden, Indices
from benchmark.runtime.batching import training_batches
from benchmark.runtime.contexts import seeded
from benchmark.runtime.trainer import train
from benchmark.storage.files import read_stored, write_json
from benchmark.tasks.base import Classified

ROWS_PER_CHUNK = 4096
ROWS_TO_CHECK = 64
NOT_LEARNED = ("sizes", "total_steps", "_dying", "_ghosts", "_spare")  # attributes that only serve a running fit


class ConceptMethod(Method):
    """Describes a vector by a few concepts. `build` makes the weights once the sizes are known.

    Args:
        concepts: K, the number of concepts. It is kept as `self.concepts`.
        seed: Seeds torch while `build` and `learn` run.
    """

    settings: ConceptSettings

    def __init__(self, concepts: int = ConceptSettings.concepts, seed: int = 0, **settings: Any) -> None:
        super().__init__(seed, concepts=concepts, **settings)
        self.concepts = concepts

    @abstractmethod
    def build(self, width: int, classes: int) -> None:
        """Make the weights. It is called before `learn`, and again before stored weights are loaded.

        Args:
            width: The length of a text's vector.
            classes: The number of classes.
        """

    @abstractmethod
    def learn(self, data: Activations) -> None:
        """Fit the weights to the training vectors and the classifier's predictions.

        Args:
            data: The vectors as `hidden`, and the predicted class ids as `predicted`.
        """

    def select(self, data: Activations) -> None:
        """Pick the concepts among more features, if there are more. It is timed apart from `learn`.

        Args:
            data: As for `learn`.
        """

    @abstractmethod
    def encode(self, hidden: Hidden) -> Codes:
        """Return each vector's concept activations.

        Args:
            hidden: A vector for each text.
        """

    @abstractmethod
    def decode(self, codes: Codes) -> Hidden:
        """Return the vectors that these activations stand for.

        Args:
            codes: A row of activations for each text, as `encode` returns them.
        """

    @property
    @abstractmethod
    def directions(self) -> Float[Tensor, "concept hidden"]:
        """Where each concept points, at any length."""

    def strengths(self, hidden: Hidden, codes: Codes) -> Codes:
        """Return the values by which each concept ranks the texts. By default they are the codes.

        Args:
            hidden: A vector for each text.
            codes: What `encode` returns for them.
        """
        return codes

    def graded(self, hidden: Hidden, codes: Codes) -> Codes:
        """Return activations that respond to a small change in a text: the codes, unless those are only 0 and 1.

        Args:
            hidden: A vector for each text.
            codes: What `encode` returns for them.
        """
        return codes

    def decoder_scale(self, hidden: Hidden, codes: Codes) -> Float[Tensor, "batch 1"]:
        """Return the factor that turns a change in each decoded vector into a change in the real one.

        A decoder's scale is arbitrary, so by default this is the ratio of the two norms.

        Args:
            hidden: A vector for each text.
            codes: What `encode` returns for them.
        """
        return hidden.norm(dim=1, keepdim=True) / self.decode(codes).norm(dim=1, keepdim=True).clamp(min=1e-9)

    def _require_rows(self, rows: int) -> None:
        require(
            rows > self.concepts,
            f"{rows} training rows are too few for {self.concepts} concepts. "
            "Raise dataset.train_size or give more rows in dataset.path, or lower method.concepts.",
        )

    def check_task(self, task: Any) -> None:
        corpus = getattr(task, "corpus", None)
        if not corpus:
            return
        rows = corpus.most_rows("train")
        if rows is not None:
            self._require_rows(rows)
        require(corpus.most_rows("test") != 1, "Scoring concepts takes at least 2 test rows.")

    def fit(self, subject: Classified) -> None:
        data = subject.train
        self._require_rows(len(data))
        self.sizes: dict[str, Any] = {"width": data.hidden.shape[1], "classes": data.classes}
        with seeded(self.seed):
            self.build(**self.sizes)
            self.to(data.hidden.device, non_blocking=True)
            with measure() as learning:
                self.learn(data)
            with measure() as selection:
                self.select(data)
        samples = self.effort.setdefault("samples", len(data))
        self.effort |= {
            "training_seconds": learning.seconds,
            "selection_seconds": selection.seconds,
            "seconds_per_million_samples": learning.seconds / samples * 1e6,
        }
        self.requires_grad_(False).eval()

    def inputs(self, subject: Classified) -> tuple[Hidden, Indices]:
        return subject.test.hidden, subject.test.predicted

    @torch.no_grad()
    def explain(self, inputs: Hidden, targets: Indices) -> Concepts:
        codes = torch.cat([self.encode(chunk) for chunk in inputs.split(ROWS_PER_CHUNK)])
        return Concepts(codes, self.strengths(inputs, codes), F.normalize(self.directions, dim=1), self.decode)

    def train_on(self, data: Activations, steps: int, batch_size: int) -> None:
        """Train with Lightning. `training_step` gets row numbers, which index `self.data` on the device.

        Args:
            data: As for `learn`.
            steps: The number of optimiser steps.
            batch_size: The rows in each step.
        """
        self.data = data
        self.total_steps = steps
        device = data.hidden.device
        batches = map(torch.from_numpy, training_batches(len(data), batch_size, steps, self.seed))
        try:
            self.history = train(self, batches, steps, device, f"Fitting {type(self).__name__}", stays=True)
        finally:
            del self.data
        self.effort = {"steps": steps, "samples": steps * min(batch_size, len(data))}
        if not torch.stack([parameter.detach().sum() for parameter in self.parameters()]).isfinite().all():
            raise self._diverged()

    @torch.no_grad()
    def select_features(
        self,
        data: Activations,
        codes: tuple[Tensor, Tensor],
        features: int,
        steps: int = 200,
        inverse_strengths: Sequence[float] = (0.1,),
    ) -> Indices:
        """Return the K features of a wide autoencoder that an L1 probe for the predictions weighs most.

        Args:
            data: As for `learn`.
            codes: The largest activations of each vector in `data` and their features' numbers, as `topk` returns them.
            features: The number of the autoencoder's features.
            steps: The probe's proximal-gradient steps.
            inverse_strengths: The inverse of its L1 penalty. Among several, 3-fold accuracy chooses.
        """
        require(features >= self.concepts, f"method.concepts exceeds the autoencoder's {features} features.")
        ranked = rank_features(SparseCodes(*codes), data.predicted, features, steps, inverse_strengths, self.seed)
        return ranked[: self.concepts].to(data.hidden.device)

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if batch_idx % 100 == 20 and not outputs["loss"].isfinite():  # seldom, since reading it waits for the GPU
            raise self._diverged()

    @property
    def in_second_half(self) -> bool:
        """Whether half of the training steps are done."""
        return 2 * self.global_step >= self.total_steps

    def save(self, folder: Path) -> None:
        """Write the settings and sizes, the weights, and those plain attributes from `fit` that can be stored."""
        write_json(folder / CONFIG, method_config(self) | self.sizes)
        save_weights(self, folder)
        save_learned(self, self._plain_attributes(storable=True), folder, with_layers=False)

    def restore(self, folder: Path, device: torch.device) -> None:
        """Build the weights at the stored sizes, and fill them."""
        config = read_stored(folder / CONFIG)
        self.sizes = {key: config[key] for key in ("width", "classes")}
        with seeded(0):
            self.build(**self.sizes)
        load_weights(self, folder, device)
        load_learned(self, folder, device)

    def check_stored_copy(self, folder: Path, subject: Classified) -> None:
        """Refuse a fit whose stored copy, which is what gets scored, encodes or decodes differently."""
        hidden, predicted = subject.train.hidden[:ROWS_TO_CHECK], subject.train.predicted[:ROWS_TO_CHECK]
        fitted = self._round_trip(hidden, predicted)
        try:
            stored = self.load(folder, hidden.device)._round_trip(hidden, predicted)
            if all(torch.allclose(*pair, 1e-4, 1e-6, equal_nan=True) for pair in zip(fitted, stored, strict=True)):
                return
            fault = "gives other numbers"
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:
            fault = f"fails with {describe(error)}"
        # Name the likely causes: unstorable attributes, buffers that are not persistent, and arrays set on layers.
        lost = [*self._plain_attributes(storable=False), *self._non_persistent_buffers_set]
        for path, layer in list(self.named_modules())[1:]:
            lost += [f"{path}.{name}" for name, value in vars(layer).items() if hasattr(value, "shape")]
        named = f" It lacks {', '.join(f'self.{name}' for name in lost)}." if lost else ""
        raise UserError(
            f"A stored copy of {type(self).__name__} {fault}.{named} Make layers, parameters and buffers in build. "
            f"{HOW_TO_STORE}"
        )

    @torch.no_grad()
    def _round_trip(self, hidden: Hidden, predicted: Indices) -> list[Tensor]:
        with seeded(0):
            found = self.explain(hidden, predicted)
            decoded = [found.decode(found.codes)] if found.decode else []
        return [found.codes, found.strengths, found.directions, *decoded]

    def _plain_attributes(self, *, storable: bool) -> list[str]:
        """Return the plain attributes that `fit` has set: those that can be stored, or those that cannot."""
        names = (name for name in changed_attributes(self, unfitted_copy(self)) if name not in NOT_LEARNED)
        return [name for name in names if is_storable(getattr(self, name)) == storable]

    def _diverged(self) -> UserError:
        return UserError(f"{type(self).__name__} diverged: its loss or weights are not finite. Lower method.lr.")
