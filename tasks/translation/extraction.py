"""A teacher's translations and raw maps, cached in shards: a stopped run goes on, and runs share what they can."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from random import SystemRandom
from typing import Any

import numpy as np
from jaxtyping import Float

from benchmark.cost import Cost
from benchmark.errors import UserError, is_out_of_memory
from benchmark.progress import progress
from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.runtime.device import Runtime
from benchmark.runtime.onednn import frozen_weights
from benchmark.storage.cache import Entry
from benchmark.storage.files import digest, read_json, write_json
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.translation import attention_maps, sparse_t5
from benchmark.tasks.translation.attention_maps import Maps
from benchmark.tasks.translation.codec import Codec, Ids, Pairs
from benchmark.tasks.translation.gradient_maps import Gradients, rescaled_modules
from benchmark.tasks.translation.scaling import Map
from benchmark.tasks.translation.settings import MapSettings
from benchmark.tasks.translation.task import MAPS_VERSION
from benchmark.tasks.translation.teachers import Teacher

SHARD = 500
LAYER = "layer_gradient_x_activation"
SHARED = "jacobian"  # the pass that gives saliency, input × gradient and more at once
VARIANTS_PER_TOKEN = 8  # of value zeroing, in the memory that one token takes in a whole pass


class Extractor:
    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        self.checkpoint, self.runtime = checkpoint, runtime
        self.costs: dict[str, dict[str, Cost]] = {"translations": {}, "maps": {}}
        """Of each shard that was asked for."""
        self.batch_tokens = runtime.batch_tokens

    @cached_property
    def teacher(self) -> Teacher:
        return Teacher.load(self.checkpoint, self.runtime.device)

    def translations(self, sources: list[Ids], codec: Codec, max_tokens: int) -> list[Ids]:
        def build(folder: Path, rows: range) -> None:
            shard_sources = [sources[row] for row in rows]
            done: dict[int, Ids] = {}

            def process(batch: Rows) -> None:
                translated = self.teacher.translate([shard_sources[row] for row in batch], codec, max_tokens)
                done.update(zip(batch.tolist(), translated, strict=True))

            # Decoding holds one token of each sentence at a time, so more of them fit.
            lengths = [len(ids) + len(codec.prefix) for ids in shard_sources]
            in_token_batches(lengths, 2 * self.runtime.batch_tokens, process)
            write_json(folder / "ids.json", [done[row] for row in range(len(shard_sources))])

        def shard(rows: range) -> Entry:
            key = self._key(codec, [sources[row] for row in rows], codec.leads, max_tokens)
            return self.runtime.cache.get("translations", key, lambda folder: build(folder, rows))

        entries = self._shards("translations", "Translating with the teacher", len(sources), shard)
        return [ids for entry in entries for ids in read_json(entry.path / "ids.json")]

    def maps(self, pairs: Pairs, codec: Codec, guidance: MapSettings) -> list[Map]:
        """Return the raw maps, without the columns of the task's prefix."""
        name, cache = str(guidance.attribution), self.runtime.cache
        size = {"integrated_gradients": guidance.nodes, "gradient_shap": guidance.draws}.get(name)

        def shard(rows: range) -> Entry:
            shard_pairs = pairs.select(rows)
            key = self._key(codec, [shard_pairs.sources, shard_pairs.targets], size)
            if (entry := cache.find("maps", [*key, SHARED])) and f"{name}.npy" in entry.digests:
                return entry
            if entry := cache.find("maps", [*key, name]):
                return entry
            is_shared = name in ("saliency", "input_x_gradient")
            chosen = SHARED if is_shared or (name == "deeplift" and not rescaled_modules(self.teacher)) else name
            return cache.get(
                "maps", [*key, chosen], lambda folder: self._extract(folder, shard_pairs, codec, chosen, size)
            )

        entries = self._shards("maps", f"Maps by {name}", len(pairs), shard)
        flat = np.concatenate([np.load(entry.path / f"{name}.npy") for entry in entries])
        ends = np.cumsum([rows * columns for rows, columns in pairs.shapes])
        return [values.reshape(shape) for values, shape in zip(np.split(flat, ends[:-1]), pairs.shapes, strict=True)]

    def _key(self, codec: Codec, ids: Any, *options: Any) -> list[Any]:
        return [MAPS_VERSION, self.checkpoint.fingerprint, codec.prefix, digest(ids), *options]

    def _shards(self, stage: str, title: str, count: int, shard: Callable[[range], Entry]) -> list[Entry]:
        """In a random order, so that jobs that need the same shards share the work, and do not queue for it."""
        starts, entries = range(0, count, SHARD), {}
        with progress(title, count) as advance:
            for start in SystemRandom().sample(starts, len(starts)):
                entries[start] = entry = shard(rows := range(count)[start : start + SHARD])
                self.costs[stage].setdefault(entry.path.name, entry.cost)
                advance(len(rows))
        return [entries[start] for start in starts]

    def _extract(self, folder: Path, pairs: Pairs, codec: Codec, name: str, size: int | None) -> None:
        found: dict[str, dict[int, Map]] = {}
        skipped, shapes = len(codec.prefix), pairs.shapes

        def process(rows: Rows) -> None:
            try:
                computed = compute(self.teacher, pairs.select(rows.tolist()), codec, name, size, self.batch_tokens)
            except (RuntimeError, MemoryError) as error:
                if is_out_of_memory(error):  # the batch is halved, and so must be the rows that go backward together
                    self.batch_tokens = len(rows) * lengths[rows[0]] // 2 or 1
                raise
            for kind, maps in computed.items():
                for row, pair_map in zip(rows.tolist(), maps.cpu().numpy(), strict=True):
                    pair_map = pair_map[: shapes[row][0], skipped : skipped + shapes[row][1]]
                    if not np.isfinite(pair_map).all():
                        text = "".join(codec.tokens(pairs.sources[row])).replace("▁", " ")
                        raise UserError(f"The teacher's {kind} map is not finite for the source {text[:60]!r}.")
                    found.setdefault(kind, {})[row] = pair_map.flatten()

        lengths = [rows + skipped + columns for rows, columns in shapes]
        if name == "value_zeroing" and not sparse_t5.applies(self.teacher):  # which holds one pair's variants only
            lengths = [length + length**2 // (4 * VARIANTS_PER_TOKEN) for length in lengths]
        with frozen_weights(self.teacher.device):
            in_token_batches(lengths, self.batch_tokens, process)
        for kind, maps in found.items():
            np.save(folder / f"{kind}.npy", np.concatenate([maps[row] for row in range(len(pairs))]))


def compute(teacher: Teacher, pairs: Pairs, codec: Codec, name: str, size: int | None, budget: int) -> dict[str, Maps]:
    """Return the padded maps of one pass, by name. `size` counts its nodes or draws."""
    batch = teacher.forced(pairs, codec.prefix)
    if name in ("attention", "value_zeroing"):
        return {name: getattr(attention_maps, name)(teacher, batch)}
    gradients = Gradients(teacher, batch, codec.tokenizer.unk_token_id, budget)
    if name == SHARED:
        return gradients.at_the_input()
    if size is None:
        return {name: gradients.at_the_last_layer() if name == LAYER else gradients.rescaled()}
    if name == "gradient_shap":
        return {name: gradients.along_the_path(draws(pairs.sources, size), [1 / size] * size)}
    nodes, weights = np.polynomial.legendre.leggauss(size)
    return {name: gradients.along_the_path(np.tile((nodes + 1) / 2, (len(pairs), 1)), (weights / 2).tolist())}


def draws(sources: Sequence[Ids], count: int) -> Float[np.ndarray, "batch draw"]:
    """Seeded by the sentence, so that its map does not depend on its batch. All of its rows share them."""
    return np.array([np.random.default_rng(ids).random(count) for ids in sources])
