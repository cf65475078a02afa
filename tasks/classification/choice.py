"""The classifier that the settings, the checkpoint and the data describe. Nothing here loads weights."""

from __future__ import annotations

from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from benchmark.errors import InapplicableError, UnavailableError, listed, require
from benchmark.models import heads
from benchmark.models.lora import Lora, find_model
from benchmark.models.prompt import FIELDS, Prompt
from benchmark.models.shapes import DECODERS, PUBLISHED, UNLIMITED, Shape
from benchmark.runtime.device import Runtime
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.classification.settings import ClassifierSettings, Training
from benchmark.tasks.datasets.class_matching import is_misordered, match_by_name, match_classes
from benchmark.tasks.datasets.corpus import Corpus
from benchmark.tasks.datasets.custom import CustomSettings
from benchmark.tasks.datasets.multi_label import two_classes
from benchmark.tasks.datasets.shortcuts import Planted

if TYPE_CHECKING:
    from benchmark.models.classifier import ClassifierConfig
    from benchmark.models.prompt_template import PromptTemplate


class ClassifierChoice:
    """Resolves the `model.*` settings into classes, a prompt, a layer and a length."""

    def __init__(self, corpus: Corpus, runtime: Runtime, training: dict[str, Any], **settings: Any) -> None:
        self.runtime, self._given = runtime, ClassifierSettings(training=Training(**training), **settings)
        self._given.check()
        require(self._given.path, "Name your model: model.path=<folder or hub id>.")
        corpus.model_classes, corpus.model_outputs = lambda: self.model_classes, lambda: self._outputs
        corpus.label_words = self._given.label_words or ()
        self.corpus = corpus  # planting reads a user's file, which asks for the model's classes
        if corpus.sample.shortcut:
            self.corpus = Planted(corpus, lambda: self.tokenizer)

    @cached_property
    def settings(self) -> ClassifierSettings:
        given = self._given
        if given.tuning == "auto":
            is_ready = self._has_user_prompt or (self.trained_classes and not self.corpus.sample.shortcut)
            return replace(given, tuning="none" if is_ready else "top_layers")
        return given

    @cached_property
    def _found(self) -> tuple[Checkpoint, Lora | None]:
        return find_model(self._given.path, self._given.revision, self._given.base, self.runtime.cache)

    @property
    def checkpoint(self) -> Checkpoint:
        """For an adapter, its base."""
        return self._found[0]

    @property
    def lora(self) -> Lora | None:
        return self._found[1]

    @cached_property
    def trained_classes(self) -> list[str] | None:
        """The classes of the checkpoint's own head, if it has one and that is to be used."""
        if self._has_user_prompt:
            return None
        # Beyond the built-in architectures, a trained head that is used as it is wins over the prompt.
        prompt_wins = self.shape.family in DECODERS or self._given.tuning not in ("none", "auto")
        return None if self._asks_for_prompt and prompt_wins else heads.trained_classes(self.checkpoint)

    @cached_property
    def output(self) -> heads.Output | None:
        """The one output that is explained, for a multi-label or a regression head that is used as it is."""
        label, outputs = self._explain_label, self._outputs
        return heads.explained_output(self.checkpoint, outputs, label, self._given.path) if outputs else None

    @property
    def model_classes(self) -> list[str] | None:
        """The classes of a classifier that is used as it is."""
        if self.output is None:
            own = self._outputs
        else:
            own = [self._explain_label or "score"] if self.output.is_score else two_classes(str(self._explain_label))
        if (given := self._given.class_names) is None or own is None:
            return own
        require(
            len(set(given)) == len(given) == len(own),
            f"model.class_names needs {len(own)} distinct names, one for each of {listed(own)}.",
        )
        return list(given)

    @cached_property
    def class_order(self) -> list[int] | None:
        """The output of a ready classifier for each of the dataset's classes. None if they are in one order."""
        names, own = self.class_names, self.model_classes
        if own is None or names == own:
            return None
        require(
            len(names) == len(own),
            f"The model has the {len(own)} classes {listed(own)}, and the dataset the {len(names)} classes "
            f"{listed(names)}. Tune a new head with model.tuning=top_layers, or give the rows as your own file.",
        )
        is_named = self._given.class_names or is_misordered(names, own)
        if self._dataset_renames_classes and not is_named:
            return None
        if self.output and not self._given.class_names and len(found := match_by_name(names, own)) == 1:
            return [1, 0] if any(index != output for index, output in found.items()) else None  # a label, and the rest
        order = match_classes(names, own)
        return None if order == sorted(order) else order

    @property
    def class_names(self) -> list[str]:
        return list(self.model_classes or ()) if self.is_scored else self.corpus.class_names

    @property
    def is_scored(self) -> bool:
        return self.output is not None and self.output.is_score

    @property
    def has_classes(self) -> bool:
        return not self.is_scored and not self.corpus.is_next_token

    @cached_property
    def prompt(self) -> Prompt | None:
        """The user's prompt. A next token's prefix needs none, and then stands alone."""
        given = self._given
        if not self._has_user_prompt:
            return None
        if not self.shape.causal or heads.trained_classes(self.checkpoint):
            what = "model.prompt" if given.prompt else "A dataset of next tokens"
            raise InapplicableError(f"{what} needs a language model that generates text, and {given.path} is none.")
        prompt = Prompt(given.prompt or "{text}", [], given.chat, given.system, given.answer_prefix or "")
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

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(self.checkpoint.config)

    @property
    def known_shape(self) -> Shape:
        """The model's shape, or its published one if the model cannot be had."""
        try:
            return self.shape
        except UnavailableError:
            if self._given.path not in PUBLISHED:
                raise
            return PUBLISHED[self._given.path]

    @property
    def with_head(self) -> bool:
        is_prompted = self._has_user_prompt or (self._asks_for_prompt and not self.trained_classes)
        return self.shape.causal and not is_prompted

    @property
    def _has_user_prompt(self) -> bool:
        return bool(self._given.prompt) or self.corpus.is_next_token

    @property
    def _outputs(self) -> list[str] | None:
        return self.trained_classes if self.settings.tuning == "none" else None

    @property
    def _dataset_renames_classes(self) -> bool:
        """Whether the user has listed her own file's names for the model's ids, in `dataset.class_names`."""
        return isinstance(sample := self.corpus.sample, CustomSettings) and sample.class_names is not None

    @property
    def _explain_label(self) -> str | None:
        return self.corpus.sample.explain_label

    @property
    def _asks_for_prompt(self) -> bool:
        return self.shape.causal and self._given.decoder_head == "prompt"

    @cached_property
    def layer(self) -> int:
        return self._layer(self.shape)

    @property
    def max_length(self) -> int:
        """The user's limit, or else the tokenizer's, which a language model that generates does not heed.

        The model's own always holds.
        """
        generates = self.settings.tuning == "none" and self.shape.causal and not self.with_head
        of_tokenizer = None if generates else self._tokenizer_config.get("model_max_length")
        return int(min(self.settings.max_length or of_tokenizer or UNLIMITED, self.shape.positions))

    @property
    def with_context(self) -> bool:
        return self.settings.tail == "context" and self.layer < self.shape.blocks

    @property
    def blueprint(self) -> ClassifierConfig:
        from benchmark.models.classifier import ClassifierConfig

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

    @cached_property
    def tokenizer(self) -> Any:
        from benchmark.models.loading import without_unembedded
        from benchmark.tasks.classification.classifier import tokenizer_of

        return without_unembedded(tokenizer_of(self.blueprint, self.settings.trust), self.shape.vocabulary)

    @property
    def template(self) -> PromptTemplate:
        """That of the user's prompt, which needs no weights."""
        from benchmark.models.prompt_template import PromptTemplate

        assert self.prompt
        positions = self.shape.positions - self.settings.prompt_length
        return PromptTemplate(self.prompt, self.tokenizer, self.max_length, positions)

    def require_fitting_data(self) -> None:
        """Refuse data that cannot tune this model, and settings of classes that do not apply to it."""
        names = self.class_names
        if (label := self._explain_label) and not self.is_scored:
            require(
                names == two_classes(label) or (self.output and len(names) == 2),
                "dataset.explain_label needs +dataset=custom, or a multi-label model and a dataset of two classes.",
            )
        if self.settings.tuning != "none":
            self.corpus.require_labels("Tuning the model")
        require(
            self._given.class_names is None or self.model_classes,
            "model.class_names names the outputs of a trained classifier that is used as it is. Here the classes are "
            "the dataset's: set dataset.class_names, or under a prompt model.label_words.",
        )

    @cached_property
    def _tokenizer_config(self) -> dict[str, Any]:
        home = self.checkpoint
        if (lora := self.lora) and lora.has_tokenizer:
            home = replace(home, path=lora.path, commit=lora.commit)
        return home.settings("tokenizer_config.json")

    def _layer(self, shape: Shape) -> int:
        if (layer := self.settings.layer) is None:
            return shape.blocks - 1 if shape.causal else shape.blocks
        require(
            1 <= layer <= shape.blocks,
            f"model.layer must be from 1 to {shape.blocks} for this model, not {layer}."
            + (" At layer 0 the read-out token is the same for every text." if layer == 0 else ""),
        )
        return layer
