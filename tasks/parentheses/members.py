"""Trained models one by one, and all that a forecast may see of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.utils import vector_to_parameters

from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.runtime.device import seeded
from benchmark.storage.files import read_stored
from benchmark.tasks.parentheses.heads import Head
from benchmark.tasks.parentheses.settings import StackSettings
from benchmark.tasks.parentheses.strings import POSITIONS, Steps, tokens_of
from benchmark.tasks.parentheses.transformer import Transformer
from benchmark.tasks.parentheses.workers import one_quick_thread

CONFIG = "population.json"


@dataclass(frozen=True)
class Member:
    name: str
    layers: int
    heads: int
    weight_decay: float
    order: int
    initialisation: int
    model: Transformer = field(repr=False)

    @torch.no_grad()
    def heads_on(self, steps: Steps, batch_tokens: int = 1024) -> list[Head]:
        """Return every head's attention on the strings, layer by layer."""
        tokens = torch.from_numpy(tokens_of(steps)).to(self.model.readout.weight.device)
        attention = np.empty((self.layers, self.heads, len(steps), POSITIONS, POSITIONS), np.float32)

        def attend(rows: Rows) -> None:
            for whole, of_layer in zip(attention, self.model(tokens[rows])[1], strict=True):
                whole[:, rows] = of_layer.transpose(0, 1).cpu().numpy()

        with one_quick_thread():
            in_token_batches([POSITIONS] * len(steps), batch_tokens, attend)
        return [Head(attention[at], steps.copy(), at[0] + 1, at[1]) for at in np.ndindex(self.layers, self.heads)]


@dataclass(frozen=True)
class InDistribution:
    """The models with the in-distribution test strings. Nothing here leads to an OOD string, or to an answer on one."""

    members: list[Member]
    strings: Steps
    batch_tokens: int = 1024

    def heads_of(self, member: Member) -> list[Head]:
        return member.heads_on(self.strings, self.batch_tokens)


def members_of(stack: StackSettings, weights: Float[Tensor, "model parameter"]) -> Iterator[Member]:
    for (decay, initialisation), row in zip(stack.members, weights, strict=True):
        with seeded(0):  # the initial weights are thrown away; this only spares the caller's random state
            model = Transformer(stack.layers, stack.heads, stack.width)
        vector_to_parameters(row, model.to(row.device).parameters())
        name = f"{stack.name}-decay{decay:g}-init{initialisation}"
        yield Member(name, stack.layers, stack.heads, decay, stack.order, initialisation, model)


def read_weights(file: Path, device: torch.device | str) -> Float[Tensor, "model parameter"]:
    return load_file(file, str(device))["weights"]


def load_population(folder: str | Path, device: str = "cpu") -> list[Member]:
    """Return the models stored in a result's `subject_path`, in the order of its examples."""
    stacks = [StackSettings(**stack) for stack in read_stored(Path(folder) / CONFIG)["stacks"]]
    weights = (read_weights(Path(folder) / f"{stack.name}.safetensors", device) for stack in stacks)
    return [member for pair in zip(stacks, weights, strict=True) for member in members_of(*pair)]
