"""A classifier split at one layer: the texts' activations there, stored on disk, and the *tail* above it.

The tail takes a vector at that layer to the class logits, in float32, without the blocks below.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
import transformers
from accelerate import init_empty_weights
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from benchmark.errors import UserError
from benchmark.models.activations import Hidden, Indices, Logits
from benchmark.models.anatomy import Anatomy
from benchmark.models.classifier import Classifier
from benchmark.models.hooked import Context, HookedModel
from benchmark.models.pretrained import quiet
from benchmark.models.tokens import padding_id
from benchmark.progress import progress
from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.storage.files import read_json, write_json

TAIL = "tail.safetensors"


@torch.no_grad()
def write_activations(
    folder: Path,
    classifier: Classifier,
    texts: Sequence[str],
    ids: Sequence[str],
    *,
    layer: int,
    with_context: bool,
    batch_tokens: int,
    title: str,
) -> None:
    """Store the texts' vectors and logits for `StoredActivations`.

    Each batch is appended to the files as it comes, and an index restores the texts' order.

    Args:
        folder: Where the files go.
        classifier: The model to read.
        texts: The texts of one split.
        ids: What an error message calls each text.
        layer: The number of blocks below the vectors.
        with_context: Whether to store every token's `Context` too, as `ContextTail` needs.
        batch_tokens: The most tokens in one batch.
        title: The title of the progress bar.
    """
    classifier.require(["activations"], layer)
    config = classifier.config
    tokenized = classifier.tokenize(texts)
    logits = torch.empty(len(texts), len(config.class_names))
    context_lengths = torch.zeros(len(texts), dtype=torch.long)
    order: list[Rows] = []
    token_shape: list[int] = []

    def process(rows: Rows) -> None:
        batch = tokenized.batch(rows, classifier.device)
        hidden, batch_logits, context = classifier.run(batch, layer, with_context=with_context)
        finite = hidden.isfinite().all(dim=1) & batch_logits.isfinite().all(dim=1)
        if not finite.all():
            row = rows[~finite.cpu().numpy()][0]
            raise UserError(
                f"The activations of {ids[row]} ({texts[row][:40]!r}) are not finite in "
                f"{config.precision}. Use a wider model.precision (bfloat16 or float32)."
            )
        # All that can run out of memory comes before the first write, since such a batch is tried again.
        hidden = hidden.float().cpu()
        logits[rows] = batch_logits.cpu()
        if context is not None:
            tokens = context.values[context.mask].to("cpu", classifier.dtype)
            context_lengths[rows] = context.mask.sum(dim=1).cpu()
            token_shape[:] = tokens.shape[1:]
            _append(context_file, tokens)
        _append(hidden_file, hidden)
        order.append(rows)
        advance(len(rows))

    with (
        progress(title, len(texts)) as advance,
        (folder / "hidden.bin").open("wb") as hidden_file,
        (folder / "context.bin").open("wb") as context_file,
    ):
        if with_context:  # every token's context is needed, so none is shared
            with classifier.backbone.frozen_weights():
                in_token_batches(np.add(tokenized.lengths, config.prompt_length), batch_tokens, process)
        else:
            classifier.backbone.in_batches(tokenized.ids, batch_tokens, process, added=config.prompt_length)
    place = torch.from_numpy(np.argsort(np.concatenate(order)))
    save_file({"logits": logits, "place": place, "context_lengths": context_lengths}, folder / "index.safetensors")
    facts = {
        "shortened": tokenized.shortened,
        "padding_token": classifier.tokenizer.convert_ids_to_tokens(padding_id(classifier.tokenizer)),
        "label_tokens": classifier.read_out.label_tokens,
        "precision": config.precision,
        "token_shape": token_shape,
    }
    write_json(folder / "facts.json", facts)


def _append(file: BinaryIO, values: Tensor) -> None:
    file.write(values.contiguous().view(torch.uint8).numpy().data)


class StoredActivations:
    """What `write_activations` has stored in `folder`. Contexts stay on disk, mapped into memory."""

    def __init__(self, folder: Path) -> None:
        index = load_file(folder / "index.safetensors")
        self.folder = folder
        self.facts = read_json(folder / "facts.json")
        self.logits: Logits = index["logits"]
        self.context_lengths = index["context_lengths"]
        self._place = index["place"]  # each text's place in the files
        token_shape = self.facts["token_shape"]
        if token_shape:
            ends = self.context_lengths[self._place.argsort()].cumsum(dim=0)
            self._context_ends = ends[self._place]
            size = int(ends[-1]) * math.prod(token_shape)
            dtype = getattr(torch, self.facts["precision"])
            self._tokens = torch.from_file(str(folder / "context.bin"), size=size, dtype=dtype).view(-1, *token_shape)

    def hidden(self) -> Hidden:
        """Read every text's vector into memory."""
        stored = np.memmap(self.folder / "hidden.bin", dtype=np.float32, mode="r").reshape(len(self._place), -1)
        return torch.from_numpy(stored[self._place.numpy()])

    def context(self, rows: Indices, device: torch.device) -> Context:
        """Return the contexts of `rows`, padded on the left so that distances to the last token are true."""
        lengths = self.context_lengths[rows]
        offsets = torch.arange(-int(lengths.max()), 0)
        tokens = self._tokens[(self._context_ends[rows, None] + offsets).clamp(min=0)]
        return Context(tokens.to(device).float(), (offsets >= -lengths[:, None]).to(device))


def can_save_tail(backbone: HookedModel) -> bool:
    """Return whether the model's config alone rebuilds it: it is transformers' own, with no adapter left unmerged."""
    kind = type(backbone.model)
    return getattr(transformers, kind.__name__, None) is kind and not hasattr(backbone.model, "peft_config")


def save_tail(backbone: HookedModel, layer: int, folder: Path) -> None:
    """Cut the model down to the blocks above `layer` and the head, and store those for `load_tail`."""
    backbone.cut(layer)
    model = backbone.model
    weights = {name: weight for name, weight in model.state_dict().items() if not weight.is_meta}
    folder.mkdir(exist_ok=True)
    save_file({name: weight.to("cpu", copy=True).contiguous() for name, weight in weights.items()}, folder / TAIL)
    model.config.save_pretrained(folder)
    facts = {"class": type(model).__name__, "layer": layer, "anatomy": asdict(backbone.anatomy)}
    write_json(folder / "tail.json", facts)


def load_tail(folder: Path, device: torch.device) -> HookedModel:
    """Open what `save_tail` has stored, in float32. The lower blocks keep their places, but take no memory."""
    facts = read_json(folder / "tail.json")
    kind = getattr(transformers, facts["class"])
    with quiet(), init_empty_weights(include_buffers=False):
        model = kind._from_config(kind.config_class.from_pretrained(folder), dtype=torch.float32)
    for name, weight in load_file(folder / TAIL).items():  # one by one, since the head and the embeddings are cut down
        owner, _, attribute = name.rpartition(".")
        module = model.get_submodule(owner)
        weight = weight.to(device, torch.float32 if weight.is_floating_point() else None)
        is_parameter = isinstance(getattr(module, attribute), nn.Parameter)
        setattr(module, attribute, nn.Parameter(weight, requires_grad=False) if is_parameter else weight)
    for module in model.modules():
        for name, buffer in module.named_buffers(recurse=False):
            setattr(module, name, buffer if buffer.is_meta else buffer.to(device))
    tail = HookedModel(model.eval(), Anatomy(**facts["anatomy"]))
    tail.cut(facts["layer"])
    return tail


@dataclass(frozen=True)
class IsolatedTail:
    """Runs each vector as a text of one token, so that attention cannot carry the text past the concepts."""

    backbone: HookedModel

    def __call__(self, vectors: Hidden, rows: Indices) -> Logits:
        return self.backbone.isolated(vectors)


@dataclass(frozen=True)
class ContextTail:
    """Runs each vector in its place in its text, which equals a full pass with that one state replaced."""

    backbone: HookedModel
    stored: StoredActivations
    batch_tokens: int

    def __call__(self, vectors: Hidden, rows: Indices) -> Logits:
        rows = rows.cpu()
        logits = vectors.new_empty(len(vectors), self.stored.logits.shape[1])

        def process(batch: Rows) -> None:
            logits[batch] = self.backbone.in_context(vectors[batch], self.stored.context(rows[batch], vectors.device))

        in_token_batches(self.stored.context_lengths[rows].tolist(), self.batch_tokens, process)
        return logits
