"""A report says what is true now: of failures, of pages, and of the rows behind `scale=paper`."""

import re
import shutil
from dataclasses import replace

import pytest

import benchmark
from benchmark.results.folders import find_results
from tests.results.test_format import STORED


@pytest.mark.warm
def test_a_failure_leaves_the_report_once_its_setting_is_corrected(bench, cli):
    assert cli(*bench.defaults, "method.concepts=500")[0] == 1
    assert "0 ok, 0 skipped, 1 failed" in cli("report", bench.output_dir)[1]
    assert cli(*bench.defaults, "method.concepts=5")[0] == 0
    assert "1 ok, 0 skipped, 0 failed, 0 missing" in cli("report", bench.output_dir)[1]
    assert set(benchmark.load_results(bench.output_dir)["status"]) == {"ok"}


@pytest.mark.warm
@pytest.mark.pages
def test_a_cut_page_is_rebuilt_and_a_missing_one_is_not_linked(bench, cli):
    def links():
        cli("report", bench.output_dir)
        return re.findall(r'href="(\.\./.*?)"', (bench.output_dir / "report" / "index.html").read_text("utf-8"))

    settings = "method=attention", "method.extras=[]"
    page = bench.run(*settings).path / "report.html"
    whole = page.read_bytes()
    page.write_bytes(whole[:-100])
    bench.run(*settings)
    assert page.read_bytes() == whole
    page.write_bytes(b"")
    assert {(bench.output_dir / "report" / link).resolve() for link in links()} == {page}
    assert page.read_bytes() == whole
    page.unlink()
    assert links() == []


def test_a_table_at_paper_scale_says_how_many_rows_there_were(cli, tmp_path):
    shutil.copytree(STORED / "token_scores" / "occlusion", tmp_path / "occlusion")
    (result,) = find_results(tmp_path)
    facts = result.provenance | {"rows": {"train": 120, "test": 100}, "data_origin": "data_dir"}
    replace(result, scale="paper", dataset="ag_news", provenance=facts).write(result.path)
    assert "base on ag_news, scale paper (120 training and 100 test rows)" in cli("report", tmp_path)[1]
    table = (tmp_path / "report" / "paper" / "token-scores-base-on-ag-news-paper.tex").read_text("utf-8")
    assert re.search("100 test texts.*120 to train on", table, re.DOTALL)
