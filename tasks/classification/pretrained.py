"""What the checkpoint in `model.path` says about itself: its shape, its tokenizer and its classes.

Nothing here loads weights or reads data, and the hub is asked only when a property needs it.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

from benchmark.errors import UnavailableError, listed, require
from benchmark.models import heads
from benchmark.models.lora import Lora, find_model
from benchmark.models.shapes import DECODERS, PUBLISHED, UNLIMITED, Shape
from benchmark.runtime.device import Runtime
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.classification.settings import ClassifierSettings
from benchmark.tasks.datasets.corpus import ModelClasses, SampleSettings
from benchmark.tasks.datasets.labels import two_classes

MOST_TUNED_WHOLE = 500e6  # parameters of a model that `tuning=auto` tunes whole, so that it learns planted pairs


class Pretrained:
    """The model that the `model.*` settings name, before it meets any data.

    Args:
        given: The `model.*` settings, in which `tuning` may still be `auto`.
        runtime: Has the cache, in which checkpoints are found.
        sample: The `dataset.*` settings, of which `shortcut` and `explain_label` decide how the model is used.
        is_next_token: Whether the model is to predict next tokens.
    """

    def __init__(
        self, given: ClassifierSettings, runtime: Runtime, sample: SampleSettings, is_next_token: bool
    ) -> None:
        given.check()
        require(given.path, "Name your model: model.path=<folder or hub id>.")
        self.given = given
        self.runtime = runtime
        self.sample = sample
        self.has_user_prompt = bool(given.prompt) or is_next_token

    @cached_property
    def settings(self) -> ClassifierSettings:
        """The settings with `tuning=auto` resolved: a model is used as it is if it can classify already."""
        if self.given.tuning != "auto":
            return self.given
        is_ready = self.has_user_prompt or (self.trained_classes and not self.sample.shortcut)
        is_whole = self.sample.has_flaws and not self.lora and self.shape.parameters <= MOST_TUNED_WHOLE
        return replace(self.given, tuning="none" if is_ready else "full" if is_whole else "top_layers")

    @property
    def checkpoint(self) -> Checkpoint:
        """The model's files or, for a LoRA adapter, those of its base model."""
        return self._files[0]

    @property
    def lora(self) -> Lora | None:
        """The adapter, if `model.path` names one."""
        return self._files[1]

    @cached_property
    def shape(self) -> Shape:
        """The model's architecture and sizes, from its config."""
        return Shape.of(self.checkpoint.config)

    @property
    def known_shape(self) -> Shape:
        """The model's shape, or its published one if the model cannot be had."""
        try:
            return self.shape
        except UnavailableError:
            if self.given.path not in PUBLISHED:
                raise
            return PUBLISHED[self.given.path]

    @cached_property
    def tokenizer(self) -> Any:
        """The model's tokenizer. Loading it imports transformers."""
        from benchmark.models.pretrained import drop_unembedded_tokens, load_tokenizer

        files = self._tokenizer_files
        return drop_unembedded_tokens(load_tokenizer(files.path, files.commit, self.given.trust), self.shape.vocabulary)

    @cached_property
    def trained_classes(self) -> list[str] | None:
        """The classes of the checkpoint's own head, if it has one and no prompt is to take its place."""
        if self.has_user_prompt:
            return None
        # Beyond the built-in architectures, a trained head that is used as it is wins over our prompt.
        prompt_wins = self.shape.family in DECODERS or self.given.tuning not in ("none", "auto")
        return None if self._asks_for_our_prompt and prompt_wins else heads.trained_classes(self.checkpoint)

    @cached_property
    def output(self) -> heads.Output | None:
        """The one output that is explained, for a multi-label or a regression head that is used as it is."""
        if not self._outputs:
            return None
        return heads.explained_output(self.checkpoint, self._outputs, self.sample.explain_label, self.given.path)

    @property
    def is_scored(self) -> bool:
        """Whether the model gives one score, as a reward model does, and no classes."""
        return self.output is not None and self.output.is_score

    @cached_property
    def model_classes(self) -> ModelClasses:
        """What the model says about its classes, under the names in `model.class_names` if those are set."""
        label = self.sample.explain_label
        if self.output is None:
            names = self._outputs
        elif self.output.is_score:
            names = [label or "score"]
        else:
            names = two_classes(str(label))
        renamed = self.given.class_names
        if names is not None and renamed is not None:
            require(
                len(set(renamed)) == len(renamed) == len(names),
                f"model.class_names needs {len(names)} distinct names, one for each of {listed(names)}.",
            )
            names = list(renamed)
        tuned_from = self.trained_classes if self.sample.shortcut else None
        return ModelClasses(names, self._outputs, self.given.label_words or (), tuned_from or ())

    @property
    def with_head(self) -> bool:
        """Whether the model is a decoder that classifies with a head, and not by answering a prompt."""
        is_prompted = self.has_user_prompt or (self._asks_for_our_prompt and not self.trained_classes)
        return self.shape.causal and not is_prompted

    @property
    def max_length(self) -> int:
        """The most tokens of a text that are read: the user's limit or else the tokenizer's, within the model's own.

        A language model that is used as it is does not heed its tokenizer's limit.
        """
        generates = self.settings.tuning == "none" and self.shape.causal and not self.with_head
        of_tokenizer = None if generates else self._tokenizer_config.get("model_max_length")
        return int(min(self.settings.max_length or of_tokenizer or UNLIMITED, self.shape.positions))

    @cached_property
    def layer(self) -> int:
        """The number of blocks below the vector that concept methods read."""
        return self.layer_in(self.shape)

    def layer_in(self, shape: Shape) -> int:
        """Return `model.layer`, or its default for a model of this shape. Raise if the model has no such layer."""
        layer = self.given.layer
        if layer is None:  # a context needs a block to attend to it
            return shape.blocks - (shape.causal and self.given.tail == "context")
        require(
            layer and -shape.blocks < layer <= shape.blocks,
            f"model.layer must be from 1 to {shape.blocks} for this model, or count back from there, not {layer}."
            + (" At layer 0 the read-out token is the same for every text." if layer == 0 else ""),
        )
        return layer if layer > 0 else shape.blocks + layer

    @property
    def with_context(self) -> bool:
        """Whether the blocks above the layer need the text's other tokens, which must then be stored too."""
        return self.given.tail == "context" and self.layer < self.shape.blocks

    @cached_property
    def _files(self) -> tuple[Checkpoint, Lora | None]:
        return find_model(self.given.path, self.given.revision, self.given.base, self.runtime.cache)

    @property
    def _tokenizer_files(self) -> Checkpoint:
        """The adapter's folder if it has a tokenizer, and else the model's."""
        if self.lora and self.lora.has_tokenizer:
            return replace(self.checkpoint, path=self.lora.path, commit=self.lora.commit)
        return self.checkpoint

    @cached_property
    def _tokenizer_config(self) -> dict[str, Any]:
        return self._tokenizer_files.json_file("tokenizer_config.json")

    @property
    def _outputs(self) -> list[str] | None:
        """The names of all outputs of a head that is used as it is."""
        return self.trained_classes if self.settings.tuning == "none" else None

    @property
    def _asks_for_our_prompt(self) -> bool:
        return self.shape.causal and self.given.decoder_head == "prompt"
