"""Verdicts, and the sentences that open a table, on token scores with made-up figures."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import benchmark
from benchmark.cost import Cost
from benchmark.errors import UserError
from benchmark.evaluator.bootstrap import bootstrap_weights, mean_where_defined
from benchmark.evaluator.metric import Definition
from benchmark.kinds.token_scores.report import across_tables, under_all
from benchmark.report.findings import sentences, warning_lines
from benchmark.report.formatting import decimals
from benchmark.report.page import write_page
from benchmark.report.table import leaderboard
from benchmark.report.terminal import show_result
from benchmark.results.folders import find_results
from benchmark.results.record import RESAMPLES, Result
from scripts.split_verdicts import tally
from tests.results.test_format import STORED

TEXTS = 40
COMP = "comprehensiveness"
OCCLUSION = "benchmark.methods.attribution.perturbing.Occlusion"
DIFFICULTY = np.linspace(-0.1, 0.1, TEXTS)


def scores(level, scatter=0.0, texts=TEXTS):
    """They have exactly this mean. `scatter` is how far each text lies from the common pattern."""
    return (level + DIFFICULTY + scatter * (-1) ** np.arange(TEXTS))[:texts]


@pytest.fixture
def cell(tmp_path):
    def store(
        method, values, seconds=1, seed=0, *, controls=None, target=OCCLUSION, token="mask", warnings=(), **facts
    ):
        def measured(by_name):
            by_name = by_name if isinstance(by_name, dict) else {COMP: by_name}
            return {
                name: mean_where_defined(name, figures, bootstrap_weights(len(figures), 200), "")
                for name, figures in by_name.items()
            }

        result = Result(
            *(tmp_path / f"{method}-{seed}-{token}", "ok", None, method, "", "minilm", "sst2", seed),
            *("token_scores", "small", token, measured(values)),
            controls={name: measured(figures) for name, figures in (controls or {}).items()},
            cost={"explain": Cost(seconds)} if seconds else {},
            config={"method": {"_target_": target}, "evaluator": {"replacement": token}},
            provenance={"subject": "weights", "method_recipe": method, "finished": "1", "setting": "40 texts"} | facts,
            warnings=list(warnings),
        )
        result.write(result.path)
        owners = {"": result.metrics} | {f"{name}/": metrics for name, metrics in result.controls.items()}
        draws = {prefix + name: m.resamples for prefix, metrics in owners.items() for name, m in metrics.items()}
        pd.DataFrame(draws).to_parquet(result.path / RESAMPLES)
        return result

    return store


@pytest.fixture
def field(cell):
    return [
        cell("leader", scores(0.5), 100),
        cell("twin", scores(0.499, 0.01), 10),
        cell("noisy", scores(0.46, 0.2), 1),
        cell("poor", scores(0.3, 0.05), 0.1),
        cell("untimed", scores(0.498, 0.01), None),
    ]


def outcomes(comparison, name=COMP):
    return {row.label: row.summaries[name].outcome for row in comparison.rows if name in row.summaries}


def test_each_form_opens_with_the_leader_the_cheaper_equal_and_what_is_undecided(field, cli, tmp_path):
    code, printed = cli("report", tmp_path)
    files = {
        name: (tmp_path / "report" / name).read_text("utf-8") for name in ("findings.json", "index.html", "tables.md")
    }
    (table,) = json.loads(files["findings.json"])["tables"]
    rows = {row["method"]: row for row in table["metrics"][COMP]["rows"]}
    assert {name: row["verdict"] for name, row in rows.items()} == {
        "leader": None,
        "twin": "as good",
        "untimed": "as good",
        "noisy": "undecided",
        "poor": "worse",
    }
    assert [table[key] for key in ("leader", "cheapest_as_good", "cheapest_not_worse")] == ["leader", "twin", "noisy"]
    assert rows["poor"]["difference_low"] < rows["poor"]["difference"] == pytest.approx(-0.2)
    lead, cheaper, undecided = table["sentences"]
    assert lead.startswith("leader leads on Comprehensiveness with 0.500, ahead of twin by 0.001 [-0.00")
    assert cheaper == (
        "As good (within 0.02) and cheaper: twin, at 10 s against 100 s. "
        "The cheapest that is not shown to be worse is noisy, at 1 s against 100 s."
    )
    assert undecided.endswith(f"noisy (about {rows['noisy']['more_units']} more texts).")
    assert (code, printed.splitlines()[2:5]) == (0, table["sentences"])
    assert all(cheaper in files[name] for name in ("index.html", "tables.md"))
    assert files["tables.md"].count("**") == 2 * files["index.html"].count('class="leads"') == 2


def test_the_texts_asked_for_are_those_of_a_power_calculation(field):
    (comparison,) = benchmark.compare(field)
    (noisy,) = (row.summaries[COMP] for row in comparison.rows if row.label == "noisy")
    assert TEXTS + noisy.more_units == pytest.approx(((2.81 + 0.84) * 0.2 / 0.04) ** 2, rel=0.3)
    assert noisy.more_seeds is None


def test_two_rates_that_always_agree_need_few_more_texts(cell):
    def second(texts):
        (comparison,) = benchmark.compare([cell(name, {"seqpg": np.ones(texts)}) for name in "ab"])
        return comparison.rows[1].summaries["seqpg"]

    needed = 10 + second(10).more_units
    assert needed == pytest.approx((1.97 + 0.84) * 2**0.5 / 0.02, rel=0.25)
    assert (second(needed // 3).verdict, second(needed).verdict) == ("undecided", "as good")


def test_where_seeds_scatter_most_it_asks_for_seeds(cell):
    results = [cell("steady", scores(0.5))]
    results += [cell("lucky", scores(level, 0.01), seed=seed) for seed, level in enumerate((0.35, 0.45, 0.55))]
    (comparison,) = benchmark.compare(results)
    assert outcomes(comparison) == {"steady": "best", "lucky": "undecided"}
    assert sentences(comparison)[2].endswith("more seeds).")


def test_the_user_sets_margins(field, cli, tmp_path):
    assert outcomes(*benchmark.compare(field, margins={COMP: 0.2}))["noisy"] == "as good"
    assert "No other method is shown to be as good (within 0.001)" in cli("report", tmp_path, f"margin.{COMP}=0.001")[1]
    for margins, message in [({"comprehensivness": 0.1}, "Did you mean"), ({COMP: -1}, "distance from the best")]:
        with pytest.raises(UserError, match=message):
            benchmark.compare(field, margins=margins)
    assert "A margin is a number" in cli("report", tmp_path, f"margin.{COMP}=wide")[1]


def test_a_metric_from_outside_has_a_margin_on_its_own_scale_and_keeps_its_options():
    margins = [
        Definition("", "higher", "", bounds=bounds).margin_at(-50) for bounds in [(-1, 1), (0, 100), (-np.inf, 0)]
    ]
    assert margins == pytest.approx([0.02, 2, 1])
    stated = Definition("", "higher", "", margin=0.1, across_models=False, unit="pairs")
    assert Definition.from_json(json.loads(json.dumps(stated.to_json()))) == stated


def test_controls_have_three_standings_and_change_no_verdict(cell, field):
    before = benchmark.compare(field[:4])[0].table
    controls = {"above": scores(0.8, 0.01), "level": scores(0.5, 0.05), "below": scores(0.1, 0.01)}
    (comparison,) = benchmark.compare([cell("leader", scores(0.5), 100, controls=controls), *field[1:4]])
    standings = [outcomes(comparison)[name] for name in controls]
    assert standings == ["beats every method", "matches the best", "is beaten"]
    _, column, _ = leaderboard(comparison).columns
    assert len({cell.mark for cell in column.cells[-3:]}) == 3
    assert "The control above beats every method on Comprehensiveness." in sentences(comparison)
    pd.testing.assert_frame_equal(comparison.table[:4], before, check_dtype=False)
    assert "<td>beats every method</td>" in comparison._repr_html_()


def test_raw_deletion_is_not_compared_across_classifiers_but_gains_are(cell):
    def figures(raw, gain, wrong):
        return {"accuracy": 1.0 * (np.arange(TEXTS) >= wrong), COMP: scores(raw, raw / 9), f"{COMP}_gain": scores(gain)}

    shared = [cell("occlusion", figures(0.5, 0.3, 4)), cell("saliency", figures(0.4, 0.2, 4))]
    (comparison,) = benchmark.compare([*shared, cell("bcos", figures(0.8, 0.1, 20), own_subject="trained")])
    assert outcomes(comparison) == {"bcos": None, "occlusion": "best", "saliency": "worse"}
    assert outcomes(comparison, f"{COMP}_gain")["bcos"] == "worse"
    assert (comparison.ranked_by, "accuracy" in comparison.headline) == (f"{COMP}_gain", True)
    assert sentences(comparison)[-1].startswith("bcos explains a model of its own, so Comprehensiveness cannot")
    (comparison,) = benchmark.compare(shared)
    assert (list(comparison.of_subject), comparison.headline) == (["accuracy"], [COMP, f"{COMP}_gain"])


@pytest.mark.parametrize(
    ("target", "levels", "is_said"),
    [
        (OCCLUSION, [0.3], False),
        ("benchmark.methods.attribution.perturbing.Lime", [0.3], True),
        ("mine.Occlusion", [0.3], True),
        ("mine.Occlusion", [0.3, 0.3], False),
        ("mine.Occlusion", [0.3, 0.31], True),
        ("mine.Occlusion", [0.3, 0.31, 0.32], False),
    ],
)
def test_a_verdict_on_a_seeded_method_says_if_it_has_fewer_than_three_seeds(cell, target, levels, is_said):
    others = [cell("other", scores(level, 0.01), seed=seed, target=target) for seed, level in enumerate(levels)]
    (comparison,) = benchmark.compare([cell("leader", scores(0.5)), *others])
    assert any("involve other rest on fewer than three seeds" in line for line in sentences(comparison)) == is_said


def test_nine_texts_give_no_verdict(cell):
    (comparison,) = benchmark.compare([cell("a", scores(0.8, texts=9)), cell("b", scores(0.1, 0.01, texts=9))])
    assert outcomes(comparison) == {"a": "best", "b": None}
    assert sentences(comparison)[-1].startswith("With 9 texts, fewer than 10, there is no interval and no verdict")


def test_a_control_that_holds_its_own_everywhere_needs_no_list_of_metrics(cell):
    level = {COMP: scores(0.5, 0.05), "sufficiency": scores(0.5, 0.05)}
    controls = {"level": level, "partly": level | {"sufficiency": scores(0.8, 0.01)}}
    (comparison,) = benchmark.compare([cell("a", dict.fromkeys(level, scores(0.5)), controls=controls)])
    expected = "The best method is not shown to beat the control level on any main metric; partly on Comprehensiveness."
    assert expected in sentences(comparison)


def test_equal_warnings_are_shown_once(cell, capsys):
    results = [cell("a", scores(0.5), seed=seed, warnings=["Of all.", "Of one."]) for seed in range(2)]
    results.append(cell("b", scores(0.4), warnings=["Of all."]))
    assert warning_lines(*benchmark.compare(results)) == ["Warning for every method: Of all.", "Warning for a: Of one."]
    show_result(results[0])
    assert "Warning: Of one." in capsys.readouterr().out


def test_a_column_has_one_number_of_decimals():
    assert [decimals(column) for column in ([0.5, None, 1.9], [0.5, -5.0], [0.5, 250.0], [3, 20], [])] == [
        3,
        2,
        1,
        0,
        3,
    ]


def test_the_report_says_which_verdicts_hold_under_every_replacement(cell):
    levels = {"leader": (0.5, 0.5), "fragile": (0.499, 0.3), "poor": (0.1, 0.2), "twin": (0.498, 0.499)}
    results = [
        cell(method, scores(level, 0.01 * (method != "leader")), token=token)
        for method, pair in levels.items()
        for token, level in zip(("mask", "pad"), pair, strict=True)
    ]
    (overview,) = across_tables(benchmark.compare(results))
    holds = overview.table.set_index("Method")["Under all"].to_dict()
    assert holds == {"leader": "best", "twin": "as good", "fragile": "changes", "poor": "worse"}
    assert overview.note.startswith("Under mask and pad alike, the lead goes to leader.")
    assert [under_all(found) for found in (["best", "undecided"], ["worse", None])] == ["not worse", "no verdict"]
    elsewhere = replace(results[1], provenance=results[1].provenance | {"subject": "other weights"})
    assert not across_tables(benchmark.compare([results[0], elsewhere]))


def test_an_old_result_shows_the_same_interval_everywhere(tmp_path, capsys):
    (result,) = find_results(shutil.copytree(STORED / "outputs" / "ica", tmp_path / "ica"))
    summary = benchmark.compare(result)[0].rows[0].summaries["tvd_cond"]
    assert summary.low != result.metrics["tvd_cond"].low
    for table in (result.table, benchmark.load_results(tmp_path).set_index("metric")):
        assert table.loc["tvd_cond", ["low", "high"]].tolist() == [summary.low, summary.high]
    write_page(result)
    show_result(result)
    brackets = f"[{summary.low:.3f}, {summary.high:.3f}]"
    assert brackets in (result.path / "report.html").read_text("utf-8")
    assert brackets.replace("0.", ".") in capsys.readouterr().out


def test_splitting_a_run_counts_each_samples_verdicts():
    generator = np.random.default_rng(0)
    run = generator.normal([[0.5], [0.1]], 0.05, (2, 70))
    assert +tally(run, Definition("", "higher", ""), 20, generator) == {"samples": 3, "worse": 3}


def test_a_lead_on_one_metric_does_not_hide_a_loss_on_another(cell):
    levels = {"a": (0.5, 0.4), "b": (0.3, 0.1)}
    results = [
        cell(name, {COMP: scores(comp, comp / 9), "sufficiency": scores(suff, suff / 9)})
        for name, (comp, suff) in levels.items()
    ]
    assert sentences(*benchmark.compare(results))[3] == "But a is worse than b on Sufficiency."
