"""`doctor`: check this machine and its services, run a tiny cell of each family, and sum it up for a bug report.

It downloads nothing: the cells' models are random, and their data is generated.
"""

import io
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmark.config.arguments import parse
from benchmark.config.composer import Composer
from benchmark.errors import describe
from benchmark.progress import say
from benchmark.report.terminal import show
from benchmark.report.tracking import has_login, is_enabled
from benchmark.results.record import Result
from benchmark.runner import Job
from benchmark.runtime.contexts import seeded
from benchmark.runtime.device import GB, Runtime, has_driver, why_no_cuda
from benchmark.storage.hub import TIMEOUT_SECONDS
from benchmark.storage.locks import is_held, write_lock
from benchmark.sweep.slurm_queue import PROGRAMS, queue_states
from benchmark.version import __version__

OK, NOTE, FAILED = "ok", "note", "FAILED"
LIBRARIES = ("torch", "transformers", "accelerate", "datasets", "huggingface-hub", "pytorch-lightning", "hydra-core")
LOW_DISK = 20 * GB
LOW_MEMORY = 4 * GB
TOLERANCE = 0.01  # how far a tiny cell's metric on a GPU may be from that on the CPU
SECRET_NAME = re.compile("TOKEN|KEY|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)


class Finding(NamedTuple):
    """What one check has found."""

    state: str
    """`OK`, `NOTE` or `FAILED`."""
    message: str


def main(arguments: list[str]) -> int:
    """Run all checks, and return 1 if any fails. Overrides may set `device`, `cache_dir` and `wandb.mode`."""
    command = parse(arguments)
    composer = Composer(command.config_dirs, command.config_name)
    cell = composer.cell(["method=head_forecast", *command.overrides])  # one that names no file on the hub
    runtime = Job(cell).runtime
    findings = {}
    with tempfile.TemporaryDirectory() as folder:
        checks: dict[str, Callable[[], Finding]] = {
            "versions": _check_versions,
            "device": partial(_check_device, runtime),
            "memory": partial(_check_memory, runtime),
            "cache": partial(_check_cache, runtime),
            "hub": _check_hub,
            "W&B": partial(_check_wandb, cell.config["wandb"]["mode"]),
            "SLURM": _check_slurm,
            **_tiny_cell_checks(composer, runtime, Path(folder)),
        }
        for name, check in checks.items():
            say(f"Checking: {name}", "dim")
            try:
                findings[name] = check()
            except Exception as error:  # whatever goes wrong is the finding
                findings[name] = Finding(FAILED, describe(error))
    show("\n```")
    for name, (state, message) in findings.items():
        show(without_secrets(f"{state:<6} {name:<13} {' '.join(message.split())}"))
    show("```")
    return 1 if any(finding.state == FAILED for finding in findings.values()) else 0


def without_secrets(text: str) -> str:
    """Mask tokens, keys, a proxy's password and the user's home folder, which an error's message may quote."""
    secrets = [value for name, value in os.environ.items() if SECRET_NAME.search(name) and len(value) >= 8]
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    text = re.sub(r"\bhf_[A-Za-z0-9]{16,}|(?<=://)[^/\s]+(?=@)", "***", text)
    home = str(Path.home())
    return text.replace(home, "~") if len(home) > 1 else text


def _check_versions() -> Finding:
    system = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    libraries = [f"{name} {version(name)}" for name in LIBRARIES]
    return Finding(OK, ", ".join([f"glassbench {__version__}", system, *libraries]))


def _check_device(runtime: Runtime) -> Finding:
    import torch

    driver = ""
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
        answer = subprocess.run(query, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False)
        first_line = answer.stdout.strip().partition("\n")[0]
        driver = f" Driver: {first_line or 'no answer'}."
    if runtime.device.type == "cuda":
        torch.ones(2, 2, device=runtime.device).matrix_power(2).cpu()  # a build may lack this GPU's kernels
        gpus = f"{torch.cuda.device_count()} × {torch.cuda.get_device_name(runtime.device)}"
        return Finding(OK, f"{runtime.device}, of {gpus}, with CUDA {torch.version.cuda}.{driver}")
    if has_driver() and not torch.cuda.is_available():
        return Finding(FAILED, f"There is an NVIDIA driver, but {why_no_cuda()}.{driver}")
    return Finding(OK, f"The CPU, with {os.cpu_count()} cores and {torch.get_num_threads()} threads.")


def _check_memory(runtime: Runtime) -> Finding:
    free = runtime.device_memory()
    ram = psutil.virtual_memory().available
    message = f"{free / GB:.1f} GB on {runtime.device}; {ram / GB:.1f} GB of RAM are free."
    return Finding(OK if free >= LOW_MEMORY else NOTE, message)


def _check_cache(runtime: Runtime) -> Finding:
    """Check that locks work in `cache_dir`, and that it and the hub's cache have room."""
    from huggingface_hub import constants

    with tempfile.TemporaryDirectory(dir=runtime.cache.folder("doctor")) as folder:
        entry = Path(folder) / "entry"
        with write_lock(entry, "the check"):
            was_held = is_held(entry)
        if not was_held or is_held(entry):
            return Finding(FAILED, "Locks do not work in cache_dir. Set it to another file system.")
    folders = {"cache_dir": runtime.cache.root, "the hub's cache": Path(constants.HF_HUB_CACHE).absolute()}
    free = {name: shutil.disk_usage(next(filter(Path.exists, [at, *at.parents]))).free for name, at in folders.items()}
    space = " and ".join(f"{size / GB:.0f} GB in {name}" for name, size in free.items())
    return Finding(OK if min(free.values()) >= LOW_DISK else NOTE, f"Locks work. Free: {space}.")


def _check_hub() -> Finding:
    """Ask the hub about one file. This never fails, since a compute node needs no hub after `download`."""
    from huggingface_hub import get_hf_file_metadata, get_token, hf_hub_url, is_offline_mode

    login = "There is a token." if get_token() else "There is no token, so gated models need `hf auth login`."
    if is_offline_mode():
        return Finding(NOTE, f"HF_HUB_OFFLINE is set. {login}")
    try:
        url = hf_hub_url("sentence-transformers/all-MiniLM-L6-v2", "config.json")
        get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS)
    except Exception as error:  # transport errors have no common base
        return Finding(NOTE, f"No answer ({type(error).__name__}). Run `download` where there is a network. {login}")
    return Finding(OK, f"It answers. {login}")


def _check_wandb(mode: str) -> Finding:
    if not is_enabled(mode):
        return Finding(OK, "Disabled.")
    if has_login():
        return Finding(OK, f"wandb {version('wandb')} has a key. Each run is written offline first.")
    return Finding(FAILED if mode == "online" else NOTE, "No login, so runs stay offline.")


def _check_slurm() -> Finding:
    missing = [program for program in PROGRAMS if not shutil.which(program)]
    if missing:
        return Finding(NOTE, f"Not here: {', '.join(missing)}. Use hydra/launcher=joblib.")
    return Finding(OK, f"squeue answers, with {len(queue_states())} jobs of this user.")


def _tiny_cell_checks(composer: Composer, runtime: Runtime, folder: Path) -> dict[str, Callable[[], Finding]]:
    """Return a check for each family of methods, which runs a tiny cell in `folder` and compares it with the CPU's."""
    model = folder / "model"
    texts = folder / "texts.csv"
    own = ["model=custom", f"model.path={model}", "dataset=custom", f"dataset.path={texts}"]
    pairs = ["dataset=custom", f"dataset.path={texts}", "dataset.source=text", "dataset.target=reversed"]
    population = ["model.layers=[1,2]", "model.heads=[2]", "model.width=8", "model.training.examples=[64]"]
    # Each family's overrides, and the metric on which two devices must agree. A cell that trains its model has none,
    # since devices draw different random numbers.
    families = {
        "concepts": (
            [*own, "method=classifsae", "method.steps=5", f"evaluator.sentence_encoder={model}"],
            "concept_sim",
        ),
        "token scores": ([*own, "method=integrated_gradients", "method.extras=[]"], "comprehensiveness"),
        "token sets": ([*own, "method=abcd", "method.max_queries=8", "method.extras=[]"], "found"),
        "translation": ([*pairs, "method=distill", "model=marian_tiny", "dataset.max_tokens=24"], None),
        "forecasts": (["method=head_forecast", *population, "dataset.train_size=64", "dataset.test_size=20"], None),
    }
    write_inputs_once = cache(partial(_write_inputs, model, texts))

    def run(overrides: list[str], device: str) -> Result:
        folders = [f"{key}={folder / device.replace(':', '') / key}" for key in ("output_dir", "cache_dir")]
        small = ["scale=smoke", "method.controls=[]", "evaluator.resamples=20", "wandb.mode=disabled"]
        (cell_overrides,) = composer.expand(parse([*overrides, *small, *folders, f"device={device}"]))
        with redirect_stderr(io.StringIO()):
            return Job(composer.cell(cell_overrides)).run()

    def check(overrides: list[str], metric: str | None) -> Finding:
        write_inputs_once()
        device = str(runtime.device)
        result = run(overrides, device)
        if device == "cpu" or metric is None:
            return Finding(OK, f"{result.method} ran on {device}.")
        gap = abs((result.metrics[metric].value or 0) - (run(overrides, "cpu").metrics[metric].value or 0))
        message = f"{result.method} ran on {device}, and its {metric} is {gap:.1g} from the CPU's."
        return Finding(OK if gap <= TOLERANCE else FAILED, message)

    return {name: partial(check, *family) for name, family in families.items()}


def _write_inputs(model: Path, table: Path) -> None:
    """Write a random two-layer BERT classifier to the folder `model`, and generated texts to the CSV file `table`."""
    import pandas as pd
    import transformers

    animals = ("cat", "dog", "fox", "owl", "bee")
    verbs = ("sees", "likes", "fears", "finds")
    texts = [f"the {animal} {verb} nest {nest}" for nest in range(6) for animal in animals for verb in verbs]
    labels = ["kind" if "likes" in text or "sees" in text else "harsh" for text in texts]
    reversed_texts = [" ".join(text.split()[::-1]) for text in texts]
    pd.DataFrame({"text": texts, "label": labels, "reversed": reversed_texts}).to_csv(table, index=False)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(" ".join(texts).split()))]
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    config: Any = transformers.AutoConfig.for_model(
        "bert", vocab_size=len(words), id2label={0: "harsh", 1: "kind"}, initializer_range=0.3, **sizes
    )
    with seeded(0), redirect_stderr(io.StringIO()):
        transformers.BertForSequenceClassification(config).save_pretrained(model)
    transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(model)
