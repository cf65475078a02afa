"""Escaping for LaTeX, and the estimate of a text's width, against pdflatex itself."""

import random
import re

from benchmark.report.paper.latex_text import SYMBOLS, ems, escape
from tests.fabricated import HOSTILE
from tests.report.latex import ACL, compile_latex


def test_any_text_compiles_and_is_printed_as_typed(tmp_path):
    assert escape("τ_Δ 5% é ﬁ x² ＄ 中\n\0") == r"$\tau$\_$\Delta$ 5\% \'{e} fi x2 \$ (U+4E2D) (U+0000)"
    generator = random.Random(0)
    texts = [chr(generator.randrange(0x3000)) + generator.choice([*SYMBOLS, *"ab*"]) for _ in range(2000)]
    everything = [*texts, *SYMBOLS, *map(chr, range(0x250))]
    assert "Missing character" not in compile_latex(
        tmp_path, "\\tracingonline=1\n" + "\n".join(map(escape, everything))
    )


def test_a_text_is_no_wider_than_estimated(tmp_path):
    texts = ["Comprehensiveness ↑", "−1,234.567", "Input × gradient (steps=50)", HOSTILE, *map(chr, range(33, 127))]
    body = "".join(rf"\setbox0\hbox{{\footnotesize {escape(text)}}}\typeout{{width \the\wd0}}" for text in texts)
    widths = re.findall(r"width ([\d.]+)pt", compile_latex(tmp_path, body, ACL))
    assert [text for text, width in zip(texts, widths, strict=True) if float(width) > 9 * ems(text) + 0.1] == []
