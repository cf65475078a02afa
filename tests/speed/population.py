"""Time a stack of nine models against the plain form, at the paper's size: python -m tests.speed.population"""

import time
from dataclasses import replace
from functools import partial
from statistics import median

import pytorch_lightning as pl
import torch

from benchmark.progress import console
from benchmark.runtime.trainer import train
from benchmark.runtime.workers import single_threaded
from benchmark.tasks.parentheses.data import ParenthesesSettings
from benchmark.tasks.parentheses.settings import PopulationSettings
from benchmark.tasks.parentheses.training import StackTraining, batches_of, initial_model
from tests.plain_training import plain_loss, train_plainly

ROUNDS = 5
CPU, DECAY = torch.device("cpu"), 0.001
STEPS = {1: 250, 2: 60, 3: 40}


class PlainTraining(pl.LightningModule):
    def __init__(self, settings):
        super().__init__()
        self.model, self.lr = initial_model(settings, DECAY, 0), settings.lr

    def training_step(self, batch, _):
        return plain_loss(self.model, batch)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.lr, weight_decay=DECAY, fused=True)


def rate(examples, work):
    start = time.process_time()
    work()
    return examples / (time.process_time() - start)


def rates(settings, strings):
    """Of the stack, of the plain form in the same Trainer, and of that in a bare loop. All flush denormals."""
    examples, batches = settings.steps * settings.batch_size, batches_of(strings, settings)
    with single_threaded():
        plain = rate(examples, partial(train, PlainTraining(settings), batches, settings.steps, CPU, "Plain"))
        bare = rate(examples, partial(train_plainly, initial_model(settings, DECAY, 0), DECAY, strings, settings))
    return rate(examples * len(settings.members), partial(StackTraining(settings).learn, strings, CPU)), plain, bare


def main():
    console.quiet, strings = True, ParenthesesSettings(train_size=10_000).generate().train
    print(f"Examples per CPU-second, one thread; the median of {ROUNDS} rounds that alternate the forms.")
    for settings in PopulationSettings(heads=[2], initialisations=3, orders=1).stacks():
        rates(replace(settings, steps=3), strings)  # warming up
        rounds = [rates(replace(settings, steps=STEPS[settings.layers]), strings) for _ in range(ROUNDS)]
        stacked, *peers = zip(*rounds, strict=True)
        print(f"layers {settings.layers}: stacked {median(stacked):,.0f}")
        for name, peer in zip(("in the same Trainer", "in a bare loop"), peers, strict=True):
            gains = [fast / slow for fast, slow in zip(stacked, peer, strict=True)]
            print(
                f"  plain {name} {median(peer):,.0f}: gain {median(gains):.1f} ({min(gains):.1f} to {max(gains):.1f})"
            )


if __name__ == "__main__":
    main()
