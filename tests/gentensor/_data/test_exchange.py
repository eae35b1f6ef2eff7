"""Other libraries' arrays, in and out."""

import copy
import pickle

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import gentensor as gt
from gentensor import nn
from gentensor.algebras import (
    Complex,
    DoubleFloat,
    MaxPlus,
    Quaternion,
    Trivector,
    rotate,
    to_scipy_rotation,
)
from tests.gentensor.test_processes import python

VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
JAX = """
import jax, numpy as np, gentensor as gt

theirs = jax.numpy.arange(24.0, device=jax.devices("cpu")[0]).reshape(2, 3, 4)
q = gt.from_dlpack(theirs, gt.algebras.Quaternion)
assert q.numpy().ctypes.data == theirs.unsafe_buffer_pointer() and not q.numpy().flags.writeable
for t in (q, q * q, (q * q).T, q[::-1], (q * q).w.copy()):
    np.testing.assert_array_equal(jax.numpy.from_dlpack(t), t.numpy())
"""


def awkward_arrays():
    read_only = VALUES.copy()
    read_only.flags.writeable = False
    unaligned = np.ndarray(VALUES.shape, np.float32, bytearray(97), 1)
    record = np.zeros((2, 3), [("flag", "u1"), ("q", "f4", 4)])["q"]
    padded = np.zeros((2, 3), [("q", "f4", 4), ("weight", "f4")])["q"]
    unaligned[...] = record[...] = padded[...] = VALUES
    backwards = VALUES[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1]
    swapped, by_columns = VALUES.astype(">f4"), np.asfortranarray(VALUES)
    return [read_only, unaligned, record, padded, backwards, swapped, by_columns]


@pytest.mark.parametrize(
    "array", awkward_arrays(), ids=lambda array: f"{array.dtype} {array.strides}"
)
def test_awkward_arrays_give_the_same_results(array, device):
    q, clean = (gt.asarray(x, Quaternion, device=device) for x in (array, VALUES))
    assert ((q * q) @ q.T).tolist() == ((clean * clean) @ clean.T).tolist()
    assert torch.from_dlpack(q).tolist() == VALUES.tolist()


def test_an_array_on_the_left_stays_on_the_left():
    import quaternion

    i, j = np.array([quaternion.x]), gt.tensor([[0, 0, 1, 0]], Quaternion)
    assert (i * j).tolist() == (i[None] @ j).tolist() == [Quaternion(0, 0, 0, 1)]
    assert (np.array([2.0]) / j).tolist() == [Quaternion(0, 0, -2, 0)]


def test_numpy_quaternion_both_ways_without_a_copy():
    import quaternion

    theirs = quaternion.as_quat_array(VALUES.astype(float))
    back = np.asarray(gt.asarray(theirs), np.quaternion)
    assert np.shares_memory(back, theirs)
    assert (back == theirs).all()
    with pytest.raises(gt.AlgebraError, match="cannot hold"):
        np.asarray(gt.asarray(theirs), complex)


@pytest.mark.parametrize("count", [None, 5])
def test_scipy_rotations(count):
    rotation, v = Rotation.random(count, rng=0), np.array([1.0, 2, 3])
    q = gt.asarray(rotation)
    np.testing.assert_allclose(rotate(q, gt.tensor(v, Trivector)).numpy(), rotation.apply(v))
    assert np.all(to_scipy_rotation(q).approx_equal(rotation))


def test_torch_shares_memory_both_ways(device):
    theirs = torch.tensor(VALUES, device="cpu" if device == "emulator" else device)
    q = gt.from_dlpack(theirs[:, ::2], Quaternion)
    theirs += 1
    torch.from_dlpack(q.T)[0] = 0
    assert q.device.startswith(theirs.device.type)
    assert q.numpy().tolist() == theirs[:, ::2].tolist()
    assert theirs[:, :, 0].tolist() == [[0, 5, 9], [0, 17, 21]]
    z = torch.tensor([1 + 2j], device=theirs.device)
    assert torch.from_dlpack(gt.asarray(z) * Complex(0, 1)).tolist() == [-2 + 1j]
    assert gt.asarray(z.conj()).tolist() == [Complex(1, -2)]


def test_complex_numbers_with_odd_gaps_go_out_as_a_copy():
    values = VALUES.reshape(8, 3)[:, :2]
    assert np.from_dlpack(gt.asarray(values, Complex)).tolist() == (values @ [1, 1j]).tolist()


def test_from_dlpack_copies_or_shares_as_it_is_told(emulator):
    values = np.arange(8.0).reshape(2, 4)
    for x in (values, torch.from_numpy(values), gt.asarray(values)):
        for copies in (None, False, True):
            q = gt.from_dlpack(x, Quaternion, device="cpu", copy=copies)
            assert q.numpy().tolist() == values.tolist()
            assert np.shares_memory(q.numpy(), values) == (not copies)
        assert gt.from_dlpack(x, device=emulator).device == emulator
        for options in (
            {"device": emulator},
            {"algebra": gt.float32},
            {"algebra": Quaternion, "order": "xyzw"},
        ):
            with pytest.raises(BufferError, match="without a copy"):
                gt.from_dlpack(x, **options, copy=False)


def test_jax_both_ways():
    """In a process of its own, since JAX's threads do not mix with the tests that fork."""
    python("-c", JAX)


def test_what_dlpack_cannot_carry():
    for t, words in (
        (gt.ones(2, DoubleFloat), "limbs"),
        (gt.ones(2, requires_grad=True), "detach"),
    ):
        with pytest.raises(BufferError, match=words):
            np.from_dlpack(t)
    with pytest.raises(BufferError, match="without a copy"):
        gt.ones(2)[::-1].__dlpack__(copy=False)
    with pytest.raises(TypeError, match="__dlpack__"):
        gt.from_dlpack([1, 2])


@pytest.mark.parametrize(
    "call",
    [
        lambda q: np.dot(q, q),
        lambda q: np.concatenate([q, q], -1),
        lambda q: np.where(True, q, 0),
        lambda q: np.einsum("ij->j", q),
        lambda q: np.linalg.norm(q),
        lambda q: np.sort(q),
        lambda q: np.flip(q),
        lambda q: np.median(a=q),
        lambda q: np.exp(q),
        lambda q: np.stack([q, q], 2),
        lambda q: np.nansum(q.w.astype(MaxPlus)),
        lambda q: np.dot(q.w.astype(MaxPlus), np.ones(3)),
    ],
)
def test_numpy_does_not_take_components_for_elements(call):
    with pytest.raises(TypeError):
        call(gt.asarray(VALUES[0], Quaternion))


def test_numpy_functions_that_cannot_go_wrong():
    q = gt.asarray(VALUES, Quaternion)
    assert (np.shape(q), np.size(q), np.allclose(q, VALUES)) == ((2, 3), 6, True)
    assert np.cumsum(q, -1).tolist() == gt.cumsum(q, -1).tolist()
    assert np.sum(q, axis=-1).tolist() == np.sum(a=q, axis=-1).tolist() == q.sum(-1).tolist()
    assert (
        np.reshape(q, (3, 2)).shape == np.transpose(q).shape == np.transpose(q, axes=(1, 0)).shape
    )
    np.testing.assert_almost_equal(q, VALUES)
    np.testing.assert_array_equal(np.concatenate([q, np.flip(q, 1)], axis=1)[:, 3], VALUES[:, 2])
    assert np.swapaxes(q, axis1=0, axis2=1).shape == np.reshape(q, (3, 2), order="C").shape
    assert (q.w == torch.tensor(VALUES[..., 0])).all()
    assert np.linalg.norm(gt.tensor([3 + 4j])) == np.median(gt.tensor([1, 5, 6])) == 5


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_of_a_module_and_its_input_stand_alone(duplicate, device):
    layer, x = (
        nn.Linear(3, 2, algebra=Quaternion, device=device),
        gt.tensor(VALUES, Quaternion, device=device),
    )
    (twin, y), expected = duplicate((layer, x)), layer(x).tolist()
    with gt.no_grad():
        layer.weight[...] = x[...] = 0
    assert (twin(y).tolist(), twin.weight.requires_grad) == (expected, True)


def test_a_notebook_shows_tables_and_keeps_names_as_text():
    algebra = gt.from_table("<b>", [[[1, 0], [0, 1]], [[0, 1], [-2, 0]]])
    table, tensor = gt.multiplication_table(algebra), gt.ones((40, 3), algebra)
    assert ["e1", "e1", "-2", "e0"] in [line.split() for line in str(table).splitlines()]
    assert "<td>-2 e0</td>" in table._repr_html_()
    assert tensor._repr_html_().count("<td>(1., 0.)</td>") == 30
    assert "<b>" not in table._repr_html_() + tensor._repr_html_() + tensor[None]._repr_html_()
    with pytest.raises(gt.AlgebraError, match="not bilinear"):
        gt.multiplication_table(MaxPlus)
