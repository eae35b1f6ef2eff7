"""Layers wrapped for PyTorch: a small one against PyTorch's own, large ones against unwrapped."""

from functools import partial

import torch

import gentensor as gt
from benchmarks.blocks import BlockLinear
from benchmarks.networks import passes
from benchmarks.timing import Contest, Row, check
from gentensor import nn
from gentensor.algebras import Quaternion
from gentensor.torch import wrap


class PublishedLinear(torch.nn.Module):
    """The twin of a layer as published code has it: four weights, joined at each call."""

    def __init__(self, layer):
        super().__init__()
        parts = torch.tensor(layer.weight.numpy()).unbind(-1)
        self.r, self.i, self.j, self.k = (torch.nn.Parameter(x.contiguous()) for x in parts)
        self.bias = torch.nn.Parameter(torch.tensor(layer.bias.numpy()).T.flatten())

    def forward(self, x):
        r, i, j, k = self.r, self.i, self.j, self.k
        columns = [(r, -i, -j, -k), (i, r, k, -j), (j, -k, r, i), (k, j, -i, r)]
        return torch.addmm(self.bias, x, torch.cat([torch.cat(each) for each in columns], 1))


def both_passes(model, x, seed):
    x = x.clone().requires_grad_()
    return partial(passes, model, x, seed, [x, *model.parameters()])


def small_linear(layout, size=16, batch=32):
    gt.random.seed(0)
    layer = nn.Linear(size, size, algebra=Quaternion)
    x, seed = torch.randn(2, batch, size, 4)
    adjacent, blocks = ([t.flatten(1) for t in pair] for pair in ((x, seed), (x.mT, seed.mT)))
    peers = {
        "PyTorch": both_passes(BlockLinear(layer), *adjacent),
        "PyTorch, as published": both_passes(PublishedLinear(layer), *blocks),
    }
    ours = both_passes(wrap(layer, layout=layout), *(blocks if layout == "blocks" else (x, seed)))
    like = peers["PyTorch, as published" if layout == "blocks" else "PyTorch"]
    for own, other in zip(ours()[:2], like()[:2], strict=True):
        check(own.detach().flatten(1), other.detach(), 1e-5)
    return Contest(ours, peers)


def against_unwrapped(make, shape):
    """The peer is the same layer, used from gentensor itself."""
    layer = make(algebra=Quaternion, fast=True)
    reals, seed = torch.randn(2, *shape, 4)
    x = gt.tensor(reals, Quaternion, requires_grad=True)
    ours = both_passes(wrap(layer), reals, seed)
    peer = partial(passes, layer, x, gt.tensor(seed, Quaternion), [x, layer.weight, layer.bias])
    for bridged, own in zip(ours(), peer(), strict=True):
        check(bridged.detach(), own.numpy(), 0)
    return Contest(ours, {"unwrapped": peer})


ROWS = [
    Row("small Linear wrapped for PyTorch", 1.0, partial(small_linear, "components")),
    Row("small Linear wrapped, in blocks", 1.0, partial(small_linear, "blocks")),
    Row(
        "large Linear wrapped, fast",
        0.95,
        partial(against_unwrapped, partial(nn.Linear, 512, 512), (512, 512)),
    ),
    Row(
        "convolution wrapped for PyTorch, fast",
        0.95,
        partial(against_unwrapped, partial(nn.Conv2d, 32, 32, 3, padding=1), (32, 32, 32, 32)),
    ),
]
