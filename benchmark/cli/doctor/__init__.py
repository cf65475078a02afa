"""`doctor`: check this machine with no download, and sum it up for a bug report."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmark.cli.doctor import machine, trials
from benchmark.cli.doctor.machine import FAILED, Finding
from benchmark.config.arguments import Command
from benchmark.config.composer import Composer
from benchmark.errors import describe
from benchmark.progress import say
from benchmark.report.terminal import show
from benchmark.runner import Job

SECRET_NAME = re.compile("TOKEN|KEY|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)


def doctor(command: Command) -> int:
    """The overrides may name `device`, `cache_dir` and `wandb.mode`, as they would for a cell."""
    composer, findings = Composer(command.config_dirs, command.config_name), {}
    cell = composer.cell(["method=head_forecast", *command.overrides])
    runtime = Job(cell).runtime
    with tempfile.TemporaryDirectory() as folder:
        checks: dict[str, Callable[[], Finding]] = {
            "versions": machine.versions,
            "device": partial(machine.device, runtime),
            "memory": partial(machine.memory, runtime),
            "cache": partial(machine.cache, runtime),
            "hub": machine.hub,
            "W&B": partial(machine.wandb, cell.config["wandb"]["mode"]),
            "SLURM": machine.slurm,
            **trials.of_families(composer, runtime, Path(folder)),
        }
        for name, check in checks.items():
            say(f"Checking: {name}", "dim")
            try:
                findings[name] = check()
            except Exception as error:  # whatever goes wrong is the finding
                findings[name] = Finding(FAILED, describe(error))
    show("\n```")
    for line in _lines(findings):
        show(without_secrets(line))
    show("```")
    return int(any(finding.state == FAILED for finding in findings.values()))


def without_secrets(text: str) -> str:
    """An error's words may quote a token, a proxy's password or the user's home folder."""
    secrets = [value for name, value in os.environ.items() if SECRET_NAME.search(name) and len(value) >= 8]
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    text = re.sub(r"\bhf_[A-Za-z0-9]{16,}|(?<=://)[^/\s]+(?=@)", "***", text)
    return text.replace(home, "~") if len(home := str(Path.home())) > 1 else text


def _lines(findings: dict[str, Finding]) -> Iterator[str]:
    for name, (state, words) in findings.items():
        yield f"{state:<6} {name:<13} {' '.join(words.split())}"
