"""The student, a Transformer that translates with maps mixed into its attention, and its beam search."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from benchmark.methods.distillation.blocks import Block, Injection, KeysValues, States, Visible, causal
from benchmark.methods.distillation.vocabulary import EOS, PAD, UNK, Padded
from benchmark.tasks.translation.settings import StudentShape

MARIAN_INIT = 0.02  # the standard deviation of a Marian model's first weights


class Encoded(NamedTuple):
    """What the decoder needs of a batch of sources."""

    cross: list[KeysValues]
    """The source's keys and values, for each block of the decoder."""
    visible: Visible

    def select(self, rows: Tensor) -> "Encoded":
        return Encoded([cached.select(rows) for cached in self.cross], self.visible[rows])


class Decoded(NamedTuple):
    """What the decoder returns."""

    states: States
    attention: Float[Tensor, "batch head target source"]
    """The last block's attention to the source."""
    past: list[KeysValues]
    """Each block's own keys and values so far, from which decoding can go on."""


class Student(nn.Module):
    """An encoder-decoder whose vocabularies have so many `source_tokens` and `target_tokens`.

    Maps can be mixed into the encoder's self-attention, or into the decoder's cross-attention.
    """

    encoder: Any
    decoder: Any

    def __init__(self, shape: StudentShape, source_tokens: int, target_tokens: int) -> None:
        super().__init__()
        is_marian = shape.style == "marian"
        hidden = shape.hidden
        block_dropout = shape.dropout if is_marian else 0.0
        self.target_embedding = nn.Embedding(target_tokens, hidden)  # the output matrix too
        self.source_embedding = None if is_marian else nn.Embedding(source_tokens, hidden)
        self.dropout = nn.Dropout(shape.dropout)
        self.encoder, self.decoder = (
            nn.ModuleList(
                Block(shape, shape.activation, block_dropout, norm_first=not is_marian, crosses=crosses)
                for _ in range(shape.layers)
            )
            for crosses in (False, True)
        )
        self.encoder_norm, self.decoder_norm = (nn.Identity() if is_marian else nn.LayerNorm(hidden) for _ in range(2))
        for module in self.modules():
            if isinstance(module, nn.Embedding):
                nn.init.normal_(module.weight, std=MARIAN_INIT if is_marian else hidden**-0.5)
            elif isinstance(module, nn.Linear) and is_marian:
                nn.init.normal_(module.weight, std=MARIAN_INIT)
                nn.init.zeros_(module.bias)

    def encode(self, source: Padded, injection: Injection | None = None) -> Encoded:
        states = self._embed(self.source_embedding or self.target_embedding, source.ids)
        visible = source.mask[:, None, None]
        for block in self.encoder:
            states = block(states, visible, injection)
        states = self.encoder_norm(states)
        return Encoded([block.cross.keys_values(states) for block in self.decoder], visible)

    def decode(
        self,
        given: Int[Tensor, "batch target"],
        source: Encoded,
        injection: Injection | None = None,
        past: list[KeysValues] | None = None,
    ) -> Decoded:
        """Run the decoder on the target tokens in `given`. With `past`, they and the injection's rows follow that."""
        start = past[0].keys.shape[2] if past else 0
        states = self._embed(self.target_embedding, given, start)
        visible = causal(given.shape[1], start + given.shape[1], given.device)
        present = []
        for index, block in enumerate(self.decoder):
            states, cached = block.attend(states, visible, earlier=past[index] if past else None)
            states, attention = block.cross_attend(states, source.cross[index], source.visible, injection)
            states = block.feed_forward(states)
            present.append(cached)
        return Decoded(self.decoder_norm(states), attention, present)

    def _embed(self, embedding: nn.Embedding, ids: Int[Tensor, "batch token"], start: int = 0) -> States:
        """Return the scaled embeddings plus sinusoidal positions, which begin at `start`."""
        hidden = embedding.embedding_dim
        positions = torch.arange(start, start + ids.shape[1], device=ids.device)
        angles = positions[:, None] * 1e4 ** (-torch.arange(0, hidden, 2, device=ids.device) / hidden)
        return self.dropout(embedding(ids) * hidden**0.5 + torch.cat([angles.sin(), angles.cos()], dim=1))


# Given each beam's sentence and its tokens so far, the start included, returns the map's row for its next step.
Guide = Callable[[Int[Tensor, "beam"], Int[Tensor, "beam token"]], Injection | None]


@torch.no_grad()
def beam_search(
    student: Student, source: Encoded, guide: Guide, limits: Int[Tensor, "batch"], beams: int
) -> list[list[int]]:
    """Return each sentence's tokens, up to and with EOS, which is forced at its entry in `limits`.

    Beams compete by their log-probability, and a finished one keeps its place for as long as that allows. In the end
    the best mean per token wins. One beam is greedy decoding. Keys and values are cached.
    """
    device, count = limits.device, len(limits)
    sentences = torch.arange(count, device=device).repeat_interleave(beams)
    source = source.select(sentences)
    past: list[KeysValues] = []
    tokens = torch.full((count * beams, 1), PAD, device=device)
    scores = torch.full((count, beams), -torch.inf, device=device)
    scores[:, 0] = 0  # each sentence starts with one live beam
    is_done = scores.flatten().isinf()
    while not is_done.all():
        decoded = student.decode(tokens[:, -1:], source, guide(sentences, tokens), past)
        steps = (decoded.states[:, 0] @ student.target_embedding.weight.T).log_softmax(dim=1)
        # A beam at its limit can only end, and a finished one can only be padded, at no cost.
        ending = steps[:, EOS].masked_fill(is_done, -torch.inf)
        steps[is_done | (tokens.shape[1] >= limits[sentences])] = -torch.inf
        steps[:, EOS] = ending
        steps[:, UNK] = -torch.inf
        steps[:, PAD] = torch.where(is_done, 0, -torch.inf)

        scores, choices = (scores.view(-1, 1) + steps).view(count, -1).topk(beams, dim=1)
        parents = sentences * beams + choices.flatten() // steps.shape[1]
        chosen = choices.flatten() % steps.shape[1]
        tokens = torch.cat([tokens[parents], chosen[:, None]], dim=1)
        past = decoded.past if beams == 1 else [cached.select(parents) for cached in decoded.past]
        is_done = (chosen == EOS) | (chosen == PAD) | scores.flatten().isinf()
    best = (scores / (tokens != PAD).sum(dim=1).clamp(min=1).view(count, beams)).argmax(dim=1)
    return [ids[ids != PAD].tolist() for ids in tokens.view(count, beams, -1)[torch.arange(count), best].cpu()]
