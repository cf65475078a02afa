"""A parallel corpus from the user's files, `data_dir` or the hub, in three seeded splits."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.errors import UnavailableError, require, require_choice, require_non_negative, require_positive
from benchmark.progress import say, warn
from benchmark.runtime.device import Runtime
from benchmark.storage import hub
from benchmark.tasks.datasets.copies import text_key
from benchmark.tasks.files import published
from benchmark.tasks.files.reader import STEMS, existing_file, find_file, is_hub_id
from benchmark.tasks.translation.sides import Layout, Sides

if TYPE_CHECKING:
    import pandas as pd

VERSION = 2  # raise it when the splits change
SIDES = ("source", "reference")
Files = tuple[Path, ...]  # a table, or two aligned text files


@dataclass
class CorpusSettings:
    """The `dataset.*` settings of a parallel corpus."""

    source: str | None = None
    """The source's column, or its suffix among aligned text files. None looks for a usual name."""
    target: str | None = None
    """The target's column or suffix, as for `source`."""
    source_language: str | None = None
    """The source's two-letter code, which a trained teacher needs. None takes `source`."""
    target_language: str | None = None
    """The target's code. None takes `target`."""
    path: str | None = None
    """A table; text files, without their suffixes; a folder of split files; or a hub id."""
    target_path: str | None = None
    """A text file whose lines translate those of `path`."""
    test_path: str | None = None
    """The test split, in its order and with no sample taken."""
    test_target_path: str | None = None
    """A text file whose lines translate those of `test_path`."""
    columns: list[str] | None = None
    """The columns of a table that has no header, in their order."""
    encoding: str | None = None
    """The file's encoding, if it is not Unicode: `cp1252`, `cp1251`, `shift_jis`."""
    sheet: str | None = None
    """The sheet of a workbook that has several tables."""
    hub_id: str | None = None
    """The corpus on the hub."""
    hub_config: str | None = None
    """The name of the hub dataset's configuration."""
    revision: str | None = None
    """A commit, branch or tag on the hub. None keeps the commit that was downloaded."""
    published: str | None = None
    """The address of the archive, for a corpus that the hub lacks."""
    pool_size: int | None = 400_000
    """At most so many training rows are kept. `marian_tiny` learns from them all."""
    train_size: int | None = None
    """The size of a seeded sample of the training pairs, for the student. None takes all."""
    validation_size: int | None = None
    """The size of a seeded sample of the validation pairs. None takes all."""
    test_size: int | None = None
    """The size of a seeded sample of the test pairs. None takes all."""
    test_share: float = 0.1
    """The share of training rows that is held out if there is no test split. Validation takes half as many."""
    max_tokens: int = 128
    """A pair with a longer side is dropped."""
    seed: int = 0
    """Seeds the samples."""
    evaluate_on: str = "test"
    """`validation` scores on that split: use it to choose settings."""

    def check(self) -> None:
        require_positive("dataset", **{key: size for key, size in asdict(self).items() if key.endswith("_size")})
        require_non_negative("dataset", seed=self.seed)
        require(self.max_tokens >= 3, "dataset.max_tokens must be at least 3.")
        require(
            0 < self.test_share <= 0.5, f"dataset.test_share must be above 0 and at most 0.5, not {self.test_share}."
        )
        require(
            self.evaluate_on != "validation_file",
            "For a parallel corpus, set dataset.evaluate_on=validation: it takes the validation file if there is one.",
        )
        require_choice("dataset.evaluate_on", self.evaluate_on, ("test", "validation"))
        require(
            self.path or self.hub_id or self.published,
            "Name your corpus: dataset.path=<table, text file, folder or hub id>. A student needs pairs to train on.",
        )
        require(self.path or not self.target_path, "dataset.target_path needs dataset.path, the source side.")
        require(self.test_path or not self.test_target_path, "dataset.test_target_path needs dataset.test_path.")
        require(
            not self.source or self.source != self.target,
            f"dataset.source and dataset.target are both {self.source}.",
        )


class ParallelCorpus:
    """Sentence pairs in a training, a validation and a test split. Nothing is read until `splits` is."""

    def __init__(self, name: str, runtime: Runtime, **settings: Any) -> None:
        self.name = name
        self.runtime = runtime
        self.settings = given = CorpusSettings(**settings)
        given.check()
        first_columns: list[str | None] = [*(given.columns or ()), None, None]
        source, target = given.source or first_columns[0], given.target or first_columns[1]
        self.layout = Layout(source, target, given.columns, given.encoding, given.sheet)
        self.languages = given.source_language or source, given.target_language or target

    @property
    def origin(self) -> str:
        """Where the training pairs come from, as a result records it."""
        if "train" not in self._files:
            return f"hub: {self._repo}"
        return "dataset.path" if self.settings.path else "data_dir"

    def recipe(self, split: str) -> dict[str, Any]:
        """Return what decides all of a split's rows, without reading them."""
        settings, files = self.settings, self._files
        # A given test split stands alone. Each other split loses sentences to it, or is cut from the training pairs.
        stands_alone = split == "test" and split in files
        digests = {name: list(map(self.runtime.cache.digest_of, paths)) for name, paths in files.items()}
        recipe = {"version": VERSION, "split": split, "layout": asdict(self.layout), "seed": settings.seed}
        recipe |= {"source": digests[split] if stands_alone else digests, "in_order": bool(settings.test_path)}
        if stands_alone:
            return recipe
        hub_source = [self._repo, settings.hub_config, self._commit] if "train" not in files else None
        return recipe | {"hub": hub_source, "pool_size": settings.pool_size, "test_share": settings.test_share}

    @cached_property
    def splits(self) -> dict[str, pd.DataFrame]:
        """The pairs of each split, in a seeded order, with the columns `example_id`, `source` and `reference`.

        No sentence is in two splits, and test and validation have each source once. A frame's `attrs` count the rows
        that were left out: `dropped` for an empty side, and `repeated` for a copy.
        """
        settings = self.settings
        read = {} if "train" in self._files else self._from_hub()
        read |= {split: self.layout.read(files) for split, files in self._files.items()}
        given = {split: self._frame(split, sides) for split, sides in read.items()}
        splits: dict[str, pd.DataFrame] = {}
        for split in ("test", "validation", "train"):
            if split in given:
                rest = _without_sentences_of(given[split], splits.values())
                if len(rest):
                    splits[split] = rest
        require("train" in splits, f"Every training pair of {self.name} is also a test or validation pair.")
        # Each split's rows with their copies, from which those that are left out are counted.
        sizes = {split: len(pairs) + pairs.attrs["repeated"] for split, pairs in given.items()}
        rows = len(splits["train"])
        for split, share in (("test", settings.test_share), ("validation", settings.test_share / 2)):
            if split not in splits:
                splits["train"], splits[split] = hold_out(splits["train"], max(1, round(share * rows)), settings.seed)
                sizes["train"] -= len(splits[split])
                sizes[split] = len(splits[split])
                splits[split] = splits[split][~_sentence_keys(splits[split]["source"]).duplicated()]
                if split == settings.evaluate_on:
                    say(f"{self.name} has no {split} split of its own, so pairs are held out of the training rows.")
        for split, pairs in splits.items():
            splits[split] = pairs = pairs.reset_index(drop=True)
            dropped = given[split].attrs["dropped"] if split in given else 0
            repeated = sizes[split] - len(pairs)
            pairs.attrs = {"dropped": dropped, "repeated": repeated}
            if repeated:
                say(f"{self.name}: {repeated:,} {split} pairs repeat a sentence that is scored, and are left out.")
        return splits

    def _frame(self, split: str, sides: Sides) -> pd.DataFrame:
        """Return the usable pairs of a split as it was given, shuffled unless it is the user's test file."""
        import numpy as np
        import pandas as pd

        settings = self.settings
        rows = np.flatnonzero([bool(source and target) for source, target in zip(*sides, strict=True)])
        require(len(rows), f"No row of the {split} split of {self.name} has both a source and a target.")
        dropped = len(sides.sources) - len(rows)
        if dropped and settings.path:
            warn(f"{split} rows with an empty side or a spreadsheet's error are left out: {dropped}.")
        repeated = 0
        if split != "train":  # before the draw, so that copies change neither the sample nor its order
            is_copy = _sentence_keys(pd.Series(sides.sources).iloc[rows]).duplicated().to_numpy()
            rows = rows[~is_copy]
            repeated = int(is_copy.sum())
        if not (split == "test" and settings.test_path):
            size = settings.pool_size if split == "train" else None
            rows = np.random.default_rng(settings.seed).permutation(rows)[:size]
        frame = pd.DataFrame(
            {
                "example_id": [f"{split}-{row}" for row in rows],
                "source": [sides.sources[row] for row in rows],
                "reference": [sides.targets[row] for row in rows],
            }
        )
        frame.attrs = {"dropped": dropped, "repeated": repeated}
        return frame

    @cached_property
    def _files(self) -> dict[str, Files]:
        """The local files of each split that has some. With none for `train`, the other splits come from the hub."""
        settings = self.settings
        data_dir = self.runtime.data_dir
        files = {}
        if settings.path and Path(settings.path).expanduser().is_dir():
            files = self._files_in_folder(Path(settings.path).expanduser())
        elif settings.path and (
            settings.target_path or self.layout.aligned(Path(settings.path)) or not is_hub_id(settings.path)
        ):
            files = {"train": self._named_files(settings.path, settings.target_path, "dataset.")}
        elif not settings.path and data_dir and (data_dir / self.name).is_dir():
            files = self._files_in_folder(data_dir / self.name)
        if settings.test_path:
            files["test"] = self._named_files(settings.test_path, settings.test_target_path, "dataset.test_")
        return files

    def _named_files(self, path: str, target_path: str | None, key_prefix: str) -> Files:
        """Return the files that the settings `<key_prefix>path` and `<key_prefix>target_path` name."""
        if target_path:
            return existing_file(path, f"{key_prefix}path"), existing_file(target_path, f"{key_prefix}target_path")
        file = Path(path).expanduser()
        stem = Path(re.sub(rf"\.{re.escape(self.layout.source or '')}(\.gz)?$", "", str(file)))
        is_table = file.is_file() and stem == file
        aligned = None if is_table else self.layout.aligned(stem)
        return aligned or (existing_file(path, f"{key_prefix}path"),)

    def _files_in_folder(self, folder: Path) -> dict[str, Files]:
        files: dict[str, Files] = {}
        for split, stems in STEMS.items():
            if sides := next(filter(None, (self.layout.aligned(folder / stem) for stem in stems)), None):
                files[split] = sides
            elif table := find_file(folder, stems):
                files[split] = (table,)
        if not files and self.settings.published and (table := find_file(folder, [self._published_stem])):
            files["train"] = (table,)
        if "train" not in files:
            raise UnavailableError(
                f"{folder} holds no training pairs: no table named train, and no text files "
                "train.<dataset.source> and train.<dataset.target>."
            )
        return files

    @property
    def _published_stem(self) -> str:
        """The name of the table in the published archive: `ara` for Tatoeba's `ara-eng.zip`."""
        return Path(self.settings.published or "").stem.partition("-")[0]

    @property
    def _repo(self) -> str | None:
        """The corpus's id on the hub, unless its training pairs are local."""
        return None if "train" in self._files else self.settings.path or self.settings.hub_id

    @cached_property
    def _commit(self) -> str:
        if self._repo is None:
            raise self._unavailable(f"it is not on the hub. Unpack {self.settings.published} first.")
        try:
            return published.commit_of(self._repo, self.settings.revision)
        except hub.HubError as error:
            raise self._unavailable(str(error)) from None

    def download(self) -> None:
        """Fetch the corpus into the cache, if it comes from the hub."""
        if "train" not in self._files:
            self._hub_files()

    def _from_hub(self) -> dict[str, Sides]:
        offered = self._hub_files()
        return {
            split: self.layout.of_table(published.as_table(offered[name], name, str(self._repo)))
            for split, name in published.split_names(offered).items()
        }

    def _hub_files(self) -> dict[str, Path]:
        settings = self.settings
        repo, commit = str(self._repo), self._commit
        try:
            offered = published.split_files(
                self.runtime.cache, repo, settings.hub_config, commit, settings.pool_size, settings.seed
            )
        except hub.HubError as error:
            raise self._unavailable(str(error)) from None
        require("train" in offered, f"{repo} has no train split, only {', '.join(offered)}.")
        return offered

    def _unavailable(self, cause: str) -> UnavailableError:
        if self.settings.path:
            return UnavailableError(f"dataset.path: there is no file {self.settings.path}, and on the hub: {cause}")
        data_dir = self.runtime.data_dir
        local = f"there is no folder {data_dir / self.name}" if data_dir else "data_dir is not set"
        return UnavailableError(
            f"Cannot get the dataset {self.name}: {local}, and {cause} To use files, name them with dataset.path, or "
            f"set data_dir (or GLASSBENCH_DATA) to a folder that holds them in {self.name}/."
        )


def _sentence_keys(sentences: pd.Series) -> pd.Series:
    """Return each sentence's `text_key` with no spaces at all, since corpora differ in those around punctuation."""
    return sentences.map(lambda sentence: "".join(text_key(sentence).split()))


def _without_sentences_of(pairs: pd.DataFrame, others: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Return the pairs whose source and reference are both in none of the `others`."""
    taken = {key for other in others for side in SIDES for key in _sentence_keys(other[side])}
    if not taken:
        return pairs
    for side in SIDES:
        pairs = pairs[~_sentence_keys(pairs[side]).isin(taken)]
    return pairs


def hold_out(pairs: pd.DataFrame, count: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the pairs that stay, and about `count` that are held out.

    Pairs that share a sentence, as two translations of it do, go to the same side.
    """
    import numpy as np
    import pandas as pd
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    sentences = pd.concat([_sentence_keys(pairs[side]) for side in SIDES]).factorize()[0]
    sources, targets = sentences.reshape(2, -1)
    nodes = 2 * len(pairs)
    links = coo_array((np.ones(len(pairs)), (sources, targets)), shape=(nodes, nodes))
    _, groups, sizes = np.unique(connected_components(links)[1][sources], return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes <= max(count, sizes.min())))
    is_held = np.isin(groups, order[: np.searchsorted(sizes[order].cumsum(), count) + 1])
    require(not is_held.all(), f"Too few distinct pairs ({len(pairs)}) to hold some out for testing and validation.")
    return pairs[~is_held], pairs[is_held]
