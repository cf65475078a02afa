"""The trainer that every model and method uses: Lightning with a progress bar, a loss history and checkpoints."""

import logging
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.plugins.precision import Precision
from pytorch_lightning.strategies import SingleDeviceStrategy
from pytorch_lightning.utilities.exceptions import SIGTERMException
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig

from benchmark.cost import credit, work_clock
from benchmark.errors import require
from benchmark.progress import progress, say, warn
from benchmark.runtime.schedule import LrSchedule
from benchmark.storage.checkpoints import next_checkpoint

History = list[dict[str, float]]
"""For each recorded step: `step`, `loss` and the loss's terms."""
HISTORY_POINTS = 100
CHECKPOINT_SECONDS = 120
SAVING_SHARE = 0.05  # the most of the time that checkpoints may take, so a large model is saved less often


def train(
    module: pl.LightningModule,
    batches: Iterable[Any],
    steps: int,
    device: torch.device,
    title: str,
    precision: Precision | None = None,
    *,
    stays: bool = False,
) -> History:
    """Train a module in place, and return the terms that its `training_step` returned at about 100 of the steps.

    While a cache entry is being built, a run that was stopped goes on from its last checkpoint to the same weights.

    Args:
        module: Its `training_step` returns a dict with `loss`.
        batches: One for each step. They must be the same each time, for a stopped run to go on.
        steps: How many optimiser steps to take.
        device: Where to train.
        title: Shown beside the progress bar.
        precision: Lightning's plugin for mixed precision, if any.
        stays: Leave the module on `device`. Otherwise Lightning moves it to the CPU at the end.
    """
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    with progress(title, steps) as advance, warnings.catch_warnings():
        # Advice on data loaders and on modules left in eval mode: both are deliberate here.
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        warnings.filterwarnings("ignore", "The `srun` command is available")  # as on any login node
        recorder = _Recorder(steps, advance, next_checkpoint())
        done = recorder.steps_done()
        if done:
            say(f"{title}: going on from step {done}")
            advance(done)
        trainer = pl.Trainer(
            accelerator=device.type,
            devices=[device.index or 0] if device.type == "cuda" else 1,
            strategy=_StayOnDevice(device) if stays else "auto",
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
            trainer.fit(
                module, islice(batches, done, None), ckpt_path=recorder.file if done else None, weights_only=True
            )
        except SIGTERMException:  # its exit code is 0, which a scheduler would take for success
            raise SystemExit(143) from None
        except SystemExit:
            if trainer.interrupted:  # Lightning turns Ctrl-C into exit(1)
                raise KeyboardInterrupt from None
            raise
    module.trainer = None
    return recorder.history


def scheduled(optimizer: torch.optim.Optimizer, schedule: LrSchedule) -> OptimizerLRSchedulerConfig:
    """Return the optimiser with its schedule, as `configure_optimizers` must. The optimiser's own rate is the peak."""
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, schedule.share)
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


def require_finite_loss(loss: torch.Tensor, step: int, section: str) -> None:
    """Raise if training has diverged. `step` counts from 0, and `section` is the part of the config that holds `lr`."""
    require(loss.isfinite(), f"The loss is not finite at step {step + 1}. Lower {section}.lr.")


class _StayOnDevice(SingleDeviceStrategy):
    def teardown(self) -> None:
        """End training without copying the weights or the optimiser's state to the CPU."""
        self.precision_plugin.teardown()


class _Recorder(pl.Callback):
    """Advances the progress bar, records the loss, and writes and restores the checkpoint in `file`, if any."""

    def __init__(self, steps: int, advance: Callable[[int], None], file: Path | None) -> None:
        self.steps = steps
        self.advance = advance
        self.file = file
        self._history: History = []
        self.unread: list[tuple[int, dict[str, torch.Tensor]]] = []
        self.restored: dict[str, Any] = {}
        self.started = work_clock()
        self.checkpoint_due = time.monotonic() + CHECKPOINT_SECONDS

    @property
    def history(self) -> History:
        """The recorded terms as numbers. They are read all at once, since each read waits for the GPU."""
        if self.unread:
            values = iter(torch.stack([term for _, terms in self.unread for term in terms.values()]).tolist())
            self._history += [{"step": step} | {name: next(values) for name in terms} for step, terms in self.unread]
            self.unread = []
        return self._history

    def steps_done(self) -> int:
        """Return the step of the checkpoint, or 0 if there is no readable one."""
        if self.file is None or not self.file.exists():
            return 0
        try:
            return int(torch.load(self.file, "cpu", weights_only=True, mmap=True)["global_step"])
        except Exception as error:  # whatever is wrong with it, training from the start is right
            warn(f"a training checkpoint cannot be read ({type(error).__name__}); starting again.")
            return 0

    def on_save_checkpoint(self, trainer: pl.Trainer, module: pl.LightningModule, checkpoint: dict[str, Any]) -> None:
        """Add what Lightning leaves out: the history, the time taken, all buffers and the random state."""
        checkpoint["glassbench"] = {
            "history": self.history,
            "seconds": work_clock() - self.started,
            "buffers": dict(module.named_buffers()),
            "random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state(module.device) if module.device.type == "cuda" else None,
        }

    def on_load_checkpoint(self, trainer: pl.Trainer, module: pl.LightningModule, checkpoint: dict[str, Any]) -> None:
        self.restored = checkpoint["glassbench"]
        self._history = self.restored["history"]
        earlier_seconds = self.restored.get("seconds", 0)
        credit(earlier_seconds)  # or a pre-empted method would look cheap
        self.started -= earlier_seconds
        for name, buffer in module.named_buffers():
            buffer.copy_(self.restored["buffers"][name])

    def on_train_batch_start(self, trainer: pl.Trainer, module: pl.LightningModule, *_: Any) -> None:
        """Restore the random state, or write a checkpoint if one is due. Here the earlier step is wholly done."""
        if self.restored:
            torch.set_rng_state(self.restored["random"])
            if self.restored["cuda_random"] is not None and module.device.type == "cuda":
                torch.cuda.set_rng_state(self.restored["cuda_random"], module.device)
            self.restored = {}
        elif self.file and trainer.global_step and time.monotonic() >= self.checkpoint_due:
            start = time.monotonic()
            self._save(trainer, self.file)
            end = time.monotonic()
            self.checkpoint_due = end + max(CHECKPOINT_SECONDS, (end - start) / SAVING_SHARE)

    def _save(self, trainer: pl.Trainer, file: Path) -> None:
        draft = file.with_suffix(".draft")
        try:
            trainer.save_checkpoint(draft, weights_only=False)
            draft.replace(file)
        except Exception as error:  # a full disk, or state that cannot be saved, need not end the training
            draft.unlink(missing_ok=True)
            warn(f"could not write a training checkpoint ({error}).")

    def on_train_batch_end(self, trainer: pl.Trainer, module: pl.LightningModule, terms: Any, *_: Any) -> None:
        step = trainer.global_step
        if isinstance(terms, Mapping) and (step % max(1, self.steps // HISTORY_POINTS) == 0 or step == self.steps):
            device = terms["loss"].device
            self.unread.append(
                (step, {name: term.detach().to(device, torch.float64).sum() for name, term in terms.items()})
            )
        self.advance(1)
