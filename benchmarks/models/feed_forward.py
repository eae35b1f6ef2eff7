"""A perceptron, the demo's auto-encoder and a residual block."""

import numpy as np
import torch

from benchmarks.blocks import BlockConvolution, BlockLinear, as_image, flat
from benchmarks.models.twins import Twins, random_data
from examples.colour_autoencoder import QuaternionNet
from gentensor import nn
from gentensor.algebras import Quaternion
from gentensor.nn.functional import relu


def perceptron(size, batch):
    first, second, third = (nn.Linear(size, size, algebra=Quaternion) for _ in range(3))
    model = nn.Sequential(first, relu, second, relu, third)
    twin = torch.nn.Sequential(
        BlockLinear(first),
        torch.nn.ReLU(),
        BlockLinear(second),
        torch.nn.ReLU(),
        BlockLinear(third),
    )
    data = random_data(batch, size)
    return Twins(model, data, twin, [flat(t) for t in data])


def auto_encoder(side):
    model = QuaternionNet()
    x = model.encode(np.random.default_rng(0).uniform(size=(side, side, 3)), "cpu")
    pairs = [(BlockConvolution(layer), torch.nn.Hardtanh()) for layer in model.layers]
    twin = torch.nn.Sequential(*(module for pair in pairs for module in pair))
    return Twins(model, [x, x], twin, [as_image(x, torch.channels_last)] * 2)


class Residual(nn.Module):
    def __init__(self, channels):
        options = {"padding": 1, "bias": False, "algebra": Quaternion}
        self.convolutions = [nn.Conv2d(channels, channels, 3, **options) for _ in range(2)]
        self.norms = [nn.BatchNorm(channels, algebra=Quaternion) for _ in range(2)]

    def forward(self, x):
        y = relu(self.norms[0](self.convolutions[0](x)))
        return relu(x + self.norms[1](self.convolutions[1](y)))


class BlockBatchNorm(torch.nn.Module):
    """Each component has its own mean, and a channel's variance is the sum of its components'."""

    def __init__(self, norm):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor(norm.weight.numpy()))
        self.bias = torch.nn.Parameter(flat(norm.bias))
        self.eps, self.momentum = norm.eps, norm.momentum
        self.register_buffer("running_mean", flat(norm.running_mean))
        self.register_buffer("running_var", torch.tensor(norm.running_var.numpy()))

    def forward(self, x):
        pixels = x.permute(0, 2, 3, 1)
        rows = pixels.flatten(0, 2)
        mean = rows.mean(0)
        centred = rows - mean
        variance = (centred * centred).mean(0).view(-1, 4).sum(1)
        with torch.no_grad():
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(variance * len(rows) / (len(rows) - 1), self.momentum)
        scale = (self.weight * torch.rsqrt(variance + self.eps)).repeat_interleave(4)
        return torch.addcmul(self.bias, centred, scale).view_as(pixels).permute(0, 3, 1, 2)


class BlockResidual(torch.nn.Module):
    def __init__(self, block):
        super().__init__()
        self.convolutions = torch.nn.ModuleList(map(BlockConvolution, block.convolutions))
        self.norms = torch.nn.ModuleList(map(BlockBatchNorm, block.norms))

    def forward(self, x):
        y = torch.relu(self.norms[0](self.convolutions[0](x)))
        return torch.relu(x + self.norms[1](self.convolutions[1](y)))


def residual_block(channels, batch, side):
    model, data = Residual(channels), random_data(batch, side, side, channels)
    images = [as_image(t, torch.channels_last) for t in data]
    return Twins(model, data, BlockResidual(model), images)
