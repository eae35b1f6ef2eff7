"""Products that share an operand pack it once, and never use a stale copy of it."""

import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import GF, Complex, DoubleDouble, MaxPlus, Quaternion
from gentensor.kernels.cpu import methods
from gentensor.kernels.cpu.contract import Tiling
from gentensor.kernels.runtime import together

USES = together.LEAST_USES


@pytest.fixture
def packed(monkeypatch):
    """The tilings that were planned with an input packed beforehand."""
    found, plan_packing = [], Tiling.plan_packing
    monkeypatch.setattr(Tiling, "plan_packing", lambda x: found.append(x) or plan_packing(x))
    monkeypatch.setattr(methods, "_LEAST_PACKING_GAIN", 0)  # The costs differ with the processor.
    together._packing.cache_clear()
    yield found
    together._packing.cache_clear()


def whole_numbers(rng, algebra, *shape):
    components = gt.zeros((), algebra).components.shape
    return gt.tensor(rng.integers(5, size=(*shape, *components)), algebra)


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("is_left", [False, True])
@pytest.mark.parametrize("sizes", [(8, 16, 64), (3, 37, 29), (13, 530, 75), (9, 20, 610)])
def test_against_numpy(sizes, is_left, fast, packed, rng):
    rows, depth, columns = sizes

    def products(xs, w):
        pairs = [(w.T, x.T) if is_left else (x, w) for x in xs]
        return [gt.matmul(*pair, fast=fast) for pair in pairs]

    f = gt.compile(products)
    for _ in range(3):
        xs = whole_numbers(rng, Complex[gt.float32], USES, rows, depth)
        w = whole_numbers(rng, Complex[gt.float32], depth + 1, columns)[1:]
        found = np.stack([np.asarray(y.T if is_left else y) for y in f(xs, w)])
        np.testing.assert_array_equal(found, np.asarray(xs) @ np.asarray(w))
    assert len(packed) == 1


@pytest.mark.parametrize("algebra", [Quaternion[gt.float32], DoubleDouble, MaxPlus, GF(7)])
def test_a_write_between_the_products_is_seen(algebra, packed, rng):
    def products(xs, w, other):
        first = [x @ w for x in xs]
        w[2:5] = other[2:5]
        mixed = [x @ each for x in xs for each in (w, other)]
        return first + mixed

    f = gt.compile(products)
    for _ in range(3):
        xs, ws = whole_numbers(rng, algebra, USES, 8, 24), whole_numbers(rng, algebra, 2, 24, 40)
        w, other = (t.copy() for t in ws)
        for found, expected in zip(f(xs, w, other), products(xs, *ws), strict=True):
            np.testing.assert_array_equal(found.numpy(), expected.numpy())
