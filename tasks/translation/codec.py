"""Encoding sentence pairs as a teacher's token ids and decoding them, with its task prefix and language codes."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from transformers import AutoTokenizer

from benchmark.errors import InapplicableError, listed, require
from benchmark.models.pretrained import reading_checkpoint
from benchmark.storage.hub import Checkpoint

Ids = list[int]
Languages = tuple[str | None, str | None]
"""The codes of the source's and the target's language, where they are known."""


@dataclass(frozen=True)
class Pairs:
    """Sentence pairs as token ids. Both sides end in EOS, and hold neither a task prefix nor a start token."""

    sources: list[Ids]
    targets: list[Ids]

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """The shape of each pair's map: a row for each target token, and a column for each source token."""
        return [(len(target), len(source)) for source, target in zip(self.sources, self.targets, strict=True)]

    def within(self, max_tokens: int) -> list[int]:
        """Return the numbers of the pairs in which neither side has more than `max_tokens`."""
        return [row for row, shape in enumerate(self.shapes) if max(shape) <= max_tokens]

    def select(self, rows: Sequence[int]) -> "Pairs":
        return Pairs([self.sources[row] for row in rows], [self.targets[row] for row in rows])


@dataclass(frozen=True)
class Codec:
    """A teacher's tokenizer, set up for one direction of translation."""

    tokenizer: Any
    prefix: Ids
    """What goes before each source to name the task, as for T5. Only the teacher sees it."""
    leads: tuple[Ids, Ids]
    """What each source and each target begins with: in mBART a language's code, which counts as a token of it."""

    @classmethod
    def load(cls, checkpoint: Checkpoint, languages: Languages, prefix: str | None = None) -> Self:
        """Open a teacher's tokenizer, or raise `InapplicableError` if it does not translate between these languages.

        With no `prefix`, a T5 or a Marian gets the one that its own files give for these languages.
        """
        with reading_checkpoint(checkpoint.path), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")  # which tokenising never calls
            tokenizer = AutoTokenizer.from_pretrained(checkpoint.source, revision=checkpoint.commit)
        family = checkpoint.config["model_type"]
        leads: tuple[Ids, Ids] = [], []
        if family == "mbart":
            require(
                type(tokenizer).__name__ != "MBartTokenizer",
                f"{checkpoint.path} puts the language's code last, as mBART-25 does. Use a model of mBART-50.",
            )
            leads = _language_codes(tokenizer, languages, checkpoint.path)
        elif prefix is None and family == "t5":
            prefix = _t5_prefix(checkpoint, languages)
        elif family == "marian":
            if prefix is None:
                prefix = _marian_prefix(tokenizer, languages[1], checkpoint.path)
            _check_marian(tokenizer, languages, checkpoint.path, names_target=">>" in prefix)
        return cls(tokenizer, tokenizer(prefix.strip(), add_special_tokens=False).input_ids if prefix else [], leads)

    @property
    def eos(self) -> int:
        return int(self.tokenizer.eos_token_id)

    def pieces(self, texts: Sequence[str], *, as_target: bool) -> list[Ids]:
        """Return each text's token ids, with no special tokens."""
        side = {"text_target" if as_target else "text": list(texts)}
        return list(self.tokenizer(**side, add_special_tokens=False, verbose=False).input_ids)

    def sentence(self, pieces: Ids, *, as_target: bool) -> Ids:
        """Return the ids of a whole sentence: any language code, the `pieces`, and EOS."""
        source_lead, target_lead = self.leads
        return [*(target_lead if as_target else source_lead), *pieces, self.eos]

    def encode(self, sources: Sequence[str], targets: Sequence[str]) -> Pairs:
        return Pairs(
            [self.sentence(ids, as_target=False) for ids in self.pieces(sources, as_target=False)],
            [self.sentence(ids, as_target=True) for ids in self.pieces(targets, as_target=True)],
        )

    def decode(self, targets: Sequence[Ids]) -> list[str]:
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        return [self.tokenizer.decode(ids, **options).strip() for ids in targets]

    def tokens(self, ids: Ids) -> list[str]:
        return list(self.tokenizer.convert_ids_to_tokens(ids))


def _wrong_languages(path: str, languages: Languages, has: str) -> InapplicableError:
    return InapplicableError(
        f"{path} does not translate {languages[0] or '?'} to {languages[1] or '?'}; it has {has}. Set "
        "dataset.source_language and dataset.target_language to its codes if they cover your languages, or use "
        "+model=marian_tiny, which learns any pair."
    )


def _t5_prefix(checkpoint: Checkpoint, languages: Languages) -> str:
    """Return the prefix that a T5's config gives for translating between these languages."""
    tasks = checkpoint.config.get("task_specific_params") or {}
    known = {tuple(name.split("_")[1::2]): task for name, task in tasks.items() if name.startswith("translation_")}
    if languages not in known:
        offered = ", ".join(" to ".join(pair) for pair in known)
        raise _wrong_languages(
            checkpoint.path, languages, offered or "no prefix for translating (give one with model.prefix)"
        )
    return str(known[languages]["prefix"])


def _language_codes(tokenizer: Any, languages: Languages, path: str) -> tuple[Ids, Ids]:
    """Return mBART's token for the source's language, and that for the target's."""
    vocabulary = tokenizer.get_vocab().items()
    codes = {token[:2]: index for token, index in vocabulary if re.fullmatch("[a-z]{2}_[A-Z]{2}", token)}
    source, target = (re.split("[_-]", language or "")[0] for language in languages)
    if not {source, target} <= codes.keys():
        raise _wrong_languages(path, languages, ", ".join(sorted(codes)))
    return [codes[source]], [codes[target]]


def _marian_prefix(tokenizer: Any, target: str | None, path: str) -> str:
    """Return the token by which a model with several target languages is told which one to write."""
    tokens = [token for token in tokenizer.get_vocab() if re.fullmatch(">>.+<<", token)]
    if f">>{target}<<" in tokens:
        return f">>{target}<<"
    if len(tokens) > 1:
        raise InapplicableError(
            f"{path} writes several languages, and must be told which. Set model.prefix to one of: "
            f"{listed(sorted(tokens), 40)}."
        )
    return ""


def _check_marian(tokenizer: Any, languages: Languages, path: str, *, names_target: bool) -> None:
    """Raise unless each language is among the tokenizer's codes, or in the name that OPUS-MT gives its models.

    If a prefix `names_target`, only the source is checked.
    """
    if path.endswith("-{}-{}".format(*languages)):
        return
    known = [getattr(tokenizer, side, None) or "" for side in ("source_lang", "target_lang")]
    sides = list(zip(known, languages, strict=True))
    for codes, language in sides[:1] if names_target else sides:
        if codes and language:
            spellings = {language.casefold(), re.split("[_-]", language.casefold())[0]}
            if spellings.isdisjoint([codes.casefold(), *codes.casefold().split("+")]):
                raise _wrong_languages(path, languages, " to ".join(known))
