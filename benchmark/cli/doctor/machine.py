"""What `doctor` asks of the machine and its services."""

import os
import platform
import shutil
import subprocess
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmark import __version__
from benchmark.report.tracking import is_enabled
from benchmark.report.uploading import has_login
from benchmark.runtime import cards
from benchmark.runtime.device import GB, Runtime
from benchmark.storage.hub import TIMEOUT_SECONDS
from benchmark.storage.locks import is_held, sole_writer
from benchmark.sweep.slurm import PROGRAMS
from benchmark.sweep.slurm_jobs import queue

OK, NOTE, FAILED = "ok", "note", "FAILED"
LIBRARIES = ("torch", "transformers", "accelerate", "datasets", "huggingface-hub", "pytorch-lightning", "hydra-core")
LITTLE_DISK, LITTLE_MEMORY = 20 * GB, 4 * GB


class Finding(NamedTuple):
    state: str
    words: str


def versions() -> Finding:
    system = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    return Finding(OK, ", ".join([f"glassbench {__version__}", system, *(f"{n} {version(n)}" for n in LIBRARIES)]))


def device(runtime: Runtime) -> Finding:
    import torch

    driver = ""
    if shutil.which("nvidia-smi"):
        asked = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
        answer = subprocess.run(asked, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False)
        driver = f" Driver: {answer.stdout.strip().partition(chr(10))[0] or 'no answer'}."
    if runtime.device.type == "cuda":
        torch.ones(2, 2, device=runtime.device).matrix_power(2).cpu()  # a build may lack this card's kernels
        name, count = torch.cuda.get_device_name(runtime.device), torch.cuda.device_count()
        return Finding(OK, f"{runtime.device}, of {count} × {name}, with CUDA {torch.version.cuda}.{driver}")
    if cards.has_driver() and not torch.cuda.is_available():
        return Finding(FAILED, f"There is an NVIDIA driver, but {cards.why_no_cuda()}.{driver}")
    return Finding(OK, f"The CPU, with {os.cpu_count()} cores and {torch.get_num_threads()} threads.")


def memory(runtime: Runtime) -> Finding:
    free = runtime.device_memory()
    words = f"{free / GB:.1f} GB on {runtime.device}; {psutil.virtual_memory().available / GB:.1f} GB of RAM are free."
    return Finding(OK if free >= LITTLE_MEMORY else NOTE, words)


def cache(runtime: Runtime) -> Finding:
    from huggingface_hub import constants

    with tempfile.TemporaryDirectory(dir=runtime.cache.folder("doctor")) as folder:
        with sole_writer(entry := Path(folder) / "entry", "the check"):
            excludes = is_held(entry)
        if not excludes or is_held(entry):
            return Finding(FAILED, "Locks do not work in cache_dir. Set it to another file system.")
    places = {"cache_dir": runtime.cache.root, "the hub's cache": Path(constants.HF_HUB_CACHE).absolute()}
    free = {name: shutil.disk_usage(next(filter(Path.exists, [at, *at.parents]))).free for name, at in places.items()}
    space = " and ".join(f"{size / GB:.0f} GB in {name}" for name, size in free.items())
    return Finding(OK if min(free.values()) >= LITTLE_DISK else NOTE, f"Locks work. Free: {space}.")


def hub() -> Finding:
    """No finding fails: a compute node needs no hub after `download`."""
    from huggingface_hub import get_hf_file_metadata, get_token, hf_hub_url, is_offline_mode

    login = "There is a token." if get_token() else "There is no token, so gated models need `hf auth login`."
    if is_offline_mode():
        return Finding(NOTE, f"HF_HUB_OFFLINE is set. {login}")
    try:
        get_hf_file_metadata(
            hf_hub_url("sentence-transformers/all-MiniLM-L6-v2", "config.json"), timeout=TIMEOUT_SECONDS
        )
    except Exception as error:  # transport errors have no common base
        return Finding(NOTE, f"No answer ({type(error).__name__}). Run `download` where there is a network. {login}")
    return Finding(OK, f"It answers. {login}")


def wandb(mode: str) -> Finding:
    if not is_enabled(mode):
        return Finding(OK, "Disabled.")
    if has_login():
        return Finding(OK, f"wandb {version('wandb')} has a key. Each run is written offline first.")
    return Finding(FAILED if mode == "online" else NOTE, "No login, so runs stay offline.")


def slurm() -> Finding:
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        return Finding(NOTE, f"Not here: {', '.join(missing)}. Use hydra/launcher=joblib.")
    return Finding(OK, f"squeue answers, with {len(queue())} jobs of this user.")
