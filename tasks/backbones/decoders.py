"""Decoders read the last token: with a classification head, or by the next-token logits of the label tokens."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import nn
from transformers import AutoModelForCausalLM, DynamicCache
from transformers.activations import NewGELUActivation

from benchmark.core.activations import Hidden, Indices, Logits
from benchmark.tasks.backbones.base import Backbone, Context, Mask, Reading, States
from benchmark.tasks.backbones.packing import Slots


class Decoder(Backbone):
    auto_class = AutoModelForCausalLM
    blocks_name = "layers"
    norm_name: ClassVar[str]
    causal = True
    packed_kernels: tuple[str, ...] = ("sdpa",)

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        if not getattr(model.config, "is_causal", True):
            self.packed_kernels = ()
        for name, module in list(model.named_modules()):
            if isinstance(module, NewGELUActivation):  # the same function, in one pass over the memory and not eight
                model.set_submodule(name, nn.GELU("tanh").train(module.training))
                self.known_modules.add(nn.GELU)

    @property
    def head(self) -> nn.Sequential:
        output = self.model.score if hasattr(self.model, "score") else self.model.get_output_embeddings()
        return nn.Sequential(self.trunk.get_submodule(self.norm_name), output)

    def keep_label_rows(self, tokens: Sequence[int]) -> None:
        """Replace the output matrix by a copy of these rows; tied input embeddings stay as they are."""
        whole = self.model.get_output_embeddings()
        rows = nn.Linear(whole.in_features, len(tokens), bias=whole.bias is not None, device="meta")
        rows.load_state_dict({name: value[list(tokens)] for name, value in whole.state_dict().items()}, assign=True)
        self.model.set_output_embeddings(rows)

    def read_out(self, mask: Mask) -> Indices:
        return mask.cumsum(dim=1).argmax(dim=1)

    def read(self, embeddings: States, mask: Mask, layer: int, *, with_context: bool = False) -> Reading:
        if self._packs and not with_context:
            return self._read_packed(self.first_states(embeddings, mask), mask, layer)
        cache: Any = DynamicCache() if with_context else None
        states, last = self._states(embeddings, mask, layer, cache=cache, use_cache=with_context)
        context = None
        if with_context:
            pairs = torch.stack([torch.stack([block.keys, block.values]) for block in cache.layers[layer:]])
            before_read_out = mask & (mask.cumsum(dim=1) < mask.sum(dim=1, keepdim=True))
            context = Context(pairs.permute(2, 4, 0, 1, 3, 5), before_read_out)  # batch token block pair head channel
        return Reading(self._at_read_out(states, mask), self.logits(self._at_read_out(last, mask)), context)

    def in_context(self, hidden: Hidden, context: Context) -> Logits:
        # Earlier tokens cannot see the change, so one token runs against their stored keys and values.
        cache = DynamicCache()
        for index, (keys, values) in enumerate(context.values.permute(2, 3, 0, 4, 1, 5)):
            cache.update(keys, values, index)
        mask, position = F.pad(context.mask, (0, 1), value=True), context.mask.sum(dim=1, keepdim=True)
        with self._entering_with(hidden[:, None]):
            _, last = self._states(hidden[:, None], mask, 0, position_ids=position, cache=cache, use_cache=True)
        return self.logits(last[:, 0])

    def _last_block(self, block: Any, slots: Slots, read_out: Indices, options: dict[str, Any]) -> Hidden:
        """The MLP, which is two thirds of a block or more, runs on the read-out tokens alone."""
        wanted = read_out.unique()  # equal rows share a slot

        def spread(_mlp: nn.Module, _inputs: Any, output: States) -> States:
            return output.new_zeros(1, *slots.shape).index_copy(1, wanted, output)

        with (
            block.mlp.register_forward_pre_hook(lambda _, inputs: (inputs[0][:, wanted],)),
            block.mlp.register_forward_hook(spread),
        ):
            return super()._last_block(block, slots, read_out, options)


class Gpt2(Decoder):
    blocks_name, norm_name = "h", "ln_f"

    def first_states(self, embeddings: States, mask: Mask) -> States:
        return embeddings + self.trunk.wpe(self.position_ids(mask))

    def lone_token(self, block: Any, hidden: Hidden) -> Hidden:
        fused, width = block.attn.c_attn, hidden.shape[1]
        value = torch.addmm(fused.bias[-width:], block.ln_1(hidden), fused.weight[:, -width:])
        hidden = hidden + block.attn.c_proj(value)
        return hidden + block.mlp(block.ln_2(hidden))


class GptJ(Decoder):
    blocks_name, norm_name = "h", "ln_f"

    def lone_token(self, block: Any, hidden: Hidden) -> Hidden:
        normed = block.ln_1(hidden)
        return hidden + block.attn.out_proj(block.attn.v_proj(normed)) + block.mlp(normed)


class GptNeoX(Decoder):
    norm_name = "final_layer_norm"

    def lone_token(self, block: Any, hidden: Hidden) -> Hidden:
        fused, per_head = block.attention.query_key_value, (-1, 3, block.attention.head_size)
        weight = fused.weight.unflatten(0, per_head)[:, 2].flatten(0, 1)
        bias = None if fused.bias is None else fused.bias.unflatten(0, per_head)[:, 2].flatten()
        attended = hidden + block.attention.dense(F.linear(block.input_layernorm(hidden), weight, bias))
        return attended + block.mlp(block.post_attention_layernorm(hidden if block.use_parallel_residual else attended))


class Llama(Decoder):
    """Also Mistral and SmolLM2."""

    norm_name = "norm"

    def lone_token(self, block: Any, hidden: Hidden) -> Hidden:
        attention = block.self_attn
        values = attention.v_proj(block.input_layernorm(hidden)).unflatten(1, (-1, attention.head_dim))
        hidden = hidden + attention.o_proj(values.repeat_interleave(attention.num_key_value_groups, dim=1).flatten(1))
        return hidden + block.mlp(block.post_attention_layernorm(hidden))
