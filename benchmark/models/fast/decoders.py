"""Adapters for decoders, whose head reads the last token: a classification head, or a language model's own."""

from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import nn
from transformers import AutoModelForCausalLM, DynamicCache
from transformers.activations import NewGELUActivation

from benchmark.models.activations import Hidden, Indices, Logits
from benchmark.models.fast.adapter import Adapter
from benchmark.models.fast.packing import Slots
from benchmark.models.hooked import EMBEDDINGS, Context, Reading, States
from benchmark.models.hooks import is_patched
from benchmark.models.tokens import Batch, Mask


class Decoder(Adapter):
    """What the decoders' adapters share. A subclass names its final norm, and implements `lone_token`."""

    auto_class = AutoModelForCausalLM
    blocks_name = "layers"
    norm_name: ClassVar[str]
    """The name in the trunk of the norm after the last block."""
    position = "last"
    causal = True

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        for name, module in list(model.named_modules()):
            # The same function, in one pass over the memory and not eight.
            if type(module) is NewGELUActivation and not is_patched(NewGELUActivation):
                model.set_submodule(name, nn.GELU("tanh").train(module.training))
                self.known_modules.add(nn.GELU)

    @property
    def head(self) -> nn.Sequential:
        output = self.model.score if hasattr(self.model, "score") else self.model.get_output_embeddings()
        return nn.Sequential(self.trunk.get_submodule(self.norm_name), output)

    def run(
        self,
        batch: Batch,
        layer: int | None = None,
        *,
        embeddings: States | None = None,
        with_context: bool = False,
        read: Mask | None = None,
    ) -> Reading:
        """As `HookedModel.run`. With the fast path `tail`, a context is the keys and values of the upper blocks."""
        if read is not None:
            return super().run(batch, embeddings=embeddings, read=read)
        if layer is None and "packing" in self.fast_paths and self.blocks[-1].training and self.own_head is None:
            # While tuning, the head runs on one token of each text, so that it rounds as in a packed pass.
            _, last = self._pass(batch, EMBEDDINGS, embeddings, len(self.blocks))
            assert last is not None
            hidden = self.vector(last, batch.mask)
            return Reading(hidden, self.run_head(hidden), None)
        if not with_context or "tail" not in self.fast_paths:
            return super().run(batch, layer, embeddings=embeddings, with_context=with_context)
        cache: Any = DynamicCache()
        logits, states = self._pass(batch, EMBEDDINGS, embeddings, layer, cache=cache, use_cache=True)
        assert states is not None
        pairs = torch.stack([torch.stack([block.keys, block.values]) for block in cache.layers[layer:]])
        before_read_out = torch.arange(pairs.shape[4], device=pairs.device) < batch.mask.sum(dim=1, keepdim=True) - 1
        context = Context(pairs.permute(2, 4, 0, 1, 3, 5), before_read_out)  # batch token block pair head channel
        return Reading(self.vector(states, batch.mask), logits, context)

    def in_context(self, hidden: Hidden, context: Context, layer: int | None = None) -> Logits:
        if "tail" not in self.fast_paths:
            return super().in_context(hidden, context, layer)
        # Earlier tokens cannot see the change, so one token runs against their stored keys and values.
        cache = DynamicCache()
        pairs = context.values.permute(2, 3, 0, 4, 1, 5)  # block pair batch head token channel
        skipped = len(self.blocks) - len(pairs)  # these blocks' entries only tell the model the length
        for index, (keys, values) in enumerate([*[pairs[0]] * skipped, *pairs]):
            cache.update(keys, values, index)
        inputs = {
            "input_ids": self.dummy_batch(context.mask.new_ones(len(hidden), 1)).ids,
            "attention_mask": F.pad(context.mask, (0, 1), value=True).long(),
            "position_ids": context.mask.sum(dim=1, keepdim=True),
        }
        with self._starting_at(skipped, hidden[:, None]), self.recording_states(len(self.blocks)) as last:
            self.trunk(**inputs, cache=cache, use_cache=True)
        return self.run_head(last[0][:, 0])

    def _last_block(self, block: Any, slots: Slots, read_out: Indices, options: dict[str, Any]) -> Hidden:
        """Run the last block with its MLP, which is two thirds of it or more, on the `read_out` slots alone."""
        wanted = read_out.unique()  # equal rows share a slot

        def spread(_mlp: nn.Module, _inputs: Any, output: States) -> States:
            return output.new_zeros(1, *slots.shape).index_copy(1, wanted, output)

        with (
            block.mlp.register_forward_pre_hook(lambda _, inputs: (inputs[0][:, wanted],)),
            block.mlp.register_forward_hook(spread),
        ):
            return super()._last_block(block, slots, read_out, options)


class Gpt2(Decoder):
    """GPT-2, in which one matrix gives the queries, then the keys, then the values."""

    blocks_name = "h"
    norm_name = "ln_f"

    def lone_token(self, block: Any, hidden: Hidden) -> Hidden:
        fused = block.attn.c_attn
        width = hidden.shape[1]
        value = torch.addmm(fused.bias[-width:], block.ln_1(hidden), fused.weight[:, -width:])
        hidden = hidden + block.attn.c_proj(value)
        return hidden + block.mlp(block.ln_2(hidden))


class GptJ(Decoder):
    """GPT-J, whose attention and MLP run side by side."""

    blocks_name = "h"
    norm_name = "ln_f"

    def lone_token(self, block: Any, hidden: Hidden) -> Hidden:
        normed = block.ln_1(hidden)
        return hidden + block.attn.out_proj(block.attn.v_proj(normed)) + block.mlp(normed)


class GptNeoX(Decoder):
    """GPT-NeoX and Pythia, in which one matrix gives the query, key and value of each head in turn."""

    norm_name = "final_layer_norm"

    def lone_token(self, block: Any, hidden: Hidden) -> Hidden:
        fused = block.attention.query_key_value
        per_head = (-1, 3, block.attention.head_size)
        weight = fused.weight.unflatten(0, per_head)[:, 2].flatten(0, 1)
        bias = None if fused.bias is None else fused.bias.unflatten(0, per_head)[:, 2].flatten()
        attended = hidden + block.attention.dense(F.linear(block.input_layernorm(hidden), weight, bias))
        return attended + block.mlp(block.post_attention_layernorm(hidden if block.use_parallel_residual else attended))


class Llama(Decoder):
    """Llama, Mistral and SmolLM2, in which several heads share their keys and values."""

    norm_name = "norm"

    def lone_token(self, block: Any, hidden: Hidden) -> Hidden:
        attention = block.self_attn
        values = attention.v_proj(block.input_layernorm(hidden)).unflatten(1, (-1, attention.head_dim))
        hidden = hidden + attention.o_proj(values.repeat_interleave(attention.num_key_value_groups, dim=1).flatten(1))
        return hidden + block.mlp(block.post_attention_layernorm(hidden))
