"""The default command, on single cells and on grids."""

import json

import pytest

import benchmark


@pytest.mark.warm
def test_a_single_run_ends_with_the_controls_beside_the_method(cli, bench):
    code, printed = cli(*bench.defaults, "method=ica", "method.controls=[kmeans,pca]")
    result = bench.run("method=ica", "method.controls=[kmeans,pca]")
    row = next(line for line in printed.splitlines() if line.startswith("ConceptSim")).split()
    assert code == 0
    assert [row[2], *row[-2:]] == [
        f"{own['concept_sim'].value:z.3f}" for own in (result.metrics, *result.controls.values())
    ]
    assert "Generated data" in printed
    assert str(result.path / "report.html") in printed


@pytest.mark.warm
def test_a_sweep_goes_on_past_skipped_and_failed_cells(cli, bench, checkpoint):
    sweep = "model.tuning=soft_prompt,none,top_layers", "method=random_concepts,pca", "method.concepts=5"
    code, printed = cli("-m", *bench.defaults, *sweep)
    assert code == 1
    assert "2 ok, 2 skipped, 2 failed" in printed
    assert "Traceback" not in printed
    assert f"pca (concepts=5) on {checkpoint('bert').name} and topics, seed 0, model.tuning=none: failed" in printed
    (run,) = (bench.output_dir / "_runs").iterdir()
    assert len(json.loads((run / "manifest.json").read_text())["cells"]) == 6
    assert printed.endswith(f"Report: {run / 'index.html'}\n")
    assert "2 ok, 2 skipped, 2 failed" in (run / "index.html").read_text("utf-8")
    assert cli("-m", *bench.defaults, "model.tuning=soft_prompt,top_layers")[0] == 0
    assert cli("-m", *bench.defaults, "model.tuning=soft_prompt", "seed=0,1")[0] == 1
    assert cli(*bench.defaults, "model.tuning=soft_prompt")[0] == 1


@pytest.mark.warm
def test_a_warning_of_every_cell_is_printed_once_below_the_verdict(cli, bench):
    printed = cli("-m", *bench.defaults, "method=ica", "method.concepts=4", "method.max_iterations=1", "seed=0,1")[1]
    assert printed.count("ICA did not converge") == 1
    assert printed.index(", scale ") < printed.index("ICA did not converge") < printed.index("  Concept ")


@pytest.mark.warm
def test_a_cell_that_failed_before_it_had_an_id_is_listed_until_it_runs(cli, bench, tmp_path):
    for name in ("first", "second"):
        cli(*bench.defaults, f"model.path={tmp_path / name}")
    (failure,) = benchmark.load_results(bench.output_dir).itertuples()
    assert (failure.status, str(tmp_path / "second") in failure.reason) == ("failed", True)
    bench.run()
    assert set(benchmark.load_results(bench.output_dir)["status"]) == {"ok"}


@pytest.mark.warm
def test_a_sweep_over_a_glob_and_a_preset_with_one_cell_left_both_run(cli, bench):
    assert "2 ok" in cli("-m", *bench.defaults, "method=glob([class_l*,class_s*])")[1]
    code, printed = cli("+experiment=concepts_small", *bench.defaults, "seed=0")
    assert (code, "Report: " in printed) == (0, True)
