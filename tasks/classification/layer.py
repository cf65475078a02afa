"""The classifier at one layer, as concept methods see it. Once it is read, only the tail stays in memory."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from benchmark.models.activations import Activations, Tail
from benchmark.models.hooked import HookedModel
from benchmark.models.loading import load_backbone
from benchmark.runtime.device import release_memory
from benchmark.storage.cache import Entry
from benchmark.tasks.classification.activations import StoredActivations, write_activations
from benchmark.tasks.classification.tail import ContextTail, IsolatedTail
from benchmark.tasks.datasets.corpus import SPLITS

if TYPE_CHECKING:
    from benchmark.tasks.classification.subject import ClassifierSubject


class Layer:
    """Making one reads both splits and cuts the model, as far as the cache lacks these."""

    def __init__(self, subject: ClassifierSubject, tuned: Entry) -> None:
        task, cache, check = subject.task, subject.task.runtime.cache, subject.check

        def read(split: str, folder: Path) -> None:
            texts, ids = (subject.tables[split][column].tolist() for column in ("text", "example_id"))
            settings: dict[str, Any] = {"layer": task.layer, "with_context": task.with_context}
            settings |= {"batch_tokens": task.runtime.batch_tokens, "title": f"Reading {split} activations"}
            write_activations(folder, subject.classifier, texts, ids, **settings)

        def save_tail(folder: Path) -> None:
            subject.classifier.backbone.save_tail(task.layer, folder)

        form = {"plain": True} if "tail" in check.switched_off else {}  # a context is then states, not keys and values
        self.entries = {
            split: cache.get("activations", task.activations_key(tuned, split) | form, partial(read, split))
            for split in SPLITS
        }
        # Last, since cutting destroys the model. Only an adapter can save its tail, so that other cells load no more.
        if "tail" in check.shortcuts:
            saved = self.entries["tail"] = cache.get("tail", task.tail_key(tuned), save_tail)
            subject.release()
            place = str(saved.path), torch.float32, task.runtime.device
            tail, _ = load_backbone(task.shape.family, *place, with_head=task.with_head)
            tail.shortcuts -= check.switched_off.keys()
        else:
            (tail := subject.classifier.backbone).cut(task.layer)
            subject.release()
            tail.float().requires_grad_(False)
        release_memory()
        self.stored = {split: StoredActivations(self.entries[split].path) for split in SPLITS}
        self.train, self.test = (_activations(self.stored[split], tail, subject) for split in SPLITS)


def _activations(stored: StoredActivations, model: HookedModel, subject: ClassifierSubject) -> Activations:
    runtime = subject.task.runtime
    tail: Tail = IsolatedTail(model)
    if subject.task.with_context:  # against stored keys only one token of each text runs, so batches can be larger
        has_keys = len(stored.facts["token_shape"]) > 1
        tail = ContextTail(model, stored, runtime.batch_tokens * (8 if has_keys else 1))
    predicted = stored.logits.argmax(dim=1).to(runtime.device)
    return Activations(stored.hidden().to(runtime.device), predicted, len(subject.class_names), tail)
