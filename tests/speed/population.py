"""Time a stack of nine models against the plain form, at the paper's size: python -m tests.speed.population"""

import time
from dataclasses import replace
from functools import partial
from statistics import median

import torch

from benchmark.core.progress import console
from benchmark.tasks.parentheses.cores import one_quick_thread
from benchmark.tasks.parentheses.data import ParenthesesSettings
from benchmark.tasks.parentheses.settings import PopulationSettings
from benchmark.tasks.parentheses.training import StackTraining, initial_model
from tests.plain_training import train_plainly

ROUNDS = 5
STEPS = {1: 250, 2: 60, 3: 40}


def rate(examples, work):
    start = time.process_time()
    work()
    return examples / (time.process_time() - start)


def both_rates(settings, strings):
    """The stack's time includes Lightning's. The plain form is a bare loop, with fused Adam and denormals flushed."""
    examples, model = settings.steps * settings.batch_size, initial_model(settings, 0.001, 0)
    with one_quick_thread():
        plain = rate(examples, partial(train_plainly, model, 0.001, strings, settings))
    learn = partial(StackTraining(settings).learn, strings, torch.device("cpu"))
    return plain, rate(examples * len(settings.members), learn)


def main():
    console.quiet, strings = True, ParenthesesSettings(train_size=10_000).generate().train
    print(f"Examples per CPU-second, one thread; the median of {ROUNDS} rounds that alternate the two forms.")
    for settings in PopulationSettings(heads=[2], initialisations=3, orders=1).stacks():
        both_rates(replace(settings, steps=3), strings)  # warming up
        rounds = [both_rates(replace(settings, steps=STEPS[settings.layers]), strings) for _ in range(ROUNDS)]
        plain, stacked = map(median, zip(*rounds, strict=True))
        gains = [fast / slow for slow, fast in rounds]
        print(
            f"layers {settings.layers}: plain {plain:6,.0f}, stacked {stacked:6,.0f}, "
            f"{median(gains):.1f} times as fast ({min(gains):.1f} to {max(gains):.1f})"
        )


if __name__ == "__main__":
    main()
