"""Read a split's activations in one length-sorted pass, streamed to disk."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from benchmark.errors import UserError
from benchmark.models.activations import Hidden, Indices, Logits
from benchmark.models.classifier import TextClassifier
from benchmark.models.hooked import Context
from benchmark.models.tokens import padding_id
from benchmark.progress import progress
from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.runtime.onednn import frozen_weights
from benchmark.storage.files import read_json, write_json


@torch.no_grad()
def write_activations(
    folder: Path,
    classifier: TextClassifier,
    texts: Sequence[str],
    ids: Sequence[str],
    *,
    layer: int,
    with_context: bool,
    batch_tokens: int,
    title: str,
) -> None:
    """Append each batch's vectors to a file as it comes; an index restores the order of the rows."""
    classifier.require(["activations"], layer)
    tokenized = classifier.tokenize(texts)
    logits = torch.empty(len(texts), len(classifier.blueprint.class_names))
    context_lengths = torch.zeros(len(texts), dtype=torch.long)
    order: list[Rows] = []
    token_shape: list[int] = []

    def process(rows: Rows) -> None:
        batch = tokenized.batch(rows, classifier.device)
        hidden, batch_logits, context = classifier.run(batch, layer, with_context=with_context)
        if not (finite := hidden.isfinite().all(dim=1) & batch_logits.isfinite().all(dim=1)).all():
            row = rows[~finite.cpu().numpy()][0]
            raise UserError(
                f"The activations of {ids[row]} ({texts[row][:40]!r}) are not finite in "
                f"{classifier.blueprint.precision}. Use a wider model.precision (bfloat16 or float32)."
            )
        # All that can run out of memory comes before the first write, since such a batch is tried again.
        hidden, logits[rows] = hidden.float().cpu(), batch_logits.cpu()
        if context is not None:
            tokens = context.values[context.mask].to("cpu", classifier.dtype)
            context_lengths[rows], token_shape[:] = context.mask.sum(dim=1).cpu(), tokens.shape[1:]
            _append(context_file, tokens)
        _append(hidden_file, hidden)
        order.append(rows)
        advance(len(rows))

    with ExitStack() as stack:
        advance = stack.enter_context(progress(title, len(texts)))
        hidden_file = stack.enter_context((folder / "hidden.bin").open("wb"))
        context_file = stack.enter_context((folder / "context.bin").open("wb"))
        stack.enter_context(frozen_weights(classifier.device))
        extra = classifier.blueprint.prompt_length
        in_token_batches([length + extra for length in tokenized.lengths], batch_tokens, process)
    place = torch.from_numpy(np.argsort(np.concatenate(order)))
    save_file({"logits": logits, "place": place, "context_lengths": context_lengths}, folder / "index.safetensors")
    facts = {
        "shortened": tokenized.shortened,
        "padding_token": classifier.tokenizer.convert_ids_to_tokens(padding_id(classifier.tokenizer)),
        "label_tokens": classifier.label_tokens,
        "precision": classifier.blueprint.precision,
        "token_shape": token_shape,
    }
    write_json(folder / "facts.json", facts)


class StoredActivations:
    """What `write_activations` left. Contexts stay on disk, mapped into memory."""

    def __init__(self, folder: Path) -> None:
        index = load_file(folder / "index.safetensors")
        self.folder, self.facts, self.place = folder, read_json(folder / "facts.json"), index["place"]
        self.logits: Logits = index["logits"]
        self.context_lengths = index["context_lengths"]
        if shape := self.facts["token_shape"]:
            ends = self.context_lengths[self.place.argsort()].cumsum(dim=0)
            self._ends = ends[self.place]
            dtype, size = getattr(torch, self.facts["precision"]), int(ends[-1]) * math.prod(shape)
            self._tokens = torch.from_file(str(folder / "context.bin"), size=size, dtype=dtype).view(-1, *shape)

    def hidden(self) -> Hidden:
        stored = np.memmap(self.folder / "hidden.bin", dtype=np.float32, mode="r").reshape(len(self.place), -1)
        return torch.from_numpy(stored[self.place.numpy()])

    def context(self, rows: Indices, device: torch.device) -> Context:
        """Return the contexts of `rows`, padded on the left so that distances to the last token are true."""
        lengths = self.context_lengths[rows]
        offsets = torch.arange(-int(lengths.max()), 0)
        tokens = self._tokens[(self._ends[rows, None] + offsets).clamp(min=0)]
        return Context(tokens.to(device).float(), (offsets >= -lengths[:, None]).to(device))


def _append(file: BinaryIO, values: Tensor) -> None:
    file.write(values.contiguous().view(torch.uint8).numpy().data)
