import numba
import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import (
    GF,
    Boolean,
    Complex,
    DoubleDouble,
    Dual,
    Interval,
    MaxPlus,
    Object,
    Quaternion,
    Trivector,
    cross,
)
from tests.declared import Matrix2


@numba.njit
def horner(x, y, count):
    total = x
    for _ in range(count):
        total = total * y + x
    return total, total == x


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (Quaternion(1, 2, 3, 4), Quaternion(0.1, 0.2, -0.3, 0.4)),
        (Complex[gt.float32](1, 2), Complex[gt.float32](0.1, 0.7)),
        (Complex[DoubleDouble](1, 2), Complex[DoubleDouble](0.1, 0.7)),
        (Dual[Quaternion](1, Quaternion(0, 1, 0, 0)), Dual[Quaternion](Quaternion(0, 0, 1, 0), 2)),
        (DoubleDouble("0.1"), DoubleDouble("0.3")),
        (Matrix2(1, 2, 3, 4), 0.5),
        (GF(2**61 - 1)(-2), GF(2**61 - 1)(2**60)),
        (MaxPlus(1.0), MaxPlus(2.0)),
        (Boolean(True), Boolean(False)),
        (Interval(0.1, 0.2), Interval(-0.3, 0.7)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_elements_compute_as_in_python(x, y):
    assert horner(x, y, 3) == horner.py_func(x, y, 3)


def test_constructors_fields_methods_and_functions():
    axis = Trivector(0.0, 0.0, 1.0)

    def mixed(q, n):
        total = 0
        for k in range(-1, n):
            total += q**k / 2 - Quaternion(k, 0, 1.5, q.w).conj()
        v = cross(gt.inverse(total) * axis, axis)
        return -total, abs(q) + gt.abs2(v), gt.where(v.x < 0, v, 2 * v), gt.sqrt(q), q**0.5

    q = Quaternion(1.0, 2.0, 3.0, 4.0)
    for found, expected in zip(numba.njit(mixed)(q, 4), mixed(q, 4), strict=True):
        assert abs(found - expected) <= 1e-15 * abs(expected)


def test_errors_in_compiled_code():
    divide = numba.njit(lambda a, b: a / b)
    assert divide(GF(7)(1), GF(7)(2)) == GF(7)(4)
    with pytest.raises(ZeroDivisionError, match="zero has no inverse"):
        divide(GF(7)(1), GF(7)(0))
    with pytest.raises(numba.TypingError, match="MaxPlus has no `/`"):
        divide(MaxPlus(1.0), MaxPlus(1.0))


def escape_time(c, limit):
    z = c
    for n in range(limit):
        if gt.abs2(z) > 4:
            return n
        z = z * z + c
    return limit


@pytest.mark.parametrize("scalar", [gt.float32, DoubleDouble])
def test_a_mapped_loop(scalar, rng):
    c = gt.tensor(rng.uniform(-1, 1, (9, 13, 2)), Complex[scalar]).T[::-1]
    counts = gt.map(escape_time, c, [[5]] * 12 + [[40]], compiler="numba")
    assert counts.algebra is gt.int64
    assert counts[-1].tolist() == [escape_time(z, 40) for z in c[-1].tolist()]
    assert counts[0].tolist() == [escape_time(z, 5) for z in c[0].tolist()]
    assert gt.map(escape_time, c[:0], 5, compiler="numba").shape == (0, 9)


def test_results_and_changed_variables():
    def shift(x):
        return Complex(x, offset), x > offset

    for offset in (1, 2):
        z, above = gt.map(shift, np.array([1.5]), compiler="numba")
        assert (z.tolist(), above.tolist()) == ([Complex(1.5, offset)], [offset == 1])


def test_what_a_mapped_loop_cannot_do(emulator):
    x = gt.tensor([1.0], requires_grad=True)
    with pytest.raises(RuntimeError, match="no gradient with compiler='numba'"):
        gt.map(lambda x: x, x, compiler="numba").sum().backward()
    with pytest.raises(gt.DeviceError, match="CPU only"):
        gt.map(lambda x: x, x.to(emulator), compiler="numba")
    with pytest.raises(gt.AlgebraError, match="Python objects"):
        gt.map(lambda x: x, gt.tensor([1], Object(int)), compiler="numba")
    with pytest.raises(gt.TraceError, match="must always return"):
        gt.map(lambda x: x if x else None, x, compiler="numba")
    with pytest.raises(gt.TraceError, match="Numba cannot compile"):
        gt.map(lambda x: x.nothing, x, compiler="numba")


def test_an_index_outside_an_array_raises():
    table = np.array([10.0, 20.0, 30.0])

    def look_up(index):
        return table[index]

    assert gt.map(look_up, gt.tensor([2, -3]), compiler="numba").tolist() == [30, 10]
    with pytest.raises(IndexError):
        gt.map(look_up, gt.tensor([1, 3]), compiler="numba")


@pytest.mark.parametrize(
    ("algebra", "factor", "expected"),
    [
        (Quaternion[gt.float32], 1e300 / 3, Quaternion(1e300 / 3, 0, 0, 0)),
        (Complex[gt.int32], 2**40 + 1, Complex[gt.int64](2**40 + 1, 0)),
        (GF(7), 2**40 + 1, GF(7)((2**40 + 1) % 7)),
    ],
    ids=["float32", "int32", "residues"],
)
def test_a_tensor_of_wide_numbers_is_not_rounded_to_fit_an_element(algebra, factor, expected):
    found = gt.map(lambda x, y: x * y, gt.ones(1, algebra), gt.tensor([factor]), compiler="numba")
    assert found.tolist() == [expected]


def test_a_function_of_plain_tensors_keeps_the_wider_ones_digits():
    x, y = gt.zeros(1, gt.float32), gt.tensor([1 / 3])
    assert gt.map(lambda a, b: gt.maximum(a, b), x, y, compiler="numba").tolist() == [1 / 3]


def test_a_python_number_does_not_widen_an_element():
    found = gt.map(lambda x, y: x * y, gt.ones(1, Complex[gt.float32]), 0.5, compiler="numba")
    assert found.algebra is Complex[gt.float32]


def test_numbas_disk_cache_does_not_keep_an_algebras_old_product(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def square(x):
        return (Complex(x, x) * Complex(x, x)).im

    with pytest.warns(numba.NumbaWarning, match="Cannot cache"):
        assert numba.njit(cache=True)(square)(3.0) == 18
    assert not list(tmp_path.rglob("*.nbc"))
