"""The table model, which every form of output draws."""

import pandas as pd

from benchmark.evaluator.catalogue import catalogues
from benchmark.report.table import Overview, leaderboard
from benchmark.results.compare import compare
from tests import fabricated


def test_a_leaderboard_has_its_rows_in_order_and_a_cell_for_each_in_every_column(tmp_path, monkeypatch):
    monkeypatch.setitem(catalogues(), "made_up", fabricated.CATALOGUE)
    results = [
        fabricated.store(tmp_path, "made_up", level, method=method, controls=["random_tokens"], seconds=level)
        for method, level in {"lime": 10, "mine": 20}.items()
    ]
    table = leaderboard(*compare(results))
    assert [(row.label, row.name, row.is_control) for row in table.rows] == [
        ("mine", "mine", False),
        ("lime", "LIME", False),
        ("random_tokens", "Random scores", True),
    ]
    assert [row.seeds for row in table.rows] == [{0: results[1]}, {0: results[0]}, {0: None}]
    _, score, *_, seconds = table.columns
    assert [column.metric or column.role for column in table.columns] == [
        "seeds",
        "score",
        "peeking",
        "loss",
        "seconds",
    ]
    assert [column.metric for column in table.other_columns] == ["minor"]
    assert [column for column in table.columns if column.orders_table] == [score]
    assert [(cell.is_best, cell.mark, cell.verdict) for cell in score.cells] == [
        (True, "", ""),
        (False, "▾", "worse"),
        (False, "▾", "is beaten"),
    ]
    assert [cell.text for cell in seconds.cells] == ["40", "20", "–"]
    assert table.findings[0].startswith("Use mine")
    assert table.about(with_facts=False) == f"{fabricated.SETTING}. Methods in order of Score."
    assert "Teacher's score 0.500 [" in table.about()


def test_an_overview_shows_its_index_only_if_that_has_a_name():
    frame = pd.DataFrame({"Maps": ["a", "b"], "BLEU": [1, 2.5]}, index=["x", "y"])
    plain, indexed = (Overview("Title", "a note", own).as_table() for own in (frame, frame.rename_axis("Key")))
    assert plain.text_lines() == [["Maps", "BLEU"], ["a", "1.0"], ["b", "2.5"]]
    assert [line[0] for line in indexed.text_lines()] == ["Key", "x", "y"]
    assert plain.about() == "a note"
