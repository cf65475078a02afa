"""The classifier under study. Building it tunes, reads and cuts the model; only the tail stays in memory."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from benchmark.core.activations import Activations, Tail
from benchmark.core.cache import Entry
from benchmark.core.cost import Cost
from benchmark.core.files import digest
from benchmark.core.progress import warn
from benchmark.core.runtime import release_memory
from benchmark.tasks.backbones.base import Backbone
from benchmark.tasks.backbones.loading import load_backbone
from benchmark.tasks.classification.corpus import SPLITS
from benchmark.tasks.classification.reading import StoredActivations, write_activations
from benchmark.tasks.classification.tail import ContextTail, IsolatedTail
from benchmark.tasks.classification.task import ClassificationTask
from benchmark.tasks.classification.tuned import TunedClassifier, examples_digest, named_examples


class ClassifierSubject:
    def __init__(self, task: ClassificationTask) -> None:
        self.task, self.class_names = task, task.corpus.class_names
        tables = {split: task.corpus.load(split) for split in SPLITS}
        self._tuned = TunedClassifier(task, tables["train"])
        release_memory()
        entries = self._read(tables)
        release_memory()

        path = str(entries["tail"].path)
        tail, _ = load_backbone(task.shape.family, path, torch.float32, task.runtime.device, with_head=task.with_head)
        stored = {split: StoredActivations(entries[split].path) for split in SPLITS}
        self.train, self.test = (self._activations(stored[split], tail) for split in SPLITS)
        self.examples = named_examples(tables["test"], self.test.predicted, self.class_names)
        if len(self.train.predicted.unique()) == 1:
            warn("the classifier gives every training text the same class, so its concepts will say little.")

        self.history = self._tuned.history
        reading = Cost.total({name: entry.cost for name, entry in entries.items()})
        self.cost = Cost.total({"tuning": self._tuned.entry.cost, "activations": reading})
        self.protocol = {"examples": examples_digest(self.examples), "tail": task.settings.tail}
        self.fingerprint = digest([task.recipe(), [entry.digests for entry in entries.values()]])
        self.provenance = self._provenance(tables, stored)

    def store(self, directory: Path) -> Path:
        return self._tuned.store(directory)

    def _read(self, tables: dict[str, pd.DataFrame]) -> dict[str, Entry]:
        task, runtime, tuned = self.task, self.task.runtime, self._tuned.entry
        classifier = cache(self._tuned.load)

        def read(split: str, folder: Path) -> None:
            write_activations(
                folder,
                classifier(),
                tables[split]["text"].tolist(),
                tables[split]["example_id"].tolist(),
                layer=task.layer,
                with_context=task.with_context,
                batch_tokens=runtime.batch_tokens,
                title=f"Reading {split} activations",
            )

        def cut(folder: Path) -> None:
            classifier().backbone.save_tail(task.layer, folder)

        entries = {
            split: runtime.cache.get("activations", task.activations_key(tuned, split), partial(read, split))
            for split in SPLITS
        }
        # Last, since cutting destroys the model.
        return entries | {"tail": runtime.cache.get("tail", task.tail_key(tuned), cut)}

    def _activations(self, stored: StoredActivations, backbone: Backbone) -> Activations:
        runtime = self.task.runtime
        tail: Tail = IsolatedTail(backbone)
        if self.task.with_context:  # a decoder runs only one token of each text, so its batches can be larger
            tail = ContextTail(backbone, stored, runtime.batch_tokens * (8 if self.task.shape.causal else 1))
        predicted = stored.logits.argmax(dim=1).to(runtime.device)
        return Activations(stored.hidden().to(runtime.device), predicted, len(self.class_names), tail)

    def _provenance(self, tables: dict[str, pd.DataFrame], stored: dict[str, StoredActivations]) -> dict[str, Any]:
        task, facts = self.task, stored["test"].facts
        return self._tuned.provenance(tables) | {
            "layer": task.layer,
            "padding_token": facts["padding_token"],
            "label_tokens": facts["label_tokens"],
            "mean_hidden_norm": float(self.train.hidden.norm(dim=1).mean()),
            "rows_shortened": {split: stored[split].facts["shortened"] for split in SPLITS},
        }
