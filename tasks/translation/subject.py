"""The subject of the translation task: a teacher, with the pairs that are used, its translations and its maps."""

from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from benchmark.cost import Cost
from benchmark.errors import require
from benchmark.progress import warn
from benchmark.runtime.device import Runtime
from benchmark.storage.cache import Entry
from benchmark.storage.files import digest, read_json, write_json
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.base import Subject
from benchmark.tasks.translation import scaling
from benchmark.tasks.translation.codec import Codec, Ids, Pairs
from benchmark.tasks.translation.corpus import ParallelCorpus
from benchmark.tasks.translation.extraction import Extractor
from benchmark.tasks.translation.scaling import Map
from benchmark.tasks.translation.settings import GOLD, MAPS, TEACHER, MapSettings

SPLITS = ("train", "validation", "test")
ROWS_AT_ONCE = 1000  # the fewest that are tokenised together
PROTOCOL_NOTES = {
    "teacher_maps": "leak-free: test maps come from the teacher's own translations",
    "train_only": "leak-free: maps serve as a loss in training, and not at all in the test",
    "attributor": "leak-free: test maps are predicted from the student's own prefix",
    "oracle": "ORACLE: test maps come from the references, so every figure of the student has seen the answer",
    "oracle_teacher": "ORACLE: the teacher's translations give the test maps, and serve as references too",
}


class TranslationSubject(Subject):
    """A teacher and its sentence pairs. It gives the teacher's translations and maps on demand.

    Pairs are sampled and filtered once, here, so all students of a comparison see the same ones in the same order.

    Args:
        corpus: The pairs to sample from.
        checkpoint: The teacher's files.
        trained: Their cache entry, if the teacher was trained here.
        runtime: Gives the cache and the device.
        recipe: Everything that decides the teacher and each split's sample, as `TranslationTask.recipe` returns it.
        prefix: The task prefix that the user gave, if any.
        translates: Whether the teacher has translations, or only maps.
        map_settings: The maps that the cell's method uses.
        validates: Whether that method chooses its checkpoint on the validation pairs.
    """

    def __init__(
        self,
        corpus: ParallelCorpus,
        checkpoint: Checkpoint,
        trained: Entry | None,
        runtime: Runtime,
        recipe: dict[str, Any],
        *,
        prefix: str | None,
        translates: bool,
        map_settings: MapSettings,
        validates: bool,
    ) -> None:
        self.corpus = corpus
        self.checkpoint = checkpoint
        self.runtime = runtime
        self.device = runtime.device
        self.prefix = prefix
        self.translates = translates
        self.map_settings = map_settings
        self.validates = validates
        self.codec = Codec.load(checkpoint, corpus.languages, prefix)
        self.extractor = Extractor(checkpoint, runtime)
        self._trained = trained
        self._teacher_recipe = recipe["teacher"]
        self._gold: dict[str, Pairs] = {}
        self._rows: dict[str, pd.DataFrame] = {}
        self._too_long: dict[str, int] = {}
        self._translations: dict[str, list[Ids]] = {}
        self._raw: dict[str, list[Map]] = {}
        for split in SPLITS:
            self._sample(split, recipe[split]["size"])
        self.examples = self._rows["test"]
        self.cost = self._trained.cost if self._trained else Cost()
        self.history = read_json(self._trained.path / "history.json") if self._trained else []

        teacher = digest([recipe["teacher"], self.checkpoint.fingerprint])
        self.fingerprint = digest([recipe, teacher])
        self.fit_fingerprint = digest([recipe | {"test": None}, teacher])
        """The fingerprint without the test pairs, so that one fit serves any of them."""
        self.protocol = {"examples": digest(self.examples.to_dict("list"))}
        self.provenance = {
            "subject": teacher,
            "setting": self._setting(),
            "model_revision": self.checkpoint.commit or self.checkpoint.fingerprint,
            "languages": list(corpus.languages),
            "data_origin": corpus.origin,
            "data_fingerprint": digest([recipe[split] for split in SPLITS]),
            "rows": {split: len(rows) for split, rows in self._rows.items()},
            "rows_dropped": {split: corpus.splits[split].attrs["dropped"] for split in SPLITS},
            "rows_repeated": {split: corpus.splits[split].attrs["repeated"] for split in SPLITS},
            "rows_too_long": self._too_long,
        }

    def pairs(self, split: str, target: str = GOLD) -> Pairs:
        """Return a split's sources with their references, or with the teacher's translations, as `target` says."""
        gold = self._gold[split]
        if target == GOLD:
            return gold
        if split not in self._translations:
            limit = self.corpus.settings.max_tokens
            self._translations[split] = self.extractor.translations(gold.sources, self.codec, limit)
        return Pairs(gold.sources, self._translations[split])

    def raw_maps(self, pairs: Pairs, settings: MapSettings, codec: Codec | None = None) -> list[Map]:
        """Return each pair's map before scaling. Give `codec` if the pairs are in another direction than the corpus."""
        codec = codec or self.codec
        sources = pairs.sources
        if settings.attribution is None:
            return [
                scaling.control(settings.maps, source, len(target))
                for source, target in zip(sources, pairs.targets, strict=True)
            ]
        key = digest([sources, pairs.targets, codec.prefix, settings.attribution, settings.nodes, settings.draws])
        if key not in self._raw:
            self._raw[key] = self.extractor.maps(pairs, codec, settings)
        return self._raw[key] if settings.maps in MAPS else list(map(scaling.shuffled, self._raw[key], sources))

    def maps(self, pairs: Pairs, settings: MapSettings) -> list[Map]:
        """Return each pair's map as a student gets it: a teacher's is scaled, and a synthetic control is not."""
        raw = self.raw_maps(pairs, settings)
        return [scaling.scale(raw_map, settings.scaler) for raw_map in raw] if settings.attribution else raw

    def test_targets(self, settings: MapSettings) -> list[str]:
        """Return those of the settings' test targets that this teacher can give."""
        return [target for target in settings.test_targets if target == GOLD or self.translates]

    @cached_property
    def teacher_texts(self) -> list[str] | None:
        """The teacher's translations of the test sources, or None if it does not translate."""
        return self.codec.decode(self.pairs("test", TEACHER).targets) if self.translates else None

    def prepare(self) -> None:
        """Extract what the cell's method will ask for, so that it is no part of the method's own cost."""
        settings = self.map_settings
        wanted = [("train", settings.train_target), *(("test", target) for target in self.test_targets(settings))]
        if self.validates:
            wanted.append(("validation", settings.validation_target))
        for split, target in wanted:
            self.raw_maps(self.pairs(split, target), settings)

    def costs(self) -> dict[str, Cost]:
        """Return what the translations and the maps that were asked for have cost, cached or not."""
        totals = {stage: Cost.total(shards) for stage, shards in self.extractor.costs.items() if shards}
        for cost in totals.values():
            cost.details = {}
        return totals

    def store(self, directory: Path) -> Path:
        """Write the teacher into a folder under `directory`, and return that folder.

        One that was trained here is stored whole, as a checkpoint. Any other is only named.
        """
        folder = directory / str(self.provenance["subject"])
        if self._trained:
            return self.runtime.cache.export(self._trained, list(self._trained.digests), folder)
        named: dict[str, Any] = {"path": self.checkpoint.path, "revision": self.checkpoint.commit}
        write_json(folder / "teacher.json", {"format": 1, **named, **self._teacher_recipe})
        return folder

    def _sample(self, split: str, size: int | None) -> None:
        """Keep the first `size` pairs of a split that are short enough, or all such pairs."""
        corpus = self.corpus
        table = corpus.splits[corpus.settings.evaluate_on if split == "test" else split]
        limit = corpus.settings.max_tokens
        wanted = size or len(table)
        read = Pairs([], [])
        kept: list[int] = []
        while len(kept) < wanted and len(read) < len(table):  # a sample needs only the first rows tokenised
            rows = table.iloc[len(read) : len(read) + max(wanted, ROWS_AT_ONCE)]
            more = self.codec.encode(rows["source"], rows["reference"])
            read = Pairs(read.sources + more.sources, read.targets + more.targets)
            kept = read.within(limit)[:wanted]
        require(kept, f"Every {split} pair has a side of over {limit} tokens. Raise dataset.max_tokens.")
        looked_at = kept[-1] + 1 if len(kept) == wanted else len(table)
        self._too_long[split] = too_long = looked_at - len(kept)
        if too_long:
            warn(f"{split} pairs with a side of over {limit} tokens (dataset.max_tokens) are left out: {too_long}.")
        self._gold[split] = read.select(kept)
        self._rows[split] = table.iloc[kept].reset_index(drop=True)

    def _setting(self) -> str:
        """Return the pairs and the protocol in words, for reports."""
        corpus = self.corpus
        protocol = self.map_settings.protocol
        direction = " from {} to {}".format(*corpus.languages) if all(corpus.languages) else ""
        pairs = f"{len(self.examples):,} {corpus.settings.evaluate_on} pairs{direction}"
        sizes = f"{pairs}, {len(self._rows['train']):,} to train on"
        return f"{sizes}, protocol {protocol} ({PROTOCOL_NOTES[protocol]})" if protocol else sizes
