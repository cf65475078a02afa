"""Join a pretrained model, a dataset and a method's needs into one classifier: its classes, prompt and cache keys.

Only `tuned` and `load` touch weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.errors import InapplicableError, listed, require
from benchmark.models import heads
from benchmark.models.needs import require_offered
from benchmark.models.prompt import FIELDS, Prompt
from benchmark.models.shapes import Shape
from benchmark.runtime.device import Runtime
from benchmark.storage.cache import Entry
from benchmark.storage.files import digest, file_digest, write_json
from benchmark.tasks.base import MethodNeeds
from benchmark.tasks.classification.memory import Footprint
from benchmark.tasks.classification.pretrained import Pretrained
from benchmark.tasks.classification.settings import ClassifierSettings, Training
from benchmark.tasks.datasets.class_matching import is_misordered, match_by_name, match_classes
from benchmark.tasks.datasets.corpus import CHARACTERS_PER_TOKEN, SPLITS, Corpus
from benchmark.tasks.datasets.flaws import Flawed
from benchmark.tasks.datasets.shortcuts import Planted
from benchmark.tasks.datasets.sources import CustomSettings

if TYPE_CHECKING:
    import pandas as pd

    from benchmark.models.classifier import Classifier
    from benchmark.models.classifier_config import ClassifierConfig
    from benchmark.models.template import PromptTemplate

# Raise one when a change to that stage alters its output.
TUNING_VERSION = 3
READING_VERSION = 1
EXPLAINING_VERSION = 3
PROMPT_TOKENS_PER_CLASS = 8  # at most, in our prompt for decoders


class ClassifierSpec(Pretrained):
    """The classifier of one cell, as its settings describe it.

    Args:
        dataset: The texts. Use `corpus`, which is this dataset as it is read for this model.
        runtime: The cache and the device.
        training: The `model.training.*` settings.
        method: What the method needs. By default, that is the activations.
        settings: The other `model.*` settings.
    """

    has_contexts = False
    """Whether the model responds to questions about contexts, which only a subclass lets it."""

    def __init__(
        self,
        dataset: Corpus,
        runtime: Runtime,
        training: dict[str, Any],
        method: MethodNeeds | None = None,
        **settings: Any,
    ) -> None:
        self.method = method or MethodNeeds()
        name = self.method.config.get("name", "This method")
        if dataset.has_contexts and not self.has_contexts:
            raise InapplicableError(
                f"{name} needs classes, and this dataset has contexts. Use a method that scores their sources, such as "
                "leave_one_out or attention."
            )
        if self.has_contexts and not dataset.has_contexts:
            raise InapplicableError(f"{name} scores the sources of a context. Use +dataset=custom_context or xquad.")
        given = ClassifierSettings(training=Training(**training), **settings)
        super().__init__(given, runtime, dataset.sample, dataset.is_next_token)
        self._dataset = dataset
        self.by_text = self.method.by_text
        declared = self.method.config.get("needs") or []
        self.needs = list(declared or ["removal"]) if self.by_text else list(dict.fromkeys(["activations", *declared]))
        """What the method needs of the model and the data."""
        self.model_needs = [need for need in self.needs if need != "rationales"]

    @cached_property
    def corpus(self) -> Corpus:
        """The dataset, with its labels read in the model's terms, and with any shortcut planted."""
        corpus = self._dataset
        if corpus.takes_model_classes:
            corpus = corpus.for_model(self.model_classes)
        if not self.sample.shortcut:
            return corpus
        return (Flawed if self.sample.has_flaws else Planted)(corpus, lambda: self.tokenizer)

    @property
    def class_names(self) -> list[str]:
        """The dataset's classes, or the name of the one score that the model gives."""
        return list(self.model_classes.names or ()) if self.is_scored else self.corpus.class_names

    @property
    def has_classes(self) -> bool:
        """Whether the model chooses among classes, and gives neither one score nor a next token."""
        return not self.is_scored and not self.corpus.is_next_token

    @cached_property
    def class_order(self) -> list[int] | None:
        """The output of a ready classifier for each of the dataset's classes, or None if they are in one order."""
        names, model_names = self.class_names, self.model_classes.names
        if model_names is None or names == model_names:
            return None
        require(
            len(names) == len(model_names),
            f"The model has the {len(model_names)} classes {listed(model_names)}, and the dataset the {len(names)} "
            f"classes {listed(names)}. Tune a new head with model.tuning=top_layers, or give the rows as your own "
            "file.",
        )
        if not self.given.class_names:
            # For a user's own file, dataset.class_names may just be her names for the model's ids.
            is_listed = isinstance(self.sample, CustomSettings) and self.sample.class_names is not None
            if is_listed and not is_misordered(names, model_names):
                return None
            found = match_by_name(names, model_names) if self.output else {}
            if len(found) == 1:  # one label of several has a namesake, so the other class is its absence
                return [1, 0] if any(index != output for index, output in found.items()) else None
        order = match_classes(names, model_names)
        return None if order == sorted(order) else order

    @cached_property
    def prompt(self) -> Prompt | None:
        """The user's prompt, with its label words. With next tokens and no `model.prompt`, it is the bare prefix."""
        given = self.given
        if not self.has_user_prompt:
            return None
        if not self.shape.causal or heads.trained_classes(self.checkpoint):
            what = "model.prompt" if given.prompt else "A dataset of next tokens"
            raise InapplicableError(f"{what} needs a language model that generates text, and {given.path} is none.")
        prompt = Prompt(given.prompt or "{text}", [], bool(given.chat), given.system, given.answer_prefix or "")
        if self.corpus.is_next_token and given.chat:
            require(
                not any(field in prompt.template + prompt.answer_prefix for field in FIELDS),
                "In a chat, a next token's prefix starts the assistant's answer, so that the target follows it. Leave "
                "{text} out: model.prompt is then the user's message, as in 'model.prompt=Write a sentence.'",
            )
        else:
            prompt.check(self.corpus.is_paired)
        if self.corpus.is_next_token:
            require(not given.label_words, "Each row has its own target and foil. Remove model.label_words.")
            return prompt
        names = self.corpus.class_names
        words = given.label_words or list(map(prompt.spelled, names))
        require(
            len(words) == len(names),
            f"model.label_words has {len(words)} words for the {len(names)} classes {listed(names)}.",
        )
        require(
            not is_misordered(names, words),
            f"model.label_words must be in the order of the classes, which is {listed(names)}.",
        )
        return replace(prompt, label_words=list(words))

    @property
    def template(self) -> PromptTemplate:
        """The user's prompt with the tokenizer, which turns texts into the model's inputs without any weights."""
        from benchmark.models.template import PromptTemplate

        assert self.prompt
        positions = self.shape.positions - self.settings.prompt_length
        return PromptTemplate(self.prompt, self.tokenizer, self.max_length, positions)

    @property
    def classifier_config(self) -> ClassifierConfig:
        """The config from which the classifier is built, and which is stored with it."""
        from benchmark.models.classifier_config import ClassifierConfig

        checkpoint, settings = self.checkpoint, self.settings
        return ClassifierConfig(
            path=checkpoint.path,
            commit=checkpoint.commit,
            fingerprint=checkpoint.fingerprint,
            family=self.shape.family,
            class_names=self.class_names,
            precision=settings.precision,
            max_length=self.max_length,
            tuning=settings.tuning,
            top_layers=settings.training.top_layers,
            prompt_length=settings.prompt_length,
            seed=settings.seed,
            with_head=self.with_head,
            paired=self.corpus.is_paired,
            lora=asdict(self.lora) if self.lora else None,
            prompted=self.shape.causal and not self.with_head,
            prompt=asdict(self.prompt) if self.prompt else None,
            output=None if self.output is None else self.output.position,
            class_order=self.class_order,
            stock_class=settings.stock_class,
        )

    @property
    def own_training(self) -> dict[str, Any] | None:
        """The `training` settings of a method that fine-tunes a classifier of its own, such as B-cos."""
        return self.method.config.get("training") if self.by_text else None

    @property
    def lacking(self) -> dict[str, str]:
        """The reason for each need that the model's config alone rules out. Checking the model may add to these."""
        if not self.shape.has_decoder:
            return {}
        why = f"{self.shape.family} is an encoder-decoder, which has no one state for each token"
        return dict.fromkeys(("embeddings", "gradients", "relevance", "attention", "activations"), why)

    def require_classes(self, who: str) -> None:
        """Raise unless the model chooses among classes. `who` names what needs them."""
        if not self.has_classes:
            what = "this model gives one score" if self.is_scored else "this dataset has next tokens"
            raise InapplicableError(
                f"{who} needs classes, and {what}. Use a post-hoc method of token scores, such as occlusion or cp_lrp."
            )

    def recipe(self) -> dict[str, Any]:
        """Return everything that decides the subject. Raise if the method cannot explain this classifier."""
        self._require_applicable()
        recipe = {"classifier": self.classifier_key(), "data": {split: self.corpus.recipe(split) for split in SPLITS}}
        if self.by_text:
            recipe["explaining"] = {"version": EXPLAINING_VERSION, "rows": self.sample.explain_size}
        if not self.by_text or self.sample.has_flaws:  # there, methods of texts and of activations share a table
            recipe["reading"] = {"version": READING_VERSION, "layer": self.layer, "tail": self.settings.tail}
        # Apart from the data, since the classifier and its predictions do not depend on them.
        if answers := self.corpus.answers_recipe():
            recipe["answers"] = answers
        return recipe

    def classifier_key(self) -> dict[str, Any]:
        """Return the cache key of the tuned classifier."""
        settings = self.settings
        key = {
            "version": TUNING_VERSION,
            "base": self.checkpoint.fingerprint,
            "classes": self.class_names,
            "precision": settings.precision,
            "max_length": self.max_length,
            "tuning": settings.tuning,
            "head": self.with_head,
            "paired": self.corpus.is_paired,
            "lora": self.lora and self.lora.fingerprint,
            "prompt": self.prompt and asdict(self.prompt),
            "output": self.output and list(self.output),
            "class_order": self.class_order,
            "stock_class": settings.stock_class,
        }
        if settings.tuning != "none":
            key |= {"training": settings.training_recipe(), "seed": settings.seed, "data": self.corpus.recipe("train")}
        if self.prompt:  # a folder's fingerprint, which stored results hold, leaves out its chat templates
            folders = [Path(own.path) for own in (self.checkpoint, self.lora) if own]
            key["templates"] = [file_digest(file) for folder in folders for file in sorted(folder.glob("*.jinja"))]
        if settings.trust_remote_code:
            key["code"] = digest([file_digest(file) for file in sorted(Path(self.checkpoint.path).glob("*.py"))])
        return key

    def tuned_key(self, tuned: Entry) -> list[Any]:
        """Return the classifier's key with the digest of its `tuned` weights, which may differ between devices."""
        return [self.classifier_key(), tuned.digests["changed.safetensors"]]

    def tail_key(self, tuned: Entry) -> dict[str, Any]:
        """Return the cache key of the `tuned` classifier's blocks above the layer."""
        return {"version": READING_VERSION, "classifier": self.tuned_key(tuned), "layer": self.layer, "format": 2}

    def activations_key(self, tuned: Entry, split: str) -> dict[str, Any]:
        """Return the cache key of the `tuned` classifier's activations on a split."""
        key = {"version": READING_VERSION, "classifier": self.tuned_key(tuned), "layer": self.layer}
        return key | {"data": self.corpus.recipe(split), "context": self.with_context}

    def footprint(self, shape: Shape) -> Footprint:
        """Return the estimates of memory for a model of this shape, on the dataset's longest text."""
        settings = self.settings
        limit = settings.max_length or shape.positions
        if settings.prompt:  # it does not count towards the limit
            prompt_tokens = len(settings.prompt + (settings.system or "")) // CHARACTERS_PER_TOKEN
            length = min(self.corpus.longest, limit) + prompt_tokens + settings.prompt_length
        else:
            prompt_tokens = PROMPT_TOKENS_PER_CLASS * len(self.corpus.class_names) if shape.causal else 0
            length = min(self.corpus.longest + prompt_tokens + settings.prompt_length, limit)
        return Footprint(
            shape,
            settings,
            self.layer_in(shape),
            min(length, shape.positions),
            self.runtime.device_type,
            self.method.config,
        )

    def tuned(self, train: pd.DataFrame) -> Entry:
        """Return the classifier's cache entry, tuning it on `train` if there is none. All methods share it."""
        return self.runtime.cache.get("classifier", self.classifier_key(), partial(self._tune, train))

    def load(self, folder: Path, texts: Sequence[str] | None = None) -> Classifier:
        """Load a cached classifier. Given `texts`, it is checked on those later, and not at once on some of ours.

        The cache's key vouches for its base model, of which only the place may differ.
        """
        from benchmark.models.classifier import Classifier

        return Classifier.load(
            folder,
            self.runtime.device,
            path=self.checkpoint.path,
            lora_path=self.lora.path if self.lora else None,
            verify=False,
            trust=self.settings.trust,
            texts=texts,
            gpus=self.runtime.block_gpus,
        )

    def _require_applicable(self) -> None:
        """Raise if the configs alone show that the method, the model and the data do not go together."""
        method = self.method.config
        name = method.get("name", "This method")
        require_offered(self.needs, self.lacking, name)
        # Only token scores can be about a number that is no class's, and only those of the model as it is.
        if method.get("kind") != "token_scores" or self.own_training:
            self.require_classes(name)
        self._require_family()
        if self.settings.tuning == "soft_prompt" and (self.with_head or not self.shape.causal):
            raise InapplicableError("model.tuning=soft_prompt is for decoders with a prompt. Use top_layers or full.")

    def _require_family(self) -> None:
        """Raise if the method is limited to other architectures."""
        name, families = map(self.method.config.get, ("name", "model_families"))
        if families and self.shape.family not in families:
            raise InapplicableError(f"{name} works on {', '.join(families)} models, not on {self.shape.family}.")

    def _tune(self, train: pd.DataFrame, folder: Path) -> None:
        """Build the classifier, tune it unless it is used as it is, and save it in `folder`."""
        from benchmark.models.classifier import Classifier
        from benchmark.tasks.classification.tuning import tune

        is_tuned = self.settings.tuning != "none"
        texts, labels, ids = (train[column].tolist() for column in ("text", "label", "example_id"))
        seen = set(labels)
        unseen = [name for label, name in enumerate(self.class_names) if label not in seen]
        require(
            not (is_tuned and unseen),
            f"The {len(train)} training rows hold no example of {listed(unseen)}. "
            "Raise dataset.train_size, or check dataset.class_names.",
        )
        config, runtime = self.classifier_config, self.runtime
        classifier = Classifier.from_config(config, runtime.device, self.settings.trust, texts, gpus=runtime.block_gpus)
        history = []
        if is_tuned:
            classifier.require(self.model_needs, None if self.by_text else self.layer)  # before the long work
            history = tune(classifier, texts, labels, ids, self._training())
        classifier.save(folder)
        write_json(folder / "history.json", history)

    def _training(self) -> Training:
        """Return the training settings, with `gradient_checkpointing=null` resolved.

        It costs a second forward pass, so it is on only where memory is short.
        """
        training = self.settings.training
        if training.gradient_checkpointing is not None:
            return training
        without = replace(self.settings, training=replace(training, gradient_checkpointing=False))
        needed = replace(self.footprint(self.shape), settings=without).tuning_bytes()
        return replace(training, gradient_checkpointing=needed > 0.8 * self.runtime.device_memory())
