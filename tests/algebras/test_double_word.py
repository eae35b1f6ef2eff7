import math
import operator
from fractions import Fraction

import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import DoubleDouble, DoubleFloat, Quaternion

UNITS = {DoubleFloat: Fraction(1, 2**24), DoubleDouble: Fraction(1, 2**53)}
BOUNDS = {
    operator.add: lambda u: 3 * u**2 + 13 * u**3,
    operator.sub: lambda u: 3 * u**2 + 13 * u**3,
    operator.mul: lambda u: 4 * u**2,
    operator.truediv: lambda u: 15 * u**2 + 56 * u**3,
}

pytestmark = pytest.mark.parametrize("word", UNITS)


def exactly(t):
    return np.vectorize(Fraction)(t.limbs.numpy().astype(float)).sum(-1)


def random_words(word, rng, device):
    """Neighbours in magnitude, so that sums cancel."""
    parts = rng.normal(size=(300, 3)) * [1, 2**-20, 2**-60]
    parts[::2, 0] = rng.choice([-1, 1], 150)
    return gt.tensor(np.vectorize(Fraction)(parts).sum(-1), word, device=device)


@pytest.mark.parametrize("operation", BOUNDS)
def test_bounds_and_agreement_with_python(word, operation, device, rng):
    x, y = random_words(word, rng, device), random_words(word, rng, device)
    result, true = operation(x, y), operation(exactly(x), exactly(y))
    assert (abs(exactly(result) - true) <= abs(true) * BOUNDS[operation](UNITS[word])).all()
    assert result.tolist() == list(map(operation, x.tolist(), y.tolist()))


def test_square_root(word, device, rng):
    x = abs(random_words(word, rng, device))
    error = abs(exactly(gt.sqrt(x)) ** 2 / exactly(x) - 1) / 2
    assert error.max() <= Fraction(25, 8) * UNITS[word] ** 2


def test_the_worst_addition(word, device):
    u = UNITS[word]
    x, y = (gt.tensor([v], word, device=device) for v in (1 + u - u**2, (u - 1 - u**2) / 2 + u**3))
    error = abs(exactly(x + y) / (exactly(x) + exactly(y)) - 1)
    assert 2.99 * u**2 < error <= 3 * u**2 + 13 * u**3


def test_infinities_are_those_of_floats(word, device):
    large = 1.5e308 if word is DoubleDouble else 3e38
    special = np.array([0.0, -0.0, 2.0, -4.0, large, -large, math.inf, -math.inf, math.nan])
    plain = special.astype(np.float64 if word is DoubleDouble else np.float32)
    x = gt.tensor(plain, word, device=device)
    for operation in (
        *BOUNDS,
        lambda a, b: gt.sqrt(a + b) if isinstance(a, gt.GenTensor) else np.sqrt(a + b),
    ):
        with np.errstate(all="ignore"):
            expected = operation(plain[:, None], plain)
        high, low = np.moveaxis(operation(x[:, None], x).limbs.numpy(), -1, 0)
        np.testing.assert_array_equal(high, expected)
        assert (np.signbit(high) == np.signbit(expected))[expected == 0].all()
        assert np.isfinite(low).all()


def test_comparisons_see_the_low_limb(word, device):
    x = gt.tensor([1, 1 + UNITS[word] ** 2, 1 - UNITS[word] ** 2], word, device=device)
    assert ((x > 1).tolist(), (x == 1).tolist()) == ([False, True, False], [True, False, False])
    assert exactly(gt.maximum(x, 1)).tolist() == [1, 1 + UNITS[word] ** 2, 1]


def test_as_the_scalar_of_another_algebra(word, device):
    q = gt.tensor([Fraction(1, 3), 2, "0.1", -1], Quaternion[word], device=device)
    assert abs(exactly(q * gt.inverse(q) - 1)).max() < 30 * UNITS[word] ** 2


def test_printing_and_parsing_keep_every_digit(word, rng):
    for x in random_words(word, rng, "cpu").tolist()[:40]:
        assert word(str(x)) == x == eval(repr(x))
    third = word(1) / 3
    assert (f"{third:.12f}", str(word("0.1"))) == ("0.333333333333", "0.1")
    assert "0.3333333333333" in repr(gt.tensor([third]))


def test_rounding_to_whole_numbers_sees_the_low_limb(word, device):
    tiny = UNITS[word] ** 2
    values = [3 - tiny, Fraction(5, 2) + tiny, Fraction(5, 2), -1 - tiny, Fraction(2**40 + 1)]
    x = gt.tensor(values, word, device=device)
    for ours, python in ((gt.floor, math.floor), (gt.ceil, math.ceil), (gt.round, round)):
        assert exactly(ours(x)).tolist() == [*map(python, values)] == [*map(python, x.tolist())]
    assert x.astype(gt.int64).tolist() == [*map(int, values)]
    assert exactly(x // 2).tolist() == [v // 2 for v in values]
    assert str(word("-0.0")) == "-0.0"
