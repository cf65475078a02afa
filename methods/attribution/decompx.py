"""DecompX, and the rules that carry each token's part of a state through each layer of an encoder."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from benchmark.errors import InapplicableError
from benchmark.kinds.token_scores.explanation import TokenScores
from benchmark.methods.attribution.base import TokenMethod
from benchmark.methods.attribution.encoders import BERT_LIKE, BlockParts, block_parts, head_layers, is_stock
from benchmark.models.activations import Indices
from benchmark.models.removal import Inputs

Parts = Float[Tensor, "position source hidden"]
"""Each position's state, split by the input token that it comes from. The sum over `source` is the real state."""
Weights = Float[Tensor, "head query key"]


class DecompX(TokenMethod):
    """Modarressi et al. (2023): each token's part of every state is carried through an encoder, up to the logit.

    Attention weights, the norms' denominators and the activations' ratios keep their values of the real pass, which
    makes each step linear. So does ModernBERT's gate. A bias is shared among the parts in proportion to |part · bias|.
    Memory grows with the square of the length, and each position counts as one pass.
    """

    uses_seed = False
    is_by_text = True
    tokens_per_part = 256

    @torch.no_grad()
    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        engine = inputs.engine
        classifier = engine.classifier
        backbone = classifier.backbone
        is_modern = type(backbone.model).__name__ == "ModernBertForSequenceClassification"
        is_bcos = any(hasattr(module, "bcos_mode") for module in backbone.modules())
        is_bert_like = backbone.config.model_type in BERT_LIKE and not getattr(backbone.config, "conv_kernel_size", 0)
        if not (is_bert_like or is_modern) or is_bcos or not is_stock(backbone.model):
            raise InapplicableError("DecompX works on stock encoders only.")
        through_model = through_modernbert if is_modern else through_encoder
        scores = []
        with inputs.progress() as advance, inputs.engine.frozen_weights():
            for row, target in enumerate(targets):
                batch = inputs.texts.batch(np.array([row]), classifier.device)
                weights = [maps[0].float() for maps in classifier.attention(batch).weights]
                if backbone.position == "first":  # the head reads no other
                    weights[-1] = weights[-1][:, :1]
                states = classifier.first_states(batch)[0]
                parts = torch.diag_embed(states.T).permute(1, 2, 0)
                parts = through_model(parts, weights, backbone, max(1, engine.batch_tokens // len(states)))
                inputs.require_finite(parts, [row], "parts")
                scores.append(inputs.contrasted(parts[0], target)[:, target].cpu())
                engine.forward_passes += 1 + len(states)  # each token's part is as much work as a sequence
                advance(1)
        return TokenScores(scores, "logit")


def through_encoder(parts: Parts, weights: list[Weights], backbone: Any, chunk_size: int) -> Parts:
    """Return the parts of a BERT-like model's logits, from those of its first states and each block's attention.

    `chunk_size` query positions are handled at a time, which bounds the memory.
    """
    for block, attention in zip(backbone.blocks, weights, strict=True):
        parts = through_block(parts, attention, block_parts(block), chunk_size)
    for layer in head_layers(backbone.model):
        parts = linear(parts, layer) if isinstance(layer, nn.Linear) else activate(parts, layer)
    return parts


def through_block(parts: Parts, attention: Weights, block: BlockParts, chunk_size: int) -> Parts:
    """Return the parts of one block's output, for `chunk_size` of the queries in `attention` at a time."""
    result = parts.new_empty(attention.shape[1], *parts.shape[1:])
    for chunk, mixed in attend(parts, attention, block.value.weight, block.value.bias, block.output, chunk_size):
        attended = normalise(parts[chunk] + mixed, block.attention_norm)
        inner = activate(linear(attended, block.up), block.activation)
        result[chunk] = normalise(attended + linear(inner, block.down), block.mlp_norm)
    return result


def through_modernbert(parts: Parts, weights: list[Weights], backbone: Any, chunk_size: int) -> Parts:
    """Return the parts of ModernBERT's logits, as `through_encoder` does for other encoders.

    Its norms come first, and its MLP is gated. The activated half keeps its value, as attention weights do.
    """
    width = parts.shape[2]
    for block, attention in zip(backbone.blocks, weights, strict=True):
        result = parts.new_empty(attention.shape[1], *parts.shape[1:])
        normed = parts if isinstance(block.attn_norm, nn.Identity) else normalise(parts, block.attn_norm)
        fused = block.attn.Wqkv  # the values' rows come last
        value_bias = None if fused.bias is None else fused.bias[-width:]
        for chunk, mixed in attend(normed, attention, fused.weight[-width:], value_bias, block.attn.Wo, chunk_size):
            attended = parts[chunk] + mixed
            gate, inner = linear(normalise(attended, block.mlp_norm), block.mlp.Wi).chunk(2, dim=2)
            result[chunk] = attended + linear(block.mlp.act(gate.sum(dim=1, keepdim=True)) * inner, block.mlp.Wo)
        parts = result
    head = backbone.model.head
    pooled = normalise(parts, backbone.trunk.final_norm).mean(dim=0, keepdim=True)
    return linear(normalise(activate(linear(pooled, head.dense), head.act), head.norm), backbone.model.classifier)


def attend(
    parts: Parts, attention: Weights, value: Tensor, value_bias: Tensor | None, output: nn.Linear, chunk_size: int
) -> Iterator[tuple[slice, Parts]]:
    """Yield the queries, `chunk_size` at a time, with what attention adds to their parts.

    `value` and `value_bias` are the weights of the value projection, and `output` is the layer after the heads.
    """
    values = F.linear(parts, value.float()).unflatten(2, (len(attention), -1))
    values = values.permute(2, 0, 1, 3).flatten(2)  # head, key, source × channel
    queries = attention.shape[1]
    weight = output.weight.float()
    bias = None if value_bias is None else weight @ value_bias.float() + output.bias.float()
    for start in range(0, queries, chunk_size):
        chunk = slice(start, min(start + chunk_size, queries))
        mixed = (attention[:, chunk] @ values).unflatten(2, (parts.shape[1], -1)).permute(1, 2, 0, 3).flatten(2)
        yield chunk, add_bias(F.linear(mixed, weight), bias)


def add_bias(parts: Parts, bias: Float[Tensor, "hidden"] | None) -> Parts:
    """Add a bias, shared among each position's parts in proportion to |part · bias|."""
    if bias is None:
        return parts
    bias = bias.float()
    claims = (parts @ bias).abs()[..., None]
    return torch.addcmul(parts, claims / (claims.sum(dim=1, keepdim=True) + 1e-12), bias)


def linear(parts: Parts, layer: nn.Linear) -> Parts:
    """Apply a linear layer to the parts."""
    return add_bias(F.linear(parts, layer.weight.float()), layer.bias)


def normalise(parts: Parts, norm: nn.LayerNorm) -> Parts:
    """Apply a LayerNorm to the parts, with the denominator of their sum."""
    centred = parts - parts.mean(dim=2, keepdim=True)
    variance = centred.sum(dim=1, keepdim=True).square().mean(dim=2, keepdim=True)
    return add_bias(centred * (norm.weight.float() * (variance + norm.eps).rsqrt()), norm.bias)


def activate(parts: Parts, activation: Callable[[Tensor], Tensor]) -> Parts:
    """Apply an activation φ to the parts: each is scaled by φ(x) / x, where x is their sum."""
    whole = parts.sum(dim=1, keepdim=True)
    return parts * (activation(whole) / whole.where(whole != 0, 1))
