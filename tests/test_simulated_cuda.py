"""CUDA's rules for devices, simulated on a CPU. They say nothing of a GPU's speed or rounding."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmark.results.folders import find_results
from benchmark.storage.files import read_json

SIMULATOR, ROOT = os.environ.get("GLASSBENCH_TEST_CUDA_SIMULATOR"), Path(__file__).parents[1]
CHECKS = ["families", "spreading", "waits", "tf32"]
pytestmark = pytest.mark.skipif(
    not SIMULATOR, reason="needs a simulator of CUDA: set GLASSBENCH_TEST_CUDA_SIMULATOR to its script"
)


def simulated(*arguments, **variables):
    """In a process of its own, as the simulator cannot be taken out of torch again."""
    environment = os.environ | {"HF_HUB_OFFLINE": "1"} | variables
    command = [sys.executable, Path(SIMULATOR).resolve(), "-m", *arguments]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.longest(seconds=60)
def test_cells_run_on_simulated_cards(tmp_path):
    simulated("tests.on_cuda", tmp_path, *CHECKS)
    outcomes = read_json(tmp_path / "outcomes.json")
    assert outcomes == dict.fromkeys(CHECKS, "ok"), "\n".join(outcomes.values())


@pytest.mark.longest(seconds=25)
@pytest.mark.exhaustive
def test_two_workers_take_a_card_each(bench, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(
        "import os\nif 'GLASSBENCH_CARD' in os.environ:\n    import pretend_gpu\n    pretend_gpu.install()\n"
    )
    path = os.pathsep.join(map(str, [tmp_path / "site", Path(SIMULATOR).resolve().parent]))
    sweep = "-m", "hydra/launcher=joblib", *bench.defaults, "method=saliency", "method.extras=[]", "seed=0,1"
    simulated("benchmark", *sweep, "model.training.epochs=0.1", "dataset.explain_size=2", PYTHONPATH=path)
    devices = [result.provenance["hardware"]["device"] for result in find_results(bench.output_dir)]
    assert sorted(devices) == ["cuda:0", "cuda:1"]
