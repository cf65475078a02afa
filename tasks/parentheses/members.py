"""The members of a population as plain PyTorch Transformers, and what a forecast may see of them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, Int
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils import vector_to_parameters

from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.runtime.contexts import seeded
from benchmark.runtime.workers import single_threaded
from benchmark.storage.files import read_stored
from benchmark.tasks.parentheses.heads import Head
from benchmark.tasks.parentheses.settings import StackSettings
from benchmark.tasks.parentheses.strings import EOS, POSITIONS, VOCABULARY, Steps, tokens_of

CONFIG = "population.json"
Attention = Float[Tensor, "string head query key"]
Pattern = Float[Tensor, "query key"]
INIT_STD = 0.02  # the standard deviation of the initial weights


class Block(nn.Module):
    """Causal self-attention and an MLP, each after a LayerNorm and added to the residual stream."""

    def __init__(self, heads: int, width: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)

    def forward(
        self, states: Float[Tensor, "string position hidden"], fixed: Mapping[int, Pattern]
    ) -> tuple[Float[Tensor, "string position hidden"], Attention]:
        """Return the new states and the attention. `fixed` replaces the attention of the heads that it names."""
        query, key, value = (
            self.qkv(self.attention_norm(states)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        scores = query @ key.mT / math.sqrt(query.shape[-1])
        future = torch.ones(scores.shape[-2:], dtype=torch.bool, device=states.device).triu(1)
        attention = scores.masked_fill(future, -torch.inf).softmax(dim=-1)
        for head, pattern in fixed.items():
            attention[:, head] = pattern
        states = states + self.mix((attention @ value).transpose(1, 2).flatten(2))
        return states + self.down(nn.functional.gelu(self.up(self.mlp_norm(states)), approximate="tanh")), attention


class Transformer(nn.Module):
    """One model in its plain form: GPT-2's architecture, with two logits read out at EOS, for reject and accept."""

    def __init__(self, layers: int, heads: int, width: int) -> None:
        super().__init__()
        self.layers, self.heads = layers, heads
        self.tokens = nn.Embedding(VOCABULARY, width)
        self.positions = nn.Embedding(POSITIONS, width)
        self.blocks = nn.ModuleList(Block(heads, width) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        self.readout = nn.Linear(width, 2, bias=False)
        for name, module in self.named_modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                writes_to_stream = name.endswith(("mix", "down"))
                std = INIT_STD / math.sqrt(2 * layers) if writes_to_stream else INIT_STD
                nn.init.normal_(module.weight, std=std)
            if isinstance(module, nn.Linear) and module.bias is not None:
                nn.init.zeros_(module.bias)

    def forward(
        self, tokens: Int[Tensor, "string position"], fixed: Mapping[tuple[int, int], Pattern] | None = None
    ) -> tuple[Float[Tensor, "string 2"], list[Attention]]:
        """Return the logits and each layer's attention. `fixed` replaces that of some heads, by layer and head."""
        states = self.tokens(tokens) + self.positions.weight
        attentions = []
        for layer, block in enumerate(self.blocks):
            fixed_heads = {head: pattern for (at, head), pattern in (fixed or {}).items() if at == layer}
            states, attention = block(states, fixed_heads)
            attentions.append(attention)
        return self.readout(self.norm(states[tokens == EOS])), attentions


@dataclass(frozen=True)
class Member:
    """One trained model of a population, with the settings that made it."""

    name: str
    layers: int
    heads: int
    weight_decay: float
    order: int
    """The number of the order in which it saw the training strings."""
    initialisation: int
    """The number of its initial weights."""
    model: Transformer = field(repr=False)

    @torch.no_grad()
    def heads_on(self, steps: Steps, batch_tokens: int = 1024) -> list[Head]:
        """Return every head's attention on the strings, layer by layer."""
        tokens = torch.from_numpy(tokens_of(steps)).to(self.model.readout.weight.device)
        attention = np.empty((self.layers, self.heads, len(steps), POSITIONS, POSITIONS), np.float32)

        def attend(rows: Rows) -> None:
            for layer, weights in enumerate(self.model(tokens[rows])[1]):
                attention[layer][:, rows] = weights.transpose(0, 1).cpu().numpy()

        with single_threaded():
            in_token_batches([POSITIONS] * len(steps), batch_tokens, attend)
        return [
            Head(attention[layer, head], steps.copy(), layer + 1, head)
            for layer, head in np.ndindex(self.layers, self.heads)
        ]


@dataclass(frozen=True)
class InDistribution:
    """What a forecaster is given: the models, and the in-distribution test strings.

    Nothing here leads to an out-of-distribution string, or to a model's answer on one.
    """

    members: list[Member]
    strings: Steps
    batch_tokens: int = 1024

    def heads_of(self, member: Member) -> list[Head]:
        """Return the attention of each of a model's heads on the strings, layer by layer."""
        return member.heads_on(self.strings, self.batch_tokens)


def members_of(stack: StackSettings, weights: Float[Tensor, "model parameter"]) -> Iterator[Member]:
    """Yield the models of a stack. Each one's parameters are views of its row of `weights`."""
    for (decay, initialisation), row in zip(stack.members, weights, strict=True):
        with seeded(0):  # the initial weights are thrown away; this only spares the caller's random state
            model = Transformer(stack.layers, stack.heads, stack.width)
        vector_to_parameters(row, model.to(row.device).parameters())
        name = f"{stack.name}-decay{decay:g}-init{initialisation}"
        yield Member(name, stack.layers, stack.heads, decay, stack.order, initialisation, model)


def read_weights(file: Path, device: torch.device | str) -> Float[Tensor, "model parameter"]:
    """Return a stack's weights, with a row for each model."""
    return load_file(file, str(device))["weights"]


def load_population(folder: str | Path, device: str = "cpu") -> list[Member]:
    """Return the models of a forecast's result, in the order of its examples. Each one's module is its `model`.

    Args:
        folder: The result's `subject_path`.
        device: Where to put the models.
    """
    members: list[Member] = []
    for stored in read_stored(Path(folder) / CONFIG)["stacks"]:
        stack = StackSettings(**stored)
        members += members_of(stack, read_weights(Path(folder) / f"{stack.name}.safetensors", device))
    return members
