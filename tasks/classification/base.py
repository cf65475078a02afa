"""What every text classifier can do, however it was built."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import nn

from benchmark.core.activations import Hidden, Indices, Logits
from benchmark.core.batching import Rows, in_token_batches
from benchmark.core.errors import require
from benchmark.tasks.backbones.base import Attention, Backbone, Mask, Reading, States
from benchmark.tasks.classification.tokens import Batch, Tokenized, tokenize


@dataclass(frozen=True)
class Blueprint:
    """Everything but the tuned weights."""

    path: str
    commit: str | None
    fingerprint: str
    family: str
    class_names: list[str]
    precision: str
    max_length: int
    tuning: str
    top_layers: int
    prompt_length: int
    seed: int


class Attended(NamedTuple):
    """A soft prompt's positions are included, and come first."""

    weights: list[Attention]
    """One for each block."""
    read_out: Indices
    """The position that the head reads."""
    logits: Logits


class TextClassifier(nn.Module, ABC):
    blueprint: Blueprint
    backbone: Backbone
    tokenizer: Any
    prompt: str
    soft_prompt: nn.Parameter | None
    device: torch.device
    dtype: torch.dtype

    @abstractmethod
    def tuned_modules(self) -> list[nn.Module]: ...

    def tuned_parameters(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def tokenize(self, texts: Sequence[str], *, with_spans: bool = False) -> Tokenized:
        limit = self.blueprint.max_length - self.blueprint.prompt_length
        return tokenize(self.tokenizer, texts, self.prompt, limit, with_spans=with_spans)

    def embed(self, batch: Batch) -> States:
        return self.backbone.model.get_input_embeddings()(batch.ids)

    def read(self, embeddings: States, mask: Mask, layer: int, *, with_context: bool = False) -> Reading:
        with self._autocast():
            return self.backbone.read(*self._after_soft_prompt(embeddings, mask), layer, with_context=with_context)

    def first_states(self, batch: Batch) -> States:
        """Return, in float32, what the first block receives for the batch's tokens. Attributions refer to these."""
        with self._autocast():
            states = self.backbone.first_states(*self._after_soft_prompt(self.embed(batch), batch.mask))
        return states[:, self.blueprint.prompt_length :].float()

    def from_first_states(self, states: States, mask: Mask) -> Logits:
        states = states.to(self.backbone.model.get_input_embeddings().weight.dtype)
        with self._autocast():
            if self.soft_prompt is not None:
                prompt = self.backbone.first_states(*self._after_soft_prompt(states[:, :0], mask[:, :0]))
                states, mask = torch.cat([prompt, states], dim=1), F.pad(mask, (prompt.shape[1], 0), value=True)
            return self.backbone.from_first_states(states, mask)

    def attention(self, batch: Batch) -> Attended:
        with self.backbone.recording_attention() as weights:
            logits = self(batch)
        return Attended(weights, self.backbone.read_out(batch.mask) + self.blueprint.prompt_length, logits)

    def forward(self, batch: Batch) -> Logits:
        return self.read(self.embed(batch), batch.mask, len(self.backbone.blocks)).logits

    def predict(self, texts: Sequence[str], batch_tokens: int = 4096) -> Logits:
        """Return the class logits of new texts."""
        return self._read_texts(texts, len(self.backbone.blocks), batch_tokens).logits

    def hidden(self, texts: Sequence[str], layer: int, batch_tokens: int = 4096) -> Hidden:
        """Return the vectors of new texts after `layer` blocks, as a concept method encodes them."""
        return self._read_texts(texts, layer, batch_tokens).hidden

    @torch.no_grad()
    def _read_texts(self, texts: Sequence[str], layer: int, batch_tokens: int) -> Reading:
        require(not isinstance(texts, str), "Pass a list of texts, not one string.")
        require(1 <= layer <= len(self.backbone.blocks), f"layer must be from 1 to {len(self.backbone.blocks)}.")
        tokenized = self.tokenize(list(texts))
        hidden = torch.empty(len(texts), self.backbone.model.config.hidden_size, device=self.device)
        logits = hidden.new_empty(len(texts), len(self.blueprint.class_names))

        def process(rows: Rows) -> None:
            batch = tokenized.batch(rows, self.device)
            reading = self.read(self.embed(batch), batch.mask, layer)
            hidden[rows], logits[rows] = reading.hidden.float(), reading.logits

        in_token_batches(tokenized.lengths, batch_tokens, process)
        return Reading(hidden, logits, None)

    def _after_soft_prompt(self, embeddings: States, mask: Mask) -> tuple[States, Mask]:
        if self.soft_prompt is None:
            return embeddings, mask
        prompt = self.soft_prompt.to(embeddings.dtype).expand(len(embeddings), -1, -1)
        return torch.cat([prompt, embeddings], dim=1), F.pad(mask, (prompt.shape[1], 0), value=True)

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)
