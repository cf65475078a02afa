"""The script that copies `report`'s tables into the manual."""

from dataclasses import replace

import pytest

from scripts.results_page import BLOCK, PAGE, main
from tests import fabricated

OTHER = "<!-- report: absent -->\nKept.\n<!-- end -->\n"


@pytest.fixture
def page(tmp_path):
    (file := tmp_path / "page.md").write_text(
        f"Before.\n<!-- report: run racc -->\nStale.\n<!-- end -->\nAfter.\n{OTHER}"
    )
    return file


def test_a_block_gets_the_table_and_the_picture_of_its_run_and_the_rest_stays(page, tmp_path):
    result = fabricated.store(tmp_path / "run", "concepts", 0.5, method="my_method")
    main([str(tmp_path), "--page", str(page)])
    text = page.read_text("utf-8")
    before, picture, table, after = text.split("\n\n")
    assert (before, after) == ("Before.\n<!-- report: run racc -->", f"<!-- end -->\nAfter.\n{OTHER}")
    assert picture.endswith("(results/run.png)") and (tmp_path / "results" / "run.png").read_bytes()[1:4] == b"PNG"
    header, _, row = (line.strip("| ").split(" | ") for line in table.splitlines())
    assert (row[0], header[3]) == ("`my_method`", "RAcc ↑")
    assert float(row[3].strip("*")) == pytest.approx(result.metrics["racc"].value, abs=1e-3)
    main([str(tmp_path), "--page", str(page)])
    assert page.read_text("utf-8") == text


def test_a_run_with_a_failed_cell_leaves_the_page_alone(page, tmp_path):
    before, result = page.read_text("utf-8"), fabricated.store(tmp_path / "run", "concepts", 0.5)
    replace(result, status="failed").write(tmp_path / "run" / "failed")
    with pytest.raises(SystemExit, match="failed, missing or damaged"):
        main([str(tmp_path), "--page", str(page)])
    assert page.read_text("utf-8") == before


def test_the_manual_gives_the_command_of_each_block():
    text = PAGE.read_text("utf-8")
    runs = [found["run"] for found in BLOCK.finditer(text)]
    assert len(runs) == text.count("<!-- report:") == text.count("<!-- end -->") > 0
    assert all(f"output_dir=outputs/{run}\n" in text for run in runs)
