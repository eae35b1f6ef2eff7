"""The real elementary functions, against mpmath."""

import math
import operator
from fractions import Fraction

import mpmath
import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import DoubleDouble, DoubleFloat

UNARY = ["exp", "log", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
UNARY += [
    "exp2",
    "expm1",
    "log2",
    "log10",
    "cbrt",
    "asin",
    "acos",
    "atan",
    "asinh",
    "acosh",
    "atanh",
    "erf",
]
BINARY = ["atan2", "pow"]
LIMBS = {
    gt.float32: np.float32,
    gt.float64: np.float64,
    DoubleFloat: np.float32,
    DoubleDouble: np.float64,
}
SPECIAL = [
    0.0,
    -0.0,
    0.5,
    -0.5,
    1,
    -1,
    2,
    -2,
    3,
    -3,
    1e-42,
    1e30,
    -1e30,
    math.inf,
    -math.inf,
    math.nan,
]
NEAREST_TO_A_QUARTER_TURN = {
    np.float32: 16367173 * 2.0**72,
    np.float64: 6381956970095103 * 2.0**797,
}
EXACT = {"pow": mpmath.power, "exp2": lambda x: 2**x, "log2": lambda x: mpmath.log(x, 2)}


def ours(name):
    return operator.pow if name == "pow" else getattr(gt, name)


def exactly(t):
    limbs = t.limbs.numpy() if t.algebra in (DoubleFloat, DoubleDouble) else t.numpy()[:, None]
    return [mpmath.fsum(map(mpmath.mpf, row)) for row in limbs.tolist()]


def arguments(name, limb, rng):
    """Every size that the limb has, and the places where each function is delicate."""
    limits, signs = np.finfo(limb), rng.choice([-1, 1], 120)
    anywhere = signs * 2.0 ** rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 1, 120)
    near_one = 1 + signs * 2.0 ** rng.uniform(-limits.nmant, -1, 120)
    exponents = rng.uniform(-1, 1, 120) * math.log(limits.max)
    common = [rng.uniform(-4, 4, 120), near_one - 1]
    if name in ("sin", "cos", "tan"):
        turns = rng.integers(1, 10**6, 60) * (math.pi / 2)
        return [np.r_[*common, anywhere, turns, limits.max, NEAREST_TO_A_QUARTER_TURN[limb]]]
    if name in ("asin", "acos", "atanh"):
        inside = np.r_[*common, near_one, -near_one, anywhere].astype(limb)
        return [inside[abs(inside) < 1]]
    if name == "acosh":
        return [1 + abs(np.r_[*common, anywhere]).astype(limb) + 2 * limits.eps]
    if name in ("atan", "asinh"):
        return [np.r_[*common, anywhere]]
    if name in ("log", "log1p", "log2", "log10", "cbrt"):
        return [np.r_[abs(anywhere), near_one - (name == "log1p"), abs(common[0])]]
    if name == "erf":
        return [np.r_[*common, anywhere, near_one, rng.uniform(-9.5, 9.5, 240)]]
    if name == "atan2":
        return [np.r_[anywhere, common[0]], rng.permutation(np.r_[anywhere, common[0]])]
    if name == "pow":
        bases = np.r_[abs(anywhere), near_one, abs(common[0])]
        return [bases, np.tile(exponents, 3) / np.log(bases)]
    return [np.r_[*common, exponents, anywhere[abs(anywhere) < 1]]]


def worst_error(name, scalar, device, rng):
    """In ulp for a plain float, and in u² for a double word, away from its underflow."""
    limb = LIMBS[scalar]
    limits, is_wide = np.finfo(limb), limb is not scalar
    inputs = [gt.tensor(x.astype(limb), scalar, device=device) for x in arguments(name, limb, rng)]
    if is_wide:
        inputs = [
            gt.where(np.arange(len(x)) % 2, x * (1 - Fraction(2, 3) ** 95), x) for x in inputs
        ]
    errors = []
    with mpmath.workprec(300):
        true = map(EXACT.get(name) or getattr(mpmath, name), *map(exactly, inputs))
        for found, y in zip(exactly(ours(name)(*inputs)), true, strict=True):
            if abs(y) < float(limits.max):
                binade = mpmath.ldexp(1, mpmath.frexp(y)[1] - 1) if y else 0
                unit = abs(y) * float(limits.epsneg) ** 2 if is_wide else binade * float(limits.eps)
                errors.append(abs(found - y) / max(unit, float(limits.smallest_subnormal)))
    assert len(errors) > 200
    assert not any(map(mpmath.isnan, errors))
    return float(max(errors))


@pytest.mark.parametrize("scalar", [gt.float32, gt.float64])
@pytest.mark.parametrize("name", UNARY + BINARY)
def test_floats_are_within_an_ulp(name, scalar, rng):
    assert worst_error(name, scalar, "cpu", rng) < 1


@pytest.mark.parametrize("word", [DoubleFloat, DoubleDouble])
@pytest.mark.parametrize("name", UNARY + BINARY)
def test_double_words_are_within_a_few_squared_units(name, word, device, rng):
    assert worst_error(name, word, device, rng) < 2


@pytest.mark.parametrize("scalar", LIMBS)
@pytest.mark.parametrize("name", UNARY + BINARY)
def test_special_values_are_numpys(name, scalar, device):
    values = np.array(SPECIAL, LIMBS[scalar])
    operands = [values[:, None], values] if name in BINARY else [values]
    with np.errstate(all="ignore"):
        oracle = np.vectorize(math.erf) if name == "erf" else getattr(np, name)
        expected = oracle(*(x.astype(float) for x in operands)).astype(values.dtype)
    found = ours(name)(*(gt.tensor(x, scalar, device=device) for x in operands)).numpy()
    found = found.astype(values.dtype)
    np.testing.assert_allclose(found, expected, rtol=4 * np.finfo(values.dtype).eps, atol=3e-45)
    assert (np.signbit(found) == np.signbit(expected))[expected == 0].all()


def test_the_cpu_calls_no_library():
    source = gt.kernel_source(lambda x: gt.sin(x) + gt.exp(x) ** x, gt.float64, target="llvm")
    declared = [line.split("@")[1] for line in source.splitlines() if "declare" in line]
    called = {name.split(".")[1] for name in declared if name.startswith("llvm.")}
    assert all(name.startswith("llvm.") for name in declared)
    assert called <= {"fma", "fabs", "rint", "masked", "prefetch"}
