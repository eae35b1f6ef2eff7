"""A float may change with no new recording if it is only an operand, and is never frozen."""

import math
import operator
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import Complex, DoubleDouble, Interval
from gentensor.nn import functional
from tests.gentensor._compile.twins import check, recordings_of

VALUES = [0.25, 0.5, 0.1, 0.75, 0.3]

AS_OPERAND = {
    "product": lambda x, s: x * s - s / x,
    "arithmetic": lambda x, s: x * (1 - s) ** 2 + abs(-s),
    "choice": lambda x, s: gt.maximum(x, s) if s > 0 else x,
    "double word": lambda x, s: x.astype(DoubleDouble) * s,
    "gradient": lambda x, s: gt.grad(lambda x: gt.sin(x * s).sum())(x),
    "map": lambda x, s: gt.map(operator.mul, x, s),
}

OTHERWISE = {
    "branch": lambda x, s: x if s > 0.4 else -x,
    "math": lambda x, s: x * math.sqrt(s) + round(10 * s) + math.floor(4 * s),
    "numpy": lambda x, s: x * (np.ones(2, np.float32) * s) + np.sqrt(s) + np.array([s, 1]),
    "text": lambda x, s: (x, f"{s:.2f} {s}", s, 2 * s),
    "type": lambda x, s: x * (type(s) is float) * isinstance(s, float),
    "closure": lambda x, s: gt.map(lambda v: v * s, x),
    "option": lambda x, s: functional.leaky_relu(-x, s) + functional.dropout(x, s),
    "power": lambda x, s: x**s + s**x + gt.full(2, s) + gt.tensor([s, 1]) + gt.exp(s),
    "element": lambda x, s: x * Complex(s, 1) + x * float(Fraction(s)),
    "bounds": lambda x, s: x.astype(Interval[gt.float32]) * s,
    "solve": lambda x, s: gt.linalg.matrix_rank(x[:, None] * x + gt.eye(2) / 2.5, s),
}


def on_each_value(function, kind):
    def program(compile):
        f = compile(function)
        return [f(gt.random.uniform(2, low=1, high=2), kind(value)) for value in VALUES * 2]

    return program


@pytest.mark.parametrize("kind", [float, np.float64])
@pytest.mark.parametrize("name", AS_OPERAND)
def test_an_operand_records_once(name, kind):
    (f,) = check(on_each_value(AS_OPERAND[name], kind), replays=9)
    assert len(recordings_of(f)) == 1


@pytest.mark.parametrize("kind", [float, np.float64])
@pytest.mark.parametrize("name", OTHERWISE)
def test_any_other_use_follows_the_value(name, kind):
    check(on_each_value(OTHERWISE[name], kind))


def test_a_value_for_which_the_arithmetic_fails():
    f = gt.compile(lambda x, s: x * (1 / s) ** 0.5)
    assert [f(gt.ones(()), s).item() for s in (4.0, 0.25)] == [0.5, 2]
    with pytest.raises(ZeroDivisionError):
        f(gt.ones(()), 0.0)
    assert complex(f(gt.ones(()), -4.0)) == pytest.approx(0.5j)


def test_floats_that_it_reaches(device):
    def program(compile):
        box, items, cell = SimpleNamespace(gain=1.5), {"gains": [2.5]}, 3.5
        w = gt.ones(2, device=device, requires_grad=True)
        f = compile(lambda: w * box.gain + items["gains"][0] * w * w * cell)
        for value in VALUES:
            box.gain, items["gains"][0], cell = value + 1, value + 2, value + 3
            w.grad = None
            f().sum().backward()
            yield w.grad, [type(x) for x in (box.gain, items["gains"][0], cell)]

    (f,) = check(program, replays=3)
    assert len(recordings_of(f)) == 2


def test_floats_that_are_one_object_or_in_a_tuple():
    def program(compile):
        box = SimpleNamespace(a=1.5, b=2.5, pair=(3.5, 4.5))
        f = compile(lambda x, more: x * box.a + box.b + box.pair[0] * x + more[0])
        for a, b in [(1.0, 2.0), (VALUES[0], VALUES[0]), (3.0, 4.0), (5.0, 6.0), (5.0, 6.0)]:
            box.a, box.b, box.pair = a, b, (a + b, 0.0)
            yield f(gt.ones(2), [a * b])

    check(program)


def test_one_float_in_two_places_may_change_and_part():
    def program(compile):
        box = SimpleNamespace(a=1.5, b=1.5)
        f = compile(lambda x: x * box.a + box.b)
        for box.a, box.b in [(v, v) for v in VALUES] + [(v, 1 + v) for v in VALUES]:
            yield f(gt.ones(2))

    (f,) = check(program, replays=7)
    assert len(recordings_of(f)) == 3


def test_a_float_that_is_stored_stays_a_float():
    box = SimpleNamespace(last=None)

    def f(x, s):
        box.last = [s, 2 * s]
        return x * s

    gt.compile(f)(gt.ones(2), 0.5)
    assert [(type(x), x) for x in box.last] == [(float, 0.5), (float, 1)]


def test_numpys_floats_are_not_taken_for_pythons():
    def program(compile):
        box = SimpleNamespace(gain=0.5)
        f = compile(lambda x, s: (x * s, x * box.gain, isinstance(s, np.generic), s / 2))
        for kind in [float, np.float64] * 4:
            box.gain = kind(0.1)
            *values, half = f(gt.ones(2, gt.float32), kind(0.1))
            yield values, type(half)

    check(program)
