"""`plan` for the paper's grid against `import torch`, each in a new process. At twice that time, the ratio is 0.5."""

import re
import subprocess
import sys

import torch

from tests.speed.race import Race


def plan(setup):
    """The outputs that are compared are the cells that `plan` counts, and those of the grid."""
    arguments, cells = setup.pick((["+experiment=concepts_paper"], 7 * 4 * 5 * 3), (["+method=head_forecast"], 1))
    arguments += [f"output_dir={setup.scratch / 'outputs'}"]

    def ours(_):
        command = [sys.executable, "-m", "benchmark", "plan", *arguments]
        printed = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout
        return torch.tensor(int(re.search(r"Cells: (\d+)", printed)[1]))

    def peer(*_):
        subprocess.run([sys.executable, "-c", setup.pick("import torch", "pass")], check=True)
        return torch.tensor(cells)

    yield Race(f"{cells} cells", [None], ours, peer, tolerance=0)
