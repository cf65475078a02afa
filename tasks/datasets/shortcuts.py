"""Planted shortcuts, after Bastings et al. (2022): words that decide the label, so that the right answer is known."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, pairwise
from typing import TYPE_CHECKING, Any

from benchmark.errors import require
from benchmark.progress import warn
from benchmark.tasks.datasets import copies
from benchmark.tasks.datasets.answers import AnswerSettings
from benchmark.tasks.datasets.corpus import NO_LABEL, SPLITS, Corpus, stratified_order

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

VERSION = 2
WORDS_KEPT = 18  # texts are cut first, so that shortening cannot lose a planted word
DECOY_CONTEXT_CHANCE = 0.25
COLUMNS = ["example_id", "text", "label"]
# One token each, after a space, in the vocabularies of BERT, RoBERTa and GPT-2.
NOUNS = ["violin", "pumpkin", "lantern", "bamboo", "cushion", "mushroom", "pillow", "canoe", "butterfly", "garlic"]
NOUNS += ["saddle", "velvet", "curtain", "spoon", "candle", "blanket", "rabbit", "ladder", "cabbage", "helmet"]


class Planted(Corpus):
    """A `natural` corpus in whose texts words are planted that decide the label.

    With `dataset.shortcut=single`, one word for each class does so. With `pair`, it does so only together with a
    context word. Every test row has a shortcut, and the column `planted` has the character spans of its words.
    `load_tokenizer` returns the model's tokenizer, and is called only when the words are chosen, as it is slow.
    """

    def __init__(self, natural: Corpus, load_tokenizer: Callable[[], Any] | None = None) -> None:
        self._load_tokenizer = load_tokenizer
        self.natural = natural
        self.settings = natural.sample
        self.is_pair = self.settings.shortcut == "pair"
        self.class_names = natural.class_names
        self.longest = natural.longest
        self.origin = natural.origin
        natural.require_labels("Planting a shortcut")
        require(not natural.is_paired, "dataset.shortcut works on single texts. Set dataset.text_pair=none.")
        unused = self.settings.answer_columns if isinstance(self.settings, AnswerSettings) else {}
        for key in unused:
            warn(f"dataset.{key} is not used with dataset.shortcut, under which the planted words decide the label.")

    def recipe(self, split: str) -> dict[str, Any]:
        # Both splits, since the words are chosen to be absent from both.
        planting = {"version": VERSION, "kind": self.settings.shortcut, "words": self.settings.shortcut_words}
        return {"split": split, "shortcut": planting, "natural": [self.natural.recipe(name) for name in SPLITS]}

    def expected_rows(self, split: str) -> int:
        return self.natural.expected_rows(split)

    def download(self) -> None:
        self.natural.download()

    def most_rows(self, split: str) -> int | None:
        return self.natural.most_rows(split)

    def load(self, split: str) -> pd.DataFrame:
        if split == "test":
            return self.variant(split, planted=1)
        return self.variant(split, planted=1 / 3, decoys=1 / 3) if self.is_pair else self.variant(split, planted=1 / 4)

    def variant(self, split: str, planted: float = 0, decoys: float = 0) -> pd.DataFrame:
        """Return a split in which the share `planted` of the rows has a shortcut, and with it a random label.

        The share `decoys` gets just one word of a pair, which means nothing alone, and keeps its label.
        """
        import numpy as np

        table = self.clean(split)[COLUMNS]
        classes = len(self.class_names)
        generator = np.random.default_rng([self.settings.seed, SPLITS.index(split)])
        first_decoy = round(planted * len(table))
        first_untouched = first_decoy + round(decoys * len(table))
        labels = table["label"].to_numpy(copy=True)
        labels[:first_decoy] = generator.permutation(np.arange(first_decoy) % classes)
        rows = []
        for row, (text, label) in enumerate(zip(table["text"], labels, strict=True)):
            words = []
            if row < first_decoy:
                words = [self.words[label], *self.words[classes:]]
            elif row < first_untouched:
                is_context = generator.random() < DECOY_CONTEXT_CHANCE
                words = [self.words[classes if is_context else generator.integers(classes)]]
            rows.append(insert(text, words, generator))
        texts, spans = zip(*rows, strict=True)
        return table.assign(text=texts, label=labels, natural_label=table["label"], planted=spans)

    def clean(self, split: str) -> pd.DataFrame:
        """Return a split before planting: its shortened texts that hold none of the words."""
        table = self._shortened[split]
        require(
            (table["label"] != NO_LABEL).all(),
            f"dataset.shortcut asks whether planted words overrule a text's label, and the {split} rows have none.",
        )
        holds_one = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, self.words))})(?!\w)", re.IGNORECASE).search
        table = table[[not holds_one(text) for text in table["text"]]].reset_index(drop=True)
        if split == "test" and not self.natural.is_shuffled:  # a user's file may be sorted by class
            table = table.iloc[stratified_order(table["label"].to_numpy(), self.settings.seed)].reset_index(drop=True)
        return table

    @property
    def words_needed(self) -> int:
        """How many different words are planted."""
        return len(self.class_names) + (1 if self.is_pair else 0)

    @property
    def nouns(self) -> list[str]:
        """The words to plant, in the order in which they are tried."""
        return NOUNS

    @cached_property
    def words(self) -> list[str]:
        """The class words, then for `pair` the context word.

        By default they are nouns that the texts lack and the model has as one token. If it has too few, the words of
        its vocabulary that are rarest in the texts follow, and `clean` leaves out any row that holds one.
        """
        needed = self.words_needed
        given = self.settings.shortcut_words
        everything = "\n".join(self._all_texts()).lower()
        for word in given or ():
            require(word.lower() not in everything, f"dataset.shortcut_words: the texts already contain '{word}'.")
        words = list(dict.fromkeys(given or [noun for noun in self.nouns if noun not in everything]))
        if not given and self._load_tokenizer:
            tokenizer = self._load_tokenizer()
            candidates = chain(words, self._rarest_words(tokenizer))
            words = []
            for word in candidates:
                if word.lower() not in map(str.lower, words) and _is_one_token(tokenizer, word):
                    words.append(word)
                if len(words) == needed:
                    break
        require(
            len(words) >= needed,
            f"This shortcut needs {needed} different words that the texts lack, and has {len(words)}. "
            "List them in dataset.shortcut_words.",
        )
        return words[:needed]

    def require_single_tokens(self, tokenizer: Any) -> None:
        """Raise unless each planted word is one token, as the metrics of token scores need."""
        for word in self.words:
            require(
                _is_one_token(tokenizer, word),
                f"The planted word '{word}' is not one token of this model. Name others in dataset.shortcut_words.",
            )

    def _rarest_words(self, tokenizer: Any) -> Iterator[str]:
        """Yield the tokens that are made of letters and digits, the rarest in the texts first, and then the longest."""
        counts = Counter(chain.from_iterable(tokenizer(self._all_texts(), verbose=False)["input_ids"]))
        vocabulary = tokenizer.get_vocab()
        for token in sorted(vocabulary, key=lambda token: (counts[vocabulary[token]], -len(token), token)):
            word = tokenizer.convert_tokens_to_string([token]).strip()
            if word.isalnum():
                yield word

    def _all_texts(self) -> list[str]:
        return [text for table in self._shortened.values() for text in table["text"]]

    @cached_property
    def _shortened(self) -> dict[str, pd.DataFrame]:
        """The natural splits, with each text cut to its first words.

        They lose the copies that cutting makes, and their known answers but for `subtopic`.
        """
        cut = {}
        for split in SPLITS:
            table = self.natural.load(split).filter([*COLUMNS, "subtopic"])
            table = table.assign(text=[first_words(text) for text in table["text"]])
            cut[split] = copies.distinct(copies.index_by_text(table))
        cut["train"] = cut["train"][~cut["train"].index.isin(cut["test"].index)]
        return {split: table.reset_index(drop=True) for split, table in cut.items()}


class Unplanted(Corpus):
    """A planted corpus's texts with nothing planted: a model trained on these cannot know the shortcut."""

    def __init__(self, planted: Planted) -> None:
        self.planted = planted
        self.class_names = planted.class_names
        self.longest = planted.longest
        self.origin = planted.origin

    def recipe(self, split: str) -> dict[str, Any]:
        return {"unplanted": self.planted.recipe(split)}

    def expected_rows(self, split: str) -> int:
        return self.planted.expected_rows(split)

    def load(self, split: str) -> pd.DataFrame:
        return self.planted.variant(split)


def _is_one_token(tokenizer: Any, word: str) -> bool:
    """Return whether the tokenizer knows the word as one token, after a space."""
    before, whole = (tokenizer.encode(text, add_special_tokens=False) for text in ("the", f"the {word}"))
    return len(whole) == len(before) + 1 and whole[-1] != tokenizer.unk_token_id


def first_words(text: str) -> str:
    """Return the text's first words, with single spaces. In a script without spaces, each character is a word."""
    from benchmark.models.words import WORD

    text = " ".join(text.split())
    return text[: max((word.end() for word in islice(WORD.finditer(text), WORDS_KEPT)), default=0)]


def insert(text: str, words: Sequence[str], generator: np.random.Generator) -> tuple[str, list[list[int]]]:
    """Return the text with each of `words` put after a random word of it, and the character spans of those words.

    None goes to the very start, where byte-level BPE would split it.
    """
    from benchmark.models.words import WORD

    ends = [0, *(word.end() for word in WORD.finditer(text))]
    pieces = [(text[start:end], False) for start, end in pairwise(ends)]  # each with the space before it
    for word in words:
        pieces.insert(generator.integers(1, len(pieces) + 1), (f" {word}", True))
    planted = ""
    spans = []
    needs_space = False
    for piece, is_planted in pieces:
        if is_planted:
            spans.append([len(planted) + 1, len(planted) + len(piece)])
        planted += f" {piece.lstrip()}" if needs_space else piece
        needs_space = is_planted
    return planted, spans
