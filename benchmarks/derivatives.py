"""Jacobians and Hessians against `torch.func`, and a long running product."""

import itertools

import numpy as np
import torch

import gentensor as gt
from benchmarks.timing import Contest, Row, check, random
from gentensor.algebras import Quaternion

Q = Quaternion[gt.float32]


def perceptron(tanh, weights):
    def net(x):
        for weight in weights:
            x = tanh(x @ weight)
        return x

    return net


def derivative(ours, theirs, *sizes):
    """That of a perceptron with layers of these sizes, by its input."""
    shapes = itertools.pairwise(sizes)
    weights = [(random.normal(size=s) / s[0] ** 0.5).astype(np.float32) for s in shapes]
    x = random.normal(size=sizes[0]).astype(np.float32)
    own, own_x = ours(perceptron(gt.tanh, list(map(gt.tensor, weights)))), gt.tensor(x)
    peer, peer_x = theirs(perceptron(torch.tanh, list(map(torch.tensor, weights)))), torch.tensor(x)
    check(own(own_x).numpy(), peer(peer_x), 1e-4)
    return Contest(lambda: own(own_x), {"torch.func": lambda: peer(peer_x)})


def twice_reverse(f):
    return torch.func.jacrev(torch.func.jacrev(f))


def running_product(count):
    """The peer is the same products in order, which one thread must do."""
    turns = gt.random.unit(count, Q)

    def in_order():
        return gt.scan(lambda a, b: a * b, turns)

    check(gt.cumprod(turns).numpy(), in_order().numpy(), 1e-2)
    return Contest(lambda: gt.cumprod(turns), {"gt.scan, in order": in_order})


ROWS = [
    Row(
        "Jacobian of a perceptron, 256 by 256",
        0.8,
        lambda: derivative(gt.jacobian, torch.func.jacrev, 256, 512, 512, 256),
    ),
    Row(
        "Hessian of a perceptron, 256 by 256",
        0.8,
        lambda: derivative(gt.hessian, twice_reverse, 256, 512, 512, 1),
    ),
    Row("cumprod of 10⁶ quaternions", 1, lambda: running_product(10**6)),
]
