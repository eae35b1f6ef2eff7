import math
import operator
from functools import partial

import pytest
import torch

import gentensor as gt
from gentensor.algebras import Boolean, LogSemiring, MaxTimes, MinPlus
from tests import oracles
from tests.oracles import Oracle, check, name_of

SEMIRINGS = [
    Oracle("min-plus", MinPlus, (math.inf,), torch.add, torch.minimum),
    Oracle("max-times", MaxTimes, (0,), torch.mul, torch.maximum, (0.1, 2)),
    Oracle("log", LogSemiring, (-math.inf,), torch.add, torch.logaddexp),
]


@pytest.mark.parametrize("oracle", SEMIRINGS, ids=name_of)
def test_products_and_their_gradients(oracle, device, rng):
    a, b = oracle.random(rng, 7, 19), oracle.random(rng, 19, 3)

    def positive(function):
        """The cotangents of `check` have any sign, which an element's components may not."""
        return lambda *x: function(*x).components

    check(positive(operator.matmul), partial(oracles.matmul, oracle), a, b, device=device)
    check(positive(lambda a: a.sum(0)), lambda a: oracle.sum(a, 0), a, device=device)


def test_the_gradient_goes_to_the_shortest_path(device):
    inf = math.inf
    roads = gt.tensor(
        [[0, 1, 5], [inf, 0, 2], [inf, inf, 0]], MinPlus, device=device, requires_grad=True
    )
    (roads @ roads)[0, 2].backward()
    assert roads.grad.numpy().tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]


def test_the_log_semirings_zero(device):
    x = gt.tensor([-math.inf, -math.inf, 5], LogSemiring, device=device, requires_grad=True)
    for total in ((x[0] + x[1]) + x[2], x.sum()):
        x.grad = None
        total.backward()
        assert (total.item().value, x.grad.numpy().tolist()) == (5, [0, 0, 1])
    assert (gt.full(2, 1000, LogSemiring, device=device).sum()).item().value == 1000 + math.log(2)


def test_an_integer_zero_does_not_wrap(device):
    zero = gt.zeros((), MinPlus[gt.int32], device=device)
    assert (zero * 7).item() == (zero * -7).item() == MinPlus(math.inf)
    assert (gt.tensor(-(2**30), zero.algebra, device=device) ** 3 * zero).item() == zero.item()


def test_reachability(device, rng):
    edges = rng.random((37, 37)) < 0.05
    x = gt.tensor(edges.astype(int), Boolean, device=device)
    assert ((x @ x + x).numpy() == edges @ edges | edges).all()
