"""Tensors made from their indices keep the digits and the range of their scalars."""

import pickle
from decimal import Decimal
from fractions import Fraction

import gentensor as gt
from gentensor.algebras import Complex, DoubleDouble, Object


def test_quotients_of_indices_are_objects():
    found = gt.from_function(lambda i, j: 1 / (2 * i + j + 3) + 3**-i, (2, 1), Object(Fraction))
    assert found.tolist() == [[Fraction(4, 3)], [Fraction(8, 15)]]
    assert gt.from_function(lambda i: (i + 1) / 3, 1, Object(Decimal)).item() == Decimal(1) / 3
    whole = gt.from_function(lambda i: Complex((i + 3) ** 50, [4, 5][i]), 2, Complex[Object(int)])
    assert pickle.loads(pickle.dumps(whole)).tolist() == [Complex(3**50, 4), Complex(4**50, 5)]


def test_a_complex_quotient_of_indices_has_a_double_words_digits():
    found = gt.from_function(lambda i: 1 / Complex(i + 3, 0), 1, Complex[DoubleDouble])
    assert abs(sum(map(Fraction, found.re.limbs.tolist()[0])) - Fraction(1, 3)) < 1e-31


def test_linspace_across_the_whole_range(device):
    found = gt.linspace(-(2.0**1023), 2.0**1023, 5, device=device)
    assert found.tolist() == [n * 2.0**1022 for n in range(-2, 3)]
