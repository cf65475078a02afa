"""A cell's page, on a whole ClassifSAE cell."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmark.kinds.concepts.page import spread
from benchmark.kinds.concepts.stored import keywords, tidy
from benchmark.report.page import write_page
from tests.report.browser import visit

MARKUP = "<script>document.title = 'changed'</script><img src=x> $a^{$"


@pytest.fixture
def copy(full_result, tmp_path):
    return replace(full_result, path=shutil.copytree(full_result.path, tmp_path / "outputs" / "a cell"))


def test_the_page_stands_alone_with_a_card_for_each_living_concept(full_result):
    page = (full_result.path / "report.html").read_text("utf-8")
    assert len(re.findall('id="concept-', page)) == full_result.metrics["alive"].value
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "Generated data" in page
    assert page.index('class="findings"') < page.index('class="ranking"') < page.index('class="exhibits"')
    assert "Scores by class (4)" in page
    assert f"{full_result.controls['kmeans']['concept_sim'].high:.3f}]" in page
    card = full_result.details["concepts"][0]
    activations = np.stack(full_result.examples["concepts"])[:, card["index"]]
    assert card["strongest"][:10] == np.argsort(-activations)[:10].tolist()
    assert full_result.examples["text"][card["strongest"][0]].replace("'", "&#39;") in page


def test_a_browser_shows_every_picture_and_a_users_markup_as_text(copy, tmp_path):
    copy.examples.assign(text=MARKUP).to_parquet(copy.path / "examples.parquet")
    write_page(copy)
    shown = "[...document.images].map(image => +!!image.naturalWidth).join('')"
    dom, complaints = visit(copy.path / "report.html", tmp_path, f"document.title += ' shown ' + {shown}")
    pictures = (copy.path / "report.html").read_text("utf-8").count('<img src="data:')
    assert not complaints
    assert pictures == 3
    assert re.search(f"<title>classifsae on .* shown {'1' * pictures}</title>", dom)
    assert "&lt;script&gt;document.title" in dom


def test_report_prints_and_writes_the_same_figures_in_every_form(cli, copy, bench):
    copy.variant = "x=a_b|<i>%"
    copy.write(copy.path)
    replace(copy, status="failed", reason="=1+1", seed=7, metrics={}).write(bench.output_dir / "failed")
    code, printed = cli("report", bench.output_dir)
    files = {file.name: file.read_text("utf-8") for file in (bench.output_dir / "report").glob("*.*")}
    racc = copy.metrics["racc"]
    assert code == 0
    assert all(f"[{racc.low:.3f}, {racc.high:.3f}]" in files[name] for name in ("index.html", "tables.md"))
    for text in (printed, files["index.html"], files["tables.md"]):
        assert "generated data" in text
        assert "kmeans" in text
    assert f"| classifsae (x=a\\_b\\|\\<i\\>%) | 1 | **{racc.value:.3f}**" in files["tables.md"]
    assert r"a\_b\textbar{}\textless{}i\textgreater{}\%) & " in files["tables.tex"]
    assert f"{racc.value:.3f} &" in files["tables.tex"]
    assert files["tables.tex"].isascii()
    assert 'href="../a%20cell/report.html"' in files["index.html"]
    assert "seed 7: failed. =1+1" in files["index.html"]
    table = pd.read_csv(bench.output_dir / "report" / "results.csv")
    assert table.set_index("metric").loc["racc", "value"] == pytest.approx(racc.value)
    assert table["reason"].dropna().tolist() == ["'=1+1"]


def test_debris_is_removed_for_display():
    assert (
        tidy(r"Intel #39;s  quot;big quot; \$5\chip &lt;b&gt;now&lt;/b&gt;<br />AT amp;T")
        == 'Intel\'s "big" $5 chip now AT&T'
    )
    assert tidy(r"it\u2019s 3 < 4 &amp; #1") == "it’s 3 < 4 & #1"


def test_keywords_are_what_sets_a_group_apart_with_its_phrases_joined():
    texts = (
        ["The report on crude oil is in"] * 6 + ["A report on the Olympic Games, at 10"] * 6 + ["Report: other news"]
    )
    oil, games, none = keywords(texts, [range(6), range(6, 12), []])
    assert (list(oil), list(games), none) == (["crude_oil", "report"], ["olympic_games", "report"], {})
    assert keywords(["is it", "12"], [[0]]) == [{}]


def test_keywords_of_text_without_spaces_are_its_phrases_and_marks_stay_on_their_words():
    texts = ["今天，足球比赛。"] * 6 + ["今天，通货膨胀，3次。"] * 6 + ["महंगाई बढ़ी"] * 2 + ["油价"] * 2
    sport, economy, hindi, rare = keywords(texts, [range(6), range(6, 12), [12], [14]])
    assert (list(sport), list(economy)) == (["足球比赛", "今天"], ["通货膨胀", "今天"])
    assert (set(hindi), list(rare)) == ({"महंगाई", "बढ़ी"}, ["油价"])


def test_pies_that_coincide_are_pushed_apart_and_a_lone_one_stays():
    centres = spread(np.array([[0.0, 0]] * 5 + [[9, 9]]), np.ones(6), np.zeros((1, 2)), 0.5)
    gaps = np.linalg.norm(centres[:, None] - centres, axis=2) + 9 * np.eye(6)
    assert gaps.min() > 1.95
    assert centres[-1] == pytest.approx([9, 9], abs=0.05)
