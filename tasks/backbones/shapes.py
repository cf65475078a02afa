"""A backbone's sizes, read from its config.json alone."""

from dataclasses import dataclass
from typing import Any

from benchmark.core.errors import InapplicableError

ENCODERS = ("bert", "deberta-v2", "distilbert", "roberta")
DECODERS = ("gpt2", "gpt_neox", "gptj", "llama", "mistral")
# The methods whose configs say `any_family`.
BLACK_BOX_METHODS = ["occlusion", "shapley_sampling", "lime", "saliency", "input_x_gradient"]
BLACK_BOX_METHODS += ["integrated_gradients", "sequential_ig", "random_tokens"]


def unsupported(family: str) -> str:
    return (
        f"The model family '{family}' is not supported. Supported: {', '.join(ENCODERS + DECODERS)}. On a trained "
        "classifier of another family, given as +model=custom, these methods still work: "
        f"{', '.join(BLACK_BOX_METHODS)}."
    )


@dataclass(frozen=True)
class Shape:
    family: str
    width: int
    blocks: int
    inner: int
    heads: int
    key_value_width: int
    vocabulary: int
    positions: int
    """The longest input, after reserved positions."""
    tied: bool = False

    @classmethod
    def of(cls, config: dict[str, Any], *, any_family: bool = False) -> "Shape":
        """With `any_family`, another family's sizes are read as far as it names them in the usual ways."""

        def first(*names: str, default: int = 0) -> int:
            return int(next((config[name] for name in names if config.get(name)), default))

        family = str(config.get("model_type"))
        is_known = family in ENCODERS + DECODERS
        if not is_known and not any_family:
            raise InapplicableError(unsupported(family))
        for option in ("conv_kernel_size", "scale_attn_by_inverse_layer_idx"):
            if is_known and config.get(option):  # these tie a block's work to its place, which the tail does not keep
                raise InapplicableError(f"Models with {option} in their config are not supported.")
        width = first("hidden_size", "dim", "n_embd", "d_model")
        heads = first("num_attention_heads", "n_heads", "n_head", default=1)
        # RoBERTa's relatives reserve two positions as well, and an unknown family may be one of them.
        reserved = config.get("pad_token_id", 1) + 1 if family == "roberta" else 2 * (not is_known)
        return cls(
            family=family,
            width=width,
            blocks=first("num_hidden_layers", "n_layers", "n_layer"),
            inner=first("intermediate_size", "hidden_dim", "n_inner", default=4 * width),
            heads=heads,
            key_value_width=first("num_key_value_heads", default=heads) * first("head_dim", default=width // heads),
            vocabulary=first("vocab_size"),
            positions=first("max_position_embeddings", "n_positions", default=512) - reserved,
            tied=family in DECODERS and config.get("tie_word_embeddings", family == "gpt2"),
        )

    @property
    def is_known(self) -> bool:
        return self.family in ENCODERS + DECODERS

    @property
    def causal(self) -> bool:
        return self.family in DECODERS

    @property
    def gated(self) -> bool:
        return self.family in ("llama", "mistral")

    @property
    def block_parameters(self) -> int:
        """The matrices only: biases and norms add under 0.3% at any real width."""
        return self.width * (2 * self.width + 2 * self.key_value_width + (3 if self.gated else 2) * self.inner)

    @property
    def parameters(self) -> int:
        """Word embeddings and blocks."""
        return self.vocabulary * self.width + self.blocks * self.block_parameters

    @property
    def output_parameters(self) -> int:
        """A decoder's output matrix, of which only the label rows stay after loading."""
        return self.vocabulary * self.width if self.causal and not self.tied else 0


# Lets `plan` size a job on a machine that cannot reach these models.
PUBLISHED = {
    "microsoft/deberta-v3-large": Shape("deberta-v2", 1024, 24, 4096, 16, 1024, 128100, 512),
    "EleutherAI/pythia-1b": Shape("gpt_neox", 2048, 16, 8192, 8, 2048, 50304, 2048),
    "EleutherAI/gpt-j-6b": Shape("gptj", 4096, 28, 16384, 16, 4096, 50400, 2048),
    "mistralai/Mistral-7B-Instruct-v0.1": Shape("mistral", 4096, 32, 14336, 32, 1024, 32000, 32768),
    "meta-llama/Llama-3.1-8B-Instruct": Shape("llama", 4096, 32, 14336, 32, 1024, 128256, 131072),
}
