"""A text in parts: a context with its sources, or a response with its statements. Needs no torch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress, pairwise
from typing import Self


@dataclass(frozen=True)
class SplitText:
    """A text, and the start and end of each of its parts. Only spaces lie between them."""

    text: str
    spans: Sequence[Sequence[int]]

    @classmethod
    def of_parts(cls, parts: Sequence[str]) -> Self:
        """Join parts with a space."""
        ends = accumulate(len(part) + 1 for part in parts)
        return cls(" ".join(parts), [[end - 1 - len(part), end - 1] for part, end in zip(parts, ends, strict=True)])

    @classmethod
    def of_sentences(cls, text: str, language: str) -> Self:
        """Split a text into sentences, by the rules of the `language` with this ISO code.

        A piece with no letter or digit, such as a stray quote, joins the sentence before it.
        """
        from sentencex import get_sentence_boundaries

        found = get_sentence_boundaries(language, text)
        starts = [piece["start_index"] for piece in found if any(map(str.isalnum, piece["text"]))]
        pieces = ((start, text[start:end]) for start, end in pairwise([0, *starts[1:], len(text)]))
        spans = [[at + len(own) - len(own.lstrip()), at + len(own.rstrip())] for at, own in pieces if own.strip()]
        return cls(text, spans)

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def parts(self) -> list[str]:
        return [self.text[start:end] for start, end in self.spans]

    def keeping(self, mask: Iterable[bool]) -> str:
        """Return the text with only the parts at which `mask` is true. Each but the first brings the gap before it."""
        gap_starts = [None, *(end for _, end in self.spans[:-1])]
        kept = list(compress(zip(gap_starts, self.spans, strict=True), mask))
        if not kept:
            return ""
        (_, (start, end)), *others = kept
        inner = self.text[start:end] + "".join(self.text[gap:stop] for gap, (_, stop) in others)
        return self.text[: self.spans[0][0]] + inner + self.text[self.spans[-1][1] :]

    def with_part(self, index: int, part: str) -> Self:
        """Return a copy in which `part` takes the place of the one at `index`."""
        start, end = self.spans[index]
        shift = len(part) - (end - start)
        later = ([first + shift, last + shift] for first, last in self.spans[index + 1 :])
        spans = [*self.spans[:index], [start, end + shift], *later]
        return type(self)(self.text[:start] + part + self.text[end:], spans)
