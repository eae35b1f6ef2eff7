"""Matrix products."""

from fractions import Fraction
from functools import partial

import flint
import galois
import numpy as np
import torch
import tropical_gemm
import xprec

import gentensor as gt
from benchmarks.blocks import constants_of, expanded
from benchmarks.timing import Contest, Row, check, random
from gentensor.algebras import GF, Clifford, DoubleDouble, MaxPlus, Octonion, Quaternion


def block_matmul(algebra, left, right, products, fast):
    """The peers get their operands already expanded, so only their real product is timed."""
    constants = constants_of(algebra)
    a, b = (random.standard_normal((*s, len(constants)), np.float32) for s in (left, right))
    ours = partial(gt.matmul, gt.asarray(a, algebra), gt.asarray(b, algebra), fast=fast)
    blocks = expanded(a, b, constants)
    peers = {
        "NumPy": partial(np.matmul, *blocks),
        "PyTorch": partial(torch.matmul, *map(torch.from_numpy, blocks)),
    }
    result = ours()
    for peer in peers.values():
        check(result.numpy().reshape(*result.shape[:-1], -1), peer(), 1e-5)
    return Contest(ours, peers, (products * result.size * left[-1], "float32"))


def quaternion_matmul(left, right, fast=False):
    return block_matmul(Quaternion, left, right, 8 if fast else 16, fast)


def tabled_matmul(algebra, size, products):
    """The library sees only the table, as it would for an algebra of the user's own."""
    declared = gt.from_table("Declared", constants_of(algebra))
    return block_matmul(declared, (size, size), (size, size), products, fast=True)


def max_plus_matmul(size):
    a, b = random.standard_normal((2, size, size), np.float32)
    x, y = gt.asarray(a, MaxPlus), gt.asarray(b, MaxPlus)
    peer = partial(tropical_gemm.maxplus_matmul, a, b)
    check((x @ y).numpy(), peer().reshape(size, size), 0)
    return Contest(lambda: x @ y, {"tropical-gemm": peer}, (2 * size**3, "float32"))


def double_double_matmul(size):
    x, y = (gt.tensor(random.normal(size=(size, size)), DoubleDouble) / 3 for _ in range(2))
    limbs = [t.limbs.numpy() for t in (x, y, x @ y)]
    a, b = (np.ascontiguousarray(t).view(xprec.ddouble)[..., 0] for t in limbs[:2])
    flint.ctx.prec = 106
    p, q = (
        flint.arb_mat(t[..., 0].tolist()) + flint.arb_mat(t[..., 1].tolist()) for t in limbs[:2]
    )

    def exact(pairs):
        return np.array([Fraction(hi) + Fraction(lo) for hi, lo in pairs.tolist()])

    for i, j in random.integers(size, size=(100, 2)):
        terms = exact(limbs[0][i]) * exact(limbs[1][:, j])
        assert abs(exact(limbs[2][i])[j] - sum(terms)) <= sum(abs(terms)) / 2**98
    check(limbs[2][..., 0], (a @ b).astype(float), 1e-15)
    check(limbs[2][..., 0], np.array((p * q).tolist(), float), 1e-15)
    peers = {"xprec": lambda: a @ b, "python-flint": lambda: p * q}
    return Contest(lambda: x @ y, peers, (12 * size**3, "float64"))


def prime_field_matmul(prime, size):
    a, b = random.integers(prime, size=(2, size, size))
    x, y = gt.asarray(a, GF(prime)), gt.asarray(b, GF(prime))
    p, q = flint.nmod_mat(a.tolist(), prime), flint.nmod_mat(b.tolist(), prime)
    f, g = galois.GF(prime)(a[:8]), galois.GF(prime)(b)  # All its rows would take minutes.
    check((x @ y).numpy(), np.array((p * q).tolist(), np.int64), 0)
    check((x[:8] @ y).numpy(), f @ g, 0)
    peers = {"python-flint": lambda: p * q, "galois, on 8 rows": lambda: f @ g}
    return Contest(lambda: x @ y, peers, (3 * size**3, "float64"))


def solve_in_five_products(algebra, size):
    """The peer is gentensor itself, with as many right-hand sides as unknowns."""
    gt.random.seed(0)
    a, b = gt.random.normal((2, size, size), algebra)
    check(b.numpy(), (a @ gt.linalg.solve(a, b)).numpy(), 1e4 * max(gt.epsilon(a), 1e-16))
    return Contest(partial(gt.linalg.solve, a, b), {"5 matmuls": lambda: [a @ b for _ in range(5)]})


def cube(size, fast):
    return partial(quaternion_matmul, (size, size), (size, size), fast)


PRODUCTS = [
    Row("quaternion matmul, 1024³, fast", 1.7, cube(1024, fast=True)),
    Row("quaternion matmul, 1024³, strict", 0.95, cube(1024, fast=False)),
    Row("octonion matmul, 512³, fast", 1.7, partial(tabled_matmul, Octonion, 512, 30)),
    Row("Cl(3,0) matmul, 512³, fast", 2, partial(tabled_matmul, Clifford(3, 0), 512, 24)),
    Row("max-plus matmul, 1024³", 2.6, partial(max_plus_matmul, 1024)),
    Row("DoubleDouble matmul, 512³", 15, partial(double_double_matmul, 512)),
    Row("GF(2**31 - 1) matmul, 1024³", 2.5, partial(prime_field_matmul, 2**31 - 1, 1024)),
]

SHAPES = [
    Row(
        "odd matmul, 1001x997x1013, fast",
        1.7,
        partial(quaternion_matmul, (1001, 997), (997, 1013), True),
    ),
    Row("tall matmul, 65536x16x16, strict", 1, partial(quaternion_matmul, (65536, 16), (16, 16))),
    Row("flat matmul, 16x16x65536, strict", 1, partial(quaternion_matmul, (16, 16), (16, 65536))),
    Row(
        "deep matmul, 16x65536x16, strict", 1, partial(quaternion_matmul, (16, 65536), (65536, 16))
    ),
    Row(
        "matrix-vector matmul, 2048², strict",
        1,
        partial(quaternion_matmul, (2048, 2048), (2048, 1)),
    ),
    Row(
        "vector-matrix matmul, 2048², strict",
        1,
        partial(quaternion_matmul, (1, 2048), (2048, 2048)),
    ),
    Row("small matmuls, 16384 of 3³, strict", 1, partial(quaternion_matmul, *[(16384, 3, 3)] * 2)),
    Row("small matmuls, 1024 of 16³, strict", 1, partial(quaternion_matmul, *[(1024, 16, 16)] * 2)),
]

SOLVES = [
    Row(f"{name} solve, 512², strict", 1, partial(solve_in_five_products, algebra, 512))
    for name, algebra in [
        ("float64 quaternion", Quaternion),
        ("float32 quaternion", Quaternion[gt.float32]),
        ("DoubleDouble", DoubleDouble),
    ]
]
