"""The command line in a process that can be killed. Each is forked from one server, which pays for the imports once."""

import gc
import multiprocessing
import os
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from pkgutil import resolve_name

from benchmark.cli import main
from benchmark.config import composer
from benchmark.runner import Job
from benchmark.user_code import patches
from tests.sweep.faults import on_training_step, wait_until

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["tests.sweep.preloaded"])


def fork(arguments, log, prepare=None):
    process = CONTEXT.Process(target=_run, args=(arguments, log, prepare), daemon=True)
    process.start()
    return process


def stop_at(stop_signal, where, count):
    """Have the process signal itself: at a step of the training with this title, or at a call of this function."""

    def stop():
        os.kill(os.getpid(), stop_signal)

    if ":" not in where:
        return on_training_step(where, count, stop)
    owner, name = resolve_name(where.rpartition(":")[0]), where.rpartition(":")[2]
    original, calls = getattr(owner, name), []

    def counted(*arguments, **keywords):
        calls.append(name)
        if len(calls) == count:
            stop()
        return original(*arguments, **keywords)

    return setattr(owner, name, counted)


def tune_until_the_other_waits(other_log):
    def other_waits():
        return other_log.exists() and "Waiting for another process" in other_log.read_text("utf-8")

    on_training_step("Tuning the classifier", 1, lambda: wait_until(other_waits))


def _run(arguments, log, prepare):
    from tests.sweep.preloaded import COMPOSER

    gc.freeze()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    patches.WATCHED = ()  # the spies below are no user's patches
    Job._write_page = lambda self, result: None  # it takes longer than the cell
    composer.CachingLoader = lambda folders: COMPOSER.loader
    if prepare:
        prepare()
    with log.open("w", buffering=1, encoding="utf-8") as file, redirect_stdout(file), redirect_stderr(file):
        sys.exit(main([*arguments, "wandb.mode=disabled"]))
