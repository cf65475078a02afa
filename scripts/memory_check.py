"""Compare `plan`'s memory with the peak of whole cells on random weights: on a GPU if there is one, or else the CPU.

python -m scripts.memory_check [CASE ...] [--json FILE]
"""

import argparse
import sys

import torch

from tests.gpu.__main__ import main as run_checks
from tests.gpu.memory import CASES


def main() -> int:
    """Run the cases that the command line names, or all. Return 1 if a plan misses by over a fifth."""
    parser = argparse.ArgumentParser("python -m scripts.memory_check", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    parser.add_argument("--json", default="memory.json", metavar="FILE", help="default: memory.json")
    options = parser.parse_args()
    steps = [f"memory/{case}" for case in options.cases] or ["memory"]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return run_checks([*steps, "--device", device, "--minutes", "120", "--json", options.json])


if __name__ == "__main__":
    sys.exit(main())
