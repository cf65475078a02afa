"""The `plan` command."""

import re

import pytest

from benchmark.cli.plan import expected_seconds


def test_plan_shows_what_is_cached_and_runs_nothing(cli, bench):
    def states():
        lines = cli("plan", "-m", *bench.defaults, "seed=0,1")[1].splitlines()
        return [" ".join(line.split()[4:]) for line in lines if re.match(r"pca bert\d+ topics seed=", line)]

    assert [state[:8] for state in states()] == ["to run –"] * 2
    assert not bench.output_dir.exists()
    assert not bench.cache_dir.exists()
    bench.run()
    assert states() == ["finished tuning, activations", "to run tuning, activations 0.00 scoring 0.00 0.2"]


def test_a_large_sweep_is_summed_up_and_says_what_has_no_estimate(cli, bench):
    sweep = "plan", "-m", *bench.defaults, "method=pca,abcd", "seed=range(0,9)", "resources.gpus=1"
    printed = cli(*sweep)[1]
    rows = {line.split()[0]: line.split()[1:] for line in printed.splitlines() if line}
    assert len(printed.splitlines()) < 20
    assert (rows["pca"][0], rows["pca"][4], rows["abcd"][4]) == ("9", "0.025", "?")  # ten seconds for each cell
    assert "Cells: 18 (18 to run). GPU-hours: ≥0.025. Hours on CPUs: 0. Disk: 0.0 GB." in printed
    assert "no estimate, in 9 cells: abcd." in printed
    assert cli(*sweep, "--cells")[1].count(" topics seed=") == 18


def test_with_slurm_it_shows_each_request_and_a_script_on_a_machine_that_has_none(cli, bench, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    model = "model=llama8b", "model.tuning=top_layers"
    code, printed = cli("plan", "-m", "hydra/launcher=slurm", *bench.defaults, *model, "method=pca,ica")
    requests = [line.partition("  ")[0] for line in re.findall(r"(?m)(?:1|no) GPU, .* h", printed)]
    assert (code, requests) == (0, ["1 GPU, 8 cores, 64GB, 0.5 h", "no GPU, 8 cores, 64GB, 0.5 h"])
    assert "SLURM jobs: 2, 1 with no GPU. Their time limits sum to 0.5 GPU-hours." in printed
    assert "#SBATCH --gpus-per-node=1\n" in printed
    assert "Likely to time out" not in printed
    endless = cli("plan", "hydra/launcher=slurm", *bench.defaults, *model, "model.training.steps=100000000")[1]
    assert re.search(r"Likely to time out at every requeue: pca bert\d+ topics\.", endless)
    assert not bench.output_dir.exists()


@pytest.mark.warm
def test_a_finished_cell_stands_in_for_a_count_that_is_missing(bench, cli):
    def row(*overrides):
        printed = cli("plan", *bench.defaults, "method=saliency", "method.extras=[timing]", *overrides)[1]
        return next(line for line in printed.splitlines() if line.startswith("saliency")).split()

    assert row()[-1].startswith("≥")
    assert row("resources.gpus=1", "model.tuning=none")[:-1] == row("batch_tokens=8192", "model.tuning=none")[:-1]
    cell = "method=saliency", "method.extras=[timing]"
    cost = bench.run(*cell, "dataset.explain_size=4").cost
    larger = bench.job(*cell, "dataset.explain_size=40")
    by_text = cost["explain"].seconds + cost["evaluate"].seconds
    expected = sum(stage.seconds for name, stage in cost.items() if name != "subject") + 9 * by_text
    assert expected_seconds(larger, has_subject=True, on_gpu=False) == pytest.approx(expected)
    assert expected_seconds(larger, has_subject=True, on_gpu=True) is None
    assert float(row("dataset.explain_size=40")[-1]) == pytest.approx(expected / 60, abs=0.05)
