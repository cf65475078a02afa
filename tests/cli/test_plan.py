"""The `plan` command."""

import re


def test_plan_shows_what_is_cached_and_runs_nothing(cli, bench):
    def states():
        lines = cli("plan", "-m", *bench.defaults, "seed=0,1")[1].splitlines()
        return [" ".join(line.split()[4:]) for line in lines if line.startswith("pca minilm topics seed=")]

    assert [state[:8] for state in states()] == ["to run –"] * 2
    assert not bench.output_dir.exists()
    assert not bench.cache_dir.exists()
    bench.run()
    finished, to_run = states()
    assert finished == "finished tuning, activations"
    assert re.fullmatch(r"to run tuning, activations 0.00 scoring 0.00 \d+\.\d", to_run)
