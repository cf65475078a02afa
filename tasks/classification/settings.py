"""The `model.*` settings of a classifier."""

from dataclasses import asdict, dataclass, field
from typing import Any

from benchmark.errors import require, require_choice, require_non_negative, require_positive
from benchmark.models.classifier_config import Trust
from benchmark.runtime.schedule import AdamWSettings

BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}


@dataclass
class Training(AdamWSettings):
    """How the classifier is tuned: AdamW, with a warm-up and a decay."""

    lr: float = 3e-5
    """AdamW's peak learning rate. The gradient's norm is clipped at 1."""
    head_lr: float | None = None
    """That of the last linear layer. None takes `lr`."""
    schedule: str = "linear"
    """How the rate falls: `linear` or `cosine`."""
    final_lr_share: float = 0.0
    """The last rate, as a share of `lr`."""
    top_layers: int = 2
    """The blocks that `tuning=top_layers` tunes."""
    prompt_length: int = 10
    """The vectors of a soft prompt."""
    gradient_checkpointing: bool | None = False
    """Saves memory at the cost of a second pass. None: where tuning would take over 80% of the device."""

    def check(self, section: str = "model.training") -> None:
        """Raise if a setting is out of range. `section` is where these settings stand in the config."""
        super().check(section)
        require_positive(section, head_lr=self.head_lr, prompt_length=self.prompt_length)
        require_non_negative(section, top_layers=self.top_layers)
        require(0 <= self.final_lr_share <= 1, f"{section}.final_lr_share must be from 0 to 1.")
        require_choice(f"{section}.schedule", self.schedule, ("linear", "cosine"))


@dataclass
class ClassifierSettings:
    """Which model classifies the texts, how it is tuned or prompted, and where it is read."""

    path: str = "???"
    """A hub id or a checkpoint folder."""
    revision: str | None = None
    """A commit, branch or tag on the hub. None keeps the commit that was downloaded."""
    precision: str = "float32"
    """`float32`, `bfloat16` or `float16`, for frozen weights and the blocks. Tuned weights, the head and all metrics
    are float32.
    """
    max_length: int | None = None
    """In tokens: with our prompt, but without yours. None reads as far as the model does, and is the default for a
    model that is not tuned.
    """
    tuning: str = "top_layers"
    """`full`, `top_layers` (and the head), `soft_prompt` or `none`. `auto` is `none` for a trained classifier, unless
    it is to learn a `dataset.shortcut`, and else `top_layers`. For `flaws` it is `full`, up to 500M parameters.
    """
    training: Training = field(default_factory=Training)
    seed: int = 42
    """Seeds the new head, the soft prompt and the tuning."""
    layer: int | None = None
    """The blocks below the vector that concept methods read. None is all of them, so that the tail is the model's own
    head. -1 is all but the last, as a decoder has it in the ClassifSAE paper, and with `tail=context`.
    """
    tail: str = "isolated"
    """`isolated` runs that vector alone through the blocks above, as published. `context` puts it back into its text.
    """
    decoder_head: str = "prompt"
    """`prompt`: a decoder answers with a label's number. `classification`: it has a head, as an encoder does."""
    base: str | None = None
    """The base model of a LoRA adapter, if it is not where the adapter says."""
    trust_remote_code: bool = False
    """Whether the checkpoint's own code may run. A result does not store this permission."""
    allow_pickle: bool = False
    """Whether a `.bin` file may hold more than tensors. A result does not store this permission."""
    stock_class: bool = field(default=False, kw_only=True)
    """Your word that transformers' own classes predict as those that saved the checkpoint, such as a subclass that only
    weights the loss.
    """
    class_names: list[str] | None = field(default=None, kw_only=True)
    """The dataset's name for each class of a trained classifier, in the classifier's order. None matches by name."""
    prompt: str | None = field(default=None, kw_only=True)
    """Makes a language model a classifier. It holds `{text}`, and for pairs `{text_pair}`. In a chat about next
    tokens it holds neither.
    """
    label_words: list[str] | None = field(default=None, kw_only=True)
    """A word for each class, spelled as the model would go on. None takes the classes' names."""
    chat: bool | None = field(default=None, kw_only=True)
    """Whether the prompt is a user's message in the tokenizer's chat template. With None, only our prompt for contexts
    is, where the tokenizer has one.
    """
    system: str | None = field(default=None, kw_only=True)
    """The chat's system message. With none, the template may write its own."""
    answer_prefix: str | None = field(default=None, kw_only=True)
    """Text that starts the answer, before the label word."""

    def check(self) -> None:
        """Raise if a setting is out of range, or lacks another that it goes with."""
        require_choice("model.precision", self.precision, BYTES)
        require_choice("model.tuning", self.tuning, ("full", "top_layers", "soft_prompt", "none", "auto"))
        require_choice("model.decoder_head", self.decoder_head, ("prompt", "classification"))
        require_choice("model.tail", self.tail, ("isolated", "context"))
        require_positive("model", max_length=self.max_length)
        require_non_negative("model", seed=self.seed)
        self.training.check()
        for key in ("label_words", "chat", "system", "answer_prefix"):
            require(self.prompt or not getattr(self, key), f"model.{key} goes with a prompt. Set model.prompt.")
        require(self.chat or self.system is None, "model.system is a message of a chat. Set model.chat=true.")

    def training_recipe(self) -> dict[str, Any]:
        """Return the training settings that can change the tuned weights."""
        recipe = asdict(self.training)
        del recipe["gradient_checkpointing"]
        if self.tuning != "top_layers":
            del recipe["top_layers"]
        if self.tuning != "soft_prompt":
            del recipe["prompt_length"]
        return recipe

    @property
    def trust(self) -> Trust:
        """What the checkpoint is allowed to run."""
        return Trust(self.trust_remote_code, self.allow_pickle)

    @property
    def tunes_head(self) -> bool:
        """Whether tuning changes the layer that gives the logits."""
        return self.tuning in ("top_layers", "full")

    @property
    def prompt_length(self) -> int:
        """The vectors of the soft prompt, or 0 if there is none."""
        return self.training.prompt_length if self.tuning == "soft_prompt" else 0
