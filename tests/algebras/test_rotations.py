import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

import gentensor as gt
from gentensor.algebras import (
    DoubleDouble,
    Dual,
    Quaternion,
    Trivector,
    from_rotation_matrix,
    from_rotation_vector,
    rotate,
    slerp,
    to_rotation_matrix,
    to_rotation_vector,
)
from gentensor.testing import assert_close, gradcheck

ANGLES = [0, 1e-300, 1e-9, 1e-4, 1, 2.5, math.pi - 1e-4, math.pi - 1e-9]


@pytest.fixture
def rotations(rng):
    axes = rng.normal(size=(4, 1, 3))
    vectors = axes / np.linalg.norm(axes, axis=-1, keepdims=True) * np.c_[ANGLES]
    return Rotation.from_rotvec(vectors.reshape(-1, 3))


def quaternions(rotations, device):
    return gt.tensor(rotations.as_quat(), Quaternion, order="xyzw", device=device)


@pytest.mark.parametrize("scale", [1, -3, 1e200, 1e-5])
def test_from_any_multiple_of_a_quaternion(scale, rotations, device, rng):
    q, v = quaternions(rotations, device) * scale, rng.normal(size=(len(rotations), 3))
    assert_close(rotate(q, gt.tensor(v, Trivector, device=device)), rotations.apply(v), rtol=1e-14)
    assert_close(to_rotation_matrix(q), rotations.as_matrix(), atol=1e-15)
    assert_close(to_rotation_vector(q), rotations.as_rotvec(), rtol=1e-14)


def test_to_quaternions(rotations, device):
    q = quaternions(rotations, device)
    vectors = gt.tensor(rotations.as_rotvec(), Trivector, device=device)
    assert_close(from_rotation_vector(vectors), q, rtol=1e-15)
    assert_close(
        from_rotation_matrix(gt.tensor(rotations.as_matrix(), device=device)), q, rtol=1e-15
    )


def test_half_turns():
    for axis in [*np.eye(3), np.array([0.6, 0, -0.8])]:
        matrix = Rotation.from_rotvec(math.pi * axis).as_matrix()
        q = from_rotation_matrix(matrix)
        np.testing.assert_allclose(to_rotation_matrix(q), matrix, atol=1e-15)
        assert abs(to_rotation_vector(q)) == pytest.approx(math.pi, rel=1e-15)


@pytest.mark.parametrize("noise", [1e-12, 1e-5, 0.01, 0.2])
def test_the_nearest_rotation_to_a_noisy_matrix(noise, rotations, device, rng):
    half_turns = Rotation.from_rotvec(math.pi * np.r_[np.eye(3), [[0.6, 0, -0.8]]])
    matrices = np.r_[rotations.as_matrix(), half_turns.as_matrix()]
    matrices += noise * rng.normal(size=matrices.shape)
    u, _, vh = np.linalg.svd(matrices)
    q = from_rotation_matrix(gt.tensor(matrices, device=device))
    assert_close(to_rotation_matrix(q), u @ vh, atol=1e-14, rtol=0)
    assert_close(to_rotation_matrix(q), Rotation.from_matrix(matrices).as_matrix(), atol=1e-11)
    assert (q.w.numpy() >= 0).all()
    np.testing.assert_allclose(gt.fields_of(from_rotation_matrix(matrices[5])), q.numpy()[5])


@pytest.mark.parametrize("scalar", [gt.float32, gt.float64, DoubleDouble])
def test_the_nearest_rotation_to_a_stretched_one(scalar):
    stretches = [[2, 2, 2], [1, 0.5, 1e-30], [1e30, 1e28, 1e29], [1, 2.0**-40, 2.0**-50], [3, 1, 2]]
    q = gt.normalize(gt.tensor([1, 2, -3, 4], Quaternion[scalar]))
    found = from_rotation_matrix(to_rotation_matrix(q) * gt.tensor(stretches, scalar)[:, None])
    assert (abs(found - q) < 8 * gt.epsilon(q)).numpy().all()


def test_the_gradient_of_the_nearest_rotation(rng):
    noise = np.array([0, 0.01, 0.3])[:, None, None] * rng.normal(size=(3, 3, 3))
    assert gradcheck(from_rotation_matrix, gt.tensor(np.eye(3) + noise))


def test_slerp_takes_the_shorter_way(rotations, device):
    start, times = Rotation.from_rotvec([0.3, -1, 2]), [0, 0.25, 1]
    p, q = quaternions(start, device), quaternions(start * rotations, device)
    found = slerp(p, -q[:, None], gt.tensor(times, device=device))
    paths = [Slerp([0, 1], Rotation.concatenate([start, start * step])) for step in rotations]
    assert_close(to_rotation_matrix(found), [path(times).as_matrix() for path in paths], atol=1e-14)


def test_component_order():
    v = Trivector(0, 1, 0)
    assert_close(rotate(gt.tensor([0.6, 0.8, 0, 0], Quaternion), v), [0, -0.28, 0.96])
    assert_close(rotate(gt.tensor([0.6, 0.8, 0, 0], Quaternion, order="xyzw"), v), [0.96, 0.28, 0])


def test_gradients_at_the_identity_and_near_a_half_turn():
    q = gt.tensor([[1, 0, 0, 0], [1e-3, 0.6, 0, 0.8]], Quaternion)
    assert gradcheck(lambda q: from_rotation_vector(to_rotation_vector(q)), q)
    assert gradcheck(lambda q: from_rotation_matrix(to_rotation_matrix(q)), q)
    assert gradcheck(slerp, q, q, gt.tensor(0.3))


def test_what_is_no_rotation():
    with pytest.raises(ValueError, match="0 is not a rotation"):
        to_rotation_matrix(gt.zeros(2, Quaternion))
    with pytest.raises(ValueError, match="far from any rotation"):
        from_rotation_matrix(np.diag([1, 1, -1]))
    with pytest.raises(gt.ShapeError, match="3, 3"):
        from_rotation_matrix(gt.ones((4, 4)))


@pytest.mark.parametrize("shape", [(), (2,)])
def test_the_matrix_of_a_quaternion_of_duals_carries_its_derivative(shape, rng, device):
    parts = rng.normal(size=(*shape, 4, 2))
    q = gt.tensor(parts.reshape(*shape, 8), Quaternion[Dual], device=device)
    at, after, before = (
        Rotation.from_quat(np.roll(parts @ [1, step], -1, -1)).as_matrix()
        for step in (0, 1e-6, -1e-6)
    )
    assert_close(to_rotation_matrix(q).re, at)
    assert_close(to_rotation_matrix(q).eps, (after - before) / 2e-6, atol=1e-7)
    gradcheck(to_rotation_matrix, q)
