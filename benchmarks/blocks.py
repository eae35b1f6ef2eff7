"""Hypercomplex products as PyTorch users write them: each weight expanded to a real block."""

import numpy as np
import torch
from torch.nn import functional

import gentensor as gt


def constants_of(algebra):
    cube = np.zeros((len(algebra.one),) * 3)
    for place, constant in gt.structure_constants(algebra).items():
        cube[place] = constant
    return cube


def expanded(a, b, constants):
    """Real matrices with the same product as two whose last axis holds the components."""
    right = np.einsum("...kni,jic->...kjnc", b, constants.astype(b.dtype), optimize=True)
    *batch, k, j, n, c = right.shape
    return a.reshape(*a.shape[:-2], -1), np.ascontiguousarray(right.reshape(*batch, k * j, n * c))


def right_blocks(w, x, y, z):
    """The 4x4 block, with inputs down and outputs across, of multiplying by a weight."""
    return [(w, x, y, z), (-x, w, -z, y), (-y, z, w, -x), (-z, -y, x, w)]


def rotation_blocks(w, x, y, z):
    """The 3x3 block of q v conj(q)."""
    return [
        (w * w + x * x - y * y - z * z, 2 * (x * y + w * z), 2 * (x * z - w * y)),
        (2 * (x * y - w * z), w * w - x * x + y * y - z * z, 2 * (y * z + w * x)),
        (2 * (x * z + w * y), 2 * (y * z - w * x), w * w - x * x - y * y + z * z),
    ]


def flat(t):
    """A gentensor tensor as a PyTorch one, with the components in its last axis."""
    return torch.tensor(t.detach().copy().numpy()).flatten(-2)


class BlockLinear(torch.nn.Module):
    """The twin of some quaternion linear layers on one input, as a single real product."""

    def __init__(self, *layers):
        super().__init__()
        weight = torch.cat([flat(layer.weight) for layer in layers], -1).unflatten(-1, (-1, 4))
        self.parts = torch.nn.Parameter(weight.permute(2, 1, 0).contiguous())
        self.bias = torch.nn.Parameter(torch.cat([flat(layer.bias) for layer in layers]))

    def matrix(self):
        """With outputs down and inputs across, and the components of each element adjacent."""
        rows = [torch.stack(row, 1) for row in right_blocks(*self.parts)]
        return torch.stack(rows, -1).flatten(0, 1).flatten(-2)

    def forward(self, x):
        return functional.linear(x, self.matrix(), self.bias)


class BlockConvolution(torch.nn.Module):
    """The twin of a gentensor layer, on real channels that are grouped by element."""

    def __init__(self, layer, blocks=right_blocks):
        super().__init__()
        parts = torch.tensor(layer.weight.numpy()).permute(4, 3, 0, 1, 2)
        self.parts = torch.nn.Parameter(parts.contiguous())
        self.bias = None if layer.bias is None else torch.nn.Parameter(flat(layer.bias))
        self.blocks = blocks
        self.options = {"stride": layer.stride, "padding": layer.padding, "groups": layer.groups}
        self.output_padding = getattr(layer, "output_padding", None)

    def forward(self, x):
        rows = [torch.stack(row, 1) for row in self.blocks(*self.parts)]
        weight = torch.stack(rows, -1).flatten(0, 1).flatten(-2).permute(0, 3, 1, 2)
        if self.output_padding is None:
            return functional.conv2d(x, weight, self.bias, **self.options)
        return functional.conv_transpose2d(
            x, weight.transpose(0, 1), self.bias, output_padding=self.output_padding, **self.options
        )


def as_image(t, memory_format):
    """A gentensor image as a PyTorch one."""
    return flat(t).permute(0, 3, 1, 2).contiguous(memory_format=memory_format)
