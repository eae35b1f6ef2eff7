import copy
import math
import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor.algebras import (
    Complex,
    DoubleDouble,
    DoubleFloat,
    Dual,
    MaxPlus,
    Quaternion,
    Real,
    Trivector,
)
from tests.declared import Matrix2

CLEAN = np.arange(24.0).reshape(2, 3, 4)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


FORMS = {
    "lists": lambda a: a.tolist(),
    "lists of arrays": lambda a: [list(row) for row in a],
    "lists of integers": lambda a: a.astype(int).tolist(),
    "elements": lambda a: [[Quaternion(*q) for q in row] for row in a.tolist()],
    "tensors": lambda a: [gt.tensor(row, Quaternion) for row in a],
    "fractions": lambda a: a.astype(int) * np.array(Fraction(1)),
    "uint8": lambda a: a.astype(np.uint8),
    "float16": lambda a: a.astype(np.float16),
    "big-endian": lambda a: a.astype(">f8"),
    "fortran": np.asfortranarray,
    "reversed": lambda a: a[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
    "every other": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "read-only": read_only,
    "unaligned": unaligned,
    "torch": torch.tensor,
    "real tensor": gt.tensor,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("create", [gt.tensor, gt.asarray])
def test_data_as_users_have_it(form, create, device):
    q = create(FORMS[form](CLEAN), Quaternion, device=device)
    assert (q.shape, q.ndim, q.size) == ((2, 3), 2, 6)
    np.testing.assert_array_equal((q + q.conj()).numpy(), CLEAN * [2, 0, 0, 0])


@pytest.mark.parametrize(
    ("data", "algebra", "expected"),
    [
        ([1, 2], None, gt.int64),
        ([1, 2.5], None, gt.float64),
        ([True], None, gt.bool),
        ([1, 2], Real, gt.float64),
        ([Fraction(1, 2)], None, gt.float64),
        ([1, 2], Complex, Complex[gt.float64]),
        (np.ones(2, np.float32), Complex, Complex[gt.float32]),
        (np.ones(2, np.complex64), None, Complex[gt.float32]),
        ([1j, 2], None, Complex[gt.float64]),
        ([Dual(1, 2), 3], None, Dual[gt.float64]),
        ([Dual(Complex(1, 2), 0)], None, Dual[Complex[gt.float64]]),
        ([DoubleFloat(1), 2.0], None, DoubleFloat),
        ([1, 2, 3, 4], Dual[Complex], Dual[Complex[gt.float64]]),
        ([1, 2], MaxPlus, MaxPlus[gt.float64]),
        (np.ones(2, np.int32), MaxPlus, MaxPlus[gt.int32]),
    ],
)
def test_a_bare_algebra_takes_its_scalar_from_the_data(data, algebra, expected):
    assert gt.tensor(data, algebra).algebra is expected


def test_tensor_copies_and_asarray_shares():
    array, numbers = CLEAN.copy(), np.array([1j, 2])
    assert not np.shares_memory(gt.tensor(array, Quaternion).numpy(), array)
    assert np.shares_memory(gt.asarray(array, Quaternion).numpy(), array)
    assert np.shares_memory(gt.asarray(numbers).numpy(), numbers)


def test_numpy_quaternion_arrays():
    quaternion = pytest.importorskip("quaternion")
    p = quaternion.as_quat_array(CLEAN)
    q = gt.asarray(p)
    assert q.algebra is Quaternion[gt.float64]
    assert np.shares_memory(q.numpy(), p)
    np.testing.assert_array_equal((q * p[0, 1]).numpy(), quaternion.as_float_array(p * p[0, 1]))


@pytest.mark.parametrize(("given", "shape"), [((4,), ()), ((1, 4), (1,)), ((0, 4), (0,))])
def test_no_axes_and_no_elements(given, shape, device):
    q = gt.tensor(np.ones(given), Quaternion, device=device)
    assert q.shape == (q * q).shape == shape
    assert q.numpy().shape == q.components.shape == given


def test_component_order(device):
    v = gt.tensor([0, 1, 0], Trivector, device=device)
    for order, expected in ((None, (0, -0.28, 0.96)), ("xyzw", (0.96, 0.28, 0))):
        q = gt.tensor([0.6, 0.8, 0, 0], Quaternion, order=order, device=device)
        np.testing.assert_allclose((q * v).numpy(), expected, atol=1e-15)
        assert q.numpy(order).tolist() == [0.6, 0.8, 0, 0]
    assert gt.tensor([1, 2], Complex, order=("im", "re")).item() == Complex(2, 1)


def test_a_window_of_columns(device):
    columns = np.arange(12.0).reshape(2, 6)[:, 1:5]
    q = gt.asarray(columns, Quaternion, device=device)
    assert (q * 1.0).tolist() == [Quaternion(1, 2, 3, 4), Quaternion(7, 8, 9, 10)]


def test_double_words_take_exact_numbers_without_a_float(device):
    data = [Fraction(1, 3), "0.1", Decimal("1e-20"), 2**80 + 1]
    t = gt.tensor(data, DoubleDouble, device=device)
    for limbs, value in zip(t.limbs.tolist(), map(Fraction, data), strict=True):
        assert abs(sum(map(Fraction, limbs)) - value) <= value / 2**106
    assert t.numpy().tolist() == [float(value) for value in data]
    q = gt.tensor([["0.1", 0, 0, 1]], Quaternion[DoubleFloat], device=device)
    assert (q.shape, q.components.shape, q.limbs.shape) == ((1,), (1, 4), (1, 4, 2))


def test_integers_do_not_go_through_a_float():
    assert gt.tensor([2**63 + 1, 1], gt.uint64).tolist() == [2**63 + 1, 1]
    assert gt.tensor([2**53 + 1, -math.inf], MaxPlus[gt.int64]).tolist() == [
        MaxPlus(2**53 + 1),
        MaxPlus(-math.inf),
    ]
    with pytest.raises(OverflowError, match="300 does not fit in int8"):
        gt.tensor([300], gt.int8)


def test_identities_are_the_algebras_own(device):
    assert gt.zeros(2, MaxPlus, device=device).tolist() == [MaxPlus(-math.inf)] * 2
    assert gt.ones((), Matrix2, device=device).item() == Matrix2(1, 0, 0, 1)
    assert gt.full(1, 3, Matrix2, device=device).tolist() == [Matrix2(3, 0, 0, 3)]
    assert gt.tensor([3.0], device=device).astype(Matrix2).tolist() == [Matrix2(3, 0, 0, 3)]


@pytest.mark.parametrize("duplicate", [gt.GenTensor.copy, gt.GenTensor.forward, copy.deepcopy])
def test_copies_share_nothing(duplicate, device):
    q = gt.tensor(CLEAN, Quaternion, device=device)
    twin = duplicate(q.T)
    q *= 0
    np.testing.assert_array_equal(twin.T.numpy(), CLEAN)


@pytest.mark.parametrize(
    "algebra", [gt.int8, Dual[Quaternion[DoubleFloat]], Matrix2[gt.float32]], ids=str
)
def test_pickling(algebra):
    t = pickle.loads(pickle.dumps(gt.ones(2, algebra)))
    assert t.algebra is algebra
    assert t.tolist() == gt.ones(2, algebra).tolist()


@pytest.mark.parametrize(
    ("t", "text"),
    [
        (gt.tensor([1, 2]), "GenTensor([1, 2], int64)"),
        (gt.tensor([1.5 + 2j]), "GenTensor([(1.5, 2.)], Complex[float64])"),
        (gt.tensor(["0.1"], DoubleDouble), "GenTensor([0.1], DoubleDouble)"),
        (gt.zeros((0, 2), MaxPlus), "GenTensor([], MaxPlus[float64], shape=(0, 2))"),
        (gt.tensor(1.0, requires_grad=True), "GenTensor(1., float64, requires_grad=True)"),
    ],
)
def test_repr(t, text):
    assert repr(t) == text


def test_a_large_tensor_prints_in_short():
    assert len(repr(gt.broadcast_to(gt.ones((), Quaternion), (10**6, 10**6)))) < 1500


@pytest.mark.parametrize("scalar", [gt.int64, gt.uint8, gt.bool], ids=str)
@pytest.mark.parametrize("form", [list, np.array])
def test_a_nan_does_not_reach_a_device_as_an_integer(form, scalar, device):
    data, t = form([1, np.nan]), gt.ones(2, scalar, device=device)
    with pytest.raises(ValueError, match="NaN"):
        gt.tensor(data, scalar, device=device)
    with pytest.raises(ValueError, match="NaN"):
        t[...] = data
    assert t.tolist() == [1, 1]
