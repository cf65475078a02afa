"""Send a finished offline run to W&B, in a process of its own that cannot hold the job."""

import netrc
import os
import subprocess
import sys
from configparser import ConfigParser
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from benchmark.errors import UserError, require

UPLOAD_SECONDS = 120
_given_up: set[str] = set()  # servers that this process waits for no more


def server() -> str:
    """`wandb login --host` leaves it in a settings file."""
    folder, settings = Path(os.environ.get("WANDB_CONFIG_DIR", "~/.config/wandb")).expanduser(), ConfigParser()
    settings.read([folder / "settings", "wandb/settings"])
    return os.environ.get("WANDB_BASE_URL") or settings.get("default", "base_url", fallback="https://api.wandb.ai")


def has_login() -> bool:
    """Whether there is a key where `wandb login` or the user puts one. It asks no server."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    with suppress(OSError, netrc.NetrcParseError):
        return urlsplit(server()).netloc in netrc.netrc(os.environ.get("NETRC") or Path.home() / ".netrc").hosts
    return False


def upload(run: Path) -> None:
    kept = f"the run is kept offline for `wandb sync {run}`"
    require(has_login(), f"W&B needs a login: run `wandb login`, or set WANDB_API_KEY. Meanwhile {kept}")
    require(server() not in _given_up, f"an earlier upload stalled, so {kept}")
    environment = {name: value for name, value in os.environ.items() if name not in ("WANDB_MODE", "WANDB_SERVICE")}
    environment["WANDB_BASE_URL"] = server()
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    command = [sys.executable, "-P", "-m", "wandb", "sync", str(run.absolute())]
    process = psutil.Popen(command, cwd=run.parents[1], env=environment, **quiet)  # it logs to ./wandb
    try:
        process.wait(UPLOAD_SECONDS)  # it exits with 0 also if the server refuses
        require(any(run.glob("*.wandb.synced")), f"the upload failed, and {kept}")
    except psutil.TimeoutExpired:
        _given_up.add(server())
        raise UserError(f"the upload took over {UPLOAD_SECONDS} s, and {kept}") from None
    finally:
        with suppress(psutil.NoSuchProcess):
            for part in [*process.children(recursive=True), process]:
                part.kill()
