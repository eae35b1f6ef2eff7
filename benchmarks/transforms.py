"""Fourier transforms, and products of polynomials."""

from functools import partial

import flint
import numpy as np
import scipy.fft

import gentensor as gt
from benchmarks.timing import Contest, Row, check, random
from gentensor.algebras import GF


def polynomial_product(prime, degree):
    a, b = random.integers(1, prime, size=(2, degree + 1))
    ours = partial(gt.fft.convolve, gt.asarray(a, GF(prime)), gt.asarray(b, GF(prime)))
    p, q = flint.nmod_poly(a.tolist(), prime), flint.nmod_poly(b.tolist(), prime)
    check(ours().numpy(), list(map(int, (p * q).coeffs())), 0)
    return Contest(ours, {"python-flint": lambda: p * q})


def complex_transforms(count, length, real):
    x = random.standard_normal((count, length), real)
    x = x + 1j * random.standard_normal((count, length), real)
    ours = partial(gt.fft.fft, gt.asarray(x))
    peer = partial(scipy.fft.fft, x, workers=gt.get_num_threads())
    check(ours().numpy(), peer(), 20 * np.finfo(real).eps)
    return Contest(ours, {"SciPy": peer})


ROWS = [
    Row(
        "polynomials of degree 2^17 modulo 998244353",
        1,
        partial(polynomial_product, 998244353, 2**17),
    ),
    Row(
        "polynomials of degree 2^17 modulo 2^61 - 1",
        1,
        partial(polynomial_product, 2**61 - 1, 2**17),
    ),
    Row(
        "256 complex128 transforms of 4,096",
        0.7,
        partial(complex_transforms, 256, 4096, np.float64),
    ),
    Row(
        "256 complex64 transforms of 4,096", 0.7, partial(complex_transforms, 256, 4096, np.float32)
    ),
]
