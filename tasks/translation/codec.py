"""Between sentences and a teacher's token ids, in one direction of translation."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from transformers import AutoTokenizer

from benchmark.errors import InapplicableError, listed, require
from benchmark.models.loading import reading_checkpoint
from benchmark.storage.hub import Checkpoint

Ids = list[int]
Languages = tuple[str | None, str | None]


@dataclass(frozen=True)
class Pairs:
    """Both sides end in EOS. Neither the task's prefix nor the decoder's start token is part of them."""

    sources: list[Ids]
    targets: list[Ids]

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Of their maps: a row for each target token, and a column for each source token."""
        return [(len(target), len(source)) for source, target in zip(self.sources, self.targets, strict=True)]

    def within(self, max_tokens: int) -> list[int]:
        """Return the rows with no longer side."""
        return [row for row, shape in enumerate(self.shapes) if max(shape) <= max_tokens]

    def select(self, rows: Sequence[int]) -> "Pairs":
        return Pairs([self.sources[row] for row in rows], [self.targets[row] for row in rows])


@dataclass(frozen=True)
class Codec:
    tokenizer: Any
    prefix: Ids
    """The task, which only the teacher sees."""
    leads: tuple[Ids, Ids]
    """mBART begins each side with its language's code, which counts as a token of the sentence."""

    @classmethod
    def load(cls, checkpoint: Checkpoint, languages: Languages, prefix: str | None = None) -> Self:
        """Raise `InapplicableError` if the teacher does not translate between these languages."""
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
        side = {"text_target" if as_target else "text": list(texts)}
        return list(self.tokenizer(**side, add_special_tokens=False, verbose=False).input_ids)

    def sentence(self, pieces: Ids, *, as_target: bool) -> Ids:
        return [*self.leads[as_target], *pieces, self.eos]

    def encode(self, sources: Sequence[str], targets: Sequence[str]) -> Pairs:
        first, second = (
            [self.sentence(ids, as_target=as_target) for ids in self.pieces(texts, as_target=as_target)]
            for texts, as_target in ((sources, False), (targets, True))
        )
        return Pairs(first, second)

    def decode(self, targets: Sequence[Ids]) -> list[str]:
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        return [self.tokenizer.decode(ids, **options).strip() for ids in targets]

    def tokens(self, ids: Ids) -> list[str]:
        return list(self.tokenizer.convert_ids_to_tokens(ids))


def _lacks(path: str, languages: Languages, has: str) -> InapplicableError:
    return InapplicableError(
        f"{path} does not translate {languages[0] or '?'} to {languages[1] or '?'}; it has {has}. Set "
        "dataset.source_language and dataset.target_language to its codes if they cover your languages, or use "
        "+model=marian_tiny, which learns any pair."
    )


def _t5_prefix(checkpoint: Checkpoint, languages: Languages) -> str:
    tasks = checkpoint.config.get("task_specific_params") or {}
    known = {tuple(name.split("_")[1::2]): task for name, task in tasks.items() if name.startswith("translation_")}
    if languages not in known:
        listed = ", ".join(" to ".join(pair) for pair in known)
        raise _lacks(checkpoint.path, languages, listed or "no prefix for translating (give one with model.prefix)")
    return str(known[languages]["prefix"])


def _language_codes(tokenizer: Any, languages: Languages, path: str) -> tuple[Ids, Ids]:
    vocabulary = tokenizer.get_vocab().items()
    codes = {token[:2]: index for token, index in vocabulary if re.fullmatch("[a-z]{2}_[A-Z]{2}", token)}
    source, target = (re.split("[_-]", language or "")[0] for language in languages)
    if not {source, target} <= codes.keys():
        raise _lacks(path, languages, ", ".join(sorted(codes)))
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
    """Refuse unless each language is among the tokenizer's codes, or in the name that OPUS-MT gives its models."""
    if path.endswith("-{}-{}".format(*languages)):
        return
    known = [getattr(tokenizer, side, None) or "" for side in ("source_lang", "target_lang")]
    for codes, language in list(zip(known, languages, strict=True))[: 1 if names_target else 2]:
        spellings = {language.casefold(), re.split("[_-]", language.casefold())[0]} if language else None
        if codes and spellings and spellings.isdisjoint([codes.casefold(), *codes.casefold().split("+")]):
            raise _lacks(path, languages, " to ".join(known))
