"""Translating and attributing a whole corpus with a teacher, in cached shards.

A run that was stopped goes on from its shards, and runs that need the same ones share them.
"""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from random import SystemRandom
from typing import Any

import numpy as np

from benchmark.cost import Cost
from benchmark.errors import UserError, is_out_of_memory
from benchmark.progress import progress
from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.runtime.device import Runtime
from benchmark.runtime.onednn import frozen_weights
from benchmark.storage.cache import Entry
from benchmark.storage.files import digest, read_json, write_json
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.translation import sparse_t5
from benchmark.tasks.translation.attribution import JACOBIAN, compute_maps, rescaled_modules
from benchmark.tasks.translation.codec import Codec, Ids, Pairs
from benchmark.tasks.translation.scaling import Map
from benchmark.tasks.translation.settings import MAPS_VERSION, MapSettings
from benchmark.tasks.translation.teachers import Teacher

SHARD = 500  # pairs
VARIANTS_PER_TOKEN = 8  # so many variants of value zeroing take the memory of one token in a whole pass


class Extractor:
    """Gives a teacher's translations and raw maps from the cache, and loads the teacher only to fill it."""

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        self.checkpoint = checkpoint
        self.runtime = runtime
        self.costs: dict[str, dict[str, Cost]] = {"translations": {}, "maps": {}}
        """The cost of each shard that was asked for, by stage."""
        self.batch_tokens = runtime.batch_tokens
        """The budget for maps. It falls for good when memory runs out."""

    @cached_property
    def teacher(self) -> Teacher:
        return Teacher.load(self.checkpoint, self.runtime.device)

    def translations(self, sources: list[Ids], codec: Codec, max_tokens: int) -> list[Ids]:
        """Return the teacher's greedy translation of each source, of at most `max_tokens`."""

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

    def maps(self, pairs: Pairs, codec: Codec, settings: MapSettings) -> list[Map]:
        """Return each pair's raw map by `settings.attribution`, without the columns of the task's prefix."""
        name = str(settings.attribution)
        cache = self.runtime.cache
        samples = {"integrated_gradients": settings.nodes, "gradient_shap": settings.draws}.get(name)

        def shard(rows: range) -> Entry:
            shard_pairs = pairs.select(rows)
            key = self._key(codec, [shard_pairs.sources, shard_pairs.targets], samples)
            entry = cache.find("maps", [*key, JACOBIAN])
            if entry and f"{name}.npy" in entry.digests:
                return entry
            if entry := cache.find("maps", [*key, name]):
                return entry
            chosen = JACOBIAN if self._needs_only_the_jacobian(name) else name
            return cache.get(
                "maps", [*key, chosen], lambda folder: self._extract(folder, shard_pairs, codec, chosen, samples)
            )

        entries = self._shards("maps", f"Maps by {name}", len(pairs), shard)
        flat = np.concatenate([np.load(entry.path / f"{name}.npy") for entry in entries])
        ends = np.cumsum([rows * columns for rows, columns in pairs.shapes])
        return [values.reshape(shape) for values, shape in zip(np.split(flat, ends[:-1]), pairs.shapes, strict=True)]

    def _needs_only_the_jacobian(self, name: str) -> bool:
        return name in ("saliency", "input_x_gradient") or (name == "deeplift" and not rescaled_modules(self.teacher))

    def _key(self, codec: Codec, ids: Any, *options: Any) -> list[Any]:
        return [MAPS_VERSION, self.checkpoint.fingerprint, codec.prefix, digest(ids), *options]

    def _shards(self, stage: str, title: str, count: int, shard: Callable[[range], Entry]) -> list[Entry]:
        """Return the entry that `shard` gives for each part of `count` rows, in order.

        They are built in a random order, so that jobs that need the same shards share the work and do not queue for it.
        """
        starts = range(0, count, SHARD)
        entries = {}
        with progress(title, count) as advance:
            for start in SystemRandom().sample(starts, len(starts)):
                rows = range(start, min(start + SHARD, count))
                entries[start] = entry = shard(rows)
                self.costs[stage].setdefault(entry.path.name, entry.cost)
                advance(len(rows))
        return [entries[start] for start in starts]

    def _extract(self, folder: Path, pairs: Pairs, codec: Codec, name: str, samples: int | None) -> None:
        """Write a file for each map of the pass `name`, with all pairs' maps flattened and joined."""
        found: dict[str, dict[int, Map]] = {}
        prefix_length = len(codec.prefix)
        shapes = pairs.shapes
        lengths = [rows + prefix_length + columns for rows, columns in shapes]
        if name == "value_zeroing" and not sparse_t5.applies(self.teacher):
            # Without the fast path, all of a batch's variants are held at once.
            lengths = [length + length**2 // (4 * VARIANTS_PER_TOKEN) for length in lengths]

        def process(rows: Rows) -> None:
            try:
                computed = compute_maps(
                    self.teacher, pairs.select(rows.tolist()), codec, name, samples, self.batch_tokens
                )
            except (RuntimeError, MemoryError) as error:
                if is_out_of_memory(error):  # the batch is halved, and so must be the rows that go backward together
                    self.batch_tokens = len(rows) * lengths[rows[0]] // 2 or 1
                raise
            for kind, maps in computed.items():
                for row, pair_map in zip(rows.tolist(), maps.cpu().numpy(), strict=True):
                    pair_map = pair_map[: shapes[row][0], prefix_length : prefix_length + shapes[row][1]]
                    if not np.isfinite(pair_map).all():
                        text = "".join(codec.tokens(pairs.sources[row])).replace("▁", " ")
                        raise UserError(f"The teacher's {kind} map is not finite for the source {text[:60]!r}.")
                    found.setdefault(kind, {})[row] = pair_map.flatten()

        with frozen_weights(self.teacher.device):
            in_token_batches(lengths, self.batch_tokens, process)
        for kind, maps in found.items():
            np.save(folder / f"{kind}.npy", np.concatenate([maps[row] for row in range(len(pairs))]))
