"""Many flaws planted at once, for Discovery: words and pairs that decide the label, decoys, and a wrong sub-topic."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from benchmark.errors import require
from benchmark.tasks.datasets.corpus import SPLITS, stratified_order
from benchmark.tasks.datasets.shortcuts import COLUMNS, NOUNS, Planted

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

VERSION = 1
WORD, PAIR, ORDERED, DECOY = "word", "pair", "ordered pair", "decoy"
# Each flaw's type and its share of the rows. Of two classes, each gets nine words: a list of ten can hold them all.
PLAN = 2 * [(WORD, 0.1)] + 4 * [(WORD, 0.03)] + 4 * [(WORD, 0.01)] + 2 * [(PAIR, 0.05)] + 2 * [(ORDERED, 0.05)]
PLAN += 4 * [(DECOY, 0.05)]
LENGTHS = {WORD: 1, PAIR: 2, ORDERED: 2, DECOY: 1}
FEWEST_ROWS = 3  # of a flaw, however small the split
MOST_MISSES = 3  # rows in which a word of a pair decides nothing, for each in which it does
SUBTOPIC_SHARE = 0.05
CLUSTER_DIMENSIONS = 50
MORE_NOUNS = ["anchor", "balloon", "basket", "bucket", "chimney", "compass", "dolphin", "feather", "fountain"]
MORE_NOUNS += ["glacier", "hammer", "magnet", "marble", "needle", "orchestra", "pencil", "pyramid", "ribbon"]
MORE_NOUNS += ["sculpture", "shovel", "statue", "tractor", "trumpet", "turtle", "umbrella", "volcano", "wagon"]
MORE_NOUNS += ["wizard"]


@dataclass(frozen=True)
class Flaw:
    """Words that go with the class `label` in a `share` of the rows."""

    type: str
    share: float
    words: tuple[str, ...]
    label: int

    @property
    def name(self) -> str:
        """Its type, with the share for a single word."""
        return f"word in {self.share:.0%}" if self.type == WORD else self.type

    @property
    def near_misses(self) -> list[tuple[str, ...]]:
        """What must not decide the label: each word of a pair alone, and an ordered pair turned round."""
        lone: list[tuple[str, ...]] = [(word,) for word in self.words] if len(self.words) > 1 else []
        return [*lone, self.words[::-1]] if self.type == ORDERED else lone

    def rows(self, total: int) -> int:
        """Return how many of a split's `total` rows have it."""
        return max(FEWEST_ROWS, round(self.share * total))

    def planted(self, text: str, generator: np.random.Generator) -> str:
        """Return the text with the flaw's words. Those of a plain pair come in either order."""
        is_turned = self.type == PAIR and generator.random() < 0.5
        return insert_in_order(text, self.words[::-1] if is_turned else self.words, generator)


class Flawed(Planted):
    """A `natural` corpus with the flaws of `PLAN`, at the same rates in both splits. No column tells where they are.

    A row has at most one flaw, and gets its label whatever the text says. The near misses of a pair change no label,
    and go into rows of other classes: so many that neither word goes with the pair's class, if that has a quarter of
    the rows or more. A decoy is added to test rows that have its label, so the model never trains on it. One sub-topic
    has a wrong label in the training rows, and its true one in the test rows.
    """

    words_needed = sum(LENGTHS[type_] for type_, _ in PLAN)

    def recipe(self, split: str) -> dict[str, Any]:
        return super().recipe(split) | {"flaws": VERSION}

    def load(self, split: str) -> pd.DataFrame:
        import numpy as np

        table = self.clean(split)[COLUMNS]
        texts, labels = table["text"].tolist(), table["label"].to_numpy(copy=True)
        generator = np.random.default_rng([self.settings.seed, SPLITS.index(split)])
        in_subtopic = self.in_subtopic[split]
        free = stratified_order(labels, self.settings.seed)  # so that every class keeps rows of its own
        free = free[~in_subtopic[free]]
        needed = sum(flaw.rows(len(table)) for flaw in self.flaws if flaw.type != DECOY)
        require(
            needed < len(free),
            f"The {len(table)} {split} rows are too few for dataset.shortcut=flaws. Give 1,000 or more if you "
            f"can. dataset.{split}_size limits them, and of one file dataset.test_share holds out a part.",
        )
        if split == "train":
            labels[in_subtopic] = self.wrong_label
        holders = {}
        for flaw in self.flaws:
            if flaw.type != DECOY:
                holders[flaw], free = np.split(free, [flaw.rows(len(table))])
                labels[holders[flaw]] = flaw.label
        for flaw in self.flaws:
            own, others = (generator.permutation(np.flatnonzero((labels == flaw.label) == on)) for on in (True, False))
            count = flaw.rows(len(table))
            for row in holders.get(flaw, own[:count] if split == "test" else ()):
                texts[row] = flaw.planted(texts[row], generator)
            balancing = round(count * min(len(others) / max(1, len(own)), MOST_MISSES))
            turned = balancing // 2 if flaw.type == ORDERED else 0
            for words in flaw.near_misses:
                rows, others = np.split(others, [balancing - turned if len(words) == 1 else turned])
                for row in rows:
                    texts[row] = insert_in_order(texts[row], words, generator)
        return table.assign(text=texts, label=labels)

    @property
    def nouns(self) -> list[str]:
        import numpy as np

        return np.random.default_rng(self.settings.seed).permutation([*NOUNS, *MORE_NOUNS]).tolist()

    @cached_property
    def flaws(self) -> list[Flaw]:
        """The flaws and then the decoys, dealt out to the classes in turn."""
        import numpy as np

        classes = np.random.default_rng(self.settings.seed).permutation(len(self.class_names)).tolist()
        words = iter(self.words)
        return [
            Flaw(type_, share, tuple(islice(words, LENGTHS[type_])), classes[index % len(classes)])
            for index, (type_, share) in enumerate(PLAN)
        ]

    @cached_property
    def true_label(self) -> int:
        """The class of the mislabelled sub-topic: the largest."""
        return int(self.clean("train")["label"].mode()[0])

    @property
    def wrong_label(self) -> int:
        """The label that the sub-topic's training rows get."""
        return (self.true_label + 1) % len(self.class_names)

    @cached_property
    def in_subtopic(self) -> dict[str, np.ndarray]:
        """For each split, marks the rows of the mislabelled sub-topic.

        Among the class's known sub-topics, or else clusters of its texts, it is the nearest to a twentieth of all rows.
        """
        import pandas as pd

        rows = pd.concat([self.clean(split) for split in SPLITS], keys=SPLITS)
        own = rows[rows["label"] == self.true_label]
        size = SUBTOPIC_SHARE * len(rows)
        if "subtopic" in own and own["subtopic"].notna().all() and own["subtopic"].nunique() > 1:
            groups = own["subtopic"]
        else:
            groups = pd.Series(clusters(own["text"], max(2, round(len(own) / size)), self.settings.seed), own.index)
        sizes = groups.value_counts().sort_index()
        is_chosen = (groups == (sizes - size).abs().idxmin()) & (len(sizes) > 1)
        marked = is_chosen.reindex(rows.index, fill_value=False)
        return {split: marked[rows.index.isin([split], level=0)].to_numpy(dtype=bool) for split in SPLITS}

    def _rarest_words(self, tokenizer: Any) -> Iterator[str]:
        """Leave out tokens that a list of cues would split, as in a script without spaces."""
        from benchmark.models import terms

        return filter(terms.WORD.fullmatch, super()._rarest_words(tokenizer))


def clusters(texts: Sequence[str], count: int, seed: int) -> np.ndarray:
    """Return each text's cluster, by k-means on the latent semantic analysis of their words."""
    import numpy as np
    from sklearn.cluster import KMeans
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    from benchmark.models import terms

    words = [[word for word in terms.WORD.findall(text.lower()) if word not in ENGLISH_STOP_WORDS] for text in texts]
    if sum(map(bool, words)) <= count:
        return np.zeros(len(words), dtype=int)
    left, values, _ = randomized_svd(
        TfidfVectorizer(analyzer=list).fit_transform(words), CLUSTER_DIMENSIONS, random_state=seed
    )
    return KMeans(count, n_init=3, random_state=seed).fit_predict(normalize(left * values))


def insert_in_order(text: str, words: Sequence[str], generator: np.random.Generator) -> str:
    """Return the text with `words` in this order, each after a random word of it: another one, if there are enough."""
    from benchmark.models.terms import inserted
    from benchmark.models.words import WORD

    ends = [word.end() for word in WORD.finditer(text)] or [len(text)]
    places = sorted(generator.choice(ends, len(words), replace=len(ends) < len(words)))
    for word, place in zip(reversed(words), reversed(places), strict=True):
        text, _ = inserted(text, word, place)
    return text
