"""Verdicts, and the sentences that open a table, on token scores with made-up figures."""

import json
import shlex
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
from benchmark.report.findings import findings_json, notes, sentences, warning_lines
from benchmark.report.formatting import decimals
from benchmark.report.page import write_page
from benchmark.report.summary import summary
from benchmark.report.table import leaderboard
from benchmark.report.terminal import show_result
from benchmark.results.classes import classes_without_gain
from benchmark.results.folders import find_results
from benchmark.results.record import EXAMPLES, RESAMPLES, Result
from benchmark.results.runs import Outcome, write_manifest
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
        method,
        values,
        seconds=1,
        seed=0,
        *,
        controls=None,
        target=OCCLUSION,
        token="mask",
        warnings=(),
        kind="token_scores",
        **facts,
    ):
        def measured(by_name):
            by_name = by_name if isinstance(by_name, dict) else {COMP: by_name}
            return {
                name: mean_where_defined(name, figures, bootstrap_weights(len(figures), 200), "")
                for name, figures in by_name.items()
            }

        result = Result(
            *(
                tmp_path / method / "minilm" / "sst2" / f"{method}-{seed}-{token}",
                "ok",
                None,
                method,
                "",
                "minilm",
                "sst2",
                seed,
            ),
            *(kind, "small", token, measured(values)),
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
    assert table["sentences"] == [
        "Use leader: it has the best Comprehensiveness (how far the prediction drops without the top words), at 0.500.",
        "It clearly beats poor; twin and untimed are as good (within 0.02), and noisy is too close to call.",
        "It takes 100 s to run; twin, which is as good, takes 10 s.",
        f"About {rows['noisy']['more_units']} more texts would probably decide between leader and noisy.",
    ]
    assert code == 0
    assert all(table["sentences"][2] in text for text in (printed, files["index.html"], files["tables.md"]))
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
    assert "more seeds would probably decide" in sentences(comparison)[-1]


def test_the_user_sets_margins(field, cli, tmp_path):
    assert outcomes(*benchmark.compare(field, margins={COMP: 0.2}))["noisy"] == "as good"
    assert "are as good (within 0.2)" in cli("report", tmp_path, f"margin.{COMP}=0.2")[1]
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


def test_controls_have_four_standings_and_change_no_verdict(cell, field):
    before = benchmark.compare(field[:4])[0].table
    controls = {"above": scores(0.8, 0.01), "level": scores(0.5, 0.01), "below": scores(0.1, 0.01)}
    controls["wild"] = scores(0.65, 0.9)
    (comparison,) = benchmark.compare([cell("leader", scores(0.5), 100, controls=controls), *field[1:4]])
    standings = [outcomes(comparison)[name] for name in controls]
    assert standings == ["beats every method", "matches the best", "is beaten", "undecided"]
    _, column, _ = leaderboard(comparison).columns
    assert len({cell.mark for cell in column.cells[-4:]}) == 4
    assert sentences(comparison)[3].startswith("The simple baseline above beats every method, with 0.800 against")
    pd.testing.assert_frame_equal(comparison.table[:4], before, check_dtype=False)
    assert "<td>beats every method</td>" in comparison._repr_html_()


def test_a_method_with_its_own_model_is_judged_only_on_a_metric_that_compares_models(cell):
    def figures(raw, seqpg, wrong):
        accuracy = 1.0 * (np.arange(TEXTS) >= wrong)
        return {"accuracy": accuracy, COMP: scores(raw, raw / 9), f"{COMP}_gain": scores(raw), "seqpg": scores(seqpg)}

    shared = [cell("occlusion", figures(0.5, 0.5, 4)), cell("saliency", figures(0.4, 0.6, 4))]
    own = [cell("bcos", figures(0.8, 0.8 + seed / 999, 20), seed=seed, own_subject=seed + 1) for seed in range(3)]
    (comparison,) = benchmark.compare([*shared, *own])
    for name in (COMP, f"{COMP}_gain"):
        assert outcomes(comparison, name) == {"bcos": None, "occlusion": "best", "saliency": "worse"}
    assert (comparison.ranked_by, comparison.winner.label) == (COMP, "occlusion")
    assert sentences(comparison)[3].endswith(
        "against saliency (0.600), the best on your model, bcos (0.801) is better."
    )
    assert "for a verdict on bcos, run three seeds" in sentences(*benchmark.compare([*shared, own[0]]))[3]
    assert list(benchmark.compare(shared)[0].of_subject) == ["accuracy"]


@pytest.fixture
def concepts(cell):
    """Store three seeds of a concept method. Metrics are given by their means, also for controls."""

    def store(method, controls=None, seeds=range(3), **means):
        def figures(levels, seed):
            return {name: scores(level + seed / 999, level / 99) for name, level in levels.items()}

        options = {"kind": "concepts", "target": "mine.Method"}
        return [
            cell(
                method,
                figures(means, seed),
                seed=seed,
                controls={name: figures(levels, seed) for name, levels in (controls or {}).items()},
                **options,
            )
            for seed in seeds
        ]

    return store


def test_no_method_or_score_changes_the_ranking_metric_but_an_objective_does(concepts):
    first = concepts("a", racc=0.95, detail=0.3, recovery=0.4) + concepts("b", racc=0.99, detail=0.2, recovery=0.4)
    second = concepts("c", racc=0.92, detail=0.1, recovery=0.6)
    assert [benchmark.compare(results)[0].ranked_by for results in (first, first + second)] == ["recovery"] * 2
    winners = [benchmark.compare(first + second, objective=name)[0].winner.label for name in (None, "detail")]
    assert winners == ["c", "a"]
    assert sentences(*benchmark.compare(first))[0].startswith("Use a: it ties with b for the best Recovery")
    with pytest.raises(UserError, match="Did you mean"):
        benchmark.compare(first, objective="detial")


def test_a_kind_that_is_not_imported_is_ranked_by_its_first_metric(cell):
    definitions = {name: Definition(name, "higher", "", headline=True).to_json() for name in ("own", "added")}
    facts = {"kind": "mine", "family": "mine", "definitions": definitions}
    results = [
        cell(name, {"own": scores(0.5), "added": scores(level)}, **facts) for name, level in (("a", 0.2), ("b", 0.8))
    ]
    assert benchmark.compare(results)[0].ranked_by == "own"


def test_a_focus_is_tested_against_every_other_row(field, cli, tmp_path):
    (comparison,) = benchmark.compare(field[:2] + field[3:4], focus="poor")
    assert outcomes(comparison) == {"leader": "better", "twin": "better", "poor": None}
    assert (comparison.winner.label, sentences(comparison)[1]) == ("leader", "poor loses to leader and twin.")
    assert "Did you mean" in cli("report", tmp_path, "focus=por")[1]


def test_another_methods_lead_over_the_control_does_not_count_for_the_leader(cell):
    control = {"random_tokens": scores(0.2)}
    results = [cell("noisy", scores(0.27, 0.3), controls=control), cell("steady", scores(0.26, 0.01), controls=control)]
    (comparison,) = benchmark.compare(results)
    assert comparison.winner is None
    assert "is not shown to beat the trivial control" in sentences(comparison)[0]


def test_a_table_with_no_leader_says_what_to_do_next(cell):
    def last_sentence(mean):
        result = cell(f"at_{mean}", scores(mean, 0.3), controls={"random_tokens": scores(0.2)})
        return sentences(*benchmark.compare([result]))[-1]

    assert last_sentence(0.25) == "Try more texts, or another method."
    assert last_sentence(0.1) == "Try another method before you rely on these explanations."
    perfect = cell("perfect", np.ones(TEXTS), controls={"random_tokens": np.ones(TEXTS)})
    assert sentences(*benchmark.compare([perfect]))[-1].startswith("No method leads: none beats")


def test_a_method_without_the_ranking_metric_is_named(cell):
    results = [cell("a", scores(0.5)), cell("b", {"sufficiency": scores(0.1)})]
    assert any(line.startswith("b is not ranked") for line in sentences(*benchmark.compare(results)))


def test_a_seed_that_gave_no_value_is_not_asked_for_again(concepts):
    first, second, third = concepts("a", racc=0.95, recovery=0.5)
    second = replace(second, metrics=second.metrics | {"recovery": replace(second.metrics["recovery"], value=None)})
    assert sentences(*benchmark.compare([first, second, third]))[1].endswith('"seed=0", "seed=2" and "seed=3" in turn.')


def test_a_method_that_is_worse_by_less_than_the_rounding_is_no_tie(cell):
    opening = sentences(*benchmark.compare([cell("a", scores(0.5004)), cell("b", scores(0.5, 1e-5))]))
    assert ("ties" in opening[0], opening[1]) == (False, "It clearly beats b.")


def test_a_focus_that_cannot_lead_is_told_why(concepts):
    results = concepts("low", racc=0.6, recovery=0.3) + concepts("sound", racc=0.95, recovery=0.5)
    assert sentences(*benchmark.compare(results, focus="low"))[1].startswith("Nothing is tested against low, since")


def test_a_grid_gives_no_win_where_nothing_beats_the_control_or_the_focus_is_absent(cell):
    control = {"random_tokens": scores(0.6)}
    lost = [cell(name, scores(level, 0.01 * level), controls=control) for name, level in (("a", 0.5), ("mine", 0.3))]
    without = [cell(name, scores(level, 0.01 * level), token="pad") for name, level in (("a", 0.5), ("b", 0.3))]
    table = summary(benchmark.compare(lost + without, focus="mine"), "Token scores")
    wins, _, losses = ([int(count.text) for count in column.cells] for column in table.columns[:3])
    assert (sum(wins), sum(losses)) == (0, 1)


def test_concepts_with_a_low_racc_cannot_lead(concepts):
    low = concepts("low", racc=0.6, recovery=0.8)
    (comparison,) = benchmark.compare(low + concepts("sound", racc=0.95, recovery=0.5))
    assert findings_json(comparison)["leader"] == comparison.leaderboard[0].label == "sound"
    assert sentences(comparison)[-1].startswith("low scores higher, but a leader needs 0.9 on RAcc")
    assert benchmark.compare(low)[0].winner is None


@pytest.mark.parametrize(("level", "winner"), [(0.2, "a"), (0.5, None), (0.7, None)])
def test_a_leader_must_beat_the_trivial_control_except_where_that_wins_by_construction(concepts, level, winner):
    controls = {"class_level": {"racc": 0.99, "recovery": level}}
    (comparison,) = benchmark.compare(concepts("a", controls, racc=0.92, recovery=0.5))
    assert findings_json(comparison)["leader"] == winner
    assert ("none beats the trivial control class_level" in sentences(comparison)[0]) == (winner is None)
    assert outcomes(comparison, "racc")["class_level"] is None
    assert notes(comparison)[-1] == "class_level is only a reference on RAcc, where it wins by construction."


def test_scores_next_to_nothing_name_no_leader(concepts):
    (comparison,) = benchmark.compare(concepts("a", recovery=0.01) + concepts("b", recovery=0.005))
    assert (comparison.winner, sentences(comparison)[0][:16]) == (None, "No method leads:")


@pytest.mark.parametrize("seeds", [1, 2, 3])
def test_a_fitted_method_or_control_has_no_verdict_below_three_seeds(concepts, seeds):
    results = concepts("a", {"kmeans": {"recovery": 0.1}}, range(seeds), recovery=0.8) + concepts("b", recovery=0.3)
    (comparison,) = benchmark.compare(results)
    expected = ("worse", "is beaten") if seeds == 3 else (None, None)
    assert outcomes(comparison, "recovery") == {"a": "best", "b": expected[0], "kmeans": expected[1]}
    assert (comparison.winner is None) == (seeds < 3)


@pytest.mark.parametrize(("files", "verdict"), [(["config.json"], "worse"), (["config.json", "weights"], None)])
def test_sampling_for_each_text_needs_one_seed_but_a_fit_does_not(cell, files, verdict):
    other = cell("other", scores(0.3, 0.01), target="mine.Lime", files={f"method/{name}": 1 for name in files})
    assert outcomes(*benchmark.compare([cell("leader", scores(0.5)), other]))["other"] == verdict


def test_the_command_for_more_seeds_repeats_the_users_own_and_is_quoted(concepts, tmp_path):
    results = concepts("a", seeds=[0], recovery=0.8) + concepts("b", seeds=[0], recovery=0.3)
    path = "dataset.path='my $(rows).csv'"
    write_manifest(tmp_path / "_runs" / "1", [[f"method={name}", path, "force=true"] for name in "ab"], results)
    for number, result in enumerate(results):
        Outcome("", "ok", None, str(result.path)).write(tmp_path / "_runs" / "1" / str(number))
    command = sentences(*benchmark.compare(results))[1].partition(": ")[2]
    assert shlex.split(command)[3:] == ["-m", "method=a,b", path, f"output_dir={tmp_path}", "seed=0,1,2"]
    with_rival = sentences(*benchmark.compare(results + concepts("c", racc=0.95, recovery=0.01)))
    assert any(line.endswith(f"{command} && python -m benchmark report {tmp_path}") for line in with_rival)


def test_the_verdict_names_a_class_on_which_the_leader_fails(cell):
    is_failing = np.arange(TEXTS) < 15
    chance, own = scores(0.1), np.where(is_failing, scores(0.11, 0.03), scores(0.6, 0.03))
    result = cell("a", own, controls={"random_tokens": chance}, class_names=["x", "y"])
    columns = {"prediction": np.where(is_failing, "x", "y"), COMP: own, f"random_tokens/{COMP}": chance}
    pd.DataFrame(columns).to_parquet(result.path / EXAMPLES)
    assert sentences(*benchmark.compare([result]))[1].endswith("but on the class 'x' it is no better than random.")


@pytest.mark.parametrize("classes", [4, 40])
def test_equal_gains_in_small_classes_are_seldom_called_a_failure(classes):
    gains = np.random.default_rng(0).normal(0.1, 0.2, (200, 12 * classes))
    labels = np.repeat(np.arange(classes), 12)
    assert np.mean([bool(list(classes_without_gain(row, labels, 0.02))) for row in gains]) <= 0.05


def test_stored_warnings_of_controls_go_and_a_low_ceiling_of_recovery_is_said(cell, tmp_path):
    cell("a", scores(0.5), warnings=["The control kmeans beats this method on Δf_cond.", "Real."])
    assert len(find_results(tmp_path)[0].warnings) == 2  # the record opens whole
    assert warning_lines(*benchmark.compare(tmp_path)) == ["Warning for a: Real."]
    expected = "With 4 concepts for 20 known groups, Recovery cannot pass 0.20. Set method.concepts=20."
    assert warning_lines(*benchmark.compare(STORED / "outputs" / "ica"))[-1].endswith(expected)


def test_nine_texts_give_no_verdict(cell):
    (comparison,) = benchmark.compare([cell("a", scores(0.8, texts=9)), cell("b", scores(0.1, 0.01, texts=9))])
    assert outcomes(comparison) == {"a": "best", "b": None}
    assert sentences(comparison)[0].endswith("but a test needs 10 texts, and there are 9.")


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
    figure = benchmark.compare(result)[0].rows[0].summaries["recovery"]
    assert figure.low != result.metrics["recovery"].low
    for table in (result.table, benchmark.load_results(tmp_path).set_index("metric")):
        assert table.loc["recovery", ["low", "high"]].tolist() == [figure.low, figure.high]
    write_page(result)
    show_result(result)
    brackets = f"[{figure.low:.3f}, {figure.high:.3f}]"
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
    assert (
        sentences(*benchmark.compare(results))[3]
        == "Another metric would change the choice: b is better on Sufficiency."
    )
