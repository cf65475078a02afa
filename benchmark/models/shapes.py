"""A model's sizes, read from its config.json alone. Needs no torch."""

import re
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

# The architectures of the built-in models, whose sizes are read exactly.
ENCODERS = ("bert", "deberta-v2", "distilbert", "roberta")
DECODERS = ("gpt2", "gpt_neox", "gptj", "llama", "mistral")
ROBERTAS = ("roberta", "xlm-roberta", "camembert")
UNLIMITED = 2**20  # positions


def is_decoder(family: str) -> bool:
    """Return whether transformers has the architecture as a causal language model and not as a masked one."""
    return family in DECODERS or (family not in ENCODERS and family in _families("CAUSAL_LM") - _families("MASKED_LM"))


@cache
def _families(task: str) -> set[str]:
    """Return the architectures that transformers has for a task. Its table is read as text, to import no torch."""
    package = find_spec("transformers")
    assert package and package.origin
    source = (Path(package.origin).parent / "models" / "auto" / "modeling_auto.py").read_text("utf-8")
    table = source.partition(f"\nMODEL_FOR_{task}_MAPPING_NAMES")[2].partition("\n)")[0]
    return set(re.findall(r'\(\s*"([^"]+)",', table))


@dataclass(frozen=True)
class Shape:
    """The sizes of a transformer, from which its memory is estimated."""

    family: str
    """The `model_type` of its config."""
    width: int
    blocks: int
    inner: int
    """The width inside an MLP."""
    heads: int
    key_value_width: int
    """The width of all heads' keys together, which is also that of their values."""
    vocabulary: int
    positions: int
    """The longest input, after reserved positions."""
    tied: bool = False
    """Whether a decoder's output matrix is its embeddings."""
    has_decoder: bool = False
    """Whether it is an encoder-decoder."""
    query_width: int | None = field(default=None, kw_only=True)
    """The width of all heads' queries together, if that is not `width`."""

    @classmethod
    def of(cls, config: dict[str, Any]) -> "Shape":
        """Return the sizes in a config.json, which each architecture has under one of a few names."""
        sizes = config | (config.get("text_config") or {})

        def first(*names: str, default: int = 0) -> int:
            return next((size for size in map(sizes.get, names) if type(size) is int and size > 0), default)

        family = str(config.get("model_type"))
        width = first("hidden_size", "dim", "n_embd", "d_model", "emb_dim")
        heads = first("num_attention_heads", "n_heads", "n_head", "num_heads", "encoder_attention_heads", default=1)
        reserved = config.get("pad_token_id", 1) + 1 if family in ROBERTAS else 0
        query_width = heads * first("head_dim")
        return cls(
            family=family,
            width=width,
            blocks=first("num_hidden_layers", "n_layers", "n_layer", "num_layers", "encoder_layers"),
            inner=first("intermediate_size", "hidden_dim", "n_inner", "ffn_dim", "d_ff", default=4 * width),
            heads=heads,
            key_value_width=first("num_key_value_heads", default=heads) * first("head_dim", default=width // heads),
            vocabulary=first("vocab_size"),
            positions=first("max_position_embeddings", "n_positions", "max_seq_len", default=UNLIMITED) - reserved,
            tied=is_decoder(family) and config.get("tie_word_embeddings", family == "gpt2"),
            has_decoder=bool(config.get("is_encoder_decoder")),
            query_width=None if query_width in (0, width) else query_width,
        )

    @property
    def causal(self) -> bool:
        return is_decoder(self.family) and not self.has_decoder

    @property
    def gated(self) -> bool:
        """Whether its MLP has a gate, and so three matrices."""
        return self.family == "modernbert" or (self.causal and self.family not in ("gpt2", "gpt_neox", "gptj"))

    @property
    def block_parameters(self) -> int:
        """The entries of one block's matrices. Biases and norms add under 0.3% at any real width."""
        attention = 2 * (self.query_width or self.width) + 2 * self.key_value_width
        return self.width * (attention + (3 if self.gated else 2) * self.inner)

    @property
    def parameters(self) -> int:
        """The entries of the word embeddings and of the blocks."""
        return self.vocabulary * self.width + self.blocks * self.block_parameters

    @property
    def output_parameters(self) -> int:
        """The entries of a decoder's output matrix, of which only the label rows stay after loading."""
        return self.vocabulary * self.width if self.causal and not self.tied else 0


# Lets `plan` size a job on a machine that cannot reach these models.
PUBLISHED = {
    "microsoft/deberta-v3-large": Shape("deberta-v2", 1024, 24, 4096, 16, 1024, 128100, 512),
    "EleutherAI/pythia-1b": Shape("gpt_neox", 2048, 16, 8192, 8, 2048, 50304, 2048),
    "EleutherAI/gpt-j-6b": Shape("gptj", 4096, 28, 16384, 16, 4096, 50400, 2048),
    "mistralai/Mistral-7B-Instruct-v0.1": Shape("mistral", 4096, 32, 14336, 32, 1024, 32000, 32768),
    "meta-llama/Llama-3.1-8B-Instruct": Shape("llama", 4096, 32, 14336, 32, 1024, 128256, 131072),
    "Qwen/Qwen2.5-1.5B-Instruct": Shape("qwen2", 1536, 28, 8960, 12, 256, 151936, 32768, tied=True),
    "google/gemma-3-1b-it": Shape("gemma3_text", 1152, 26, 6912, 4, 256, 262144, 32768, tied=True, query_width=1024),
}
