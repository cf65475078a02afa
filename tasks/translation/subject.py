"""The teacher under study, with its pairs, its translations and its maps."""

from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from benchmark.cost import Cost
from benchmark.errors import require
from benchmark.progress import warn
from benchmark.storage.files import digest, read_json, write_json
from benchmark.tasks.translation import scaling
from benchmark.tasks.translation.codec import Codec, Ids, Pairs
from benchmark.tasks.translation.extraction import Extractor
from benchmark.tasks.translation.scaling import Map
from benchmark.tasks.translation.settings import GOLD, MAPS, TEACHER, MapSettings
from benchmark.tasks.translation.task import TranslationTask

SPLITS = ("train", "validation", "test")
ROWS_AT_ONCE = 1000
PROTOCOL_NOTES = {
    "teacher_maps": "leak-free: test maps come from the teacher's own translations",
    "train_only": "leak-free: maps serve as a loss in training, and not at all in the test",
    "attributor": "leak-free: test maps are predicted from the student's own prefix",
    "oracle": "ORACLE: test maps come from the references, so every figure of the student has seen the answer",
    "oracle_teacher": "ORACLE: the teacher's translations give the test maps, and serve as references too",
}


class TranslationSubject:
    """Pairs are filtered once, here, so that every arm of a comparison sees the same ones in the same order."""

    def __init__(self, task: TranslationTask) -> None:
        self.task, self.device, corpus = task, task.runtime.device, task.corpus
        self.checkpoint, self._trained = task.teacher()
        self.codec = Codec.load(self.checkpoint, corpus.languages, task.prefix)
        self.extractor = Extractor(self.checkpoint, task.runtime)
        self._gold: dict[str, Pairs] = {}
        self._rows: dict[str, pd.DataFrame] = {}
        self._too_long: dict[str, int] = {}
        self._translations: dict[str, list[Ids]] = {}
        self._raw: dict[str, list[Map]] = {}
        for split in SPLITS:
            self._sample(split)
        self.examples = self._rows["test"]
        self.cost = self._trained.cost if self._trained else Cost()
        self.history = read_json(self._trained.path / "history.json") if self._trained else []

        recipe = task.recipe()
        teacher = digest([recipe["teacher"], self.checkpoint.fingerprint])
        self.fingerprint = digest([recipe, teacher])
        self.fit_fingerprint = digest([recipe | {"test": None}, teacher])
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
        """Return a split's sources with the references, or with the teacher's translations."""
        gold = self._gold[split]
        if target == GOLD:
            return gold
        if split not in self._translations:
            limit = self.task.corpus.settings.max_tokens
            self._translations[split] = self.extractor.translations(gold.sources, self.codec, limit)
        return Pairs(gold.sources, self._translations[split])

    def raw_maps(self, pairs: Pairs, guidance: MapSettings, codec: Codec | None = None) -> list[Map]:
        codec, sources = codec or self.codec, pairs.sources
        if guidance.attribution is None:
            return list(map(partial(scaling.control, guidance.maps), sources, map(len, pairs.targets)))
        key = digest([sources, pairs.targets, codec.prefix, guidance.attribution, guidance.nodes, guidance.draws])
        if key not in self._raw:
            self._raw[key] = self.extractor.maps(pairs, codec, guidance)
        return self._raw[key] if guidance.maps in MAPS else list(map(scaling.shuffled, self._raw[key], sources))

    def maps(self, pairs: Pairs, guidance: MapSettings) -> list[Map]:
        """The controls that are drawn, not taken from the teacher, bypass the scaler."""
        raw = self.raw_maps(pairs, guidance)
        return [scaling.scale(raw_map, guidance.scaler) for raw_map in raw] if guidance.attribution else raw

    def test_targets(self, guidance: MapSettings) -> list[str]:
        return [target for target in guidance.test_targets if target == GOLD or self.task.translates]

    @cached_property
    def teacher_texts(self) -> list[str] | None:
        return self.codec.decode(self.pairs("test", TEACHER).targets) if self.task.translates else None

    def prepare(self) -> None:
        """Extract what the cell's method will ask for, so that it is no part of the method's own cost."""
        guidance = self.task.guidance
        wanted = [("train", guidance.train_target), *(("test", target) for target in self.test_targets(guidance))]
        for split, target in wanted + [("validation", guidance.validation_target)] * self.task.validates:
            self.raw_maps(self.pairs(split, target), guidance)

    def costs(self) -> dict[str, Cost]:
        totals = {stage: Cost.total(shards) for stage, shards in self.extractor.costs.items() if shards}
        for cost in totals.values():
            cost.details = {}
        return totals

    def store(self, directory: Path) -> Path:
        """A teacher that was trained here is stored whole, as a checkpoint. Any other is only named."""
        folder = directory / str(self.provenance["subject"])
        if self._trained:
            return self.task.runtime.cache.export(self._trained, list(self._trained.digests), folder)
        named: dict[str, Any] = {"path": self.checkpoint.path, "revision": self.checkpoint.commit}
        write_json(folder / "teacher.json", {"format": 1, **named, **self.task.teacher_recipe()})
        return folder

    def _sample(self, split: str) -> None:
        corpus, size = self.task.corpus, self.task.sample(split)["size"]
        table = corpus.splits[corpus.settings.evaluate_on if split == "test" else split]
        limit, wanted = corpus.settings.max_tokens, size or len(table)
        read, kept = Pairs([], []), list[int]()
        while len(kept) < wanted and len(read) < len(table):  # a sample needs only the first rows tokenised
            rows = table.iloc[len(read) : len(read) + max(wanted, ROWS_AT_ONCE)]
            more = self.codec.encode(rows["source"], rows["reference"])
            read = Pairs(read.sources + more.sources, read.targets + more.targets)
            kept = read.within(limit)[:wanted]
        require(kept, f"Every {split} pair has a side of over {limit} tokens. Raise dataset.max_tokens.")
        self._too_long[split] = too_long = (kept[-1] + 1 if len(kept) == wanted else len(table)) - len(kept)
        if too_long:
            warn(f"{split} pairs with a side of over {limit} tokens (dataset.max_tokens) are left out: {too_long}.")
        self._gold[split], self._rows[split] = read.select(kept), table.iloc[kept].reset_index(drop=True)

    def _setting(self) -> str:
        corpus, protocol = self.task.corpus, self.task.guidance.protocol
        direction = " from {} to {}".format(*corpus.languages) if all(corpus.languages) else ""
        pairs = f"{len(self.examples):,} {corpus.settings.evaluate_on} pairs{direction}"
        learnt = f"{pairs}, {len(self._rows['train']):,} to train on"
        return f"{learnt}, protocol {protocol} ({PROTOCOL_NOTES[protocol]})" if protocol else learnt
