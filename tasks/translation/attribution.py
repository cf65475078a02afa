"""The eight attribution maps of a teacher, for one batch of pairs under teacher forcing.

A map has a row for each target token and a column for each source token. Cross-attention and value zeroing need no
gradient. The other six come from `GradientMaps`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from benchmark.tasks.translation import sparse_t5
from benchmark.tasks.translation.codec import Codec, Ids, Pairs
from benchmark.tasks.translation.teachers import ForcedBatch, States, Teacher, hooked

Maps = Float[Tensor, "batch target source"]
Jacobian = Float[Tensor, "batch target source hidden"]
JACOBIAN = "jacobian"  # the name of the pass that gives saliency, input × gradient and more at once
NOISE = 1e-5  # in value zeroing, a smaller cosine distance counts as none
RESCALED = (nn.ReLU, nn.ELU, nn.LeakyReLU, nn.Sigmoid, nn.Tanh, nn.Softplus)  # as in Captum: not SiLU or GELU
SAME_INPUT = 1e-10  # closer than this to its baseline, a nonlinearity keeps its own slope
CPU_LOGITS = 2**22  # the most that are held at once. Larger arrays come fresh from the system, page by page


def compute_maps(
    teacher: Teacher, pairs: Pairs, codec: Codec, name: str, samples: int | None, batch_tokens: int
) -> dict[str, Maps]:
    """Return the padded maps that one pass gives, by name. They include the columns of the task's prefix.

    `name` is that of a map, or `JACOBIAN`, which saliency and input × gradient need. `samples` counts the nodes of
    integrated gradients or the draws of GradientSHAP, and is None for all others.
    """
    batch = teacher.forced(pairs, codec.prefix)
    if name == "attention":
        return {name: attention(teacher, batch)}
    if name == "value_zeroing":
        return {name: value_zeroing(teacher, batch)}
    gradients = GradientMaps(teacher, batch, codec.tokenizer.unk_token_id, batch_tokens)
    if name == JACOBIAN:
        return gradients.from_one_jacobian()
    if name == "layer_gradient_x_activation":
        return {name: gradients.layer_gradient_x_activation()}
    if name == "deeplift":
        return {name: gradients.deeplift()}
    assert samples is not None
    if name == "gradient_shap":
        return {name: gradients.path_integral(random_places(pairs.sources, samples), [1 / samples] * samples)}
    nodes, weights = np.polynomial.legendre.leggauss(samples)
    return {name: gradients.path_integral(np.tile((nodes + 1) / 2, (len(pairs), 1)), (weights / 2).tolist())}


def random_places(sources: Sequence[Ids], count: int) -> Float[np.ndarray, "batch draw"]:
    """Draw GradientSHAP's places on the path. Each source seeds its own, so its map does not depend on its batch."""
    return np.array([np.random.default_rng(ids).random(count) for ids in sources])


@torch.no_grad()
def attention(teacher: Teacher, batch: ForcedBatch) -> Maps:
    """Return the cross-attention, averaged over all heads of all the decoder's blocks."""
    weights: list[Maps] = []
    modules = [teacher.cross_attention(block).module for block in teacher.blocks[1]]
    with hooked(modules, lambda _, __, output: weights.append(output[-1].mean(dim=1))):
        teacher.read(batch)
    return torch.stack(weights).mean(dim=0)


@torch.no_grad()
def value_zeroing(teacher: Teacher, batch: ForcedBatch) -> Maps:
    """Return how far each block's output turns when a source token's value is zeroed (Mohebbi et al., 2023).

    That subtracts Σ_h A_h[t,s] · W_O^h v_hs from the residual stream, and the rest of the block treats each position
    alone. So only that rest runs again, on all the variants at once.
    """
    blocks = teacher.blocks[1]
    parts = [teacher.cross_attention(block) for block in blocks]
    weights: list[Float[Tensor, "batch head target source"]] = []
    values: list[Float[Tensor, "batch source inner"]] = []
    streams: list[Float[Tensor, "batch target hidden"]] = []
    with (
        hooked([part.module for part in parts], lambda _, __, output: weights.append(output[-1])),
        hooked([part.values for part in parts], lambda _, __, output: values.append(output)),
        hooked([teacher.stream_entry(block) for block in blocks], lambda _, inputs, __: streams.append(inputs[0])),
    ):
        teacher.read(batch)

    total = torch.zeros_like(weights[0][:, 0])
    for block, part, weight, value, stream in zip(blocks, parts, weights, values, streams, strict=True):
        by_head = (weight.shape[1], -1)
        output = part.output.weight.T.unflatten(0, by_head)
        # Variant 0 is the intact one, and variant s has source token s zeroed.
        weight = F.pad(weight, (1, 0))
        value = F.pad(value, (0, 0, 1, 0)).unflatten(2, by_head).transpose(1, 2)
        if sparse_t5.applies(teacher):
            tail = sparse_t5.ZeroedTail(block)
            for row, (targets, sources) in enumerate(batch.shapes):
                clean = stream[row, :targets]
                row_weight, row_value = weight[row, :, :targets, : sources + 1], value[row, :, : sources + 1]
                variants = clean[:, None] - torch.einsum("hts,hsd->tsd", row_weight, row_value @ output)
                total[row, :targets, :sources] += _distance_shares(
                    teacher, block, tail(clean, variants, row_weight, row_value)
                )
        else:
            removed = torch.einsum("bhts,bshd->btsd", weight, torch.einsum("bhsv,hvd->bshd", value, output))
            total += _distance_shares(
                teacher, block, teacher.after_cross_attention(block, stream[:, :, None] - removed)
            )
    return total / len(blocks)


def _distance_shares(teacher: Teacher, block: nn.Module, outputs: Float[Tensor, "*row variant hidden"]) -> Tensor:
    """Return each variant's cosine distance from the intact output, as a share of their sum."""
    directions = F.normalize(teacher.final_norm(outputs) if block is teacher.blocks[1][-1] else outputs, dim=-1)
    # 1 - cos, in a form that does not cancel when the two are close.
    distances = (directions[..., 1:, :] - directions[..., :1, :]).square_().sum(dim=-1) / 2
    return F.normalize(distances.masked_fill(distances < NOISE, 0), p=1, dim=-1)


class GradientMaps:
    """The maps of one batch that come from gradients of p_t, the probability of target token t.

    The decoder is causal, so one forward pass serves every row of a map. Each row then takes a backward pass of its
    own, and `tokens_at_once` bounds how many go together. The baseline has the token `unknown` in place of all but EOS.
    A name such as `by_source` is the gradient with respect to the source.
    """

    def __init__(self, teacher: Teacher, batch: ForcedBatch, unknown: int, tokens_at_once: int) -> None:
        self.teacher = teacher
        self.batch = batch
        self.tokens_at_once = tokens_at_once
        self.backward = sparse_t5.SparseBackward(teacher) if sparse_t5.applies(teacher) else None
        self.secants: dict[nn.Module, Tensor] = {}
        self.rows_at_once = max(1, tokens_at_once // (batch.source.numel() + batch.decoder_input.numel()))
        self.source, self.decoder_input = teacher.embed(batch.source, batch.decoder_input)
        baseline_source, baseline_decoder_input = (
            ids.masked_fill(ids != teacher.eos, unknown) for ids in (batch.source, batch.decoder_input)
        )
        baseline_decoder_input[:, 0] = teacher.start
        self.baseline_source, self.baseline_decoder_input = teacher.embed(baseline_source, baseline_decoder_input)

    def from_one_jacobian(self) -> dict[str, Maps]:
        """Return every map that the Jacobian at the input gives, by name. With nothing to rescale, DeepLIFT is one."""
        (by_source, by_layer), layer = self._jacobians(self.source, self.decoder_input, to_source=True)
        maps = {
            "saliency": by_source.norm(dim=-1),
            "input_x_gradient": _norm_of_product(self.source, by_source),
            "layer_gradient_x_activation": _norm_of_product(layer, by_layer),
        }
        if not rescaled_modules(self.teacher):
            maps["deeplift"] = _norm_of_product(self.source - self.baseline_source, by_source)
        return maps

    def layer_gradient_x_activation(self) -> Maps:
        """Return gradient × activation at the encoder's last block, without going back through the encoder."""
        (by_layer,), layer = self._jacobians(self.source, self.decoder_input, to_source=False)
        return _norm_of_product(layer, by_layer)

    def path_integral(self, places: Float[np.ndarray, "batch node"], weights: Sequence[float]) -> Maps:
        """Return the weighted sum of the gradients along the path, times the input minus the baseline.

        `places` run from the baseline (0) to the input (1). The decoder's input moves along with the source.
        """
        total: Any = 0
        for place, weight in zip(torch.tensor(places).to(self.source).T[:, :, None, None], weights, strict=True):
            source = self.baseline_source.lerp(self.source, place)
            decoder_input = self.baseline_decoder_input.lerp(self.decoder_input, place)
            total += weight * self._jacobians(source, decoder_input, to_source=True, to_layer=False)[0][0]
        return _norm_of_product(self.source - self.baseline_source, total)

    def deeplift(self) -> Maps:
        """Return DeepLIFT with the rescale rule."""
        with self._rescale_rule():
            (by_source,), _ = self._jacobians(self.source, self.decoder_input, to_source=True, to_layer=False)
        return _norm_of_product(self.source - self.baseline_source, by_source)

    @torch.enable_grad()
    def _jacobians(
        self, source: States, decoder_input: States, *, to_source: bool, to_layer: bool = True
    ) -> tuple[list[Jacobian], States]:
        """Return the Jacobians that are asked for, and the output of the encoder's last block.

        That at the source's embeddings comes first, and then that at this output.
        """
        if self.backward:
            return self._sparse_jacobians(self.backward, source, decoder_input, to_source=to_source, to_layer=to_layer)
        teacher, batch = self.teacher, self.batch
        kept: list[States] = []

        def keep(_: nn.Module, __: Any, output: Any) -> None:
            kept.append((output[0] if isinstance(output, tuple) else output).requires_grad_())

        source = source.detach().requires_grad_(to_source)
        with hooked(teacher.blocks[0][-1:], keep):
            states = teacher.states(source, batch.mask, decoder_input)
        by_final = self._final_gradients(states)
        leaves = [source] if to_source else []
        if to_layer:
            leaves += kept

        def row(is_chosen: Float[Tensor, "target"]) -> tuple[Tensor, ...]:
            return torch.autograd.grad(states, leaves, by_final * is_chosen[:, None], retain_graph=True)

        choices = torch.eye(states.shape[1], device=states.device)
        if self.rows_at_once == 1:  # vmap has a cost, which a full batch does not repay
            rows = [torch.stack(gradients, dim=1) for gradients in zip(*map(row, choices), strict=True)]
        else:
            rows = list(torch.vmap(row, out_dims=1, chunk_size=self.rows_at_once)(choices))
        return rows, kept[0].detach()

    @torch.no_grad()
    def _sparse_jacobians(
        self,
        backward: sparse_t5.SparseBackward,
        source: States,
        decoder_input: States,
        *,
        to_source: bool,
        to_layer: bool,
    ) -> tuple[list[Jacobian], States]:
        """Return what `_jacobians` does, by the fast path for T5."""
        with backward.recording(self.secants):
            by_final = self._final_gradients(self.teacher.states(source, self.batch.mask, decoder_input))
        shape = *decoder_input.shape[:2], *source.shape[1:]
        jacobians = [source.new_zeros(shape) for is_wanted in (to_source, to_layer) if is_wanted]
        for sentence, (targets, sources) in enumerate(self.batch.shapes):
            step = max(1, 2 * self.tokens_at_once // (targets + sources))  # rows here hold no layer of neurons
            for start in range(0, targets, step):
                rows = range(targets)[start : start + step]
                found = backward(sentence, sources, rows, by_final[sentence], to_source=to_source)
                for jacobian, gradient in zip(jacobians, found, strict=False):
                    jacobian[sentence, start : rows.stop, :sources] = gradient
        return jacobians, backward.recorded[self.teacher.encoder.final_layer_norm]

    @torch.enable_grad()
    def _final_gradients(self, states: States) -> States:
        """Return the gradient of each p_t at its own final state, the only one that it depends on."""
        flat = states.detach().flatten(0, 1)
        targets = self.batch.target.reshape(-1, 1)
        gradients: list[Tensor] = []
        size = max(128, CPU_LOGITS // self.teacher.model.config.vocab_size) if flat.is_cpu else len(flat)
        for final, target in zip(flat.split(size), targets.split(size), strict=True):
            probabilities = self.teacher.logits(final.requires_grad_()).softmax(dim=-1).gather(1, target)
            gradients += torch.autograd.grad(probabilities.sum(), final)
        return torch.cat(gradients).view_as(states)

    @contextmanager
    def _rescale_rule(self) -> Iterator[None]:
        """Give each nonlinearity the slope of its secant from the baseline (Shrikumar et al., 2017)."""
        modules = rescaled_modules(self.teacher)
        at_baseline: list[tuple[Tensor, Tensor]] = []
        with torch.no_grad(), hooked(modules, lambda _, inputs, output: at_baseline.append((inputs[0], output))):
            self.teacher.states(self.baseline_source, self.batch.mask, self.baseline_decoder_input)

        def secant(module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
            (value,) = inputs
            baseline_value, baseline_output = at_baseline.pop(0)
            step = value.detach() - baseline_value
            is_same = step.abs() < SAME_INPUT
            slope = (output.detach() - baseline_output) / step.masked_fill(is_same, 1)
            if self.backward:
                self.secants[module] = torch.where(is_same, value > 0, slope)
                return output
            return torch.where(is_same, output, output.detach() + slope * (value - value.detach()))

        with hooked(modules, secant):
            yield
        self.secants.clear()


def rescaled_modules(teacher: Teacher) -> list[nn.Module]:
    """Return the teacher's nonlinearities that DeepLIFT's rescale rule applies to."""
    return [module for module in teacher.model.modules() if isinstance(module, RESCALED)]


def _norm_of_product(values: Float[Tensor, "batch source hidden"], jacobian: Jacobian) -> Maps:
    return (values[:, None] * jacobian).norm(dim=-1)
