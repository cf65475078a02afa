"""A training step of TopK-SAE with no ghost gradients, against that of EleutherAI's sparsify with fused Adam."""

from copy import deepcopy
from dataclasses import replace

import torch

from benchmark.methods.concepts.sae import input_scale
from benchmark.runtime.batching import training_batches
from benchmark.runtime.contexts import seeded
from tests.speed.concepts import study, widened
from tests.speed.race import Race, import_peer, relative_difference


def sae_against_sparsify(setup):
    sparsify = import_peer("sparsify")
    train, _, _, new = study(setup, "topk_sae")
    for width, steps in setup.pick([(768, 32), (2048, 8)], [(48, 2)]):
        yield _race(sparsify, new(dead_after=None), replace(train, hidden=widened(train.hidden, width)), steps)


def _race(sparsify, start, data, steps):
    width, scaled = data.hidden.shape[1], data.hidden * input_scale(data.hidden)
    with seeded(0):
        start.build(width, data.classes)
    start.to(scaled.device)
    theirs = sparsify.SparseCoder(
        width, sparsify.SaeConfig(num_latents=len(start.encoder), k=start.settings.k), scaled.device
    )
    theirs.encoder.weight.data.copy_(start.encoder.data)
    theirs.W_dec.data.copy_(start.decoder.data)

    def ours(numbers):
        (sae := deepcopy(start)).train_on(data, len(numbers), sae.settings.batch_size)
        return sae

    def peer(numbers, _):
        optimizer = torch.optim.Adam((sae := deepcopy(theirs)).parameters(), start.settings.lr, fused=True)
        for rows in training_batches(len(data), start.settings.batch_size, len(numbers), start.seed):
            sae.set_decoder_norm_to_unit_norm()
            sae(scaled[rows]).fvu.backward()
            sae.remove_gradient_parallel_to_decoder_directions()
            optimizer.step()
            optimizer.zero_grad()
        return sae

    @torch.no_grad()
    def difference(own, other):
        """The losses differ, and so do the trained weights. The two must start as one function, and both must move."""
        assert not torch.equal(own.encoder, start.encoder)
        assert not torch.equal(other.encoder.weight, start.encoder)
        return relative_difference(start.features(data.hidden[:64]).times(start.decoder), theirs(scaled[:64]).sae_out)

    return Race(f"d = {width}, {steps} steps", range(steps), ours, peer, trial=1, difference=difference)
