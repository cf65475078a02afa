"""Estimate the memory and disk that each stage of a classifier's cell needs, from the model's sizes alone.

The estimates are for tensors. Python and CUDA add about 1 GB.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from benchmark.models.shapes import ENCODERS, ROBERTAS, Shape
from benchmark.runtime.device import FLOAT32
from benchmark.runtime.memory import Stage
from benchmark.tasks.classification.settings import BYTES, ClassifierSettings, Training

DROPS_ATTENTION = (*ENCODERS, *ROBERTAS, "gpt2")  # the architectures that are tuned with dropout in their attention
UNFUSED = ("deberta-v2", "gemma2", "gpt_oss")  # those that no fused attention kernel computes


@dataclass(frozen=True)
class Footprint:
    """The estimates for one classifier. All are in bytes, and `batch_tokens` is the tokens of one batch."""

    shape: Shape
    settings: ClassifierSettings
    layer: int
    """The blocks below the vector that concept methods read."""
    length: int
    """The tokens of the longest input."""
    device_type: str = "cuda"
    method: Mapping[str, Any] = field(default_factory=dict)
    """The method's settings."""
    is_methods_own: bool = False
    """Whether this is the classifier that the method fine-tunes, and not the model under study."""

    def tuning_stage(self, cached: bool) -> Stage:
        """Return the stage that loads the model and, unless it is used as it is, tunes it."""
        tuning = self.settings.tuning
        memory = self.loading_bytes() if tuning == "none" else max(self.loading_bytes(), self.tuning_bytes())
        advice = f"model.tuning=top_layers, {self._advice}" if tuning == "full" else self._advice
        return Stage("tuning", cached, memory, FLOAT32 * self._tuned_parameters, advice)

    def reading_stages(self, cached: bool, rows: int, batch_tokens: int) -> list[Stage]:
        """Return the stages of a concept method: reading the activations of `rows` texts, and scoring on those."""
        memory = max(self.loading_bytes(), self.reading_bytes(batch_tokens))
        # An upper bound where contexts are stored, as if every text were the longest.
        per_row = FLOAT32 * self.shape.width + self.length * self._context_width * self._value_bytes
        return [
            Stage("activations", cached, memory, rows * per_row + self._tail_bytes, self._advice),
            Stage("scoring", False, self.scoring_bytes(rows), 0, "a later model.layer, a lower dataset.train_size"),
        ]

    def explaining_stages(
        self, training: dict[str, Any] | None, batch_tokens: int, needs: Collection[str]
    ) -> list[Stage]:
        """Return the stages of a method that has these `needs` and works text by text.

        With `training` settings, it first fine-tunes a classifier of its own, and then explains that one.
        """
        explained = self
        stages = []
        if training:
            settings = replace(self.settings, tuning="full", precision="float32", training=Training(**training))
            twin = replace(self, settings=settings)
            explained = replace(twin, is_methods_own=True)
            disk = 2 * FLOAT32 * explained._tuned_parameters  # its classifier, and the conventional twin
            advice = "a lower method.training.batch_size or model.max_length"
            memory = max(explained.tuning_bytes(), explained.weight_bytes + twin.tuning_bytes())
            stages.append(Stage("fine-tuning", False, memory, disk, advice))
        memory = max(explained.loading_bytes(), explained.explaining_bytes(batch_tokens, needs))
        return [*stages, Stage("explaining", False, memory, 0, self._advice)]

    @property
    def weight_bytes(self) -> int:
        """The weights on the device. Those that are tuned are float32."""
        frozen = self.shape.parameters - self._tuned_parameters
        return frozen * self._value_bytes + self._tuned_parameters * FLOAT32

    def loading_bytes(self) -> int:
        """Return the peak while the model loads, when a decoder still has its whole output matrix."""
        return max(self.weight_bytes, (self.shape.parameters + self.shape.output_parameters) * self._value_bytes)

    def tuning_bytes(self) -> int:
        """Return the peak of a training step."""
        training, blocks = self.settings.training, self._blocks_with_gradients
        tokens = training.batch_size * self.length
        optimizer = 3 * FLOAT32 * self._tuned_parameters  # gradients and Adam's two moments
        if training.gradient_checkpointing is False:
            per_token = blocks * self._kept_by_tuned_block
        else:  # each block's input, and one block run again
            per_token = blocks * self.shape.width * self._value_bytes + self._kept_by_tuned_block
        return self._model_bytes + optimizer + tokens * (per_token + self._block_peak)

    def reading_bytes(self, batch_tokens: int) -> int:
        """Return the peak of a forward pass that reads activations."""
        per_token = self._block_peak
        if self._context_width and self.shape.causal:
            per_token += 2 * self.shape.blocks * self.shape.key_value_width * self._value_bytes
        return self._model_bytes + max(batch_tokens, self.length) * per_token

    def explaining_bytes(self, batch_tokens: int, needs: Collection[str]) -> int:
        """Return the peak of a pass, with gradients down to the input or all attention weights if it `needs` them."""
        blocks = self.shape.blocks
        per_token = self._block_peak
        if self._bcos_b:  # of the last block, little more than the read-out runs
            per_token += (blocks - 1) * self._kept_by_explaining_bcos
        elif "gradients" in needs or "relevance" in needs:
            per_token += blocks * self._kept_by_frozen_block
        if "attention" in needs:  # the weights kept, a block's scores and softmax, and each block's mean over the heads
            row = self.shape.heads * self.length
            per_token += blocks * row * self._value_bytes + (2 * row + 2 * blocks * self.length) * FLOAT32
        return self._model_bytes + max(batch_tokens, self.length) * per_token

    def scoring_bytes(self, rows: int) -> int:
        """Return the tail and the activations of `rows` texts, with room for a fit's own copy of them."""
        return self._tail_bytes + 2 * FLOAT32 * rows * self.shape.width

    @property
    def _advice(self) -> str:
        shorter = "a lower model.max_length"
        return f"model.precision=bfloat16, {shorter}" if self.settings.precision == "float32" else shorter

    @property
    def _value_bytes(self) -> int:
        """The size of one number in `model.precision`."""
        return BYTES[self.settings.precision]

    @property
    def _model_bytes(self) -> int:
        """The weights, and any half-precision copies of the tuned ones, which autocast keeps for one pass."""
        copies = self._tuned_parameters * self._value_bytes if self._value_bytes < FLOAT32 else 0
        return self.weight_bytes + copies

    @property
    def _tail_bytes(self) -> int:
        return FLOAT32 * (self.shape.blocks - self.layer) * self.shape.block_parameters

    @property
    def _tuned_parameters(self) -> int:
        if self.settings.tuning == "top_layers":
            return self._blocks_with_gradients * self.shape.block_parameters
        return self.shape.parameters if self.settings.tuning == "full" else 0

    @property
    def _blocks_with_gradients(self) -> int:
        if self.settings.tuning == "top_layers":
            return min(self.settings.training.top_layers, self.shape.blocks)
        return self.shape.blocks

    @property
    def _attention_values(self) -> int:
        """The attention scores that a block holds for each token, which a fused kernel avoids."""
        return 4 * self.shape.heads * self.length if self.shape.family in UNFUSED else 0

    @property
    def _block_peak(self) -> int:
        """The bytes for each token at the widest point of one block."""
        return (3 * self.shape.inner + 6 * self.shape.width + self._attention_values) * self._value_bytes

    @property
    def _kept_by_tuned_block(self) -> int:
        """The bytes for each token that a block keeps for the backward pass."""
        values = (4 if self.shape.gated else 2) * self.shape.inner + 10 * self.shape.width + self._attention_values
        if self._bcos_b:  # each step from a product to its gain keeps a tensor, and these two B's need fewer steps
            values += {1.0: 1, 2.0: 4}.get(self._bcos_b, 5) * self._bcos_outputs
        drops = self.shape.family in DROPS_ATTENTION and self.settings.tunes_head
        is_eager = self.is_methods_own and "attention" in self.method.get("needs", ())
        # A CPU's fused kernel has no dropout. The plain one keeps the weights, the dropout's mask and their product.
        if (is_eager or (drops and self.device_type == "cpu")) and not self._attention_values:
            values += (3 if drops else 1) * self.shape.heads * self.length
        return values * self._value_bytes

    @property
    def _kept_by_explaining_bcos(self) -> int:
        """The same for a B-cos block in explanation mode, which keeps of each layer the product and the gain."""
        inner = (3 if self.shape.gated else 2) * self.shape.inner
        return (inner + 8 * self.shape.width + 2 * self._bcos_outputs) * self._value_bytes

    @property
    def _bcos_b(self) -> float:
        """The exponent B of a B-cos classifier, or 0 for any other."""
        if not self.is_methods_own or self.method.get("name") != "bcos":
            return 0
        return max(self.method["block_b"] or [self.method["b"]])

    @property
    def _bcos_outputs(self) -> int:
        """The numbers that a block's B-cos layers give for each token. Queries, keys and values stay linear."""
        return (2 if self.shape.gated else 1) * self.shape.inner + 2 * self.shape.width

    @property
    def _kept_by_frozen_block(self) -> int:
        """The same where the weights need no gradient, so that a linear layer keeps no input."""
        inner = (3 if self.shape.gated else 2) * self.shape.inner
        return (inner + 5 * self.shape.width + self._attention_values) * self._value_bytes

    @property
    def _context_width(self) -> int:
        """The numbers that `model.tail=context` stores for each token: a decoder's keys and values, or a state."""
        above = self.shape.blocks - self.layer
        if self.settings.tail == "isolated" or not above:
            return 0
        return 2 * above * self.shape.key_value_width if self.shape.causal else self.shape.width
