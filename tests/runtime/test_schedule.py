"""Each family's rates are compared exactly, since training magnifies even their last digit."""

import math
import subprocess
import sys
from itertools import product

import pytest
import torch

from benchmark.errors import UserError
from benchmark.runtime.schedule import AdamWSettings, LrSchedule
from benchmark.runtime.trainer import scheduled
from benchmark.tasks.classification.settings import Training
from benchmark.tasks.classification.tuning import tuning_schedule
from benchmark.tasks.parentheses.settings import PopulationSettings, PopulationTraining
from benchmark.tasks.recommendation.settings import ClozeTraining
from benchmark.tasks.translation.settings import TranslationTraining

STEPS = (1, 2, 7, 100, 2500)


def shares(schedule):
    """The scheduler also asks for the rate after the last step."""
    return [schedule.share(step) for step in range(schedule.steps + 1)]


def population_schedule(steps, cooldown):
    training = PopulationTraining(examples=[steps], batch_size=1, cooldown=cooldown)
    return PopulationSettings(training=training).stacks()[0].schedule


@pytest.mark.parametrize(
    ("schedule", "worked"),
    [
        (tuning_schedule(Training(warmup=0.4), 5), [0.5, 1, 1, 0.6666666666666667, 0.33333333333333337, 0]),
        (TranslationTraining(warmup=0.4).schedule(5), [1 / 3, 2 / 3, 1, 0.6666666666666666, 0.3333333333333333, 0]),
        (ClozeTraining(steps=5, warmup_steps=2).schedule, [1 / 3, 2 / 3, 0.6, 0.4, 0.19999999999999996, 0]),
        (population_schedule(5, cooldown=0.5), [1, 1, 1, 0.8, 0.4, 0]),
    ],
    ids=["classifier", "translation", "recommender", "population"],
)
def test_five_worked_steps(schedule, worked):
    assert shares(schedule) == worked


@pytest.mark.parametrize("decay", ["linear", "cosine"])
def test_the_rates_of_a_classifier(decay):
    for steps, warmup, final in product(STEPS, (0, 0.05, 0.1, 0.9), (0, 0.02, 0.3, 1)):
        rising = int(warmup * steps)
        done = [step / (steps - rising) for step in range(steps - rising + 1)]
        falling = [1 - part if decay == "linear" else (1 + math.cos(math.pi * part)) / 2 for part in done]
        wanted = [(step + 1) / rising for step in range(rising)] + [final + (1 - final) * part for part in falling]
        assert shares(tuning_schedule(Training(schedule=decay, warmup=warmup, final_lr_share=final), steps)) == wanted


def test_the_rates_of_translation():
    for steps, warmup in product(STEPS, (0, 0.1, 0.9)):
        rising = int(warmup * steps)
        wanted = [min((step + 1) / (rising + 1), (steps - step) / (steps - rising)) for step in range(steps + 1)]
        assert shares(TranslationTraining(warmup=warmup).schedule(steps)) == wanted


def test_the_rates_of_the_recommender():
    for steps, rising in product(STEPS, (0, 20, 100)):
        wanted = [min((step + 1) / (rising + 1), 1 - step / steps) for step in range(steps + 1)]
        assert shares(ClozeTraining(steps=steps, warmup_steps=rising).schedule) == wanted


def test_the_rates_of_a_population():
    for steps, cooldown in product(STEPS, (0, 0.25, 0.3, 1)):
        wanted = [min(1, (steps - step) / max(1, cooldown * steps)) for step in range(steps + 1)]
        assert shares(population_schedule(steps, cooldown)) == wanted


def test_the_optimiser_follows_the_schedule_step_by_step():
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=2)
    config = scheduled(optimizer, LrSchedule(steps=4, warmup_steps=2, decay_steps=2))["lr_scheduler"]
    rates = []
    for _ in range(4):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        config["scheduler"].step()
    assert (rates, config["interval"]) == ([1, 2, 2, 1], "step")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (AdamWSettings(), r"either own\.steps .* or own\.epochs"),
        (AdamWSettings(steps=1, warmup=1), r"own\.warmup is a share"),
        (AdamWSettings(steps=1, weight_decay=-1), r"own\.weight_decay must be 0 or more"),
        (TranslationTraining(steps=1, lr=0), r"own\.lr must be above 0"),
        (TranslationTraining(steps=1, beta2=1), r"own\.beta2 must be from 0"),
        (ClozeTraining(batch_size=0), r"own\.batch_size must be above 0"),
        (PopulationTraining(lr=0), r"own\.lr must be above 0"),
    ],
)
def test_a_wrong_setting_is_named_under_its_section(settings, message):
    with pytest.raises(UserError, match=message):
        settings.check("own")


def test_the_settings_import_no_torch():
    script = "import sys, benchmark.runtime.schedule; assert not {'torch', 'numpy'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)
