"""Convolutions, against PyTorch in both of its memory formats."""

from functools import partial

import torch

import gentensor as gt
from benchmarks.blocks import BlockConvolution, as_image, right_blocks, rotation_blocks
from benchmarks.timing import TOLERANCES, Contest, Row, check
from gentensor import nn
from gentensor.algebras import Quaternion, Trivector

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
            check(own.numpy().ravel(), other.ravel(), TOLERANCES[mode])
    return Contest(ours, peers, (3 * x.size * channels // groups * products, "float32"))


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
]
