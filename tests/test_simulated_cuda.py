"""Every family under CUDA's rules for devices, simulated on a CPU. It says nothing of a GPU's speed or rounding."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmark.core.files import read_json

SIMULATOR = os.environ.get("GLASSBENCH_TEST_CUDA_SIMULATOR")
KINDS = ["concepts", "token_scores", "token_sets", "translations", "forecasts"]


@pytest.mark.longest(seconds=30)
@pytest.mark.skipif(not SIMULATOR, reason="needs a simulator of CUDA: set GLASSBENCH_TEST_CUDA_SIMULATOR to its script")
def test_a_cell_of_each_family_runs_on_simulated_cuda(tmp_path: Path) -> None:
    # In a process of its own, as the simulator cannot be taken out of torch again.
    command = [sys.executable, Path(SIMULATOR).resolve(), "-m", "tests.on_cuda", tmp_path]
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, cwd=Path(__file__).parents[1], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    outcomes = read_json(tmp_path / "outcomes.json")
    assert sorted(outcomes) == sorted(KINDS)
    failures = [f"{kind}: {own['status']}" for kind, own in outcomes.items() if own["status"] != "ok"]
    assert not failures, "\n".join(failures)
    for kind, own in outcomes.items():
        assert (own["kind"], own["device"]) == (kind, "cuda:0")
        assert own["products"] > 0, f"{kind} multiplied no matrices on the device"
