import pytest

from benchmark.cli import doctor
from benchmark.errors import UserError
from benchmark.runtime.device import Runtime
from benchmark.storage.cache import Cache

TOKEN = "hf_" + "s3cret" * 5


@pytest.fixture(autouse=True)
def alone(monkeypatch):
    """A machine may have SLURM's programs and no cluster, which is a fault of its own."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(doctor, "queue_states", dict)


@pytest.mark.longest(seconds=15)
def test_a_sound_machine_runs_every_family_with_no_download(cli):
    code, printed = cli("doctor", "device=cpu")
    assert (code, printed.count("ran on cpu"), "FAILED" in printed) == (0, 5, False), printed


def test_a_fault_is_reported_with_no_secret_and_hides_no_other_check(cli, monkeypatch):
    def leak():
        raise OSError(f"401 for {TOKEN} and key 0123456789abcdef through http://me:pass@proxy.invalid")

    monkeypatch.setenv("WANDB_API_KEY", "0123456789abcdef")
    monkeypatch.setattr(doctor, "_check_hub", leak)
    monkeypatch.setattr(doctor, "_tiny_cell_checks", lambda *_: {})
    code, printed = cli("doctor")
    assert (code, "Locks work" in printed) == (1, True)
    assert "401 for *** and key *** through http://***@proxy.invalid" in " ".join(printed.split())
    assert doctor.without_secrets("a plain finding") == "a plain finding"


@pytest.mark.parametrize(
    ("name", "value", "is_refused"),
    [("SLURM_JOB_GPUS", "0", True), ("GLASSBENCH_GPUS", "1", True), ("GLASSBENCH_GPUS", "0", False)],
)
def test_a_job_that_was_given_a_gpu_never_falls_back(tmp_path, monkeypatch, name, value, is_refused):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setenv(name, value)
    assert Runtime(Cache(tmp_path), None, "cpu").device.type == "cpu"
    if is_refused:
        with pytest.raises(UserError, match="was given a GPU, but PyTorch"):
            _ = Runtime(Cache(tmp_path)).device
    else:
        assert Runtime(Cache(tmp_path)).device.type == "cpu"
