"""Products, elimination and inverses over small finite algebras."""

from functools import partial

import flint
import galois
import numpy as np
import torch

import gentensor as gt
from benchmarks.timing import Contest, Row, check, random
from gentensor.algebras import GF, Boolean


class Parity(gt.Algebra, laws=gt.laws.field):
    """A user's own field of two elements, in bytes."""

    value: gt.Scalar
    scalar = gt.uint8
    zero, one = (0,), (1,)

    def __post_init__(self):
        self.set_fields(self.value % 2)

    def __add__(self, other):
        return Parity(self.value + other.value)

    __sub__ = __add__

    def __mul__(self, other):
        return Parity(self.value * other.value)

    def inverse(self):
        return gt.require(self, self.value == 1, "zero has no inverse", ZeroDivisionError)


def two_element_matmul(algebra, rows, depth, columns):
    """The peers get floats, and only count the terms. A Boolean result is about half true."""
    density = depth**-0.5 if algebra is Boolean else 0.5
    a, b = (random.random(shape) < density for shape in ((rows, depth), (depth, columns)))
    x, y = (gt.tensor(bits.astype(np.uint8), algebra) for bits in (a, b))
    floats = [bits.astype(np.float32) for bits in (a, b)]
    peers = {
        "NumPy": partial(np.matmul, *floats),
        "PyTorch": partial(torch.matmul, *map(torch.from_numpy, floats)),
    }
    counts = peers["NumPy"]()
    check((x @ y).numpy().astype(int), counts > 0 if algebra is Boolean else counts % 2, 0)
    return Contest(lambda: x @ y, peers)


def binary_rank(rows, columns):
    a = random.integers(2, size=(rows, columns))
    x, theirs = gt.asarray(a, GF(2)), flint.nmod_mat(a.tolist(), 2)
    assert gt.linalg.matrix_rank(x).item() == theirs.rank()
    return Contest(partial(gt.linalg.matrix_rank, x), {"python-flint": theirs.rank})


def rref(order, rows, columns):
    a = random.integers(order, size=(rows, columns))
    x, theirs = gt.tensor(a, GF(order)), galois.GF(order)(a)
    check(gt.linalg.rref(x).numpy(), theirs.row_reduce(), 0)
    return Contest(partial(gt.linalg.rref, x), {"galois": theirs.row_reduce})


def inverses(order, count):
    a = random.integers(1, order, count)
    x, theirs = gt.tensor(a, GF(order)), galois.GF(order)(a)
    check(gt.inverse(x).numpy(), np.reciprocal(theirs), 0)
    return Contest(partial(gt.inverse, x), {"galois": partial(np.reciprocal, theirs)})


ROWS = [
    Row("GF(2) rank, 1024²", 1, partial(binary_rank, 1024, 1024)),
    Row("GF(2) rank, 997x1201", 1, partial(binary_rank, 997, 1201)),
    Row("Boolean matmul, 2048³", 4, partial(two_element_matmul, Boolean, 2048, 2048, 2048)),
    Row("GF(2) matmul, 2048³", 4, partial(two_element_matmul, GF(2), 2048, 2048, 2048)),
    Row("GF(2) matmul, 1999x2053x2011", 4, partial(two_element_matmul, GF(2), 1999, 2053, 2011)),
    Row("a user's GF(2) matmul, 2048³", 4, partial(two_element_matmul, Parity, 2048, 2048, 2048)),
    Row("GF(2**8) rref, 200x400", 2, partial(rref, 2**8, 200, 400)),
    Row("GF(3**5) rref, 211x389", 2, partial(rref, 3**5, 211, 389)),
    Row("GF(2**8) inverses, 10⁶", 1, partial(inverses, 2**8, 10**6)),
]
