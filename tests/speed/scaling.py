"""How a cell's stages grow with its test rows: `python -m tests.speed.scaling METHOD`.

The model is a tiny random BERT, so that its own work hides nothing. Each size runs in a process of its own.
"""

import argparse
import mmap
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmark.results.folders import find_results
from tests import tiny


def peak_mb(command):
    """Run a command, and return the most memory that it was seen to hold. That also covers its tables and its page."""
    pages = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            pages = max(pages, int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]))
            time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return pages * mmap.PAGESIZE / 2**20


def main():
    parser = argparse.ArgumentParser("python -m tests.speed.scaling", description=__doc__)
    parser.add_argument("method")
    parser.add_argument("--rows", type=int, nargs=2, default=[2500, 25000])
    options, costs = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch:
        model = tiny.save_checkpoint(Path(scratch, "model"), "bert")
        settings = [f"method={options.method}", f"model.path={model}", f"evaluator.sentence_encoder={model}"]
        settings += ["dataset=topics", "dataset.explain_size=null", "method.extras=[]", "wandb.mode=disabled"]
        for rows in options.rows:
            places = [f"{key}={scratch}/{rows}/{key}" for key in ("output_dir", "cache_dir")]
            command = [sys.executable, "-m", "benchmark", *settings, *places, f"dataset.test_size={rows}"]
            peak = peak_mb(command)
            (result,) = find_results(f"{scratch}/{rows}/output_dir")
            costs[rows] = {stage: cost.seconds for stage, cost in result.cost.items()}
            costs[rows]["peak MB"] = max(peak, *(cost.peak_ram_mb for cost in result.cost.values()))
    table, (few, many) = pd.DataFrame(costs), options.rows
    print(table.assign(ratio=table[many] / table[few]).round(2))
    print(f"{1000 * (costs[many]['peak MB'] - costs[few]['peak MB']) / (many - few):.1f} kB for each further row")


if __name__ == "__main__":
    main()
