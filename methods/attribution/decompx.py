"""DecompX (Modarressi et al., 2023): carry each token's part of every state through an encoder, up to the logit.

Attention weights, the norms' denominators and the activations' ratios keep their values of the real pass, which
makes each step linear. A bias is shared among the parts in proportion to |part · bias|.
"""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from benchmark.core.activations import Indices
from benchmark.core.errors import InapplicableError
from benchmark.core.explanations import TokenScores
from benchmark.core.frozen import frozen_weights
from benchmark.methods.attribution.base import TokenMethod
from benchmark.tasks.backbones.encoders import BlockParts, Encoder
from benchmark.tasks.classification.perturbation import Inputs

Parts = Float[Tensor, "position source hidden"]


class DecompX(TokenMethod):
    @torch.no_grad()
    def attribute(self, inputs: Inputs, targets: Indices) -> TokenScores:
        engine, classifier, scores = inputs.engine, inputs.engine.classifier, []
        if not isinstance(backbone := classifier.backbone, Encoder) or backbone.own_head is not None:
            raise InapplicableError("DecompX works on stock encoders only.")
        with inputs.progress() as advance, frozen_weights(classifier.device):
            for row, target in enumerate(targets):
                batch = inputs.texts.batch(np.array([row]), classifier.device)
                weights = [own[0].float() for own in classifier.attention(batch).weights]
                weights[-1] = weights[-1][:, :1]  # the head reads the first position alone
                states = classifier.first_states(batch)[0]
                parts = torch.diag_embed(states.T).permute(1, 2, 0)
                positions = max(1, engine.batch_tokens // len(states))
                for block, attention in zip(backbone.blocks, weights, strict=True):
                    parts = through_block(parts, attention, backbone.parts(block), positions)
                for layer in backbone.head:
                    parts = linear(parts, layer) if isinstance(layer, nn.Linear) else activate(parts, layer)
                inputs.require_finite(parts, [row], "parts")
                scores.append(parts[0, :, target].cpu())
                engine.forward_passes += 1 + len(states)  # each token's part is as much work as a sequence
                advance(1)
        return TokenScores(scores, "logit")


def through_block(parts: Parts, attention: Float[Tensor, "head query key"], block: BlockParts, positions: int) -> Parts:
    """Return the parts of the queries' states, `positions` of them at a time."""
    values = F.linear(parts, block.value.weight.float()).unflatten(2, (len(attention), -1))
    values = values.permute(2, 0, 1, 3).flatten(2)  # head, key, source × channel
    output, queries = block.output.weight.float(), attention.shape[1]
    bias = output @ block.value.bias.float() + block.output.bias.float()
    result = parts.new_empty(queries, *parts.shape[1:])
    for start in range(0, queries, positions):
        chunk = slice(start, min(start + positions, queries))
        mixed = (attention[:, chunk] @ values).unflatten(2, (parts.shape[1], -1)).permute(1, 2, 0, 3).flatten(2)
        attended = normalise(parts[chunk] + share(F.linear(mixed, output), bias), block.attention_norm)
        inner = activate(linear(attended, block.up), block.activation)
        result[chunk] = normalise(attended + linear(inner, block.down), block.mlp_norm)
    return result


def share(parts: Parts, bias: Float[Tensor, "hidden"]) -> Parts:
    claims = (parts @ bias).abs()[..., None]
    return torch.addcmul(parts, claims / (claims.sum(dim=1, keepdim=True) + 1e-12), bias)


def linear(parts: Parts, layer: nn.Linear) -> Parts:
    return share(F.linear(parts, layer.weight.float()), layer.bias.float())


def normalise(parts: Parts, norm: nn.LayerNorm) -> Parts:
    centred = parts - parts.mean(dim=2, keepdim=True)
    variance = centred.sum(dim=1, keepdim=True).square().mean(dim=2, keepdim=True)
    return share(centred * (norm.weight.float() * (variance + norm.eps).rsqrt()), norm.bias.float())


def activate(parts: Parts, activation: Callable[[Tensor], Tensor]) -> Parts:
    whole = parts.sum(dim=1, keepdim=True)
    return parts * (activation(whole) / whole.where(whole != 0, 1))
