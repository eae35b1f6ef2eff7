"""Data in other libraries' containers gives what clean data does, or an error that says why not."""

import array
import collections
import math
from fractions import Fraction

import jax.numpy as jnp
import mpmath
import numpy as np
import pandas as pd
import PIL.Image
import pytest
import scipy.sparse
import sympy
import torch

import gentensor as gt
from gentensor.algebras import (
    GF,
    Boolean,
    Complex,
    DoubleDouble,
    Interval,
    MinPlus,
    Object,
    Quaternion,
)

ALGEBRAS = [None, gt.float32, gt.int64, DoubleDouble, GF(7), MinPlus[gt.int32], Object(Fraction)]
CLEAN = [[1, 2], [3, 4], [5, 6]]
CONTAINERS = {
    "mpmath": mpmath.matrix,
    "sympy": sympy.Matrix,
    "immutable sympy": sympy.ImmutableMatrix,
    "np.matrix": lambda rows: np.array(rows).view(np.matrix),
    "deques": lambda rows: collections.deque(map(collections.deque, rows)),
    "ranges": lambda rows: [range(a, b + 1) for a, b in rows],
    "buffers": lambda rows: [array.array("i", row) for row in rows],
    "nothing masked": lambda rows: [np.ma.array(row, mask=False) for row in rows],
    "frame": pd.DataFrame,
    "nullable frame": lambda rows: pd.DataFrame(rows, dtype="Int64"),
    "mixed frame": lambda rows: pd.DataFrame(rows).astype({0: "Float64", 1: "category"}),
    "series": lambda rows: [pd.Series(row, dtype="UInt8") for row in rows],
    "image": lambda rows: PIL.Image.fromarray(np.array(rows, np.uint8)),
}


@pytest.mark.parametrize("algebra", ALGEBRAS, ids=str)
@pytest.mark.parametrize("container", CONTAINERS)
def test_a_container_gives_what_lists_do(container, algebra):
    t = gt.tensor(CONTAINERS[container](CLEAN), algebra)
    assert t.shape == (3, 2)
    assert t.numpy().tolist() == CLEAN


@pytest.mark.parametrize("algebra", [gt.float64, DoubleDouble, Object(Fraction)], ids=str)
@pytest.mark.parametrize("container", CONTAINERS)
def test_a_container_as_an_operand_or_an_assigned_value(container, algebra):
    data, t = CONTAINERS[container](CLEAN), gt.zeros((3, 2), algebra)
    assert gt.stack([t, data])[1].numpy().tolist() == CLEAN
    t[...] = data
    assert t.numpy().tolist() == CLEAN


@pytest.mark.parametrize("matrix", [mpmath.matrix, sympy.Matrix])
def test_a_matrix_keeps_its_digits_and_its_shape(matrix):
    third = Fraction(1, 3)
    with mpmath.workdps(50):
        t = gt.tensor([matrix([[1], [3]]) / 3], DoubleDouble)
    assert t.shape == (1, 2, 1)
    assert abs(sum(map(Fraction, t.limbs[0, 0, 0].tolist())) - third) < 1e-32


def test_a_square_matrix_of_mpmath():
    t = gt.tensor(mpmath.matrix([[1, 2], [3, 4]]), DoubleDouble)
    assert (t.shape, t.tolist()) == ((2, 2), [[1, 2], [3, 4]])


def test_other_matrices_of_mpmath():
    assert gt.tensor(mpmath.matrix([[1j, 2]])).numpy().tolist() == [[1j, 2]]
    assert gt.tensor(mpmath.matrix(CLEAN), Complex).numpy().tolist() == [1 + 2j, 3 + 4j, 5 + 6j]
    assert gt.tensor(mpmath.matrix(CLEAN), Object(mpmath.mpf)).tolist() == CLEAN


def test_a_deque_of_tensors_keeps_their_algebra_and_gradients():
    q = gt.ones((), Quaternion, requires_grad=True)
    recent = gt.asarray(collections.deque([q, 2 * q]))
    recent.sum().w.backward()
    assert (recent.shape, q.grad.item()) == ((2,), Quaternion(3, 0, 0, 0))


def test_an_object_may_be_a_container():
    sets = Object(frozenset, zero=frozenset(), one=frozenset([0]))
    assert gt.tensor([frozenset([1, 2])], sets).tolist() == [{1, 2}]


@pytest.mark.parametrize(
    "data",
    [
        torch.tensor([0.5, -3]).bfloat16(),
        [torch.tensor(0.5).bfloat16(), torch.tensor(-3).bfloat16()],
        np.array([0.5, -3], jnp.bfloat16),
        np.array([0.5, -3], jnp.float8_e5m2),
        np.array([0.5, -3], ">f2"),
    ],
)
def test_narrow_floats_widen(data):
    np.testing.assert_array_equal(gt.tensor(data).numpy(), np.float32([0.5, -3]), strict=True)


@pytest.mark.parametrize("algebra", [gt.int64, Object(int), DoubleDouble], ids=str)
def test_large_integers_of_pandas_do_not_go_through_a_float(algebra):
    large = 2**62 + 1
    series = pd.Series([large], dtype="Int64")
    for data in (series, series.astype("category"), series.array, pd.Index(series)):
        assert gt.tensor(data, algebra).astype(Object(int)).tolist() == [large]
    for other in (2.0, np.uint64(2)):
        frame = pd.DataFrame({"id": [large], "other": [other]})
        assert gt.tensor(frame, algebra).astype(Object(int)).tolist() == [[large, 2]]


def test_a_nullable_column_keeps_its_dtype():
    for dtype, scalar in (("Int8", gt.int8), ("Float32", gt.float32), ("boolean", gt.bool)):
        assert gt.tensor(pd.Series([1, 0], dtype=dtype)).algebra is scalar
        assert gt.tensor(pd.DataFrame([[1, 0]], dtype=dtype)).algebra is scalar


MASKED = np.ma.array([0, 1], mask=[False, True])
MISSING = {
    "masked": (MASKED, "no mask"),
    "list of masked": ([MASKED, MASKED], "no mask"),
    "deeper": ([([0, 1], MASKED)], "no mask"),
    "beside fractions": ([[Fraction(0), Fraction(1)], MASKED], "no mask"),
    "in a deque": (collections.deque([MASKED]), "no mask"),
    "the constant": (np.ma.masked, "no mask"),
    "listed constant": (list(MASKED), "no mask"),
    **{
        dtype: (pd.Series([1, None], dtype=dtype), "missing values")
        for dtype in ("Int64", "Float64", "boolean", "category")
    },
    "extension array": (pd.array([1, None]), "missing values"),
    "listed series": ([pd.Series([1, None], dtype="Int64")], "missing values"),
    "frame": (pd.DataFrame({"a": [1, 1], "b": pd.array([1, None])}), "missing values"),
}


@pytest.mark.parametrize("name", MISSING)
def test_missing_values_are_refused_everywhere(name):
    data, message = MISSING[name]
    for algebra in [*ALGEBRAS, Interval, gt.bool]:
        with pytest.raises(ValueError, match=message):
            gt.tensor(data, algebra)
        t = gt.zeros((1, 2, 2), algebra or gt.float64)
        with pytest.raises(ValueError, match=message):
            gt.concat([t, data], axis=None)
        with pytest.raises(ValueError, match=message):
            t[...] = data
    with pytest.raises(ValueError, match=message):
        gt.take(gt.ones(2), data)


@pytest.mark.parametrize("data", [MASKED, [MASKED], np.ma.masked, [0, np.ma.masked]])
def test_a_mask_in_an_operator_or_a_key(data):
    t = gt.ones(2)
    for use in (lambda: t * data, lambda: data * t, lambda: t[data], lambda: gt.stack([t, data])):
        with pytest.raises(ValueError, match="no mask"):
            use()


@pytest.mark.parametrize(
    "algebra",
    [None, gt.int64, gt.bool, DoubleDouble, Object(Fraction), Object(str), Object(bool)],
    ids=str,
)
@pytest.mark.parametrize("missing", [None, pd.NA, pd.NaT], ids=str)
def test_a_missing_object_is_no_number(missing, algebra):
    for data in ([1, missing], pd.Series([1, missing], dtype=object)):
        with pytest.raises(gt.AlgebraError, match=type(missing).__name__):
            gt.tensor(data, algebra)


@pytest.mark.parametrize(
    "algebra", [gt.int64, gt.uint8, gt.bool, Boolean, MinPlus[gt.int32]], ids=str
)
@pytest.mark.parametrize("form", [list, np.array, pd.Series, torch.tensor])
def test_nan_is_no_integer(form, algebra):
    data, t = form([1, math.nan]), gt.ones(2, algebra)
    with pytest.raises(ValueError, match="NaN"):
        gt.tensor(data, algebra)
    with pytest.raises(ValueError, match="NaN"):
        t[...] = data
    assert t.tolist() == gt.ones(2, algebra).tolist()


def test_a_lone_nan_is_no_integer():
    with pytest.raises(ValueError, match="int64 cannot hold a NaN"):
        gt.full(2, math.nan, gt.int64)


def test_nan_stays_a_float():
    assert repr(gt.tensor(pd.Series([1, None])).tolist()) == "[1.0, nan]"
    with pytest.raises(gt.AlgebraError, match="only a whole number"):
        gt.tensor(pd.Series([1, None]), GF(7))


TIMES = np.array([1, "NaT"], "datetime64[ns]")


@pytest.mark.parametrize("algebra", [None, gt.int64, DoubleDouble], ids=str)
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({1, 2}, "sorted"),
        ([{"a": 1}], "values"),
        ({"a": 1}.values(), "list"),
        (iter([1, 2]), "list"),
        ((n for n in range(2)), "a generator has no shape"),
        (b"12", "frombuffer"),
        (TIMES, "times"),
        ([TIMES], "times"),
        ([np.timedelta64(1, "ns")], "times"),
        (pd.DataFrame({"when": TIMES, "n": [1, 2]}), "times"),
        (np.zeros(2, "f8, f8"), "structured"),
        (np.ma.zeros(2, "f8, f8"), "structured"),
        (scipy.sparse.eye_array(2), "toarray"),
        (scipy.sparse.dok_matrix((2, 2)), "toarray"),
    ],
)
def test_what_is_no_array_of_numbers(data, message, algebra):
    with pytest.raises(gt.AlgebraError, match=message):
        gt.tensor(data, algebra)
