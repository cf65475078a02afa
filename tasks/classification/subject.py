"""The classifier under study. Building it tunes, reads and cuts the model; only the tail stays in memory."""

import shutil
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from benchmark.core.activations import Activations, Tail
from benchmark.core.cache import Entry
from benchmark.core.cost import Cost
from benchmark.core.errors import require
from benchmark.core.files import digest, read_json, staged, write_json
from benchmark.core.progress import warn
from benchmark.core.runtime import release_memory
from benchmark.tasks.backbones.base import Backbone
from benchmark.tasks.backbones.loading import load_backbone
from benchmark.tasks.classification.classifier import CONFIG, WEIGHTS, Blueprint, Classifier
from benchmark.tasks.classification.data import SPLITS
from benchmark.tasks.classification.reading import StoredActivations, write_activations
from benchmark.tasks.classification.tail import ContextTail, IsolatedTail
from benchmark.tasks.classification.task import ClassificationTask
from benchmark.tasks.classification.tuning import tune


class ClassifierSubject:
    def __init__(self, task: ClassificationTask) -> None:
        self.task, self.class_names = task, task.corpus.class_names
        tables = {split: task.corpus.load(split) for split in SPLITS}
        self._tuned = task.runtime.cache.get("classifier", task.classifier_key(), partial(self._tune, tables["train"]))
        release_memory()
        entries = self._read(tables)
        release_memory()

        tail, _ = load_backbone(task.shape.family, str(entries["tail"].path), torch.float32, task.runtime.device)
        stored = {split: StoredActivations(entries[split].path) for split in SPLITS}
        self.train, self.test = (self._activations(stored[split], tail) for split in SPLITS)
        names = pd.Series(self.class_names)
        self.examples = tables["test"].assign(
            label=names[tables["test"]["label"]].to_numpy(), prediction=names[self.test.predicted.tolist()].to_numpy()
        )
        if len(self.train.predicted.unique()) == 1:
            warn("the classifier gives every training text the same class, so its concepts will say little.")

        self.history = read_json(self._tuned.path / "history.json")
        reading = Cost.total({name: entry.cost for name, entry in entries.items()})
        self.cost = Cost.total({"tuning": self._tuned.cost, "activations": reading})
        examples = digest([self.examples[column].tolist() for column in ("text", "label")])
        self.protocol = {"examples": examples, "tail": task.settings.tail}
        self.fingerprint = digest([task.recipe(), [entry.digests for entry in entries.values()]])
        self.provenance = self._provenance(tables, stored)

    def store(self, directory: Path) -> Path:
        folder = directory / self.provenance["subject"]
        known = {name: self._tuned.digests[name] for name in (CONFIG, WEIGHTS)}
        digest_of = self.task.runtime.cache.digest_of
        if not all((folder / name).is_file() for name in known) or digest_of(folder / WEIGHTS) != known[WEIGHTS]:
            with staged(folder) as draft:
                for name in known:
                    shutil.copyfile(self._tuned.path / name, draft / name)
        return folder

    def _tune(self, table: pd.DataFrame, folder: Path) -> None:
        task, settings, history = self.task, self.task.settings, []
        unseen = [name for label, name in enumerate(self.class_names) if label not in set(table["label"])]
        require(
            not unseen or settings.tuning == "none",
            f"The {len(table)} training rows hold no example of {', '.join(unseen)}. "
            "Raise dataset.train_size, or check dataset.class_names.",
        )
        blueprint = Blueprint(
            path=task.checkpoint.path,
            commit=task.checkpoint.commit,
            fingerprint=task.checkpoint.fingerprint,
            family=task.shape.family,
            class_names=self.class_names,
            precision=settings.precision,
            max_length=task.max_length,
            tuning=settings.tuning,
            top_layers=settings.training.top_layers,
            prompt_length=settings.prompt_length,
            seed=settings.seed,
        )
        classifier = Classifier(blueprint, task.runtime.device)
        if settings.tuning != "none":
            texts, labels, ids = (table[column].tolist() for column in ("text", "label", "example_id"))
            history = tune(classifier, texts, labels, ids, settings.training)
        classifier.save(folder)
        write_json(folder / "history.json", history)

    def _read(self, tables: dict[str, pd.DataFrame]) -> dict[str, Entry]:
        task, runtime = self.task, self.task.runtime

        @cache
        def classifier() -> Classifier:
            # From the stored weights even right after tuning, so that a first run and a later one read alike.
            return Classifier.load(self._tuned.path, runtime.device, path=task.checkpoint.path, verify=False)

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
            split: runtime.cache.get("activations", task.activations_key(self._tuned, split), partial(read, split))
            for split in SPLITS
        }
        # Last, since cutting destroys the model.
        return entries | {"tail": runtime.cache.get("tail", task.tail_key(self._tuned), cut)}

    def _activations(self, stored: StoredActivations, backbone: Backbone) -> Activations:
        runtime = self.task.runtime
        tail: Tail = IsolatedTail(backbone)
        if self.task.with_context:  # a decoder runs only one token of each text, so its batches can be larger
            tail = ContextTail(backbone, stored, runtime.batch_tokens * (8 if self.task.shape.causal else 1))
        predicted = stored.logits.argmax(dim=1).to(runtime.device)
        return Activations(stored.hidden().to(runtime.device), predicted, len(self.class_names), tail)

    def _provenance(self, tables: dict[str, pd.DataFrame], stored: dict[str, StoredActivations]) -> dict[str, Any]:
        task, facts = self.task, stored["test"].facts
        return {
            "subject": digest(task.tail_key(self._tuned)["classifier"]),
            "model_revision": task.checkpoint.fingerprint,
            "layer": task.layer,
            "max_length": task.max_length,
            "padding_token": facts["padding_token"],
            "label_tokens": facts["label_tokens"],
            "mean_hidden_norm": float(self.train.hidden.norm(dim=1).mean()),
            "class_names": self.class_names,
            "data_origin": task.corpus.origin,
            "data_fingerprint": digest(task.recipe()["data"]),
            "rows": {split: len(tables[split]) for split in SPLITS},
            "rows_dropped": {split: tables[split].attrs["dropped"] for split in SPLITS},
            "rows_shortened": {split: stored[split].facts["shortened"] for split in SPLITS},
        }
