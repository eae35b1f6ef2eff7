"""What a newcomer is told about the likeliest mistakes in declaring and checking an algebra."""

import dataclasses
import math
import re
from fractions import Fraction

import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import (
    GF,
    Complex,
    Dual,
    LogSemiring,
    MaxPlus,
    Quaternion,
    cross,
    rotate,
)
from gentensor.testing import check_laws, discover_laws, gradcheck


def declared(base=gt.Algebra, laws=None, **body):
    return type(base)("Mine", (base,), {"__annotations__": {"x": gt.Scalar}, **body}, laws=laws)


def added_by(method):
    t = gt.tensor([1.0, 2.0], declared(__add__=method))
    return t + t


Q = Quaternion(1, 2, 3, 4)
NO_SUM = "`+` is not defined between LogSemiring and Complex; convert one"

MISTAKES = {
    "an if on a component": (
        lambda: added_by(lambda a, b: a if a.x > b.x else b),
        gt.TraceError,
        "Use gt.where(condition, a, b)",
    ),
    "a function of math": (
        lambda: added_by(lambda a, b: type(a)(math.hypot(a.x, b.x))),
        gt.TraceError,
        "such as gt.sqrt, in place of those of `math`",
    ),
    "a bare component as the result": (
        lambda: added_by(lambda a, b: a.x + b.x),
        gt.AlgebraError,
        "got a real number; end it with `return Mine(...)`",
    ),
    "a misspelt field": (
        lambda: declared(__add__=gt.floating_point(lambda a, b: a.y))(1.0) + Complex(1, 2),
        AttributeError,
        "'Mine' object has no attribute 'y'",
    ),
    "an __init__": (
        lambda: declared(__init__=lambda self, x: setattr(self, "x", x))(1),
        dataclasses.FrozenInstanceError,
        "An algebra needs no `__init__`: annotate each field",
    ),
    "no base class": (
        lambda: gt.zeros(2, type("Mine", (), {})),
        gt.AlgebraError,
        "Derive Mine from gt.Algebra or gt.VectorSpace",
    ),
    "a zero that is no tuple": (
        lambda: declared(zero=0),
        gt.AlgebraError,
        "Mine.zero must be a tuple with a number for each of the fields x",
    ),
    "no zero": (
        lambda: gt.tensor([1.0], declared(__add__=lambda a, b: a)).sum(),
        gt.AlgebraError,
        "Mine has no zero; define `zero = (x,)`",
    ),
    "one as an element": (
        lambda: Quaternion.one * Q,
        gt.AlgebraError,
        "write Quaternion.from_components(*Quaternion.one)",
    ),
    "zero as an element": (lambda: Q + Quaternion.zero, gt.AlgebraError, "Quaternion.zero is a"),
    "elements of two algebras": (lambda: LogSemiring(1.0) + Complex(1, 2), gt.AlgebraError, NO_SUM),
    "tensors of two algebras": (
        lambda: gt.tensor([1.0], LogSemiring) + gt.tensor([1j]),
        gt.AlgebraError,
        NO_SUM,
    ),
    "a factory that is not called": (
        lambda: gt.tensor([1], GF),
        gt.AlgebraError,
        "got the function GF. If it makes algebras, call it",
    ),
    "Python's complex": (lambda: gt.zeros(2, complex), gt.AlgebraError, "Use gt.algebras.Complex"),
    "an element for its algebra": (
        lambda: check_laws(Q),
        gt.AlgebraError,
        "which is an element. Pass its class, Quaternion",
    ),
    "a tensor for its algebra": (
        lambda: check_laws(gt.tensor([1.0], MaxPlus)),
        gt.AlgebraError,
        "got a tensor. Pass its `.algebra`",
    ),
    "the fields of a tensor": (
        lambda: gt.fields_of(gt.tensor([1j])),
        gt.AlgebraError,
        "a tensor has each field as an attribute",
    ),
    "solving for one element": (
        lambda: gt.inverse_by_solving(Q),
        gt.AlgebraError,
        "inverse_by_solving takes a tensor, got Quaternion",
    ),
    "a list to rotate": (lambda: rotate(Q, [1, 2, 3]), gt.AlgebraError, "(data, Trivector)"),
    "lists to cross": (lambda: cross([1, 0, 0], [0, 1, 0]), gt.AlgebraError, "(data, Trivector)"),
    "laws joined with +": (lambda: gt.laws.ring + gt.laws.involution, TypeError, "join with |"),
    "laws joined with &": (lambda: gt.laws.ring & gt.laws.involution, TypeError, "join with |"),
    "no laws": (lambda: check_laws(declared()), gt.AlgebraError, "declare them with `laws=`"),
    "a law that compares": (
        lambda: check_laws(Complex, gt.laws.law("commutes", lambda a, b: a * b == b * a)),
        TypeError,
        "must return its two sides",
    ),
    "a law's name last": (
        lambda: gt.laws.law(lambda a: (a, a), "same"),
        TypeError,
        "law takes a name and then a function",
    ),
    "no examples": (lambda: check_laws(MaxPlus, examples=0), ValueError, "must be 1 or more"),
    "PyTorch's tuple of inputs": (
        lambda: gradcheck(gt.sin, (gt.ones(2),)),
        TypeError,
        "pass each tensor as an argument of its own",
    ),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_message_names_the_cause_and_the_fix(name):
    mistake, error, message = MISTAKES[name]
    with pytest.raises(error, match=re.escape(message)):
        mistake()


def test_in_takes_a_set_a_law_or_a_name():
    (law,) = gt.laws.commutative_multiplication
    for wanted in (gt.laws.commutative_multiplication, law, law.name):
        assert wanted in gt.laws.field
        assert wanted not in gt.laws.ring


def test_help_lists_the_laws_of_a_set():
    assert "- left alternativity" in gt.laws.alternative_ring.__doc__
    assert "- left alternativity" not in gt.laws.ring.__doc__


def test_few_examples_find_that_a_unit_has_no_inverse():
    assert discover_laws(Dual, examples=1).violated["left inverse"].example == {"u": Dual(0, 1)}


def test_analytic_gives_the_square_root_too():
    algebra = declared(analytic=lambda self, function: type(self)(function(self.x)))
    assert gt.sqrt(algebra(9.0)) == algebra(3)
    assert gt.sqrt(gt.tensor([4.0], algebra)).tolist() == [algebra(2)]


def test_integer_functions_take_tensors(device):
    small = gt.tensor([100, -100, 127, 5], gt.int8, device=device)
    other = gt.tensor([100, -100, -128, -7], gt.int8, device=device)
    assert gt.saturating_add(small, other).tolist() == [127, -128, -128, -2]
    assert gt.saturating_add(small, other, absorbing=math.inf).tolist() == [127, -128, 127, -2]
    n, numbers = 2**62 - 57, [0, 3, 2**61 + 5]
    large = gt.tensor(numbers, device=device)
    assert gt.multiply_mod(large, large, n).tolist() == [x * x % n for x in numbers]
    assert gt.residue(-large, 7).tolist() == [-x % 7 for x in numbers]


def test_integer_functions_take_arrays():
    assert gt.saturating_add(np.array([100], np.int8), 100).tolist() == [127]
    assert gt.residue([-1, 9], 7).tolist() == [6, gt.residue(Fraction(1, 4), 7)]
