"""What a reader sees first: the verdict, one picture, what was found, and a grid's summary."""

import re
import shutil
from dataclasses import replace
from functools import partial

import pytest

from benchmark.evaluator.catalogue import catalogues
from benchmark.kinds.concepts import report as concepts
from benchmark.kinds.concepts.stored import StoredConcepts
from benchmark.kinds.token_scores import report as token_scores
from benchmark.kinds.token_sets import report as token_sets
from benchmark.report.folder import write_report
from benchmark.report.page import write_page
from benchmark.report.ranking_plot import RankingPlot
from benchmark.report.summary import outcomes, summary
from benchmark.report.table import leaderboard
from benchmark.results.compare import Comparison, compare
from benchmark.results.folders import find_results
from tests import fabricated
from tests.report.browser import visit
from tests.results.test_format import STORED

KIND = "made_up"
GRID = {"news": {"mine": 20, "lime": 10, "gim": 9}, "films": {"mine": 20, "lime": 19.99, "gim": 9}}
# Opens every fold, and writes into the title whatever is wider than its room.
OVERFLOWING = """
document.querySelectorAll('details').forEach(fold => fold.open = true);
const wide = [...document.querySelectorAll('html, .scroll')].filter(box => box.scrollWidth > box.clientWidth + 1);
document.title = `${innerWidth} wide: [${wide.map(box => box.innerText.slice(0, 60))}]`
"""


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Return a function that stores three seeds of each method at its level."""
    monkeypatch.setitem(catalogues(), KIND, fabricated.CATALOGUE)

    def store(levels, seeds=3, **options):
        cell = partial(fabricated.store, tmp_path, KIND, **options)
        return [
            cell(level, seed=seed, method=name, seconds=level)
            for name, level in levels.items()
            for seed in range(seeds)
        ]

    return store


@pytest.fixture
def grid(store):
    return [result for dataset, levels in GRID.items() for result in store(levels, dataset=dataset)]


def test_the_picture_puts_each_mean_interval_control_and_cost_in_its_place(store):
    (comparison,) = compare(store({"cheap": 10, "dear": 20}, controls=["none"]))
    plot = RankingPlot.of(leaderboard(comparison))
    (_, lowest), *_, (_, highest) = plot.ticks
    dear, cheap = plot.methods
    places = [dear.mean, cheap.mean, plot.controls[0].mean, dear.low, dear.high]
    score = comparison.leader("score").summaries["score"]
    read = [float(lowest) + (float(highest) - float(lowest)) * place / 100 for place in places]
    assert read == pytest.approx([20, 10, 5, score.low, score.high], abs=0.06)
    assert [(mark.cost, mark.is_winner) for mark in plot.methods] == [(100, True), (50, False)]


def test_the_terminal_and_the_open_page_have_the_ranking_metric_alone(store, cli, tmp_path):
    store({"cheap": 10, "dear": 20}, controls=["none"])
    printed = cli("report", tmp_path)[1]
    assert re.search(r"\ncheap +10\.0 \[.*\] +-10\.0 worse +20\n", printed)
    assert re.search(r"\nnone +5\.0 \[.*\] +control", printed)
    page = (tmp_path / "report" / "index.html").read_text("utf-8")
    opening = page.partition("<body>")[2].partition("<details")[0]
    assert opening.index('class="findings"') < opening.index("<figure")
    assert ("<table" in opening, "<details open" in page) == (False, False)
    assert ["Loss ↓" in text.replace("\xa0", " ") for text in (printed, opening, page)] == [False, False, True]


def test_a_grid_counts_wins_ties_and_losses_and_a_cell_with_no_verdict_as_neither(grid, store):
    table = summary(compare(grid + store({"gim": 9}, dataset="alone")), "Made up")
    assert table.text_lines() == [
        ["Method", "Wins", "Ties", "Losses", "alone", "films", "news"],
        ["mine", "1", "1", "0", "–", "20.0 tie", "20.0 win"],
        ["lime", "0", "1", "1", "–", "20.0 tie", "10.0 loss"],
        ["gim", "0", "0", "2", "9.0", "9.0 loss", "9.0 loss"],
    ]
    assert summary(compare(grid)[:1], "Made up") is None


def test_the_summary_comes_first_in_every_form(grid, cli, tmp_path):
    texts = [cli("report", tmp_path)[1]]
    texts += [(tmp_path / "report" / name).read_text("utf-8") for name in ("index.html", "tables.md", "tables.tex")]
    assert all(text.index("20.0 win") < text.index("teacher on films") for text in texts)
    assert "20.0 win" in (tmp_path / "report" / "paper" / "made-up-wins-ties-and-losses.tex").read_text("utf-8")


def test_the_summary_tells_tables_apart_by_as_few_words_as_it_takes(store):
    results = [
        replace(result, config={"dataset": {"test_size": size, "train_size": 2 * size}})
        for size in (50, 90)
        for result in store({"mine": 20}, comparable=str(size))
    ]
    headings = summary(compare(results + store({"mine": 20}, model="other")), "Made up").text_lines()[0][4:]
    assert headings == ["other on pairs", *(f"teacher on pairs, at most {rows} test examples" for rows in (50, 90))]


def test_a_best_mean_that_is_no_winner_gets_no_win_and_its_exhibits_say_so(store, monkeypatch):
    results = store(GRID["news"])
    assert leaderboard(*compare(results)).exhibits_title == "What mine found"
    monkeypatch.setattr(Comparison, "winner", None)
    (comparison,) = compare(results)
    assert outcomes(comparison) == {"lime": "loss", "gim": "loss"}
    assert leaderboard(comparison).exhibits_title == "What mine found (it has the best mean, but is no winner)"


def test_headings_legends_and_the_summary_follow_the_focus(grid):
    films, news = compare(grid, focus="lime")
    table = leaderboard(news)
    assert (table.against, "difference from lime" in table.legend) == ("Against lime", True)
    assert table.verdicts == ["better", "", "worse"]
    assert outcomes(news) == {"mine": "win", "lime": "loss", "gim": "loss"}
    assert outcomes(films) == {"mine": "tie", "lime": "tie", "gim": "loss"}
    assert "better than LIME" in summary([films, news], "Made up").note


def test_a_warning_of_several_tables_is_printed_once(grid, cli, tmp_path):
    for result in grid:
        replace(result, warnings=["The data is odd."]).write(result.path)
    printed = cli("report", tmp_path)[1]
    assert (printed.count("The data is odd."), "odd. (Also in 1 more table.)" in printed) == (1, True)


def test_concepts_are_shown_class_by_class_with_their_keywords_and_strongest_text():
    (result,) = find_results(STORED / "outputs" / "classifsae")
    stored, shown = StoredConcepts(result), concepts.exhibits(result)
    numbers = [int(re.match(r"Concept (\d+)", exhibit.title)[1]) for exhibit in shown]
    classes = {index: next(iter(stored.classes(index))) for index, card in stored.cards.items() if card["strongest"]}
    assert len({classes[number] for number in numbers}) == min(4, len(set(classes.values())))
    for number, exhibit in zip(numbers, shown, strict=True):
        assert exhibit.title.endswith(classes[number])
        assert exhibit.text == stored.examples["text"][stored.cards[number]["strongest"][0]]
        assert exhibit.words[0] in " ".join(stored.texts(number, 100)).lower()


def test_token_scores_show_a_short_text_of_two_classes_and_cut_a_long_one_around_its_strongest_word(tmp_path):
    def row(label, size, strongest):
        spans = [[4 * word, 4 * word + 3] for word in range(size)]
        scores = [2.0 if word == strongest else 1.0 if word == 0 else -3.0 for word in range(size)]
        return " ".join(f"w{word:02}" for word in range(size)), label, spans, scores

    rows = row("a", 90, 5), row("a", 8, 3), row("a", 8, 4), row("b", 99, 60)
    examples = dict(zip(("text", "prediction", "word_spans", "word_scores"), zip(*rows, strict=True), strict=True))
    short, long = token_scores.exhibits(fabricated.store(tmp_path, "token_scores", 0.5, examples=examples))
    assert (short.title, short.words, long.words) == ("Strongest words for a", ["w03", "w00"], ["w60", "w00"])
    assert long.excerpt(9) == "…w40 w41…"
    assert re.fullmatch(" … w40 .* w79 …", re.sub("<[^>]*>", "", long.html))


def test_token_sets_show_what_to_remove():
    for result in find_results(STORED / "token_sets"):
        solved = result.examples.dropna(subset="positions")[:2].itertuples()
        removed = [[row.token_labels[at] for at in row.positions] for row in solved]
        assert [exhibit.words for exhibit in token_sets.exhibits(result)] == removed


def test_no_table_scrolls_sideways_at_1280_pixels(store, tmp_path):
    shutil.copytree(STORED, tmp_path / "stored")
    for index in range(12):
        store(
            {"a_method_of_her_own_with_a_long_name" * 2: 20}, 1, dataset=f"customer_reviews_{index}_of_2024_cleaned.csv"
        )
    texts = {"label": ["a", "b"], "prediction": ["a", "b"], "score": [1.0, 2.0]}
    store({f"method_{n}": 10 + n for n in range(15)}, seeds=1, facts={"class_names": ["a", "b"]}, examples=texts)
    results = find_results(tmp_path)
    write_report(tmp_path / "report", results, compare(results))
    cells = [next(own for own in results if own.method == method) for method in ("classifsae", "bcos")]
    for cell in cells:
        write_page(cell)
    for page in (tmp_path / "report" / "index.html", *(cell.path / "report.html" for cell in cells)):
        assert "<title>1280 wide: []</title>" in visit(page, tmp_path, OVERFLOWING)[0].partition("<style>")[0]
