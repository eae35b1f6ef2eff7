"""What is timed. Each contest first checks gentensor's result against its peers'."""

from functools import partial

import numpy as np
import quaternion
import torch
import tropical_gemm

import gentensor as gt
from benchmarks.blocks import BlockConvolution, planar, right_blocks
from benchmarks.timing import Contest
from examples.colour_autoencoder import QuaternionNet
from gentensor.algebras import DoubleDouble, MaxPlus, Quaternion
from gentensor.nn.functional import mse_loss

random = np.random.default_rng(0)


def check(ours, theirs, tolerance):
    error = np.abs(ours - np.asarray(theirs)).max() / np.abs(ours).max()
    assert error <= tolerance, f"the results differ by {error:.2g}"


def quaternion_matmul(size, fast):
    """The peers get their operands already expanded, so only their real product is timed."""
    a, b = random.normal(size=(2, size, size, 4)).astype(np.float32)
    left = np.concatenate(np.moveaxis(a, -1, 0), 1)
    right = right_blocks(*np.moveaxis(b, -1, 0), np.concatenate)
    ours = partial(gt.matmul, gt.asarray(a, Quaternion), gt.asarray(b, Quaternion), fast=fast)
    peers = {
        "NumPy": partial(np.matmul, left, right),
        "PyTorch": partial(torch.matmul, torch.from_numpy(left), torch.from_numpy(right)),
    }
    for peer in peers.values():
        check(ours().numpy().transpose(0, 2, 1).reshape(size, -1), peer(), 1e-5)
    return Contest(ours, peers)


def quaternion_product(size):
    a, b = random.normal(size=(2, size, 4))
    x, y = gt.asarray(a, Quaternion), gt.asarray(b, Quaternion)
    p, q = quaternion.as_quat_array(a), quaternion.as_quat_array(b)
    check((x * y).numpy(), quaternion.as_float_array(p * q), 1e-14)
    return Contest(lambda: x * y, {"numpy-quaternion": lambda: p * q})


def max_plus_matmul(size):
    a, b = random.normal(size=(2, size, size)).astype(np.float32)
    x, y = gt.asarray(a, MaxPlus), gt.asarray(b, MaxPlus)
    check((x @ y).numpy(), tropical_gemm.maxplus_matmul(a, b).reshape(size, size), 0)
    return Contest(lambda: x @ y, {"tropical-gemm": partial(tropical_gemm.maxplus_matmul, a, b)})


def solve_in_five_products(algebra, size):
    """The peer is gentensor itself, with as many right-hand sides as unknowns."""
    gt.random.seed(0)
    a, b = gt.random.normal((2, size, size), algebra)
    check(b.numpy(), (a @ gt.linalg.solve(a, b)).numpy(), 1e4 * max(gt.epsilon(a), 1e-16))
    return Contest(partial(gt.linalg.solve, a, b), {"5 matmuls": lambda: [a @ b for _ in range(5)]})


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

    return training(twin, optimizer, loss, planar(x, memory_format))


def demo_step(size):
    gt.random.seed(0)
    net = QuaternionNet()
    x = net.encode(random.uniform(size=(size, size, 3)), "cpu")
    peers = {
        "PyTorch": block_training(net, x, torch.contiguous_format),
        "PyTorch, channels last": block_training(net, x, torch.channels_last),
    }
    ours = training(net, gt.optim.Adam(net.parameters(), lr=5e-4), mse_loss, x)
    losses = np.array([ours() for _ in range(20)])
    for peer in peers.values():
        check(losses, [peer() for _ in losses], 1e-4)
    return Contest(ours, peers)


# The work, the least ratio aimed at, and how to set the contest up.
CONTESTS = [
    ("quaternion matmul, 1024³, float32, fast", 1.5, partial(quaternion_matmul, 1024, True)),
    ("quaternion matmul, 1024³, float32, @", 0.85, partial(quaternion_matmul, 1024, False)),
    ("quaternion product, 2^22, float64", 1, partial(quaternion_product, 1 << 22)),
    ("max-plus matmul, 1024³, float32", 2, partial(max_plus_matmul, 1024)),
    ("training step of the demo, 64²", 1, partial(demo_step, 64)),
    ("quaternion solve, 512², float64", 1, partial(solve_in_five_products, Quaternion, 512)),
    (
        "quaternion solve, 512², float32",
        1,
        partial(solve_in_five_products, Quaternion[gt.float32], 512),
    ),
    ("DoubleDouble solve, 512²", 1, partial(solve_in_five_products, DoubleDouble, 512)),
]
