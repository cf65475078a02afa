"""The one place where a Lightning Trainer is made."""

import logging
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.plugins.precision import Precision
from pytorch_lightning.utilities.exceptions import SIGTERMException

from benchmark.core.progress import progress

History = list[dict[str, float]]
HISTORY_POINTS = 100


def train(
    module: pl.LightningModule,
    batches: Iterable[Any],
    steps: int,
    device: torch.device,
    title: str,
    precision: Precision | None = None,
) -> History:
    """Train on `steps` batches, and return a sample of the terms that `training_step` returned."""
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    with progress(title, steps) as advance, warnings.catch_warnings():
        # Advice on data loaders and on modules left in eval mode: both are deliberate here.
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        recorder = _Recorder(steps, advance)
        trainer = pl.Trainer(
            accelerator=device.type,
            devices=[device.index or 0] if device.type == "cuda" else 1,
            max_steps=steps,
            callbacks=[recorder],
            # Named, or Lightning takes a SLURM job for a distributed one and installs its own signal handlers.
            plugins=[LightningEnvironment(), *([precision] if precision else [])],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        try:
            trainer.fit(module, batches)
        except SIGTERMException:  # its exit code is 0, which a scheduler would take for success
            raise SystemExit(143) from None
        except SystemExit:
            if trainer.interrupted:  # Lightning turns Ctrl-C into exit(1)
                raise KeyboardInterrupt from None
            raise
    module.trainer = None
    return recorder.history


class _Recorder(pl.Callback):
    def __init__(self, steps: int, advance: Callable[[int], None]) -> None:
        self.steps, self.advance = steps, advance
        self.history: History = []

    def on_train_batch_end(self, trainer: pl.Trainer, module: pl.LightningModule, terms: Any, *_: Any) -> None:
        step = trainer.global_step
        if isinstance(terms, Mapping) and (step % max(1, self.steps // HISTORY_POINTS) == 0 or step == self.steps):
            self.history.append({"step": step} | {name: float(term.detach()) for name, term in terms.items()})
        self.advance(1)
