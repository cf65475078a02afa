"""The words of `report/paper/`, over every kind: no name of a setting, and nothing that a caption leaves undefined."""

import re
from dataclasses import replace
from functools import partial
from itertools import product

import pandas as pd
import pytest

from benchmark.evaluator.kind import built_in_kinds
from benchmark.evaluator.metric import Definition
from benchmark.report.contents import Contents
from benchmark.report.paper import figures, write_paper
from benchmark.report.paper.captions import meaning
from benchmark.report.paper.latex import named_tables, paper_table
from benchmark.report.paper.latex_text import escape
from benchmark.report.paper.wording import reworded, subject
from benchmark.report.table import Overview, leaderboard
from benchmark.results.compare import compare
from benchmark.results.folders import find_results
from tests import fabricated
from tests.report.latex import ARTICLE, MISFITS, compile_latex
from tests.results.test_format import STORED

JARGON = r"isolated|\btail\b|shortened|floor|living|the cell|seeded|protocol|fingerprint"
# What a caption must say if it, or its table, uses the term.
TERMS = {"NESTED": "is NESTED if", "oracle": "An oracle's", "OOD": "out-of-distribution (OOD)", "maps": "A map says"}
TERMS |= {"Gain": "Gain is", "rationale": "A gold rationale is"}


@pytest.fixture(scope="module")
def stored():
    results = find_results(STORED.parent)
    return Contents.of(results, compare(results))


def unbroken(latex):
    return latex.replace(r"\allowbreak{}", "").replace("\\ ", " ")


def floats(table):
    return re.findall(r"\\toprule(.*?)\\caption\{(.*?)\}\n", unbroken(paper_table(table, "name")), re.DOTALL)


def test_nothing_that_is_printed_names_a_setting_or_uses_our_jargon(stored, tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(figures.Drawing, "saved_as", lambda drawing, _: drawn.append(drawing.figure) or b"")
    write_paper(tmp_path, stored, figures=True)
    assert {section.kind for section in stored.sections} == {kind.name for kind in built_in_kinds()}
    texts = [file.read_text("utf-8") for file in (tmp_path / "paper").glob("*.tex")]
    texts += [label.get_text() for figure in drawn for label in figure.axes[0].get_yticklabels()]
    printed = re.sub(r"(?m)^(%|\\label|\\includegraphics).*", "", unbroken("\n".join(texts)))
    printed = printed.replace(r"language\_model", "")  # a user's folder
    assert re.findall(rf"\S*(?:\w=|\\_|{JARGON})\S*", printed) == []
    assert r"$\Delta f_{\mathrm{cond}}$" in printed


def test_each_part_of_a_table_defines_its_metrics_marks_and_terms(stored):
    for table in named_tables(stored).values():
        undefined = {column.metric: column for column in table.columns if column.metric}
        for body, caption in floats(table):
            for name, column in list(undefined.items()):
                if unbroken(escape(f"{column.definition.label}: {meaning(table.comparison, name)}.")) in caption:
                    del undefined[name]
            for mark in re.findall(r"\\verdict\{(.*?)\}", body):
                assert f"{mark}~" in caption
            for sign, note in {r"\uparrow": "higher", r"\downarrow": "lower", "*": "*:", r"\textbf": "Bold"}.items():
                assert sign not in body or note in caption
            assert all(words in caption for term, words in TERMS.items() if term in body + caption)
        assert not undefined


def test_a_grid_of_many_tables_gets_a_file_that_defines_its_metric_and_fits(tmp_path):
    store = partial(fabricated.store, tmp_path, "token_scores")
    places = list(product(["first_model", "second"], ["sst2", "ag_news", "imdb", "tweet_eval_sentiment", "hatexplain"]))
    levels = {"integrated_gradients": 0.4, "my_way": 0.8}
    results = [store(levels[name], method=name, model=model, dataset=data) for name in levels for model, data in places]
    write_paper(tmp_path, Contents.of(results, compare(results)))
    text = unbroken((tmp_path / "paper" / "token-scores-wins-ties-and-losses.tex").read_text("utf-8"))
    assert text.count("Integrated gradients") == text.count("MRR: mean reciprocal rank") == text.count(r"\caption") > 1
    assert len(re.findall(r"\d loss", text)) == len(places)
    body = r"\input{paper/token-scores-wins-ties-and-losses}"
    assert not MISFITS.findall(compile_latex(tmp_path, body, ARTICLE + r"\usepackage{graphicx}"))


@pytest.mark.parametrize("kind", built_in_kinds(), ids=lambda kind: kind.name)
def test_every_main_metric_has_a_definition_and_the_ranking_one_comes_first(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(figures.Drawing, "saved_as", lambda *_: b"")
    cells = [(level, f"m{level}", seed) for level in (0.4, 0.8) for seed in range(3)]
    results = [fabricated.store(tmp_path, kind.name, level, seed=seed, method=name) for level, name, seed in cells]
    (comparison,) = compare(results)
    for name in comparison.headline:
        assert not re.search(f"^$|{JARGON}", meaning(comparison, name)), name
    ranking = f"{comparison.definitions[comparison.ranked_by].label}: {meaning(comparison, comparison.ranked_by)}."
    start = f"{fabricated.SETTING}. Methods are ranked by {ranking}"
    table = leaderboard(comparison)
    assert unbroken(escape(start)) in floats(table)[0][1]
    scores, cost = figures.drawings(comparison)
    assert start in scores.caption
    assert ranking in cost.caption


@pytest.mark.parametrize(
    ("details", "words"),
    [
        ("model.tuning=top_layers, model.tail=isolated", "top layers tuned, the vector run alone through later layers"),
        ("dataset.slice=A, method.concepts=1, data_fingerprint=80cc45d6", "part A, 1 concept"),
        ("data_fingerprint=80cc45d6", "data version 80cc45d6"),
        ("model.prompt='a, model.b=c_d', model.chat=True", "the prompt 'a, model.b=c_d', in the chat template"),
    ],
)
def test_what_tells_tables_apart_is_said_in_words(details, words, tmp_path):
    (comparison,) = compare([fabricated.store(tmp_path, "concepts", 0.5, model="my_model", dataset="sst2")])
    comparison.title += f", {details}"
    assert subject(comparison) == f"Concepts for my_model on SST-2 ({words})"


def test_an_overview_gets_proper_names_once(tmp_path):
    results = [
        fabricated.store(tmp_path, "token_scores", 0.5, method=name, dataset="sst2") for name in ("rollout", "my_way")
    ]
    (comparison,) = compare([*results, replace(results[0], method="lime", variant="samples=9")])
    cells = {
        "Method": ["lime (samples=9)", "Attention rollout", "my_way"],
        "sst2, method.concepts=8 (Score)": "rollout",
    }
    table = reworded(Overview(f"Of {comparison.title}", "", pd.DataFrame(cells)).as_table(), [comparison])
    assert table.title == "Of teacher on SST-2"
    assert [row.name for row in table.rows] == ["LIME (9 samples)", "Attention rollout", "my_way"]
    assert (table.columns[0].heading, table.columns[0].cells[0].text) == (
        "SST-2, 8 concepts (Score)",
        "Attention rollout",
    )


@pytest.mark.parametrize(
    ("label", "latex", "axis"),
    [
        ("Δf_cond", r"$\Delta f_{\mathrm{cond}}$", r"$\Delta f_{\mathrm{cond}}$"),
        ("my_cond $x$", r"my\_cond \$x\$", r"my_cond \$x\$"),
    ],
)
def test_only_a_built_in_label_gets_a_subscript(label, latex, axis):
    assert (escape(label), figures._axis_label(Definition(label, "neither", ""), 20)) == (latex, axis)
