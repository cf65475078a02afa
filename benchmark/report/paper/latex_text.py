"""Escaping any text as ASCII that pdfLaTeX prints with no package and never runs, and estimating its width."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

SYMBOLS = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": "{`}",
    '"': "''",
    "[": "{[}",
    "\N{NO-BREAK SPACE}": "~",
    "–": "--",
    "—": "---",
    "‘": "{`}",
    "’": "'",
    "“": "{``}",
    "”": "''",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "ł": r"\l{}",
}
# The characters that are set in math mode, with their commands.
MATHS = {"↑": "uparrow", "↓": "downarrow", "→": "rightarrow", "←": "leftarrow", "↔": "leftrightarrow", "†": "dagger"}
MATHS |= {"±": "pm", "×": "times", "·": "cdot", "≤": "leq", "≥": "geq", "≈": "approx", "∞": "infty", "…": "ldots"}
MATHS |= {"‡": "ddagger", "▾": "bigtriangledown", "▴": "bigtriangleup"}
# Capitals that look like Latin ones, and omicron, have no command.
GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
for _letter in GREEK:
    _name = unicodedata.name(_letter).split()[-1].replace("LAMDA", "LAMBDA")
    MATHS[_letter] = _name.lower() if _letter.islower() else _name.title()
SYMBOLS |= {character: f"$\\{name}$" for character, name in MATHS.items()} | {"−": "$-$"}
# The labels of built-in metrics that have a subscript. Any other underscore is printed as it is.
SUBSCRIPTED = re.compile(r"(?<!\w)(Δf|ΔAcc|TVD)_(cond|global|segment)(?!\w)")
LONGEST_WORD = 9.0  # ems
# The widths of characters in Times, in ems.
_BY_WIDTH = {
    0.28: " .,:;/ijlt\N{NO-BREAK SPACE}",
    0.34: "!'()-[]`frI",
    0.45: "acesz?†‡",
    0.5: "0123456789bdghknopquvxy*_$–↑↓",
    1.0: "MW@%—▾▴→←↔…∞",
}
WIDTHS = {character: width for width, characters in _BY_WIDTH.items() for character in characters}
# LaTeX's command for each combining accent.
ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030c\u0327", "`'^~=u.\"rvc", strict=True))


@lru_cache(maxsize=4096)
def escape(text: str, longest_word: float = LONGEST_WORD) -> str:
    """Return `text` as LaTeX. A word that is wider than `longest_word` ems may break."""
    words = re.findall(r"[\S\N{NO-BREAK SPACE}]+", unicodedata.normalize("NFC", text))
    escaped = " ".join(with_subscripts(word, lambda part: _escape_word(part, longest_word)) for word in words)
    return re.sub(r"\. (?=[a-z])", r".\\ ", escaped)  # an abbreviation ends no sentence


def with_subscripts(text: str, as_text: Callable[[str], str]) -> str:
    """Write the labels that have a subscript as math, for LaTeX and matplotlib alike, and the rest with `as_text`."""
    first, *parts = SUBSCRIPTED.split(text)
    found = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    bases = {"Δf": r"$\Delta f", "ΔAcc": r"$\Delta\mathrm{Acc}", "TVD": r"$\mathrm{TVD}"}
    labels = (rf"{bases[base]}_{{\mathrm{{{low}}}}}${as_text(rest)}" for base, low, rest in found)
    return as_text(first) + "".join(labels)


@lru_cache(maxsize=4096)
def ems(text: str) -> float:
    """Estimate the width of `text` in Times, in ems, erring on the wide side."""
    return sum(map(_character_ems, text))


@lru_cache(maxsize=4096)
def _escape_word(word: str, longest: float) -> str:
    """Escape one word. A long one, such as a path, may break after its punctuation, and anywhere if it must."""
    pieces = re.split(r"(?<=[,=/>_])(?=.)", word) if ems(word) > longest else [word]
    pieces = [part for piece in pieces for part in (piece if ems(piece) > longest else [piece])]
    return r"\allowbreak{}".join("".join(map(_escape_character, piece)) for piece in pieces)


@lru_cache(maxsize=4096)
def _character_ems(character: str) -> float:
    printed = _escape_character(character)
    if printed.startswith("(U+"):
        return ems(printed)
    return sum(WIDTHS.get(letter, 0.73 if letter.isupper() else 0.8) for letter in _without_accents(character))


def _without_accents(character: str) -> str:
    return "".join(part for part in unicodedata.normalize("NFKD", character) if not unicodedata.combining(part))


@lru_cache(maxsize=4096)
def _escape_character(character: str) -> str:
    """Escape one character. One that LaTeX cannot print with no package becomes its code, as in `(U+4E2D)`."""
    if character in SYMBOLS:
        return SYMBOLS[character]
    plain = unicodedata.normalize("NFKD", character)
    if plain.isascii() and plain.isprintable():  # a subscript, a ligature or a full-width form may hide a special one
        return "".join(SYMBOLS.get(part, part) for part in plain)
    if len(plain) == 2 and plain[0].isascii() and plain[0].isalpha() and plain[1] in ACCENTS:
        return f"\\{ACCENTS[plain[1]]}{{{plain[0]}}}"
    return f"(U+{ord(character):04X})"
