"""A frozen translation model behind one interface. All that differs between T5, Marian and mBART is here."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSeq2SeqLM, GenerationConfig

from benchmark.errors import require
from benchmark.models.pretrained import reading_checkpoint
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.translation.codec import Codec, Ids, Pairs

States = Float[Tensor, "*batch hidden"]
Tokens = Int[Tensor, "batch token"]


class ForcedBatch(NamedTuple):
    """Pairs as the teacher takes them under teacher forcing, padded on the right."""

    source: Int[Tensor, "batch source"]
    """With the task's prefix."""
    mask: Bool[Tensor, "batch source"]
    decoder_input: Int[Tensor, "batch target"]
    """The start token, and all of the target but its last token."""
    target: Int[Tensor, "batch target"]
    shapes: list[tuple[int, int]]
    """The target's and the source's length of each pair, without padding."""


class CrossAttention(NamedTuple):
    """A decoder block's cross-attention, with its value and output projections."""

    module: nn.Module
    values: nn.Module
    output: nn.Linear


def _padded(rows: Sequence[Ids], value: int, device: torch.device) -> tuple[Tokens, Bool[Tensor, "batch token"]]:
    """Return the rows padded on the right with `value`, and a mask of their real tokens."""
    ids = pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=value)
    mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
    return ids.to(device), mask.to(device)


@contextmanager
def hooked(modules: Iterable[nn.Module], hook: Callable[[nn.Module, Any, Any], Any]) -> Iterator[None]:
    """Register a forward hook on each of the modules, for the length of the `with` block."""
    with ExitStack() as stack:
        for module in modules:
            stack.callback(module.register_forward_hook(hook).remove)
        yield


class Teacher(ABC):
    """An encoder-decoder that translates, and that can be run from its embeddings, as attribution needs."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.encoder, self.decoder = model.get_encoder(), model.get_decoder()
        self.pad, self.eos = model.config.pad_token_id, model.config.eos_token_id
        start = getattr(model.config, "decoder_start_token_id", None)
        self.start = self.eos if start is None else start

    @staticmethod
    def load(checkpoint: Checkpoint, device: torch.device) -> "Teacher":
        """Load a checkpoint in float32, frozen, as the subclass for its family."""
        with reading_checkpoint(checkpoint.path):
            model, report = AutoModelForSeq2SeqLM.from_pretrained(
                checkpoint.source,
                revision=checkpoint.commit,
                dtype=torch.float32,
                attn_implementation="eager",  # a fused kernel returns no weights
                use_kernels=False,  # or on CUDA transformers fetches others from the hub
                output_loading_info=True,
            )
        missing = [name for name in report["missing_keys"] if "embed_positions" not in name]
        require(not missing, f"{checkpoint.path} is no whole translation model: it lacks {', '.join(missing[:3])}.")
        return FAMILIES[checkpoint.config["model_type"]](model.to(device).requires_grad_(False).eval())

    @property
    def device(self) -> torch.device:
        return torch.device(self.model.device)

    def forced(self, pairs: Pairs, prefix: Ids) -> ForcedBatch:
        """Return the pairs as one batch for teacher forcing, with the task's `prefix` before each source."""
        source, mask = _padded([[*prefix, *ids] for ids in pairs.sources], self.pad, self.device)
        decoder_input, _ = _padded([[self.start, *ids[:-1]] for ids in pairs.targets], self.pad, self.device)
        shapes = [(rows, len(prefix) + columns) for rows, columns in pairs.shapes]
        return ForcedBatch(source, mask, decoder_input, _padded(pairs.targets, self.pad, self.device)[0], shapes)

    def embed(self, source: Tokens, decoder_input: Tokens) -> tuple[States, States]:
        """Return the tokens as they enter the encoder and the decoder: scaled, and with no positions yet."""
        return self.encoder.embed_tokens(source), self.decoder.embed_tokens(decoder_input)

    def states(self, source: States, mask: Bool[Tensor, "batch source"], decoder_input: States) -> States:
        """Return the decoder's final states, from the embeddings of both sides. `mask` is the source's alone."""
        memory = self.encoder(inputs_embeds=source, attention_mask=mask).last_hidden_state
        return self.decoder(
            inputs_embeds=decoder_input, encoder_hidden_states=memory, encoder_attention_mask=mask, use_cache=False
        ).last_hidden_state

    def read(self, batch: ForcedBatch) -> States:
        """Return the decoder's final states, from a batch of token ids."""
        source, decoder_input = self.embed(batch.source, batch.decoder_input)
        return self.states(source, batch.mask, decoder_input)

    def translate(self, sources: Sequence[Ids], codec: Codec, max_tokens: int) -> list[Ids]:
        """Decode greedily, and return the generated ids. Each translation ends in EOS, within `max_tokens`."""
        ids, mask = _padded([[*codec.prefix, *source] for source in sources], self.pad, self.device)
        limits = [min(max_tokens, 3 * len(source) + 10) for source in sources]  # against a teacher that repeats itself
        self.model.generation_config = GenerationConfig(  # in place of the checkpoint's, which may ask for beams
            max_new_tokens=max(limits),
            decoder_start_token_id=self.start,
            eos_token_id=self.eos,
            pad_token_id=self.pad,
            suppress_tokens=[self.pad],
            forced_bos_token_id=next(iter(codec.leads[1]), None),  # the target's language code, for mBART
        )
        generated = self.model.generate(ids, attention_mask=mask)[:, 1:].tolist()
        cut = [[*tokens[: limit - 1], self.eos] for tokens, limit in zip(generated, limits, strict=True)]
        return [tokens[: tokens.index(self.eos) + 1] for tokens in cut]

    @abstractmethod
    def logits(self, states: States) -> Float[Tensor, "*batch vocabulary"]:
        """Return the logits of the decoder's final states."""

    @property
    @abstractmethod
    def blocks(self) -> tuple[nn.ModuleList, nn.ModuleList]:
        """The encoder's blocks, and the decoder's."""

    @abstractmethod
    def cross_attention(self, block: Any) -> CrossAttention:
        """Return the cross-attention of a decoder block."""

    @abstractmethod
    def stream_entry(self, block: Any) -> nn.Module:
        """Return the module that first receives the residual stream with the cross-attention added."""

    @abstractmethod
    def after_cross_attention(self, block: Any, stream: States) -> States:
        """Run the rest of a decoder block, from `stream_entry` on. It treats each position alone."""

    def final_norm(self, states: States) -> States:
        """Apply the norm that follows the decoder's last block, in the families that have one."""
        return states


class T5(Teacher):
    """A teacher of the T5 family."""

    def logits(self, states: States) -> Float[Tensor, "*batch vocabulary"]:
        config = self.model.config
        return self.model.lm_head(states * config.d_model**-0.5 if config.scale_decoder_outputs else states)

    @property
    def blocks(self) -> tuple[nn.ModuleList, nn.ModuleList]:
        return self.encoder.block, self.decoder.block

    def cross_attention(self, block: Any) -> CrossAttention:
        module = block.layer[1].EncDecAttention
        return CrossAttention(module, module.v, module.o)

    def stream_entry(self, block: Any) -> nn.Module:
        return block.layer[-1]

    def after_cross_attention(self, block: Any, stream: States) -> States:
        return block.layer[-1](stream)

    def final_norm(self, states: States) -> States:
        return self.decoder.final_layer_norm(states)


class BartLike(Teacher):
    """What Marian and mBART share: the names of their modules, and a bias on the logits."""

    def logits(self, states: States) -> Float[Tensor, "*batch vocabulary"]:
        return nn.functional.linear(states, self.model.lm_head.weight, self.model.final_logits_bias[0])

    @property
    def blocks(self) -> tuple[nn.ModuleList, nn.ModuleList]:
        return self.encoder.layers, self.decoder.layers

    def cross_attention(self, block: Any) -> CrossAttention:
        module = block.encoder_attn
        return CrossAttention(module, module.v_proj, module.out_proj)

    @staticmethod
    def feed_forward(block: Any, states: States) -> States:
        return block.fc2(block.activation_fn(block.fc1(states)))


class Marian(BartLike):
    """A Marian teacher, such as OPUS-MT's. Each norm follows its layer."""

    def embed(self, source: Tokens, decoder_input: Tokens) -> tuple[States, States]:
        first, second = super().embed(source, decoder_input)
        return first * self.encoder.embed_scale, second * self.decoder.embed_scale

    def states(self, source: States, mask: Bool[Tensor, "batch source"], decoder_input: States) -> States:
        """Return the final states, undoing the scale first: Marian's decoder applies it again, unlike its encoder."""
        return super().states(source, mask, decoder_input / self.decoder.embed_scale)

    def stream_entry(self, block: Any) -> nn.Module:
        return block.encoder_attn_layer_norm

    def after_cross_attention(self, block: Any, stream: States) -> States:
        stream = block.encoder_attn_layer_norm(stream)
        return block.final_layer_norm(stream + self.feed_forward(block, stream))


class MBart(BartLike):
    """An mBART teacher. Each norm precedes its layer."""

    def stream_entry(self, block: Any) -> nn.Module:
        return block.final_layer_norm

    def after_cross_attention(self, block: Any, stream: States) -> States:
        return stream + self.feed_forward(block, block.final_layer_norm(stream))

    def final_norm(self, states: States) -> States:
        return self.decoder.layer_norm(states)


FAMILIES: dict[str, type[Teacher]] = {"t5": T5, "marian": Marian, "mbart": MBart}
