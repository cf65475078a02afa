"""`report DIR`, on a kind of explanation that it has never heard of."""

import csv
import json
import re
import shutil
from dataclasses import replace
from functools import partial

import pandas as pd
import pytest

from benchmark.evaluator import kind as kinds
from benchmark.evaluator.catalogue import catalogues
from benchmark.report.table import Overview
from benchmark.results.compare import compare
from benchmark.results.folders import find_results
from tests import fabricated
from tests.fabricated import HOSTILE
from tests.report.browser import visit
from tests.report.latex import compile_latex
from tests.results.test_format import STORED

KIND = "made_up"
FORMS = "index.html", "tables.md", "tables.tex", "results.csv", "comparisons.csv"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setitem(catalogues(), KIND, fabricated.CATALOGUE)
    return partial(fabricated.store, tmp_path, KIND)


@pytest.fixture
def report(cli, tmp_path):
    def run():
        code, printed = cli("report", tmp_path)
        assert (code, "Traceback" in printed) == (0, False)
        return {name: (tmp_path / "report" / name).read_text("utf-8") for name in FORMS} | {"terminal": printed}

    return run


def offer(monkeypatch, overview):
    class Offering(kinds.Kind):
        def part(self, *key):
            return overview if key == ("report", "overview") else None

    monkeypatch.setitem(kinds._kinds, KIND, Offering("benchmark.kinds.concepts", place=9))


def test_a_new_kind_gets_a_leaderboard_with_its_labels_and_protocol_in_every_form(store, report):
    for seed in range(3):
        for maps, level, seconds in [("rollout", 10, 5), ("saliency", 20, 50), ("uniform", 19.99, 0.5)]:
            cell = store(level, f"maps={maps}", seed, controls=["none"], seconds=seconds)
            (cell.path / "report.html").write_text("<!doctype html><html></html>")
    files = report()
    for name in FORMS:
        assert "oracle" in files[name]
        assert fabricated.SETTING in files[name]
    lines = [line.split(" | ") for line in files["tables.md"].splitlines() if line.startswith(("| dis", "| none"))]
    assert [(line[0], line[1], line[2].startswith("**"), line[5].startswith("**"), line[6]) for line in lines] == [
        ("| distill (maps=saliency)", "3", True, False, "100 |"),
        ("| distill (maps=uniform)", "3", False, False, "1 |"),
        ("| distill (maps=rollout)", "3", False, True, "10 |"),
        ("| none (control)", "3", False, False, "– |"),
    ]
    assert "Teacher's score 0.500 [0.49" in files["tables.tex"].replace("{[}", "[")
    assert files["index.html"].count("<figure") == 1
    assert len(set(re.findall(r'href="../cells/\d+/report.html"', files["index.html"]))) == 9


def test_a_kind_with_an_empty_catalogue_is_listed_with_bare_metrics(store, report, monkeypatch):
    store(10)
    monkeypatch.setitem(catalogues(), KIND, {})
    files = report()
    assert "| distill | 1 | 2 |" in files["tables.md"]
    assert "peeking" in files["index.html"]


def test_the_markdown_says_what_a_table_cost_and_on_what(store, report):
    facts = {"hardware": {"gpu": "A100", "threads": 4}}
    store(10, "a", seconds=10, facts=facts)
    dear = store(20, "b", seconds=30, facts=facts)
    dear.cost["fit"].raise_peaks(2048, 512)
    dear.write(dear.path)
    assert (
        "subject 1,000, fit 20, explain 20, evaluate 1,000. At most 2.0 GB of RAM and 0.5 GB of VRAM. Timed on A100."
    ) in report()["tables.md"]


def test_the_markdown_pairs_each_search_with_the_first(report, tmp_path):
    shutil.copytree(STORED / "token_sets" / "abcd" / "minilm", tmp_path / "outputs")
    (result,) = find_results(tmp_path)
    found, size, queries, pairs = report()["tables.md"].partition("| exhaustive\\_search | ")[2].split(" | ")[:4]
    for cell, name in ((found, "found_rate"), (size, "set_size"), (queries, "queries")):
        stored = result.restated().metrics[f"{name}_over_exhaustive_search"]
        figures = [-float(figure) for figure in re.findall(r"-?[\d.]+", cell)]
        expected = [figure for figure in (stored.value, stored.high, stored.low) if figure is not None]
        assert figures == pytest.approx(expected, abs=0.06)
        assert cell.startswith("**") == (stored.low is not None and stored.low * stored.high > 0)
    assert int(pairs.split()[0]) == result.metrics["set_size_over_exhaustive_search"].n


def test_other_protocols_examples_and_settings_of_a_control_are_never_pooled(store):
    recipes = [{"control_recipes": {"none": recipe}} for recipe in ("long", "long", "short")]
    same = [store(10, name, controls=["none"], facts=own) for name, own in zip("abc", recipes, strict=True)]
    others = store(10, "a", 1, facts={"setting": "oracle maps"}), store(10, "a", 2, comparable="other")
    tables = compare([*same, *others])
    assert len({table.title for table in tables}) == 3
    assert any(table.title.endswith(", oracle maps") for table in tables)
    assert {len(row.by_seed) for table in tables for row in table.rows} == {1}
    assert [row.label for table in tables for row in table.rows if row.is_control] == [
        "none for distill (a)",
        "none for distill (c)",
    ]


def test_a_kinds_overview_sees_every_kind_and_stands_in_its_section(store, report, tmp_path, monkeypatch):
    def overview(results):
        table = pd.DataFrame({"Kinds seen": [" ".join(sorted(own.kind for own in results))], "R&D": ["5%"]})
        return [Overview("Across cells", "A note.", table), Overview("Nothing", "", table[:0])]

    offer(monkeypatch, overview)
    replace(store(10), status="failed").write(tmp_path / "failed")
    fabricated.store(tmp_path, "concepts", 0.5)
    files = report()
    assert "| concepts made\\_up | 5% |" in files["tables.md"].partition("# Made up")[2]
    assert r"concepts made\_up & 5\%" in files["tables.tex"]
    assert "<th>R&amp;D</th>" in files["index.html"].partition("<h2>Made up</h2>")[2]
    assert not any("Nothing" in text for text in files.values())


@pytest.mark.parametrize(
    "damage",
    [
        lambda record: record["metrics"]["score"].update(value="high"),
        lambda record: record.update(seed=None),
        lambda record: record.update(provenance={}),
        lambda record: record.update(provenance=[]),
        lambda record: record["cost"]["fit"].update(seconds=None),
    ],
)
def test_a_record_that_is_json_but_wrong_is_named_and_passed_over(store, report, damage):
    store(10, "sound")
    file = store(20, "broken").path / "result.json"
    damage(record := json.loads(file.read_text("utf-8")))
    file.write_text(json.dumps(record))
    files = report()
    assert f"{file} is damaged" in files["index.html"]
    assert "Cells: 1 ok, 0 skipped, 0 failed, 0 missing. Damaged files: 1." in files["terminal"]
    assert not any("(broken)" in text or ",broken," in text for text in files.values())


def test_damaged_examples_and_manifests_are_named_too(report, tmp_path):
    shutil.copytree(STORED / "token_sets", tmp_path / "outputs")
    (manifest := tmp_path / "_runs" / "first" / "manifest.json").parent.mkdir(parents=True)
    for file in (manifest, examples := next(tmp_path.rglob("examples.parquet"))):
        file.write_text("{")
    page = report()["index.html"]
    assert f"{manifest} is damaged" in page
    assert f"{examples} is damaged" in page
    assert page.count('alt="Found rate against queries"') == 1


@pytest.fixture
def hostile_cells(store, tmp_path, monkeypatch):
    """Three stored kinds, and cells with markup wherever a user's text can stand."""
    for name in ("outputs", "token_scores", "token_sets"):
        shutil.copytree(STORED / name, tmp_path / name)
    offer(monkeypatch, lambda _: [Overview(HOSTILE, HOSTILE, pd.DataFrame({HOSTILE: ["* [a]", "[b]"], "x": HOSTILE}))])
    for level in (10, 20):
        result = store(
            level, f"{level}", method=HOSTILE, dataset=HOSTILE, controls=[HOSTILE], facts={"setting": HOSTILE}
        )
    replace(result, status="failed", reason=f"\t{HOSTILE}\n\\error", metrics={}).write(tmp_path / "failed")


@pytest.fixture
def hostile(hostile_cells, report):
    return report()


def test_a_browser_shows_the_report_with_no_error_no_request_and_no_live_markup(hostile, tmp_path):
    dom, complaints = visit(page := tmp_path / "report" / "index.html", tmp_path)
    assert not complaints
    assert "<title>Results · glassbench</title>" in dom
    assert re.findall("<h2.*?>(.*?)</h2>", dom)[:4] == ["Concepts", "Token scores", "Token sets", "Made up"]
    assert dom.count("&lt;img src=x.png&gt;") > 10
    page.write_text(hostile["index.html"] + "<img src=x.png>", "utf-8")
    assert "x.png" in visit(page, tmp_path)[1][0]  # so a request would have been seen


def test_no_field_of_a_csv_is_a_formula_and_markdown_has_no_markup(hostile, tmp_path):
    for name in ("results.csv", "comparisons.csv"):
        with (tmp_path / "report" / name).open(encoding="utf-8", newline="") as file:
            fields = [field for line in csv.reader(file) for field in line]
        assert sum(field.startswith("'=1+1") for field in fields) > 5
        assert not [field for field in fields if re.match(r"\s*([=+@]|-\D)", field)]
    assert not re.search(r"(?<!\\)(<|\[a|\$)", hostile["tables.md"])


def test_the_latex_compiles_and_fits_the_page(hostile_cells, store, report, tmp_path):
    for index in range(60):  # a table longer than a page, and more tables than LaTeX can keep waiting
        store(10 + index, f"alpha={index},schedule=sequential,ordered=True", model="many")
        store(10, model=f"model{index}")
    assert report()["tables.tex"].isascii()
    log = compile_latex(tmp_path, r"\input{report/tables.tex}")
    assert not re.findall(r"Float too large.*|Overfull \\hbox.*(?:in alignment|\n.*\[\])", log)
