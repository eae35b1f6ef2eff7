"""A tensor never loses its gradient, its algebra or its digits to another library by itself."""

import copy
import operator
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special

import gentensor as gt
from gentensor.algebras import GF, Complex, DoubleDouble, MinPlus, Object


@pytest.fixture
def x():
    return gt.tensor([1.0, 2, 3], requires_grad=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.dot(x, x),
        lambda x: np.concatenate([np.ones(2), x]),
        lambda x: np.linalg.norm(x),
        lambda x: np.where(np.ones(3) > 0, x, 0),
        lambda x: np.interp(x, [0, 4], [1, 2]),
        lambda x: np.median(a=x),
        lambda x: np.copy(x),
        lambda x: np.fft.fft(x * 1j),
    ],
)
def test_numpy_functions_that_would_drop_a_gradient(call, x):
    with pytest.raises(TypeError, match="would drop the gradient"):
        call(x)
    with gt.no_grad():
        np.testing.assert_array_equal(call(x), call(x.numpy()))
    np.testing.assert_array_equal(call(x.detach()), call(x.numpy()))


@pytest.mark.parametrize(
    "call",
    [
        np.asarray,
        pd.Series,
        scipy.special.softmax,
        lambda x: np.mean([x[0], x[1]]),
        lambda x: np.full(3, x[0]),
        lambda x: pd.Series([1.0, 1, 2]) @ x,
        lambda x: scipy.sparse.eye(3) @ x,
    ],
)
def test_a_tensor_that_needs_a_gradient_is_no_array(call, x):
    with pytest.raises(RuntimeError, match=r"requires a gradient.*detach"):
        call(x)


def test_explicit_ways_out_stay(x):
    assert (x.numpy().tolist(), x[0].item(), float(x[1])) == ([1, 2, 3], 1, 2)
    assert (np.allclose(x, [1, 2, 3]), np.array_equal(x, x), np.shape(x)) == (True, True, (3,))
    assert x.astype(Object(Fraction)).tolist() == [1, 2, 3]


def test_numpy_functions_that_are_methods_keep_the_gradient(x):
    (np.sum(np.clip(x, 0, 2.5)) + np.cumsum(np.reshape(x, (3, 1)))[1] + np.max(x) * 10).backward()
    assert x.grad.tolist() == [2, 2, 10]


@pytest.mark.parametrize("holder", [pd.Series, pd.Index, pd.array, lambda v: pd.DataFrame([v])])
@pytest.mark.parametrize("multiply", [operator.mul, lambda a, b: b * a])
def test_arithmetic_with_pandas_stays_on_the_tape(holder, multiply, x):
    multiply(holder([1.0, 1, 2]), x).sum().backward()
    assert x.grad.tolist() == [1, 1, 2]


def test_arithmetic_with_pandas_is_the_algebras():
    assert (pd.Series([1.0, 2]) * gt.tensor([3, 4], MinPlus)).numpy().tolist() == [4, 6]


@pytest.mark.parametrize(
    "call",
    [
        operator.mul,
        operator.matmul,
        lambda a, b: gt.map(operator.mul, a, b),
        lambda a, b: gt.concat([a, b]),
        lambda a, b: gt.matmul(a, b, product=lambda p, q: p * p * q),
        lambda a, b: a.__setitem__(..., b),
    ],
)
def test_python_objects_take_no_gradient(call, x):
    with pytest.raises(gt.AlgebraError, match="objects has no gradient"):
        call(gt.tensor([Fraction(1, 2)] * 3, Object(Fraction)), x)


@pytest.mark.parametrize("function", [np.fft.fft, np.fft.ifft, np.gradient, np.median, np.ptp])
@pytest.mark.parametrize(
    ("algebra", "words"),
    [
        (GF(5), "plain numbers"),
        (MinPlus, "plain numbers"),
        (DoubleDouble, "round DoubleDouble"),
        (Complex[DoubleDouble], r"round Complex\[DoubleDouble\]"),
    ],
)
def test_numpy_does_not_compute_outside_the_algebra(function, algebra, words):
    with pytest.raises(TypeError, match=words):
        function(gt.ones(4, algebra))


def test_double_words_keep_their_digits():
    t = gt.tensor(["1", "1e-25"], DoubleDouble)
    assert float((np.sum(t) - 1).item()) == pytest.approx(1e-25, abs=0)
    for call in (lambda: np.array_equal(t + 1e-30, t), lambda: np.concatenate([t, t])):
        with pytest.raises(TypeError, match="round DoubleDouble"):
            call()


def test_a_shallow_copy_of_a_result_stays_on_the_tape(x):
    twin = copy.copy(x)
    (copy.copy(x * 2) + twin).sum().backward()
    assert (x.grad.tolist(), twin.grad.tolist()) == ([2, 2, 2], [1, 1, 1])
