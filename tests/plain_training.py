"""Training one model at a time, padded to full length: the oracle and the speed peer of a stack."""

import torch

from benchmark.tasks.parentheses.strings import is_nested, tokens_of
from benchmark.tasks.parentheses.training import batches_of


def plain_loss(model, batch):
    logits, _ = model(torch.from_numpy(tokens_of(batch)))
    return torch.nn.functional.cross_entropy(logits, torch.from_numpy(is_nested(batch)).long())


def train_plainly(model, decay, strings, settings):
    optimizer = torch.optim.Adam(model.parameters(), settings.lr, weight_decay=decay, fused=True)
    for step, batch in enumerate(batches_of(strings, settings)):
        optimizer.param_groups[0]["lr"] = settings.lr * settings.schedule.share(step)
        optimizer.zero_grad()
        plain_loss(model, batch).backward()
        optimizer.step()
    return model
