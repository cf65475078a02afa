"""What the benchmarks run on: real weights and data or, to see only that they run, tiny random models."""

from dataclasses import dataclass
from pathlib import Path

import torch

from benchmark.config.arguments import parse
from benchmark.config.composer import Composer
from benchmark.runner import Job

COMPOSER = Composer()


@dataclass(frozen=True)
class Setup:
    device: torch.device
    scratch: Path
    smoke: bool = False

    def pick(self, real, smoke):
        return smoke if self.smoke else real

    def batch_sizes(self, *on_a_cpu):
        """Those from which the peer's best is picked."""
        return on_a_cpu if self.device.type == "cpu" else (*on_a_cpu, 128, 256, 512)

    def job(self, *overrides):
        """A cell as a user would get it, with its data and its default `batch_tokens`. Nothing runs yet."""
        place = [f"device={self.device}", f"output_dir={self.scratch / 'outputs'}"]
        return Job(COMPOSER.cell(COMPOSER.expand(parse([*overrides, *place]))[0]))
