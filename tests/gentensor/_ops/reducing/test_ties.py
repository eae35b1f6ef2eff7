"""Derivatives of smooth functions that are written with a maximum, at a tie and near it."""

import mpmath
import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import DoubleDouble, LogSemiring
from gentensor.nn import functional

POINTS = [0.0, *(sign * 10.0**-n for n in (3, 6, 9, 15, 30) for sign in (1, -1))]
OFFSETS = [0, -0.5, 0]


def scores(x):
    """Each x ties with the last of its row."""
    return x[:, None] * gt.tensor([1, 0, 0], device=x.device) + gt.tensor(OFFSETS, device=x.device)


def logarithms(x):
    return gt.map(LogSemiring, scores(x))


def log_sum(x):
    return mpmath.log(mpmath.exp(x) + mpmath.exp(OFFSETS[1]) + 1)


def product(x):
    terms = logarithms(x)
    return (terms @ gt.ones(3, terms.algebra, device=x.device)).value


def cross_entropy(x):
    labels = gt.zeros(len(x), gt.int64, device=x.device)
    return functional.cross_entropy(scores(x), labels, reduction="none")


FUNCTIONS = {
    "sum": (lambda x: logarithms(x).sum(-1).value, log_sum),
    "matmul": (product, log_sum),
    "cumsum": (lambda x: gt.cumsum(logarithms(x), -1)[:, -1].value, log_sum),
    "softplus": (functional.softplus, lambda x: mpmath.log(1 + mpmath.exp(x))),
    "sigmoid": (functional.sigmoid, lambda x: 1 / (1 + mpmath.exp(-x))),
    "softmax": (
        lambda x: functional.softmax(scores(x))[:, 0],
        lambda x: mpmath.exp(x - log_sum(x)),
    ),
    "log_softmax": (lambda x: functional.log_softmax(scores(x))[:, 0], lambda x: x - log_sum(x)),
    "cross_entropy": (cross_entropy, lambda x: log_sum(x) - x),
    "log_cosh": (gt.log_cosh, lambda x: mpmath.log(mpmath.cosh(x))),
    "gelu": (functional.gelu, lambda x: x * mpmath.ncdf(x)),
}


def derivatives(function, x):
    """Those of orders 1 to 3, at each entry."""
    x = gt.tensor(x, requires_grad=True)
    y = function(x)
    for _ in range(3):
        x.grad = None
        y.sum().backward(create_graph=True)
        yield (y := x.grad).detach()


def exact(function, order):
    with mpmath.workdps(120):
        return [mpmath.chop(mpmath.diff(function, mpmath.mpf(x), order), 1e-90) for x in POINTS]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_three_orders(name):
    ours, theirs = FUNCTIONS[name]
    for order, found in enumerate(derivatives(ours, gt.tensor(POINTS)), 1):
        expected = np.array(exact(theirs, order), float)
        tolerance = 1e-14 if name == "gelu" else 2e-15  # Its derivatives are a polynomial's.
        np.testing.assert_allclose(found.numpy(), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("scalar", [gt.float32, DoubleDouble], ids=["float32", "DoubleDouble"])
def test_the_hessian_of_a_sum_of_equal_logarithms(scalar, device):
    slope = gt.grad(lambda x: gt.map(LogSemiring, x).sum().value)
    x = gt.tensor([0, 0, -np.inf, -np.inf], scalar, device=device)
    assert gt.grad(lambda x: slope(x)[0])(x).numpy().tolist() == [0.25, -0.25, 0, 0]
