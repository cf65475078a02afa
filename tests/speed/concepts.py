"""ClassifSAE at the paper's sizes on DistilBERT's states for SST-2, against plain forms of its step and its scoring."""

import math
from copy import deepcopy
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F

from benchmark.kinds.concepts.fidelity import ACTIVE, EFFECTS, Bottleneck
from benchmark.runtime.batching import training_batches
from benchmark.runtime.contexts import seeded
from tests.plain_sae import dense_step
from tests.speed.race import Race
from tests.synthetic import clustered, method

DEAD_SHARE = 0.5  # 37% to 58% are dead in steps 110 to 260 of this fit


def sae_step(setup):
    """A fit has no dead features in its first 100 steps, or with `dead_after=null`. Later it has many."""
    train, _, _, new = study(setup)
    for width, steps in setup.pick([(768, 16), (2048, 5)], [(48, 2)]):
        hidden = widened(train.hidden, width)
        for share in (0, DEAD_SHARE):
            yield _training_race(new(), replace(train, hidden=hidden), steps, share)


def concept_ablation(setup):
    train, test, labels, new = study(setup)
    sae = new(**setup.pick({"steps": 100, "lr": 1e-3}, {"steps": 5}))
    with seeded(0):
        sae.build(train.hidden.shape[1], train.classes)
    sae.to(setup.device).learn(train)
    sae.requires_grad_(False).eval()

    @torch.no_grad()
    def ours(_):
        concepts = sae.explain(test.hidden, test.predicted)
        each = torch.eye(sae.concepts, dtype=torch.bool, device=setup.device)
        effects = Bottleneck(test, concepts.codes, concepts.decode).ablate(each, labels)
        return [torch.from_numpy(effects[name]) for name in EFFECTS]

    def peer(_, batch_size):
        return _ablate_in_a_loop(sae, test, labels, batch_size)

    firing = float((sae.encode(test.hidden) > ACTIVE).sum() / len(test))
    case = f"{len(test)} texts, with {firing:.1f} of {sae.concepts} concepts each"
    yield Race(case, test.rows, ours, peer, batch_sizes=(4,))


def widened(hidden, width):
    """A wider vector is those of the next texts side by side."""
    return torch.cat([hidden.roll(-shift, 0) for shift in range(3)], dim=1)[:, :width].contiguous()


@torch.no_grad()
def change_difference(own, other, start):
    """Of each weight's change, by norm: Adam makes a whole step of a gradient that rounding moves past 0."""
    triples = zip(own, other, start, strict=True)
    shares = [(first - second).norm() / (second - before).norm() for first, second, before in triples]
    return float(torch.stack(shares).max())


def study(setup, name="classifsae"):
    """Return both splits, the test's labels, and a maker of untrained methods."""
    if setup.smoke:
        splits = clustered(rows=64)
        train, test = (_on(setup.device, own) for own in (splits.train, splits.test))
        return train, test, test.predicted, lambda **changes: method(name, **changes)
    job = setup.job(f"method={name}", "dataset=sst2", "model=distilbert_sst2", "scale=paper", "dataset.train_size=2000")
    subject = job.task.subject()
    labels = torch.tensor([subject.class_names.index(name) for name in subject.examples["label"]], device=setup.device)
    return subject.train, subject.test, labels, lambda **changes: job._build_method(job.config["method"] | changes)


def _on(device, data):
    def tail(vectors, rows):
        return data.tail(vectors.cpu(), rows).to(device)

    return replace(data, hidden=data.hidden.to(device), predicted=data.predicted.to(device), tail=tail)


def _copy_of(module):
    """Its buffers are cloned, since simulated cards cannot copy a storage."""
    return deepcopy(module, {id(buffer): buffer.clone() for buffer in module.buffers()})


def _training_race(start, data, steps, dead_share):
    with seeded(0):
        start.build(data.hidden.shape[1], data.classes)
        start.idle_steps[torch.rand(len(start.encoder)) < dead_share] = start.settings.dead_after + 1
    start.to(data.hidden.device)

    def ours(numbers):
        (sae := _copy_of(start)).train_on(data, len(numbers), sae.settings.batch_size)
        return list(sae.parameters())

    def peer(numbers, _):
        _train_densely(sae := _copy_of(start), data, len(numbers))
        return list(sae.parameters())

    difference = partial(change_difference, start=list(start.parameters()))
    case = f"d = {data.hidden.shape[1]}, {dead_share:.0%} of features dead, {steps} steps"
    return Race(case, range(steps), ours, peer, trial=1, tolerance=2e-2, difference=difference)


def _train_densely(sae, data, steps):
    """With our optimiser, fused, and with none of Lightning's overhead."""
    parts = sae.configure_optimizers()
    optimizer, schedule = parts["optimizer"], parts["lr_scheduler"]["scheduler"]
    for step, rows in enumerate(training_batches(len(data), sae.settings.batch_size, steps, sae.seed)):
        unit = sae.decoder.detach()
        unit /= unit.norm(dim=1, keepdim=True)
        dead = sae.idle_steps > sae.settings.dead_after
        loss, codes = dense_step(sae, data.hidden[rows], data.predicted[rows], dead, 2 * step >= steps)
        optimizer.zero_grad()
        loss.backward()
        sae.decoder.grad.addcmul_((sae.decoder.grad * unit).sum(dim=1, keepdim=True), unit, value=-1)
        torch.nn.utils.clip_grad_norm_(sae.parameters(), 1)
        optimizer.step()
        schedule.step()
        sae.idle_steps.add_(1).masked_fill_((codes > 0).any(dim=0), 0)


@torch.no_grad()
def _ablate_in_a_loop(sae, data, labels, batch_size):
    """For each concept, encode every text anew, zero the concept, decode all features and run the tail."""

    def probabilities(kept):
        found = []
        for rows in data.rows.split(batch_size):
            hidden = sae.centring(data.hidden[rows])
            scaled = hidden * math.sqrt(hidden.shape[1]) / hidden.norm(dim=1, keepdim=True)
            before = F.linear(scaled, sae.encoder, sae.encoder_bias)
            top = before.topk(sae.settings.k)
            codes = torch.zeros_like(before).scatter_(1, top.indices, top.values.relu()) * kept
            found.append(data.logits(sae.centring.undo(codes @ sae.decoder + sae.decoder_bias), rows).softmax(dim=1))
        return torch.cat(found)

    concepts = torch.zeros_like(sae.encoder_bias).index_fill(0, sae.selected, 1)
    intact = probabilities(concepts)[:, None]
    ablated = torch.stack([probabilities(concepts.index_fill(0, own, 0)) for own in sae.selected], dim=1)
    was, now, gold = intact.argmax(dim=2), ablated.argmax(dim=2), labels[:, None]
    return [now != was, (ablated - intact).abs().sum(dim=2) / 2, (now == gold).float() - (was == gold).float()]
