"""Wrapped quaternion layers, each with a twin in PyTorch that expands its weight to blocks."""

from collections import OrderedDict

import pytest
import torch

import gentensor as gt
from benchmarks.blocks import BlockConvolution, BlockLinear
from gentensor import nn
from gentensor.algebras import Quaternion
from gentensor.torch import wrap

CALLS = 3
"""The first call runs the module, the second is recorded, and the third is replayed."""

compiling = pytest.mark.filterwarnings("ignore:`torch.jit.script.*:DeprecationWarning")


class Flat(torch.nn.Module):
    """Gives a twin the wrapper's axes, with the components last."""

    def __init__(self, twin):
        super().__init__()
        self.twin = twin

    def forward(self, x):
        if isinstance(self.twin, BlockLinear):
            return self.twin(x.flatten(-2)).unflatten(-1, (-1, 4))
        return self.twin(x.flatten(-2).movedim(-1, 1)).movedim(1, -1).unflatten(-1, (-1, 4))


def with_a_bias(layer):
    with gt.no_grad():
        layer.bias[...] = gt.random.normal(layer.bias.shape, layer.bias.algebra)
    return layer


def linear(inputs=3, outputs=2):
    layer = with_a_bias(nn.Linear(inputs, outputs, algebra=Quaternion))
    return wrap(layer), Flat(BlockLinear(layer))


def convolution():
    layer = with_a_bias(nn.Conv2d(3, 2, 3, stride=2, padding=1, algebra=Quaternion))
    return wrap(layer), torch.nn.Sequential(OrderedDict(convolution=Flat(BlockConvolution(layer))))


def network():
    """Two layers in one wrapper, so that the backward pass needs a value from between them."""
    first, second = (with_a_bias(nn.Linear(n, 2, algebra=Quaternion)) for n in (3, 2))
    twin = torch.nn.Sequential(Flat(BlockLinear(first)), torch.nn.Tanh(), Flat(BlockLinear(second)))
    return wrap(nn.Sequential(first, nn.functional.tanh, second)), twin


def as_ours(name, x):
    """A twin's parameter, or its gradient, with the axes of the wrapper's."""
    if name.endswith("bias"):
        return x.unflatten(-1, (-1, 4))
    if name.startswith("convolution"):
        return x.permute(2, 3, 4, 1, 0)
    return x.transpose(-1, -3)


def loss(model, x):
    return model(x).float().sin().sum()


def gradients(model, x, of=loss):
    """The loss, and its gradients by the input and by each parameter."""
    x = x.detach().requires_grad_()
    model.zero_grad()
    value = of(model, x)
    value.backward()
    return value, x.grad, {name: p.grad for name, p in model.named_parameters()}


def assert_alike(ours, theirs, **tolerances):
    *ours, own = ours
    *theirs, other = theirs
    theirs += [as_ours(name, x) for name, x in other.items()]
    tolerances = tolerances or {"rtol": 1e-4, "atol": 1e-4}
    torch.testing.assert_close([*ours, *own.values()], theirs, **tolerances)
