"""What every text classifier can do, however it was built."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmark.core.activations import Hidden, Indices, Logits
from benchmark.core.batching import Rows, in_token_batches
from benchmark.core.errors import require
from benchmark.core.frozen import frozen_weights
from benchmark.tasks.backbones.base import Attention, Backbone, Mask, Reading, States
from benchmark.tasks.classification.tokens import Batch, Text, Tokenized, joined, tokenize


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
    with_head: bool = False
    """A decoder has a classification head, and no prompt."""
    paired: bool = False
    lora: dict[str, Any] | None = None
    """The fields of a `Lora` that is merged into the base model."""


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

    def tokenize(self, texts: Sequence[Text], *, with_spans: bool = False) -> Tokenized:
        limit = self.blueprint.max_length - self.blueprint.prompt_length
        # A stock decoder's head reads the last token that is not padding, which a closing end-of-text token may be.
        unread = self.backbone.model.config.pad_token_id if self.blueprint.with_head else None
        return tokenize(self.tokenizer, joined(texts), self.prompt, limit, with_spans=with_spans, unread=unread)

    def embed(self, batch: Batch) -> States:
        embeddings = self.backbone.model.get_input_embeddings()(batch.ids)
        has_types = self.blueprint.paired and "token_type_ids" in self.tokenizer.model_input_names
        if not has_types or (shift := self.backbone.second_segment_shift()) is None:
            return embeddings
        # Token types follow from the ids, so that they survive every edit: type 1 starts after the first separator.
        is_separator = batch.ids == self.tokenizer.sep_token_id
        return embeddings + (is_separator.cumsum(dim=1) > is_separator)[..., None] * shift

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

    def predict(self, texts: Sequence[Text], batch_tokens: int = 4096) -> Logits:
        """Return the class logits of new texts, or of pairs of them."""
        return self._for_texts(texts, len(self.blueprint.class_names), self, batch_tokens)

    def hidden(self, texts: Sequence[Text], layer: int, batch_tokens: int = 4096) -> Hidden:
        """Return the vectors of new texts after `layer` blocks, as a concept method encodes them."""
        require(1 <= layer <= len(self.backbone.blocks), f"layer must be from 1 to {len(self.backbone.blocks)}.")
        width = self.backbone.model.config.hidden_size
        return self._for_texts(
            texts, width, lambda own: self.read(self.embed(own), own.mask, layer).hidden, batch_tokens
        )

    @torch.no_grad()
    def _for_texts(self, texts: Sequence[Text], width: int, read: Callable[[Batch], Tensor], budget: int) -> Tensor:
        tokenized, found = self.tokenize(texts), torch.empty(len(texts), width, device=self.device)

        def process(rows: Rows) -> None:
            found[rows] = read(tokenized.batch(rows, self.device)).float()

        with frozen_weights(self.device):
            in_token_batches(tokenized.lengths, budget, process)
        return found

    def _after_soft_prompt(self, embeddings: States, mask: Mask) -> tuple[States, Mask]:
        if self.soft_prompt is None:
            return embeddings, mask
        prompt = self.soft_prompt.to(embeddings.dtype).expand(len(embeddings), -1, -1)
        return torch.cat([prompt, embeddings], dim=1), F.pad(mask, (prompt.shape[1], 0), value=True)

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)
