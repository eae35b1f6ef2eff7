"""Products of packed bits, against NumPy's counts of the terms."""

import math

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor._ops.contracting import packed
from gentensor.algebras import GF, Boolean, MaxPlus
from tests.two_elements import Inverted, Naive, Parity, Strict


@pytest.fixture
def packings(monkeypatch):
    """The axes that have been packed."""
    axes, original = [], packed.packed
    monkeypatch.setattr(
        packed, "packed", lambda t, *rest: axes.append(rest[0]) or original(t, *rest)
    )
    return axes


def bits(rng, *shape, density=0.5):
    return (rng.random(shape) < density).astype(np.int64)


@pytest.mark.parametrize("shape", [(61, 33, 67), (130, 9, 129), (9, 2048, 8), (5, 7001, 4)])
@pytest.mark.parametrize("algebra", [GF(2), Boolean], ids=repr)
def test_matrix_products(algebra, shape, device, rng, packings):
    m, k, n = shape
    a, b = (bits(rng, *each, density=k**-0.5) for each in ((m, k), (n, k)))
    x, y = (gt.tensor(each, algebra, device=device) for each in (a, b))
    expected = a @ b.T > 0 if algebra is Boolean else a @ b.T % 2
    np.testing.assert_array_equal((x @ y.T).numpy(), expected)
    np.testing.assert_array_equal((y[::-1, ::-1] @ x.T[::-1]).numpy(), expected.T[::-1])
    assert packings == [1, 0, 1, 0]


def test_batches_einsum_and_convolution(device, rng, packings):
    def field(values):
        return gt.tensor(values, GF(2), device=device)

    a, b, c = bits(rng, 3, 1, 20, 70), bits(rng, 2, 70, 19), bits(rng, 70, 40, 20)
    np.testing.assert_array_equal((field(a) @ field(b)).numpy(), a @ b % 2)
    found = gt.einsum("aijk,klj->lai", field(a), field(c))
    np.testing.assert_array_equal(found.numpy(), np.einsum("aijk,klj->lai", a, c) % 2)
    image, weight = bits(rng, 2, 37, 9, 8), bits(rng, 5, 37, 3, 3)
    found = gt.conv(
        field(image.transpose(0, 2, 3, 1)), field(weight.transpose(2, 3, 1, 0)), padding=1
    )
    counts = torch.conv2d(*map(torch.from_numpy, (image, weight)), padding=1)
    np.testing.assert_array_equal(found.numpy(), counts.permute(0, 2, 3, 1) % 2)
    assert len(packings) == 6


@pytest.mark.parametrize("algebra", [Parity, Inverted, gt.bool], ids=repr)
def test_other_algebras_that_have_two_elements(algebra, device, rng, packings):
    a, b = bits(rng, 50, 60, density=0.1), bits(rng, 60, 70, density=0.1)
    expected = a @ b % 2 if algebra is Parity else a @ b > 0
    if algebra is Inverted:
        a, b, expected = 1 - a, 1 - b, ~expected
    x, y = (gt.tensor(each, algebra, device=device) for each in (a, b))
    with gt.profile() as profile:
        found = x @ y
    np.testing.assert_array_equal(found.numpy(), expected)
    np.testing.assert_array_equal(gt.compile(gt.matmul)(x, y).numpy(), expected)
    assert (len(packings), profile.waits) == (4, 0)


@pytest.mark.parametrize("algebra", [Strict, Naive, Naive[gt.int32]], ids=repr)
def test_the_data_decides_where_the_class_does_not(algebra, rng, packings):
    a = bits(rng, 60, 60)
    x = gt.tensor(a, algebra)
    np.testing.assert_array_equal((x @ x).numpy(), a @ a % 2)
    assert len(packings) == 2


def test_a_third_element_is_not_packed(rng, packings):
    a, b = bits(rng, 60, 60), bits(rng, 60, 60) * 1.0
    b[-1, -1] = 0.5
    product = gt.compile(gt.matmul)
    for second in (a * 1.0, b, b):
        x, y = gt.tensor(a, Naive), gt.tensor(second, Naive)
        np.testing.assert_array_equal(product(x, y).numpy(), a @ second % 2)
    np.testing.assert_array_equal((x @ y).numpy(), a @ b % 2)
    assert not packings


def test_other_tables_are_not_packed(rng, packings):
    a = bits(rng, 60, 60)
    x = gt.tensor(a, GF(2))
    found = gt.matmul(x, x, product=lambda p, q: p + q)
    np.testing.assert_array_equal(found.numpy(), (a[..., None] + a).sum(1) % 2)
    paths = gt.tensor(np.where(a, 0, -math.inf), MaxPlus)
    np.testing.assert_array_equal((paths @ paths).numpy() == 0, a @ a > 0)
    assert not packings


def test_residues_that_were_changed_in_shared_memory(rng):
    a = bits(rng, 60, 60)
    x = gt.asarray(a, GF(2))
    x.numpy()[...] = a = rng.integers(-9, 9, a.shape)
    np.testing.assert_array_equal((x @ x).numpy(), a @ a % 2)
