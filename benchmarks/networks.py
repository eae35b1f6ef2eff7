"""Convolutions and training steps, against PyTorch in both of its memory formats."""

from functools import partial

import numpy as np
import torch

import gentensor as gt
from benchmarks.blocks import BlockConvolution, as_image, right_blocks, rotation_blocks
from benchmarks.timing import Contest, Row, check, random
from examples.colour_autoencoder import QuaternionNet
from gentensor import nn
from gentensor.algebras import Quaternion, Trivector
from gentensor.nn.functional import mse_loss
from gentensor.torch import wrap

FORMATS = {"PyTorch": torch.contiguous_format, "PyTorch, channels last": torch.channels_last}


def passes(layer, x, cotangent, leaves):
    """The result, and the gradients of the input, the weight and the bias."""
    for leaf in leaves:
        leaf.grad = None
    y = layer(x)
    y.backward(cotangent)
    return [y, *(leaf.grad for leaf in leaves)]


def convolution(
    algebra,
    blocks,
    products,
    groups=1,
    shape=(32, 32, 32, 32),
    device="cpu",
    peer_device="cpu",
    mode="fast",
):
    gt.random.seed(0)
    channels = shape[-1]
    layer = nn.Conv2d(
        channels, channels, 3, padding=1, groups=groups, algebra=algebra, device=device
    )
    x, cotangent = (gt.random.normal(shape, algebra[gt.float32], device=device) for _ in range(2))
    x.requires_grad = True
    ours = partial(gt.precision(mode)(passes), layer, x, cotangent, [x, layer.weight, layer.bias])
    peers = {}
    for name, memory_format in FORMATS.items():
        twin = BlockConvolution(layer, blocks).to(peer_device)
        image, seed = (as_image(t, memory_format).to(peer_device) for t in (x, cotangent))
        leaves = [image.requires_grad_(), twin.parts, twin.bias]
        peers[name] = partial(passes, twin, image, seed, leaves)
        y, by_image, by_parts, by_bias = (t.detach().cpu() for t in peers[name]())
        theirs = (
            y.permute(0, 2, 3, 1),
            by_image.permute(0, 2, 3, 1),
            by_parts.permute(2, 3, 4, 1, 0),
        )
        for own, other in zip(ours(), [*theirs, by_bias], strict=True):
            check(own.numpy().ravel(), other.ravel(), 1e-4)
    return Contest(ours, peers, (3 * x.size * channels // groups * products, "float32"))


def bridged_convolution():
    """The peer is the same layer, used from gentensor itself."""
    layer = nn.Conv2d(32, 32, 3, padding=1, algebra=Quaternion, fast=True)
    image, seed = torch.randn(2, 32, 32, 32, 32, 4)
    x, cotangent = gt.asarray(image, Quaternion, requires_grad=True), gt.asarray(seed, Quaternion)
    model, image = wrap(layer), image.detach().requires_grad_()
    ours = partial(passes, model, image, seed, [image, model.weight, model.bias])
    peer = partial(passes, layer, x, cotangent, [x, layer.weight, layer.bias])
    for bridged, own in zip(ours(), peer(), strict=True):
        check(bridged.detach(), own.numpy(), 0)
    return Contest(ours, {"unwrapped": peer})


def training(model, optimizer, loss_of, x):
    def step():
        optimizer.zero_grad()
        loss = loss_of(model(x), x)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def block_training(net, x, memory_format):
    pairs = [(BlockConvolution(layer), torch.nn.Hardtanh()) for layer in net.layers]
    twin = torch.nn.Sequential(*(module for pair in pairs for module in pair))
    optimizer = torch.optim.Adam(twin.parameters(), lr=5e-4, fused=True)

    def loss(y, target):
        return 4 * torch.nn.functional.mse_loss(y, target)

    return training(twin, optimizer, loss, as_image(x, memory_format))


def demo_step(size, mode="fast"):
    gt.random.seed(0)
    net = QuaternionNet()
    x = net.encode(random.uniform(size=(size, size, 3)), "cpu")
    peers = {name: block_training(net, x, memory_format) for name, memory_format in FORMATS.items()}
    ours = gt.precision(mode)(training(net, gt.optim.Adam(net.parameters(), lr=5e-4), mse_loss, x))
    losses = np.array([ours() for _ in range(20)])
    for peer in peers.values():
        check(losses, [peer() for _ in losses], 1e-4)
    return Contest(ours, peers)


ROWS = [
    Row("quaternion convolution, fast", 1.5, partial(convolution, Quaternion, right_blocks, 9 * 8)),
    Row(
        "quaternion convolution, strict",
        0.9,
        partial(convolution, Quaternion, right_blocks, 9 * 16, mode="strict"),
    ),
    Row(
        "trivector convolution, fast", 0.9, partial(convolution, Trivector, rotation_blocks, 9 * 9)
    ),
    Row(
        "depthwise convolution, fast",
        0.9,
        partial(convolution, Quaternion, right_blocks, 9 * 8, 32),
    ),
    Row(
        "odd convolution, fast",
        1.5,
        partial(convolution, Quaternion, right_blocks, 9 * 8, 1, (29, 31, 33, 35)),
    ),
    Row("convolution wrapped for PyTorch, fast", 0.91, bridged_convolution),
    Row("demo step, 64², fast", 1.5, partial(demo_step, 64)),
    Row("demo step, 64², strict", 1, partial(demo_step, 64, "strict")),
    Row("demo step, 256², fast", 1.5, partial(demo_step, 256)),
]
