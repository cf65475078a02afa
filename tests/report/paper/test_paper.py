"""`report/paper/`: tables, figures, the paragraph of methods and BibTeX."""

import random
import re
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import yaml

from benchmark.choices import method_recipe
from benchmark.evaluator.catalogue import catalogues
from benchmark.evaluator.kind import built_in_kinds
from benchmark.evaluator.metric import Definition
from benchmark.report import paper
from benchmark.report.contents import Contents
from benchmark.report.names import NAMES_FILE, data_folders, entries, read_names
from benchmark.report.paper import figures as pdf_figures
from benchmark.report.paper.latex import latex, paper_table
from benchmark.report.paper.paragraph import Bibliography, paragraph, parse_bibtex
from benchmark.report.styles import method_styles
from benchmark.report.table import leaderboard
from benchmark.results.compare import compare
from benchmark.results.folders import find_results
from tests import fabricated
from tests.conftest import cell
from tests.fabricated import HOSTILE
from tests.report.latex import ACL, ARTICLE, MISFITS, compile_latex, run
from tests.results.test_format import STORED

KIND = "made_up"
SCORE = {"score": fabricated.CATALOGUE["score"]}
BIBTEX = "@misc{doe2020, author = {Doe, J.}, title = {On {Mine}}, year = {2020}}"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setitem(catalogues(), KIND, SCORE)
    return partial(fabricated.store, tmp_path, KIND)


def contents_of(results):
    return Contents.of(results, compare(results))


def caption_of(table):
    return re.search(r"\\caption\{(.*)\}", table)[1]


def test_a_table_has_proper_names_even_decimals_and_one_bold_mean(store):
    levels = {"integrated_gradients": 20, "bcos": 1.5, "my_way": 10}
    results = [store(level, method=name, seconds=level, controls=["random_tokens"]) for name, level in levels.items()]
    table = paper_table(leaderboard(*compare(results)), "name")
    assert re.findall(r"(?m)^(.*?) & (.*?) & .*? & (.*?) \\tab", table) == [
        ("Integrated gradients", r"\textbf{20.1}", "40.0"),
        (r"my\_way", "10.0", "20.0"),
        ("B-cos", "1.5", "3.0"),
        ("Random scores", "5.0", "--"),
    ]
    assert r"\begin{table}[tp]" in table
    assert r"\label{tab:name}" in table


@pytest.mark.parametrize(
    ("levels", "marks"),
    [
        ([20, 10], [r"$\bigtriangledown$"]),
        ([20, 19.99], ["=", r"$\bigtriangledown$"]),
        ([3, 2], [r"$\bigtriangledown$", r"$\ddagger$"]),
        ([5], [r"$\dagger$"]),
    ],
)
def test_a_caption_explains_the_marks_of_its_table_and_no_others(store, levels, marks):
    (comparison,) = compare([store(level, method=f"m{level}", controls=["none"]) for level in levels])
    table = paper_table(leaderboard(comparison), "name")
    explained = re.findall(r"(\S+)~(?:worse|as good|undecided|a control)", caption_of(table))
    assert set(re.findall(r"\\verdict\{([^#]*?)\}", table)) == set(explained) == set(marks)
    assert (r"\textbf" in table) == ("Bold" in caption_of(table)) == (len(levels) > 1)
    assert "*" not in table


def test_the_paragraph_states_the_run_and_the_bibliography_has_just_what_it_cites():
    (comparison,) = compare(find_results(STORED / "token_scores"))
    comparison.example.config["model"]["path"], comparison.example.dataset = "FacebookAI/roberta-base", "sst2"
    text = paragraph(comparison, bibliography := Bibliography()).replace(r"\allowbreak{}", "")
    for part in (
        r"RoBERTa-base \citep{liu2019roberta} on SST-2 \citep{socher2013recursive}: 8 of 100 test texts",
        r"B-cos \citep{wang2025bcos} (alignment pressure 1.5, 150 training steps, learning rate 0.02)",
        r"Occlusion \citep{li2016erasure} (padding as the baseline)",
        r"Comprehensiveness and Sufficiency \citep{deyoung2020eraser}",
        "The control is Random scores.",
        "with the seed 0",
        "glassbench 0.1.0",
    ):
        assert part in text
    cited = {key for keys in re.findall(r"\\citep\{(.*?)\}", text) for key in keys.split(",")}
    assert set(parse_bibtex(str(bibliography))) == cited


def test_a_method_from_outside_brings_its_name_and_reference_and_takes_no_namesakes(store, capsys):
    configs = {
        "mine": {"proper_name": "Mine & yours", "bibtex": f"\\input{{x}} {BIBTEX}"},
        "lime": {"_target_": "their.Lime"},
        "broken": {"bibtex": "@misc{open, title = {"},
    }
    results = [replace(store(10, method=name), config={"method": config}) for name, config in configs.items()]
    (comparison,) = compare(results)
    text = paragraph(comparison, bibliography := Bibliography())
    assert r"We compare broken, LIME and Mine \& yours \citep{doe2020}." in text
    assert parse_bibtex(str(bibliography))["doe2020"] == BIBTEX
    assert not re.search("input|open|ribeiro", str(bibliography))
    assert "method.bibtex of broken is not cited" in "".join(capsys.readouterr())
    assert r"Mine \& yours" in paper_table(leaderboard(comparison), "name")


def test_a_proper_name_and_a_reference_change_no_id_and_no_label():
    plain, named = (cell("method=occlusion", *more) for more in ([], ["method.proper_name=A", "method.bibtex=b"]))
    assert named.config["method"]["proper_name"] == "A"
    assert (method_recipe(named.config["method"]), named.variant) == (method_recipe(plain.config["method"]), "")


def test_names_and_references_agree_with_each_other_and_with_the_configs():
    sections = [section for folder in data_folders() for section in read_names(folder / NAMES_FILE).values()]
    cited = {key for section in sections for entry in section.values() for key in entry.cite}
    assert cited == Bibliography().known.keys() - {"satterthwaite1946approximate", "wilson1927probable"}
    configs = {
        group: list((Path(__file__).parents[3] / "conf" / group).glob("*.yaml"))
        for group in ("method", "model", "dataset")
    }
    stems = {group: {file.stem for file in files} for group, files in configs.items()}
    paths = {yaml.safe_load(file.read_text("utf-8")).get("path") for file in configs["model"]}
    assert {key.split()[0] for key in entries("methods") | entries("controls")} <= stems["method"]
    documented = {f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("360M", "1.7B")}  # as a `model.path`
    assert entries("models").keys() <= paths | stems["model"] | documented
    assert entries("datasets").keys() <= stems["dataset"]
    for kind in built_in_kinds():
        assert read_names(kind.folder / NAMES_FILE).get("metrics", {}).keys() <= catalogues()[kind.name].keys()


def test_a_method_has_one_colour_and_its_place_in_both_figures(store):
    (comparison,) = compare([store(20, method="lime", seconds=50), store(10, method="mine", seconds=0.5)])
    figures = [drawing.figure for drawing in pdf_figures.drawings(comparison)]
    styles = method_styles(["lime", "mine"]).values()
    looks = [(style.colour, style.marker) for style in styles]
    scores, cost = ([bars.lines[0] for bars in figure.axes[0].containers] for figure in figures)
    assert [(line.get_color(), line.get_marker()) for line in scores + cost] == looks * 2
    assert [line.get_xdata()[0] for line in scores + cost] == pytest.approx([20, 10, 100, 1], rel=0.01)
    assert [line.get_ydata()[0] for line in cost] == pytest.approx([20, 10], rel=0.01)


def test_deletion_metrics_of_two_classifiers_share_no_axis():
    (comparison,) = compare(find_results(STORED / "token_scores"))
    (scores,) = pdf_figures.drawings(comparison)
    shared = [row.summaries["comprehensiveness"].value for row in comparison.leaderboard if not row.trained_models]
    assert [bars.lines[0].get_xdata()[0] for bars in scores.figure.axes[0].containers] == shared
    assert "a model of its own is left out of Comprehensiveness" in scores.caption
    assert "a model of its own is not compared on Comprehensiveness" in paragraph(comparison, Bibliography())


def test_a_line_of_capitals_is_no_wider_than_its_axis():
    assert pdf_figures._wrap("AUROC NESTED, new cell* ↑", 10) == "AUROC NESTED,\nnew cell*\N{NO-BREAK SPACE}↑"


def test_a_focus_is_named_as_what_the_rows_are_tested_against(store):
    levels = {"gim": 30, "lime": 20, "occlusion": 15, "saliency": 10}
    (comparison,) = compare([store(level, method=name) for name, level in levels.items()], focus="occlusion")
    caption = caption_of(paper_table(leaderboard(comparison), "name"))
    assert r"Against Occlusion, by paired tests with Bonferroni's correction: $\bigtriangleup$~better;" in caption
    assert re.search("compare with Occlusion.*over the other methods", paragraph(comparison, Bibliography()))


@pytest.mark.parametrize("seeds", [1, 3])
def test_a_caption_and_the_paragraph_claim_only_the_tests_that_were_made(seeds, tmp_path):
    levels = {"ica": 0.98, "subclasses": 0.95, "classifsae": 0.4}
    store = partial(fabricated.store, tmp_path, "concepts", facts={"uses_seed": True}, controls=["class_level"])
    (comparison,) = compare([store(levels[name], seed=seed, method=name) for name in levels for seed in range(seeds)])
    for text in (paper_table(leaderboard(comparison), "name"), paragraph(comparison, Bibliography())):
        assert ("Bonferroni" in text, "needs 3 seeds" in text) == (seeds == 3, seeds == 1)
        assert "wins by construction (on RAcc" in text
        assert "cannot lead with RAcc" in text


def test_figures_of_many_tables_need_a_flag_and_none_outlives_its_report(store, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(pdf_figures.Drawing, "saved_as", lambda *_: b"")
    monkeypatch.setattr(paper, "FIGURES_UP_TO", 1)
    folder = tmp_path / "report" / "paper"

    def report(*flags):
        code, printed = cli("report", tmp_path, *flags)
        assert code == 0
        return len(list(folder.glob("*.pdf"))), "--figures" in printed

    store(10, model="甲")
    assert [report(), report("--no-figures")] == [(1, False), (0, False)]
    (folder / "mine.tex").touch()
    store(10, model="乙")
    assert [report("--figures"), report()] == [(2, False), (0, True)]
    assert (folder / "mine.tex").exists()


def test_everything_compiles_and_fits_a_page_of_one_column_or_two(store, tmp_path, monkeypatch):
    """With every kind, every reference, hostile and long names, and more rows and columns than a page has."""
    generator = random.Random(0)
    labels = ["W" * 90, HOSTILE, "a long name " * 9, "中文" * 20, *(f"Metric {number}" for number in range(3))]
    wide = {
        f"m{at}": Definition(label, "higher", "", headline=True, bounds=(0, 100)) for at, label in enumerate(labels)
    }
    monkeypatch.setitem(catalogues(), KIND, wide)
    awkward = [
        store(10 + at, method=name, dataset=HOSTILE, facts={"setting": "W" * 200}) for at, name in enumerate(labels)
    ]
    monkeypatch.setitem(catalogues(), KIND, wide | SCORE)
    names = ["".join(generator.choices("aeimwMW0_= ", k=generator.randrange(1, 70))) for _ in range(45)]
    with monkeypatch.context() as patch:
        patch.setitem(catalogues(), KIND, SCORE)
        long = [store(10 + at, method=f"{at}{name}", model="many") for at, name in enumerate(names)]
    contents = contents_of([*find_results(shutil.copytree(STORED, tmp_path / "stored")), *awkward, *long])
    paper.write_paper(tmp_path / "all", contents, figures=False)
    paper.write_paper(tmp_path, contents_of(awkward), figures=True)

    for file in (pdfs := list((tmp_path / "paper").glob("*.pdf"))):
        pdf = file.read_bytes()
        assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) == pytest.approx(7.7 / 2.54 * 72)
        assert (b"/FontFile2" in pdf, b"/Type3" in pdf, b"/Subtype /Image" in pdf) == (True, False, False)
    assert len(pdfs) == 2

    files = [*(tmp_path / "all" / "paper").glob("*.tex"), *(file.with_suffix(".tex") for file in pdfs)]
    assert all(file.read_text("utf-8").isascii() for file in files)
    (tmp_path / "every.bib").write_text("\n".join(Bibliography().known.values()))
    body = "".join(rf"\input{{{file.relative_to(tmp_path).as_posix()}}}\clearpage " for file in sorted(files))
    assert not MISFITS.findall(compile_latex(tmp_path / "all", latex(contents)))
    assert not MISFITS.findall(compile_latex(tmp_path, body, ARTICLE + r"\usepackage{graphicx,natbib}"))
    (tmp_path / "main.aux").write_text("\\citation{*}\n\\bibstyle{plainnat}\n\\bibdata{every}\n")
    assert "Warning" not in run(tmp_path, "bibtex", "main")
    assert not MISFITS.findall(compile_latex(tmp_path, body + r"\bibliography{every}", ACL))


def test_normalized_aopc_is_cited_at_acl_2025():
    (entry,) = (entry for entry in Bibliography().known.values() if "Normalized {AOPC}" in entry)
    assert re.search(r"booktitle = \{Annual Meeting of the Association.*year = \{2025\}", entry, re.DOTALL)
