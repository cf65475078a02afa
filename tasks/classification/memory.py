"""Bytes that each stage needs for its tensors, from the backbone's sizes alone. Python and CUDA add about 1 GB."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from benchmark.models.shapes import Shape
from benchmark.runtime.device import FLOAT32
from benchmark.tasks.base import Stage
from benchmark.tasks.classification.settings import BYTES, ClassifierSettings, Training


@dataclass(frozen=True)
class Footprint:
    shape: Shape
    settings: ClassifierSettings
    layer: int
    length: int
    """Tokens of the longest input."""

    @property
    def tuned_parameters(self) -> int:
        if self.settings.tuning == "top_layers":
            return self._blocks_with_gradients * self.shape.block_parameters
        return self.shape.parameters if self.settings.tuning == "full" else 0

    def tuning_stage(self, cached: bool) -> Stage:
        tuning = self.settings.tuning
        memory = max(self.loading(), 0 if tuning == "none" else self.tuning())
        advice = "model.tuning=top_layers, " * (tuning == "full") + f"{self._lighter}a lower model.max_length"
        return Stage("tuning", cached, memory, FLOAT32 * self.tuned_parameters, advice)

    def reading_stages(self, cached: bool, rows: int, batch_tokens: int) -> list[Stage]:
        memory, disk = max(self.loading(), self.reading(batch_tokens)), self.activations_on_disk(rows) + self.tail()
        return [
            Stage("activations", cached, memory, disk, f"{self._lighter}a lower model.max_length"),
            Stage("scoring", False, self.scoring(rows), 0, "a later model.layer, a lower dataset.train_size"),
        ]

    def explaining_stages(
        self, training: dict[str, Any] | None, batch_tokens: int, asked: Collection[str] = ("gradients",)
    ) -> list[Stage]:
        """`training` is that of a method that tunes a classifier of its own, and `asked` is what the method needs."""
        needs, stages = self, []
        if training:
            full = replace(self.settings, tuning="full", precision="float32", training=Training(**training))
            needs, advice = replace(self, settings=full), "a lower method.training.batch_size or model.max_length"
            stages.append(Stage("fine-tuning", False, needs.tuning(), 2 * FLOAT32 * needs.tuned_parameters, advice))
        memory = max(needs.loading(), needs.explaining(batch_tokens, asked))
        return [*stages, Stage("explaining", False, memory, 0, f"{self._lighter}a lower model.max_length")]

    def loading(self) -> int:
        return max(self.weights, (self.shape.parameters + self.shape.output_parameters) * self._bytes)

    def tuning(self) -> int:
        training, blocks = self.settings.training, self._blocks_with_gradients
        tokens = training.batch_size * self.length
        optimizer = 3 * FLOAT32 * self.tuned_parameters  # gradients and Adam's two moments
        if training.gradient_checkpointing is not False:  # each block's input, and one block run again
            per_token = blocks * self.shape.width * self._bytes + self._kept_for_backward
        else:
            per_token = blocks * self._kept_for_backward
        return self.weights + self._casts + optimizer + tokens * (per_token + self._in_flight)

    def reading(self, batch_tokens: int) -> int:
        tokens = max(batch_tokens, self.length)
        cache = 2 * self.shape.blocks * self.shape.key_value_width * self._bytes if self._stores_keys else 0
        return self.weights + self._casts + tokens * (self._in_flight + cache)

    def explaining(self, batch_tokens: int, asked: Collection[str] = ("gradients",)) -> int:
        """The whole model, with a backward pass down to its input or every block's attention weights, if asked."""
        blocks, row, per_token = self.shape.blocks, self.shape.heads * self.length, self._in_flight
        if {"gradients", "relevance"} & {*asked}:
            per_token += blocks * self._kept_by_frozen_block
        if "attention" in asked:  # those kept, a block's scores and softmax, and each block's mean over the heads
            per_token += blocks * row * self._bytes + (2 * row + 2 * blocks * self.length) * FLOAT32
        return self.weights + self._casts + max(batch_tokens, self.length) * per_token

    def scoring(self, rows: int) -> int:
        """The tail and the activations, with room for a fit's own copy of them."""
        return self.tail() + 2 * FLOAT32 * rows * self.shape.width

    def tail(self) -> int:
        return FLOAT32 * (self.shape.blocks - self.layer) * self.shape.block_parameters

    def activations_on_disk(self, rows: int) -> int:
        """An upper bound with contexts, as if every text were the longest."""
        return rows * (FLOAT32 * self.shape.width + self.length * self._context_width * self._bytes)

    @property
    def _lighter(self) -> str:
        return "model.precision=bfloat16, " if self.settings.precision == "float32" else ""

    @property
    def _bytes(self) -> int:
        return BYTES[self.settings.precision]

    @property
    def weights(self) -> int:
        return (self.shape.parameters - self.tuned_parameters) * self._bytes + self.tuned_parameters * FLOAT32

    @property
    def _casts(self) -> int:
        """Half-precision copies of the tuned weights, which autocast keeps for one pass."""
        return self.tuned_parameters * self._bytes if self._bytes < FLOAT32 else 0

    @property
    def _blocks_with_gradients(self) -> int:
        if self.settings.tuning == "top_layers":
            return min(self.settings.training.top_layers, self.shape.blocks)
        return self.shape.blocks

    @property
    def _attention_rows(self) -> int:
        """Per token, for the one family with no fused attention kernel."""
        return 4 * self.shape.heads * self.length if self.shape.family == "deberta-v2" else 0

    @property
    def _in_flight(self) -> int:
        """Per token, at the widest point of one block."""
        return (3 * self.shape.inner + 6 * self.shape.width + self._attention_rows) * self._bytes

    @property
    def _kept_for_backward(self) -> int:
        """Per token and block."""
        inner = (4 if self.shape.gated else 2) * self.shape.inner
        return (inner + 10 * self.shape.width + self._attention_rows) * self._bytes

    @property
    def _kept_by_frozen_block(self) -> int:
        """Per token. With no gradient for its weights, a linear layer keeps no input."""
        inner = (3 if self.shape.gated else 2) * self.shape.inner
        return (inner + 5 * self.shape.width + self._attention_rows) * self._bytes

    @property
    def _stores_keys(self) -> bool:
        """Only an adapter's context is keys and values. Any other is the states at the layer."""
        return self.shape.causal and self.shape.is_known and self._context_width > 0

    @property
    def _context_width(self) -> int:
        above = self.shape.blocks - self.layer
        if self.settings.tail == "isolated" or not above:
            return 0
        return 2 * above * self.shape.key_value_width if self.shape.causal and self.shape.is_known else self.shape.width
