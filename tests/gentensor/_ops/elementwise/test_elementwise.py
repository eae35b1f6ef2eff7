import itertools
import math
import operator

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor.algebras import Complex, Dual, MaxPlus, Quaternion, Real, Trivector
from gentensor.testing import assert_close
from tests.oracles import COMPLEX, DUAL, OTHER_SUMS, QUATERNION, REAL, RINGS, check, name_of

DTYPES = [
    np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")
]
SPECIAL = [0.0, -0.0, 1.5, -2.0, 1e-40, 3e38, math.inf, -math.inf, math.nan]


@pytest.mark.parametrize("oracle", RINGS + OTHER_SUMS, ids=name_of)
def test_product_and_sum_broadcast(oracle, device, rng):
    a, b, c = oracle.random(rng, 3, 1, 19), oracle.random(rng, 5, 1), oracle.random(rng)
    check(
        lambda a, b, c: a * b + c,
        lambda a, b, c: oracle.add(oracle.mul(a, b), c),
        a,
        b,
        c,
        device=device,
    )


@pytest.mark.parametrize("oracle", [REAL, COMPLEX, QUATERNION, DUAL], ids=name_of)
def test_a_quotient_times_the_divisor_is_the_dividend(oracle, device, rng):
    def solve(a, b):
        matrix = oracle.mul(torch.eye(a.shape[-1], dtype=a.dtype), b[:, None])
        return torch.linalg.solve(matrix.mT, a)

    a, b = oracle.random(rng, 21), oracle.random(rng, 21)
    check(operator.truediv, solve, a, b, device=device)
    check(lambda a, b: a * gt.inverse(b), solve, a, b, device=device)


@pytest.mark.parametrize("scalar", [gt.float32, gt.float64], ids=name_of)
def test_sizes_and_conjugates(scalar, device, rng):
    def theirs(q):
        norm = q.norm(dim=-1, keepdim=True)
        return -q * torch.tensor([1, -1, -1, -1]) * norm - q / norm**2

    q = QUATERNION.random(rng, 37)
    check(lambda q: -gt.conj(q) * abs(q) - q / gt.abs2(q), theirs, q, device=device, scalar=scalar)


def test_choices(device, rng):
    def ours(r, s, q):
        return gt.where(r > s, q * gt.maximum(r, 0.5), gt.minimum(r, s))

    def theirs(r, s, q):
        embedded = torch.nn.functional.pad(torch.minimum(r, s), (0, 3))
        return torch.where(r > s, q * r.clamp(min=0.5), embedded)

    check(
        ours,
        theirs,
        REAL.random(rng, 23),
        REAL.random(rng, 23),
        QUATERNION.random(rng, 23),
        device=device,
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_are_ieee(dtype, device):
    def everything(a, b, xp):
        arithmetic = (a + b, a - b, a * b, a / b, -a, abs(a), xp.sqrt(a), 0 * a, a - a)
        return (*arithmetic, a < b, a >= b, a == b, a != b, xp.maximum(a, b), xp.minimum(a, b))

    a, b = np.array(SPECIAL, dtype)[:, None], np.array(SPECIAL, dtype)
    results = gt.map(lambda a, b: everything(a, b, gt), gt.tensor(a, device=device), b)
    with np.errstate(all="ignore"):
        expected = everything(*np.broadcast_arrays(a, b), np)
    for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        np.testing.assert_array_equal(result.numpy(), wanted, strict=True)
        if number < 9:
            assert (np.signbit(result.numpy()) == np.signbit(wanted))[wanted == 0].all()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_promotion_and_conversion_as_in_numpy(dtype, device, rng):
    def everything(a, *others):
        return tuple(r for b in others for r in (a + b, a * b, a < b, a == b, a / b))

    a, *others = (rng.integers(-100, 100, 37).astype(type_) for type_ in (dtype, *DTYPES))
    results = gt.map(everything, gt.tensor(a, device=device), *others)
    with np.errstate(all="ignore"):
        for result, wanted in zip(results, everything(a, *others), strict=True):
            np.testing.assert_array_equal(result.numpy(), wanted, strict=True)


@pytest.mark.parametrize(
    ("dtype", "number"),
    [*itertools.product(["i1", "f4"], [2, 2.5, True, np.float64(2), np.int32(2)])],
)
def test_python_numbers_are_weak(dtype, number):
    array = np.arange(5, dtype=dtype)
    np.testing.assert_array_equal((gt.tensor(array) * number).numpy(), array * number, strict=True)


def test_comparisons_with_numbers_that_the_scalar_cannot_hold():
    pixels = np.array([0, 200], np.uint8)
    for number in (-1, 256, 10**30):
        for compare in (operator.lt, operator.eq, operator.ge):
            assert compare(gt.tensor(pixels), number).tolist() == compare(pixels, number).tolist()
    with pytest.raises(OverflowError, match="256 does not fit in uint8"):
        gt.tensor(pixels) + 256


def test_signed_and_unsigned_64_bit_integers_compare_exactly(device):
    a, b = np.array([2**62 + 1, -1]), np.array([2**62, 2**64 - 1], np.uint64)
    x = gt.tensor(a, device=device)
    assert ((x == b).tolist(), (x > b).tolist()) == ([False, False], [True, False])


def test_floats_saturate_as_integers(device):
    t = gt.tensor([1.9, -1.9, 1e30, -math.inf, math.nan], device=device)
    assert t.astype(gt.int8).tolist() == [1, -1, 127, -128, 0]
    assert t.astype(gt.uint64).tolist() == [1, 0, 2**64 - 1, 0, 0]
    assert t.astype(gt.bool).tolist() == [True] * 5


def test_reals_scale_and_embed(device):
    q = gt.tensor([[1, 2, 3, 4]], Quaternion[gt.float32], device=device)
    assert (2 * q - 1).tolist() == [Quaternion(1, 4, 6, 8)]
    assert (q + 0).algebra is (q / 2.0).algebra is (q * Quaternion(0, 1, 0, 0)).algebra is q.algebra
    assert (Quaternion(0, 1, 0, 0) * q).tolist() == [Quaternion(-2, 1, -4, 3)]
    assert (np.array([1, 2, 3, 4]) * q).shape == (4,)  # Never read as components.
    assert (gt.tensor([3.0], MaxPlus, device=device) * 4 + 5).tolist() == [MaxPlus(7)]
    assert sum([gt.tensor([1, 2, 3], Trivector, device=device)] * 2).item() == Trivector(2, 4, 6)


@pytest.mark.parametrize("scale", [1e170, 1e-170])
def test_squares_do_not_overflow(scale, device):
    q = gt.tensor(np.array([1, 2, 2, 4]) * scale, Quaternion, device=device)
    assert_close(gt.abs(q), 5 * scale)
    assert_close(gt.inverse(q), np.array([4, -8, -8, -16]) / 100 / scale)
    assert_close(q / q, [1, 0, 0, 0])


def test_the_vector_body_and_the_tail_agree(device):
    sizes = gt.abs(gt.tensor(np.full(19, 5e24 + 12e24j, np.complex64), device=device))
    assert len(set(sizes.tolist())) == 1
    assert sizes[0].item() == pytest.approx(1.3e25, rel=2e-7)


def test_integer_powers(device):
    assert_close(gt.tensor([1, 0, 1, 0], Quaternion, device=device) ** -2, [0, 0, -0.5, 0])
    d = gt.tensor([0, 3], Dual, device=device)
    assert [(d**n).item() for n in range(3)] == [Dual(1, 0), Dual(0, 3), Dual(0, 0)]


def test_products_and_sums_are_not_fused(device):
    def two_sum(x):
        a, b = x * x, -1
        total = a + b
        part = total - a
        return total, (a - (total - part)) + (b - part), gt.fma(x, x, -a)

    results = gt.map(two_sum, gt.tensor(1 + 2**-30, device=device))
    assert [result.item() for result in results] == [2**-29, 0, 2**-60]


def test_map_returns_whatever_algebra_the_function_does(device):
    z = gt.tensor([1 + 2j, 3 + 4j], device=device)
    q, size, constant = gt.map(lambda z, r: (Quaternion(r, z.re, z.im, 0), abs(z) > 3, 7), z, 0.5)
    assert q.tolist() == [Quaternion(0.5, 1, 2, 0), Quaternion(0.5, 3, 4, 0)]
    assert (size.tolist(), constant.tolist()) == ([False, True], [7, 7])


def test_map_sees_what_the_function_refers_to_now():
    factor = [2]

    def scale(x):
        return x * factor[0]

    first = gt.map(scale, [1.0])
    factor[0] = 3
    assert (first.item(), gt.map(scale, [1.0]).item()) == (2, 3)


def test_zip_needs_equal_shapes():
    assert gt.zip([1.0, 2.0], [3.0, 4.0], Complex).tolist() == [Complex(1, 3), Complex(2, 4)]
    with pytest.raises(gt.ShapeError, match=r"\(2,\) and \(1,\)"):
        gt.zip([1.0, 2.0], [3.0], operator.add)


@pytest.mark.parametrize(
    ("target", "words"),
    [("cuda", ["__global__", "Element<float, 4>"]), ("llvm", ["fmul <", "x float>"])],
)
def test_kernel_source(target, words):
    source = gt.kernel_source(operator.mul, Quaternion[gt.float32], Real[gt.float32], target=target)
    assert all(word in source for word in words)


def test_a_divisor_need_not_fit_the_integers(device):
    samples = gt.tensor([-32768, 16384], gt.int16, device=device)
    assert (samples / 32768).tolist() == [-1, 0.5]


def test_bitwise_operators_work_in_place(device):
    bits = gt.tensor([12, 12], device=device)
    view = bits[:1]
    view &= 10
    view |= 1
    view ^= 3
    assert bits.tolist() == [10, 12]
