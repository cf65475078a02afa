"""`python -m tests.gpu` on the CPU, and on cards that a CPU simulates. Neither shows a GPU's speed or rounding."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmark.results.folders import find_results
from benchmark.storage.files import read_json
from tests.conftest import COMPOSER
from tests.gpu import __main__ as command
from tests.gpu import families
from tests.gpu.bench import SkipError

SIMULATOR, ROOT = os.environ.get("GLASSBENCH_TEST_CUDA_SIMULATOR"), Path(__file__).parents[2]
needs_simulator = pytest.mark.skipif(
    not SIMULATOR, reason="needs a simulator of CUDA: set GLASSBENCH_TEST_CUDA_SIMULATOR to its script"
)


def python(*arguments, **variables):
    environment = os.environ | {"HF_HUB_OFFLINE": "1"} | variables
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def simulated(*arguments, **variables):
    """In a process of its own, as the simulator cannot be taken out of torch again."""
    return python(Path(SIMULATOR).resolve(), "-m", *arguments, **variables)


@pytest.mark.longest(seconds=30)
def test_the_command_passes_on_a_cpu_with_no_hub_cache_pytest_or_wandb(tmp_path):
    program = "import runpy, sys; sys.modules.update(pytest=None, wandb=None); "
    program += "runpy.run_module('tests.gpu', run_name='__main__')"
    options = "--device", "cpu", "--tiny", "--minutes", "60", "--json", tmp_path / "gpu.json"
    python("-c", program, *options, HF_HOME=str(tmp_path / "hub"), HF_HUB_CACHE=str(tmp_path / "hub"))
    report = read_json(tmp_path / "gpu.json")
    steps = report["steps"]
    assert report["status"] == "ok"
    assert [name for name, step in steps.items() if step["status"] != "ok"] == ["families/two_gpus"]
    assert steps["memory/bcos"]["planned_mb"] == pytest.approx(steps["memory/bcos"]["measured_mb"], rel=0.2)
    kinds = {COMPOSER.settings([f"method={name}"])["method"]["kind"] for name in COMPOSER.choices("method")}
    assert {step["kind"] for step in steps.values() if "kind" in step} == kinds


@needs_simulator
@pytest.mark.longest(seconds=60)
@pytest.mark.exhaustive(but=["main_steps"])
@pytest.mark.parametrize("which", ["main_steps", "all_steps"])
def test_the_command_passes_on_simulated_cards(tmp_path, which):
    checks = [which, "waits", "tf32"]
    printed = simulated("tests.on_cuda", tmp_path, *checks)
    assert read_json(tmp_path / "outcomes.json") == dict.fromkeys(checks, "ok"), printed
    steps = read_json(tmp_path / "gpu.json")["steps"]
    assert {step["status"] for step in steps.values()} == {"ok"}
    assert steps["families/concepts"]["metrics"]["racc"].keys() == {"gpu", "cpu"}


def test_the_report_is_written_as_it_goes_and_a_failed_step_stops_no_other(tmp_path):
    file, seen = tmp_path / "gpu.json", {}

    def fails(record):
        record["so_far"] = 1
        raise RuntimeError("no kernel image")

    def is_absent(_):
        raise SkipError("No peer.")

    def overruns(_):
        try:
            signal.raise_signal(signal.SIGALRM)
        except Exception:  # as the check at load does
            return

    steps = {"a": fails, "b": is_absent, "c": overruns, "d": lambda _: seen.update(read_json(file)["steps"])}
    assert command.run_steps(steps, {}, file, 3600, time.monotonic()) == 1
    assert [step["status"] for step in seen.values()] == ["failed", "skipped", "failed", "running"]
    assert (seen["a"]["so_far"], "no kernel image" in seen["a"]["reason"]) == (1, True)
    assert seen["c"]["reason"].startswith("Out of time")
    assert (read_json(file)["status"], read_json(file)["steps"]["d"]["status"]) == ("failed", "ok")
    assert command.run_steps({"b": is_absent}, {}, file, 3600, time.monotonic()) == 0


def test_no_step_starts_once_the_time_is_up(tmp_path):
    started = []
    assert command.run_steps({"a": started.append}, {}, tmp_path / "gpu.json", 60, time.monotonic() - 60) == 1
    assert not started


@pytest.mark.parametrize("wrong", [0.52, None])
def test_a_metric_that_differs_from_the_cpus_fails_its_step(wrong):
    def result(value):
        return SimpleNamespace(method="pca", metrics={"racc": SimpleNamespace(value=value)})

    families.compare({"gpu": result(0.505), "cpu": result(0.5)}, {})
    with pytest.raises(AssertionError, match="racc differs"):
        families.compare({"gpu": result(wrong), "cpu": result(0.5)}, {})


@pytest.mark.parametrize(
    ("arguments", "cause"), [([], "There is no GPU to check"), (["--device", "cpu", "fast"], "There is no step fast")]
)
def test_a_command_that_cannot_start_says_why(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # so that it is put back
    assert command.main([*arguments, "--json", str(tmp_path / "gpu.json")]) == 2
    assert cause in capsys.readouterr().err
    assert read_json(tmp_path / "gpu.json")["status"] == "failed"


@needs_simulator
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
