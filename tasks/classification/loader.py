"""Load a classifier when it is first needed, check it against its own `forward`, and read its activations.

The check and the activations are cached, so a cell that finds them there may never load the whole model.
"""

import copy
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
import transformers

from benchmark.models import checking
from benchmark.models.activations import Activations, Tail
from benchmark.models.checking import Check
from benchmark.models.classifier import Classifier
from benchmark.models.hooked import HookedModel
from benchmark.models.tail import (
    ContextTail,
    IsolatedTail,
    StoredActivations,
    can_save_tail,
    load_tail,
    save_tail,
    write_activations,
)
from benchmark.progress import say, warn
from benchmark.runtime.device import release_memory
from benchmark.runtime.onednn import prefers_onednn
from benchmark.storage.cache import Entry
from benchmark.storage.files import read_json, write_json
from benchmark.tasks.classification.spec import ClassifierSpec
from benchmark.tasks.datasets.corpus import SPLITS


@dataclass(frozen=True)
class Layer:
    """A classifier at one layer, as concept methods see it."""

    train: Activations
    test: Activations
    stored: dict[str, StoredActivations]
    """The files of each split."""
    entries: dict[str, Entry]
    """The cache entries of each split and, if it could be saved, of the tail."""


@dataclass
class ClassifierLoader:
    """One classifier, which is on the device only from its first use until `release`."""

    spec: ClassifierSpec
    load: Callable[[], Classifier]
    fingerprint: str
    """Tells the classifier's weights from all others."""
    texts: list[str]
    """The test texts, on some of which it is checked."""
    needs: list[str]
    """What it is checked for, such as `gradients`."""

    @cached_property
    def classifier(self) -> Classifier:
        """The loaded classifier, without the fast paths that its check has switched off."""
        classifier = self.load()
        if "check" in vars(self):  # else it is being loaded for that check
            classifier.adopt(copy.deepcopy(self.check))
        return classifier

    @cached_property
    def check(self) -> Check:
        """How the classifier compares with its own `forward`, in all of `needs`. Its notes become warnings."""
        spec, runtime = self.spec, self.spec.runtime
        layer = spec.layer if "activations" in self.needs else None

        def build(folder: Path) -> None:
            self.classifier.check_on(self.texts)
            self.classifier.require(self.needs, layer)
            write_json(folder / "check.json", asdict(self.classifier.check))
            for fast_path, why in self.classifier.check.switched_off.items():
                if fast_path != "tail":  # which saves too little to speak of
                    say(f"The fast path {fast_path} is off, as {why}.")

        machine: list[Any] = [runtime.device.type, prefers_onednn(runtime.device)]
        machine += [torch.__version__, transformers.__version__, *(runtime.block_gpus or [])]
        key = [checking.VERSION, self.fingerprint, spec.corpus.recipe("test"), self.needs, layer, machine]
        # A job with no GPU takes the check of the one that has read its activations, and so never loads the model.
        on_gpu = [*key[:-1], ["cuda", False, torch.__version__, transformers.__version__]]
        tuned = runtime.cache.find("classifier", spec.classifier_key()) if layer else None
        entry = tuned and runtime.cache.find("tail", spec.tail_key(tuned)) and runtime.cache.find("check", on_gpu)
        check = Check(**read_json((entry or runtime.cache.get("check", key, build)).path / "check.json"))
        for note in check.notes:
            warn(note)
        return check

    def release(self) -> None:
        """Free the device. The classifier is loaded again if it is needed."""
        if vars(self).pop("classifier", None) is not None:
            release_memory()

    def read_layer(self, tuned: Entry, tables: dict[str, pd.DataFrame]) -> Layer:
        """Return the activations of both splits, with the tail: the blocks above the layer.

        Cutting off the tail destroys the loaded classifier, so nothing else may be holding it.

        Args:
            tuned: The cache entry from which the classifier is loaded.
            tables: The rows of each split.
        """
        spec = self.spec

        def read(split: str, folder: Path) -> None:
            write_activations(
                folder,
                self.classifier,
                tables[split]["text"].tolist(),
                tables[split]["example_id"].tolist(),
                layer=spec.layer,
                with_context=spec.with_context,
                batch_tokens=spec.runtime.batch_tokens,
                title=f"Reading {split} activations",
            )

        # Without this fast path, a text's context is stored as states, and not as keys and values.
        form = {"plain": True} if "tail" in self.check.switched_off else {}
        entries = {
            split: spec.runtime.cache.get(
                "activations", spec.activations_key(tuned, split) | form, partial(read, split)
            )
            for split in SPLITS
        }
        is_cached = spec.runtime.cache.find("tail", spec.tail_key(tuned))
        if not spec.runtime.block_gpus and (is_cached or can_save_tail(self.classifier.backbone)):
            entries["tail"], tail = self._cached_tail(tuned)
        else:
            tail = self._cut_tail()
        release_memory()
        stored = {split: StoredActivations(entries[split].path) for split in SPLITS}
        return Layer(self._activations(stored["train"], tail), self._activations(stored["test"], tail), stored, entries)

    def _cached_tail(self, tuned: Entry) -> tuple[Entry, HookedModel]:
        """Save the tail, so that later cells load no more than that, and load it."""
        spec = self.spec

        def build(folder: Path) -> None:
            save_tail(self.classifier.backbone, spec.layer, folder)

        entry = spec.runtime.cache.get("tail", spec.tail_key(tuned), build)
        self.release()
        tail = load_tail(entry.path, spec.runtime.device)
        tail.fast_paths -= self.check.switched_off.keys()
        return entry, tail

    def _cut_tail(self) -> HookedModel:
        """Drop the lower blocks of the loaded model, if its tail cannot be saved."""
        tail = self.classifier.backbone
        tail.cut(self.spec.layer)
        self.release()
        tail.float().requires_grad_(False)
        return tail

    def _activations(self, stored: StoredActivations, model: HookedModel) -> Activations:
        """Put a split's vectors on the device, with the function that takes such vectors to logits."""
        runtime = self.spec.runtime
        tail: Tail = IsolatedTail(model)
        if self.spec.with_context:  # against stored keys only one token of each text runs, so batches can be larger
            has_keys = len(stored.facts["token_shape"]) > 1
            tail = ContextTail(model, stored, runtime.batch_tokens * (8 if has_keys else 1))
        predicted = stored.logits.argmax(dim=1).to(runtime.device)
        return Activations(stored.hidden().to(runtime.device), predicted, len(self.spec.class_names), tail)
