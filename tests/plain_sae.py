"""The loss of both sparse autoencoders on dense codes, written straight from the equations."""

import math

import torch
import torch.nn.functional as F


def dense_step(sae, h, predicted, dead, second_half):
    """Return the loss and the dense codes."""
    supervised = hasattr(sae, "head")
    s = math.sqrt(h.shape[1]) / h.norm(dim=1, keepdim=True)
    a = (s * h) @ sae.encoder.T + sae.encoder_bias
    z = a.relu() * torch.zeros_like(a).scatter(1, a.topk(sae.settings.k).indices, 1)
    z_class, z_rest = z[:, : sae.concepts], z[:, sae.concepts :]
    into_decoder = torch.cat([z_class.detach() if second_half and supervised else z_class, z_rest], dim=1)
    restored = (into_decoder @ sae.decoder + sae.decoder_bias) / s
    e_rec = (restored - h) ** 2 / ((h - h.mean(0)).norm(dim=1, keepdim=True) + 1e-6)
    loss = e_rec.sum(1).mean()
    if dead.any():
        r = (h - restored).detach()
        g = a[:, dead].exp() @ sae.decoder[dead]
        g = g * (r.norm(dim=1, keepdim=True) / (2 * g.norm(dim=1, keepdim=True) + 1e-6)).detach()
        e = (g - r) ** 2 / ((r - r.mean(0)).norm(dim=1, keepdim=True) + 1e-6)
        loss = loss + ((e_rec / (e + 1e-6)).detach() * e).mean()
    if supervised:
        surplus = z.scatter(0, z.topk(int(0.1 * len(h)), dim=0, sorted=False).indices, 0).sum() / len(h)
        loss = 0.02 * loss + F.cross_entropy(z_class @ sae.head.T + sae.head_bias, predicted) + 0.02 * surplus
    return loss, z
