"""A step of training an equivariant network, against `torch.einsum` on the dense table."""

from functools import partial

import torch

import gentensor as gt
from benchmarks import steps, timing
from benchmarks.models.equivariant import network
from benchmarks.timing import Contest, Row
from gentensor.algebras import Clifford

NETWORKS = [((3,), 32, 256), ((3,), 19, 1000), ((3, 0, 1), 16, 256), ((4, 1), 16, 128)]
"""The signature, the channels and the batch of each."""

TOLERANCE = 1e-3
"""Near a null vector the size of a grade is steep, so rounding errors grow from step to step."""


def their_loss(twin, x, target):
    """Our mean is over elements, not over their components."""
    return x.shape[-1] * torch.nn.functional.mse_loss(twin(x), target)


def their_step(make, is_compiled):
    gt.random.seed(0)
    _, _, twin, data = make()
    optimizer = torch.optim.Adam(twin.parameters(), lr=steps.RATE, fused=True)
    loss_of = partial(their_loss, twin)
    if is_compiled:
        torch.compiler.reset()
        loss_of = torch.compile(loss_of, dynamic=False)
    return lambda: steps.learn_from(loss_of, optimizer, *data).item()


def training(signature, channels, batch, *, is_compiled, is_peer_compiled):
    make = partial(network, Clifford(*signature), channels, batch)
    ours, theirs = steps.our_step(make, "strict", is_compiled), their_step(make, is_peer_compiled)
    losses = ([step() for _ in range(steps.CHECKED_STEPS)] for step in (ours, theirs))
    timing.check(*losses, TOLERANCE)
    return Contest(ours, {"torch.compile" if is_peer_compiled else "torch.einsum": theirs})


def rows(signature, channels, batch):
    name = f"equivariant Cl({','.join(map(str, signature))}) {batch}x{channels}"
    contest = partial(training, signature, channels, batch)
    return [
        Row(f"{name}, eager", 2, partial(contest, is_compiled=False, is_peer_compiled=False)),
        Row(f"{name}, compiled", 2, partial(contest, is_compiled=True, is_peer_compiled=False)),
        Row(f"{name}, both compiled", 1, partial(contest, is_compiled=True, is_peer_compiled=True)),
    ]


ROWS = [row for sizes in NETWORKS for row in rows(*sizes)]
