"""Activations with a known structure, and methods at their smoke settings."""

from functools import cache
from types import SimpleNamespace

import torch

from benchmark.config.composer import Composer
from benchmark.models.activations import Activations
from benchmark.runner import _build

COMPOSER = Composer()  # not conftest's, since the speed benchmarks run without pytest


def identity_tail(vectors, rows):
    return vectors


def activations(hidden, classes=None, tail=identity_tail):
    hidden = torch.as_tensor(hidden, dtype=torch.get_default_dtype())
    rows = torch.arange(len(hidden))
    return Activations(hidden, tail(hidden, rows).argmax(dim=1), classes or hidden.shape[1], tail)


def clustered(rows=300, width=32, classes=3, seed=0):
    """Return train and test splits of twelve noisy clusters, with a linear tail."""
    generator = torch.Generator().manual_seed(seed)
    centres = torch.randn(12, width, generator=generator)
    head = centres.view(classes, -1, width).sum(dim=1).T / 4

    def split():
        hidden = centres[torch.arange(rows) % 12] + 0.3 * torch.randn(rows, width, generator=generator)
        return activations(hidden, classes, lambda vectors, rows: vectors @ head)

    return SimpleNamespace(train=split(), test=split())


@cache
def smoke_config(name):
    return COMPOSER.settings([f"method={name}", "scale=smoke"])["method"]


def method(name, seed=0, **changes):
    return _build(smoke_config(name) | changes, seed=seed)
