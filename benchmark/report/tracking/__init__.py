"""Weights & Biases: whether it is on, connecting without a prompt, and uploading a finished run.

Every cell asks whether it is on, so this file imports neither wandb nor anything that draws. `run.py` logs a cell,
`privacy.py` decides what a run may hold, and `dashboards.py` lays out workspaces.
"""

import netrc
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator
from configparser import ConfigParser
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from benchmark.errors import UserError, require

MODES = ("auto", "online", "offline", "disabled")
# W&B would add the command line, the script or notebook, the git diff and the console. Each may hold a user's texts.
COLLECT_NOTHING: dict[str, Any] = {
    "console": "off",
    "save_code": False,
    "disable_git": True,
    "disable_job_creation": True,
    "label_disable": True,
    "sagemaker_disable": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}
UPLOAD_SECONDS = 120
_stalled_servers: set[str] = set()  # this process does not wait for them again


def resolve_mode(mode: str) -> str:
    """Return the setting `wandb.mode`, or for `auto` the variable WANDB_MODE if that is set."""
    return os.environ.get("WANDB_MODE", "auto") if mode == "auto" else mode


def is_enabled(mode: str) -> bool:
    """Return whether cells are logged under this `wandb.mode`."""
    return resolve_mode(mode) != "disabled"


@contextmanager
def connected(mode: str) -> Iterator[tuple[Any, Any]]:
    """Log in if this `wandb.mode` allows it, with no prompt. Yield "online" or "offline", and quiet settings."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # offline must mean no connection at all
    import wandb

    with warnings.catch_warnings(action="ignore"):
        quiet = wandb.Settings(silent=True, **COLLECT_NOTHING)
        chosen = resolve_mode(mode)
        if chosen != "offline":
            wandb.setup(quiet)
            logged_in = wandb.login(prompt=False)
            require(logged_in or chosen != "online", "W&B needs a login: run `wandb login`, or set WANDB_API_KEY.")
            chosen = "online" if logged_in else "offline"
        yield chosen, quiet


def server() -> str:
    """Return W&B's address: from the environment, from the file that `wandb login --host` writes, or the default."""
    folder = Path(os.environ.get("WANDB_CONFIG_DIR", "~/.config/wandb")).expanduser()
    settings = ConfigParser()
    settings.read([folder / "settings", "wandb/settings"])
    return os.environ.get("WANDB_BASE_URL") or settings.get("default", "base_url", fallback="https://api.wandb.ai")


def has_login() -> bool:
    """Return whether there is a key where `wandb login` or the user puts one. It asks no server."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    with suppress(OSError, netrc.NetrcParseError):
        return urlsplit(server()).netloc in netrc.netrc(os.environ.get("NETRC") or Path.home() / ".netrc").hosts
    return False


def upload(run: Path) -> None:
    """Send the offline run in the folder `run` to W&B, or raise a UserError that says how to send it later.

    `wandb sync` runs in a process of its own with a time limit, so a stalled server cannot hold the job.
    """
    kept = f"the run is kept offline for `wandb sync {run}`"
    require(has_login(), f"W&B needs a login: run `wandb login`, or set WANDB_API_KEY. Meanwhile {kept}")
    require(server() not in _stalled_servers, f"an earlier upload stalled, so {kept}")
    environment = {name: value for name, value in os.environ.items() if name not in ("WANDB_MODE", "WANDB_SERVICE")}
    environment["WANDB_BASE_URL"] = server()
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    command = [sys.executable, "-P", "-m", "wandb", "sync", str(run.absolute())]
    process = psutil.Popen(command, cwd=run.parents[1], env=environment, **quiet)  # it logs to ./wandb
    try:
        process.wait(UPLOAD_SECONDS)  # it exits with 0 also if the server refuses
        require(any(run.glob("*.wandb.synced")), f"the upload failed, and {kept}")
    except psutil.TimeoutExpired:
        _stalled_servers.add(server())
        raise UserError(f"the upload took over {UPLOAD_SECONDS} s, and {kept}") from None
    finally:
        with suppress(psutil.NoSuchProcess):
            for part in [*process.children(recursive=True), process]:
                part.kill()
