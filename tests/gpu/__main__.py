"""Check glassbench on a GPU, with random weights and no network. docs/gpu.md says how to read the outcome."""

import argparse
import faulthandler
import os
import signal
import sys
import tempfile
import time
import traceback
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from benchmark.errors import UserError, describe
from benchmark.runtime.contexts import default_environment
from benchmark.storage.files import write_json

GROUPS = ("families", "full_size", "speed", "memory")  # each is a module, whose `steps` takes a `Bench`
STEP_SHARE = 0.4  # of all the time, after which a step is stopped so that the others still run
GRACE = 15  # seconds, in which a step must let itself be stopped
CLEAN_UP = 2 * GRACE


class OutOfTimeError(BaseException):
    """Not an `Exception`, which the product would take for a fault of the model and go on."""


def parse(arguments):
    parser = argparse.ArgumentParser("python -m tests.gpu", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"steps, or groups of them: {', '.join(GROUPS)}")
    parser.add_argument("--device", default="cuda", help="cuda (the default), cuda:N or cpu")
    parser.add_argument("--tiny", action="store_true", help="tiny models throughout: times and ratios mean nothing")
    parser.add_argument("--json", type=Path, default="gpu.json", metavar="FILE", help="default: gpu.json")
    parser.add_argument("--minutes", type=float, default=8, help="the command ends within these (default: 8)")
    options = parser.parse_args(arguments)
    kind, colon, index = options.device.partition(":")
    if options.device != "cpu" and not (kind == "cuda" and (index.isdecimal() or not colon)):
        parser.error(f"--device must be cuda, cuda:N or cpu, not {options.device}.")
    if not 1 <= options.minutes <= 10_000:
        parser.error("--minutes must be from 1 to 10000.")
    if options.device == "cpu" and not options.tiny and not options.names:
        parser.error("Llama-8B would take hours on a CPU. Add --tiny, or name the steps to run.")
    return options


@contextmanager
def time_limit(seconds):
    """Raise `OutOfTimeError` in a block that takes longer. If it hangs outside Python, show where and exit with 1."""

    def stop(*_):
        raise OutOfTimeError

    before = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds, 1)  # and again, in case a destructor swallows it
    faulthandler.dump_traceback_later(seconds + GRACE, exit=True, file=sys.__stderr__)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
        faulthandler.cancel_dump_traceback_later()


def run_step(step, record, seconds):
    """Call `step(record)`, which adds its figures to that dict. Add its `status`, and any `reason`."""
    from benchmark.runtime.device import release_memory
    from tests.gpu.bench import SkipError

    start = time.monotonic()
    try:
        if seconds <= 0:
            raise OutOfTimeError
        with time_limit(seconds), redirect_stdout(sys.stderr):
            release_memory()
            step(record)
        record["status"] = "ok"
    except SkipError as error:
        record |= {"status": "skipped", "reason": str(error)}
    except OutOfTimeError:
        record |= {"status": "failed", "reason": "Out of time. Raise --minutes, or run this step alone."}
    except Exception as error:
        record |= {"status": "failed", "reason": describe(error), "traceback": traceback.format_exc()}
    record["seconds"] = round(time.monotonic() - start, 1)


def run_steps(steps, report, file, seconds, start):
    """Run each step, and write the `report` before and after it. All end within `seconds` of the time `start`."""
    report["steps"] = {name: {"status": "waiting"} for name in steps}
    for name, step in steps.items():
        record = report["steps"][name]
        record["status"] = "running"
        write_json(file, report)
        run_step(step, record, min(STEP_SHARE * seconds, start + seconds - CLEAN_UP - time.monotonic()))
        line = record.get("reason") or record.get("summary", "")
        print(f"{record['status']:<8}{name:<34}{record['seconds']:>6.1f} s  {line}", flush=True)
    failed = [name for name, record in report["steps"].items() if record["status"] == "failed"]
    write_json(file, report | {"status": "failed" if failed else "ok", "seconds": round(time.monotonic() - start)})
    print(f"{len(failed)} of {len(steps)} steps failed. All figures are in {file}.")
    return int(bool(failed))


def chosen_steps(bench, names):
    from importlib import import_module

    steps = {
        f"{group}/{name}": step
        for group in GROUPS
        for name, step in import_module(f"tests.gpu.{group}").steps(bench).items()
    }
    for name in set(names) - {*GROUPS, *steps}:
        raise UserError(f"There is no step {name}. Choose from {', '.join([*GROUPS, *steps])}.")
    return {name: step for name, step in steps.items() if not names or {name, name.partition("/")[0]} & set(names)}


def main(arguments=None):
    """Return 0 if no step has failed, 1 if one has, and 2 if none could start."""
    start, options = time.monotonic(), parse(arguments)
    os.environ["HF_HUB_OFFLINE"] = "1"
    report = {"status": "running", "tiny": options.tiny}
    with tempfile.TemporaryDirectory() as folder, default_environment(GLASSBENCH_CONFIG=folder):
        try:
            write_json(options.json, report)
            from tests.gpu.bench import Bench

            bench = Bench(options.device, Path(folder), options.tiny)
            report["machine"] = bench.machine()
            steps = chosen_steps(bench, options.names)
        except (UserError, OSError) as error:
            print(error, file=sys.stderr)
            if report.get("machine") or isinstance(error, UserError):
                write_json(options.json, report | {"status": "failed", "reason": str(error)})
            return 2
        return run_steps(steps, report, options.json, 60 * options.minutes, start)


if __name__ == "__main__":
    sys.exit(main())
