"""Matrices and oracles that the tests of the matrix functions share."""

import mpmath
import numpy as np

import gentensor as gt
from gentensor.algebras import Quaternion
from gentensor.testing import assert_close


def normal(shape, algebra, device="cpu"):
    return gt.random.normal(shape, algebra, device=device)


def of_rank(rank, shape, algebra, device="cpu"):
    *batch, m, n = shape
    return normal((*batch, m, rank), algebra, device) @ normal((*batch, rank, n), algebra, device)


def plain(t):
    """As an array. Quaternions become the complex matrices, twice as large, that multiply alike."""
    if t.algebra != gt.zeros((), Quaternion).algebra:
        return t.numpy()
    a, b = np.moveaxis(np.ascontiguousarray(t.numpy()).view(complex), -1, 0)
    return np.block([[a, b], [-b.conj(), a.conj()]])


def near(found, expected, tolerance=1e-11):
    """Relative to the largest entry."""
    found, expected = (plain(t) if isinstance(t, gt.GenTensor) else t for t in (found, expected))
    assert found.shape == np.shape(expected)
    scale = np.abs(expected).max(initial=0) or 1
    np.testing.assert_allclose(found / scale, expected / scale, rtol=0, atol=tolerance)


def precise(t):
    return mpmath.matrix(t.tolist())


def check_derivatives(function, a, direction, orders=3):
    """Each derivative along a line, against central differences of the one before."""

    def along(t):
        return function(a + t * direction)

    weights = normal(function(a).shape, function(a).algebra, a.device).components
    current = lambda t: (along(t).components * weights).sum()  # noqa: E731
    zero, step = gt.zeros((), device=a.device), 1e-5
    for _ in range(orders):
        difference = (current(zero + step) - current(zero - step)) / (2 * step)
        current = gt.grad(current)
        assert_close(current(zero), difference, rtol=1e-5, atol=1e-7)
