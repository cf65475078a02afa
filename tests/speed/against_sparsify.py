"""Three seeds of TopK-SAE with no ghost gradients, against three fits by EleutherAI's sparsify with fused Adam."""

from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import cache

import torch

from benchmark.methods.concepts import kernels, shortlist
from benchmark.methods.concepts.sae import input_scale, scaled_errors
from benchmark.runtime.batching import training_batches
from benchmark.runtime.contexts import replaced, seeded
from tests.speed.concepts import change_difference, study, widened
from tests.speed.race import Race, import_peer

SEEDS = (0, 1, 2)


def sae_against_sparsify(setup):
    sparsify = import_peer("sparsify")
    train, _, _, new = study(setup, "topk_sae")
    for width, steps in setup.pick([(768, 32), (2048, 8)], [(48, 2)]):
        data, starts = replace(train, hidden=widened(train.hidden, width)), [new(dead_after=None) for _ in SEEDS]
        for seed, start in zip(SEEDS, starts, strict=True):
            with seeded(seed):
                start.build(width, data.classes)
            start.to(data.hidden.device).seed = seed
        yield _race(sparsify, starts, data, steps)


def _race(sparsify, starts, data, steps):
    scale, settings = input_scale(data.hidden), starts[0].settings
    scaled, coders = data.hidden * scale, [_as_coder(sparsify, start) for start in starts]

    def ours(numbers):
        fits = deepcopy(starts)
        with _same_float32_kernel():
            for sae in fits:
                sae.train_on(data, len(numbers), settings.batch_size)
        return fits

    def peer(numbers, _):
        for seed, coder in zip(SEEDS, deepcopy(coders), strict=True):
            optimizer = torch.optim.Adam(coder.parameters(), settings.lr, fused=True)
            for rows in training_batches(len(data), settings.batch_size, len(numbers), seed):
                coder.set_decoder_norm_to_unit_norm()
                coder(scaled[rows]).fvu.backward()
                coder.remove_gradient_parallel_to_decoder_directions()
                optimizer.step()
                optimizer.zero_grad()

    @cache
    def with_our_loss(seed):
        """The weights that sparsify reaches with our loss, clipping and schedule. Those are not in its time."""
        coder = _as_coder(sparsify, starts[seed], transcode=True)  # so that it does not subtract b_dec from the input
        optimizer = torch.optim.Adam(coder.parameters(), settings.lr, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, settings.steps, settings.lr / 100)
        for rows in training_batches(len(data), settings.batch_size, steps, seed):
            coder.set_decoder_norm_to_unit_norm()
            restored = coder.decode(*coder.encode(scaled[rows])[:2]) / scale[rows]
            scaled_errors(restored, data.hidden[rows]).sum(dim=1).mean().backward()
            coder.remove_gradient_parallel_to_decoder_directions()
            torch.nn.utils.clip_grad_norm_(coder.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        return coder.encoder.weight, coder.encoder.bias, coder.W_dec, coder.b_dec

    def difference(fits, _):
        own, before = ([weight for sae in saes for weight in sae.parameters()] for saes in (fits, starts))
        return change_difference(own, [weight for seed in SEEDS for weight in with_our_loss(seed)], before)

    with _same_float32_kernel():
        is_shortlisted = shortlist.pays(scaled[: settings.batch_size], starts[0].encoder, settings.k)
    case = f"d = {scaled.shape[1]}, {len(SEEDS)} seeds of {steps} steps{', with the 8-bit shortlist' * is_shortlisted}"
    return Race(case, range(steps), ours, peer, trial=1, tolerance=2e-2, difference=difference)


@contextmanager
def _same_float32_kernel():
    """Keep our float32 products from oneDNN, and leave it on for 8-bit ones, for which PyTorch has no other kernel."""
    was_enabled, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, True
    try:
        with replaced(kernels, "prefers_onednn", lambda _: False):
            yield
    finally:
        torch.backends.mkldnn.enabled = was_enabled


def _as_coder(sparsify, start, **options):
    features, width = start.encoder.shape
    config = sparsify.SaeConfig(num_latents=features, k=start.settings.k, **options)
    coder = sparsify.SparseCoder(width, config, start.encoder.device)
    coder.encoder.weight.data.copy_(start.encoder.data)
    coder.W_dec.data.copy_(start.decoder.data)
    return coder
