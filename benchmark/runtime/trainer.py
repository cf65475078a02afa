"""The one place where a Lightning Trainer is made."""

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

from benchmark.cost import credit
from benchmark.progress import progress, say, warn
from benchmark.storage.resuming import next_checkpoint

History = list[dict[str, float]]
HISTORY_POINTS = 100
CHECKPOINT_SECONDS = 120
SAVING_SHARE = 0.05  # of the time, at most: a large model is saved less often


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
    """Train on `steps` batches, and return a sample of the terms that `training_step` returned.

    Within a cache entry's build, a run that was stopped goes on from its last checkpoint to the same weights. For
    that, `batches` must be the same each time. Lightning leaves the module on the CPU, unless it `stays` where it is.
    """
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    with progress(title, steps) as advance, warnings.catch_warnings():
        # Advice on data loaders and on modules left in eval mode: both are deliberate here.
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        warnings.filterwarnings("ignore", "The `srun` command is available")  # as on any login node
        recorder = _Recorder(steps, advance, next_checkpoint())
        if done := recorder.steps_done():
            say(f"{title}: going on from step {done}")
            advance(done)
        trainer = pl.Trainer(
            accelerator=device.type,
            devices=[device.index or 0] if device.type == "cuda" else 1,
            strategy=_InPlace(device) if stays else "auto",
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


def scheduled(optimizer: torch.optim.Optimizer, share: Callable[[int], float]) -> dict[str, Any]:
    """Return what `configure_optimizers` must, for a learning rate that is `share(step)` of the optimiser's own."""
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, share)
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


class _InPlace(SingleDeviceStrategy):
    def teardown(self) -> None:
        """Copy no weights and no moments to the CPU."""
        self.precision_plugin.teardown()


class _Recorder(pl.Callback):
    def __init__(self, steps: int, advance: Callable[[int], None], file: Path | None) -> None:
        self.steps, self.advance, self.file = steps, advance, file
        self._history: History = []
        self.unread: list[tuple[int, dict[str, torch.Tensor]]] = []
        self.restored: dict[str, Any] = {}
        self.started = time.monotonic()
        self.due = self.started + CHECKPOINT_SECONDS

    @property
    def history(self) -> History:
        """Reading a term waits for the GPU, so all are read at once."""
        if self.unread:
            values = iter(torch.stack([term for _, terms in self.unread for term in terms.values()]).tolist())
            self._history += [{"step": step} | {name: next(values) for name in terms} for step, terms in self.unread]
            self.unread = []
        return self._history

    def steps_done(self) -> int:
        if self.file is None or not self.file.exists():
            return 0
        try:
            return int(torch.load(self.file, "cpu", weights_only=True, mmap=True)["global_step"])
        except Exception as error:  # whatever is wrong with it, training from the start is right
            warn(f"a training checkpoint cannot be read ({type(error).__name__}); starting again.")
            return 0

    def on_save_checkpoint(self, trainer: pl.Trainer, module: pl.LightningModule, checkpoint: dict[str, Any]) -> None:
        """Add what Lightning leaves out."""
        checkpoint["glassbench"] = {
            "history": self.history,
            "seconds": time.monotonic() - self.started,
            "buffers": dict(module.named_buffers()),
            "random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state(module.device) if module.device.type == "cuda" else None,
        }

    def on_load_checkpoint(self, trainer: pl.Trainer, module: pl.LightningModule, checkpoint: dict[str, Any]) -> None:
        self.restored, self._history = checkpoint["glassbench"], checkpoint["glassbench"]["history"]
        credit(earlier := self.restored.get("seconds", 0))  # or a pre-empted method would look cheap
        self.started -= earlier
        for name, buffer in module.named_buffers():
            buffer.copy_(self.restored["buffers"][name])

    def on_train_batch_start(self, trainer: pl.Trainer, module: pl.LightningModule, *_: Any) -> None:
        # Both here, between two steps, where all that belongs to the earlier one has happened.
        if restored := self.restored:
            self.restored = {}
            torch.set_rng_state(restored["random"])
            if restored["cuda_random"] is not None and module.device.type == "cuda":
                torch.cuda.set_rng_state(restored["cuda_random"], module.device)
        elif self.file and trainer.global_step and (start := time.monotonic()) >= self.due:
            self._save(trainer, self.file)
            self.due = (now := time.monotonic()) + max(CHECKPOINT_SECONDS, (now - start) / SAVING_SHARE)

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
            home = terms["loss"].device
            self.unread.append(
                (step, {name: term.detach().to(home, torch.float64).sum() for name, term in terms.items()})
            )
        self.advance(1)
