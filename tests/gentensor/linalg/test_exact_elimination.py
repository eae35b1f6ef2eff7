"""Elimination in panels and on bits, against the textbook's on tables of sums and products."""

import numpy as np
import pytest

import gentensor as gt
from gentensor import linalg
from gentensor.algebras import GF, Complex
from gentensor.linalg import _exact
from tests.two_elements import Parity, Strict


class Textbook:
    def __init__(self, field, order):
        elements = [field(n) for n in range(order)]
        self.add = np.array([[(x + y).value for y in elements] for x in elements])
        self.times = np.array([[(x * y).value for y in elements] for x in elements])
        self.minus, self.inverse = (self.add == 0).argmax(1), (self.times == 1).argmax(1)

    def matmul(self, a, b):
        total = np.zeros((len(a), b.shape[1]), int)
        for column, row in zip(a.T, b, strict=True):
            total = self.add[total, self.times[column[:, None], row]]
        return total

    def echelon(self, a, reduced):
        a, order, rank = a.copy(), np.arange(len(a)), 0
        for j in range(a.shape[1]):
            if a[rank:, j].any():
                i = rank + np.flatnonzero(a[rank:, j])[0]
                a[[rank, i]], order[[rank, i]] = a[[i, rank]], order[[i, rank]]
                unit = self.times[self.inverse[a[rank, j]], a[rank]]
                others = np.arange(len(a)) != rank if reduced else np.arange(len(a)) > rank
                a[others] = self.add[a[others], self.times[self.minus[a[others, j, None]], unit]]
                a[rank] = unit if reduced else a[rank]
                rank += 1
        return a, order, rank


def assert_forms(field, order, shape, device, rng):
    """One matrix of the batch is random, one has a low rank, and one begins with empty columns."""
    book, (m, n) = Textbook(field, order), shape
    a = rng.integers(order, size=(3, m, n))
    a[1] = book.matmul(a[1, :, : min(shape) // 2], a[1, : min(shape) // 2])
    a[2] *= (rng.random(shape) < 0.1) & (np.arange(n) > n // 2)
    x = gt.tensor(a, field, device=device)
    forms, orders, ranks = zip(*(book.echelon(each, False) for each in a), strict=True)
    form, found_order = linalg.row_echelon(x, return_order=True)
    np.testing.assert_array_equal(form.numpy(), forms)
    np.testing.assert_array_equal(found_order.numpy(), orders)
    assert linalg.matrix_rank(x).tolist() == list(ranks)
    reduced = [book.echelon(each, True)[0] for each in a]
    np.testing.assert_array_equal(linalg.rref(x).numpy(), reduced)
    np.testing.assert_array_equal(linalg.rref(x[2]).numpy(), reduced[2])
    np.testing.assert_array_equal(x.numpy(), a)


@pytest.mark.parametrize("shape", [(1, 1), (5, 131), (70, 33), (37, 64)])
@pytest.mark.parametrize("order", [2, 9])
def test_echelon_forms(order, shape, rng):
    assert_forms(GF(order), order, shape, "cpu", rng)


@pytest.mark.parametrize("order", [2, 9])
def test_echelon_forms_on_another_device(order, cuda_device, rng):
    assert_forms(GF(order), order, (6, 35), cuda_device, rng)


@pytest.mark.parametrize("field", [Parity, Strict], ids=repr)
def test_a_users_field_is_eliminated_as_bits(field, rng):
    assert _exact.bits_of(gt.ones((2, 2), field))
    assert_forms(field, 2, (37, 64), "cpu", rng)


def test_systems_and_determinants_on_bits(device, rng):
    n, one = 35, np.eye(35, dtype=int)
    lower, upper = np.tril(rng.integers(2, size=(2, n, n))) | one
    a, b = rng.permutation(lower @ upper.T % 2), rng.integers(2, size=(2, n, n))
    x, y = (gt.tensor(each, GF(2), device=device) for each in (a, b))
    np.testing.assert_array_equal(linalg.inv(x).numpy() @ a % 2, one)
    np.testing.assert_array_equal(a @ linalg.solve(x, y).numpy() % 2, b)
    np.testing.assert_array_equal(linalg.solve(x, y, side="right").numpy() @ a % 2, b)
    both = gt.tensor(np.stack([a, [*a[1:], a[1] ^ a[2]]]), GF(2), device=device)
    assert linalg.det(both).numpy().tolist() == [1, 0]
    with pytest.raises(linalg.SingularMatrixError, match=r"at index \(1,\) has no inverse"):
        linalg.inv(both)


def test_a_field_of_two_components(rng):
    """A matrix is its pivots' columns times its reduced form."""

    class Gaussian(Complex):
        """What is assumed of it leaves `Complex` as it is."""

    gt.assume(field := Gaussian[GF(7)], gt.laws.field)
    a = gt.tensor(rng.integers(7, size=(4, 35, 2)), field)
    a[3] = a[0, 0] * a[1] + a[2]
    form = linalg.rref(a)
    assert linalg.matrix_rank(a).item() == 3
    pivots = [next(j for j, x in enumerate(row) if x) for row in form.tolist()[:3]]
    assert form[:, pivots].tolist() == gt.eye(4, field)[:, :3].tolist()
    assert (a[:, pivots] @ form[:3]).tolist() == a.tolist()
