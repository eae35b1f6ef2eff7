import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import Complex, Dual, MaxPlus, Quaternion
from gentensor.testing import assert_close, gradcheck
from tests.oracles import QUATERNION, check

KEYS = [
    1,
    -1,
    np.int64(0),
    (0, 1, 2),
    (slice(None), 1),
    (..., slice(None, None, -2)),
    (None, 1, ..., None),
    (slice(1, 1),),
    (),
]


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_indexing_as_in_numpy(key, device, rng):
    array = rng.normal(size=(2, 3, 5)) + 1j * rng.normal(size=(2, 3, 5))
    t = gt.tensor(array, device=device, requires_grad=True)
    np.testing.assert_array_equal(t[key].numpy(), array[key], strict=True)
    gt.abs2(t[key]).sum().backward()
    expected = np.zeros_like(array)
    expected[key] = 2 * array[key]
    np.testing.assert_array_equal(t.grad.numpy(), expected)

    with gt.no_grad():
        t[key] = 7j
    array[key] = 7j
    np.testing.assert_array_equal(t.numpy(), array)


def test_transposes_and_reshapes(device, rng):
    def ours(q):
        return (q.T.reshape(-1, 3).H * q.mT[1, 0, 0]).reshape((2, 12))

    def theirs(q):
        conjugate = q.permute(2, 1, 0, 3).reshape(-1, 3, 4).transpose(0, 1) * q.new_tensor(
            [1, -1, -1, -1]
        )
        return QUATERNION.mul(conjugate, q[1, 0, 0]).reshape(2, 12, 4)

    check(ours, theirs, QUATERNION.random(rng, 2, 3, 4), device=device)


def test_fields_and_components_are_views(device):
    d = gt.tensor(np.arange(8.0), Dual[Quaternion], device=device)
    assert d.eps.item() == Quaternion(4, 5, 6, 7)
    d.eps.x[...] = -1
    d.components[0] = -2
    assert d.field("re").w.item() == -2
    assert d.numpy().tolist() == [-2, 1, 2, 3, 4, -1, 6, 7]
    assert gt.zeros(3, MaxPlus).components.shape == (3,)


def test_gradients_pass_through_components(device, rng):
    def shuffle(q):
        return gt.asarray(q.components[..., ::-2], Complex) * q.w

    assert gradcheck(shuffle, gt.tensor(rng.normal(size=(3, 4)), Quaternion, device=device))


def test_in_place_products_are_as_if_out_of_place(device, rng):
    a = gt.tensor([1, 2, 0, 0], Quaternion, device=device)
    a *= Quaternion(3, 0, 1, 0)
    assert a.item() == Quaternion(3, 6, 1, 2)
    a *= a
    assert a.item() == Quaternion(-32, 36, 6, 12)

    q = gt.tensor(rng.normal(size=(70, 4)), Quaternion, device=device)
    for first, second in ((slice(1, None), slice(-1)), (slice(None), slice(None, None, -1))):
        expected = q[first] * q[second]
        q[first] *= q[second]
        assert_close(q[first], expected, rtol=0)
        expected = q[second].copy()
        q[first] = q[second]
        assert_close(q[first], expected, rtol=0)


def test_memory_that_must_not_be_written():
    frozen = np.ones(3)
    frozen.flags.writeable = False
    for t in (gt.asarray(frozen), gt.broadcast_to(gt.ones(1), 3)):
        with pytest.raises(ValueError, match="read-only or broadcast"):
            t += 1
        assert t.tolist() == [1, 1, 1]


def test_a_result_that_does_not_fit_changes_nothing():
    t = gt.tensor([1, 2])
    with pytest.raises(gt.AlgebraError, match="in place"):
        t /= 2
    with pytest.raises(gt.ShapeError, match="in place"):
        t += np.ones((2, 2), int)
    with pytest.raises(gt.ShapeError, match=r"\(3,\)"):
        t[:] = [1, 2, 3]
    assert t.tolist() == [1, 2]


def test_iteration_goes_over_the_first_axis():
    assert [row.tolist() for row in gt.tensor([[1, 2], [3, 4]])] == [[1, 2], [3, 4]]


def test_a_field_can_be_assigned_and_changed_in_place(device):
    q = gt.tensor([[1.0, 2, 3, 4], [5, 6, 7, 8]], Quaternion, device=device)
    q.w += 5
    q.x = 0
    q[1:].y *= 2
    q.z = [-1, -2]
    assert q.numpy().tolist() == [[6, 0, 3, -1], [10, 0, 14, -2]]


def test_a_change_to_a_field_is_on_the_tape(device):
    leaf = gt.ones(2, Quaternion, device=device, requires_grad=True)
    q = leaf * 1
    q.w *= 3
    q.components.sum().backward()
    assert leaf.grad.numpy().tolist() == [[3, 1, 1, 1]] * 2


def test_the_field_of_another_algebra_is_no_attribute():
    assert gt.ones((), Quaternion).w.item() == 1
    reals = gt.ones(2)
    assert not hasattr(reals, "w")
    with pytest.raises(AttributeError, match="no attribute 'w'"):
        reals.w = 1


def test_transpose_takes_its_axes_as_an_array():
    assert gt.ones((2, 3, 4)).transpose(np.argsort([2, 0, 1])).shape == (3, 4, 2)
    assert gt.ones(2).transpose(np.array(0)).shape == (2,)
