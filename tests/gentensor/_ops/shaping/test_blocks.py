from fractions import Fraction

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor.algebras import GF, Complex, DoubleDouble, Quaternion
from tests import oracles

ALGEBRAS = [oracles.REAL, oracles.MAX_PLUS, oracles.TRIVECTOR, oracles.DUAL_QUATERNION]


@pytest.mark.parametrize("oracle", ALGEBRAS, ids=oracles.name_of)
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_values_and_gradients(oracle, axis, device, rng):
    shape, width = [3, 1, 5], len(oracle.zero)
    oracles.check(
        lambda t: gt.to_blocks(t, axis),
        lambda t: torch.cat(t.unbind(-1), axis)[..., None],
        oracle.random(rng, *shape),
        device=device,
    )
    shape[axis] *= width
    oracles.check(
        lambda t: gt.from_blocks(t, oracle.algebra, axis),
        lambda t: torch.stack(t[..., 0].chunk(width, axis), -1),
        oracles.REAL.random(rng, *shape),
        device=device,
    )


def test_results_are_copies_that_can_be_trained():
    reals = gt.ones((2, 4))  # With one element on the axis, a view would be possible.
    q = gt.from_blocks(reals, Quaternion)
    back = gt.to_blocks(q)
    reals[...] = 2
    assert (q.numpy() == 1).all()
    q[...] = 3
    assert (back.numpy() == 1).all()
    q.requires_grad = back.requires_grad = True
    optimizer = gt.optim.SGD([q, back], 1.0)
    (q.components.sum() + back.sum()).backward()
    optimizer.step()
    assert (back.numpy() == 0).all()
    assert q.w.tolist() == [[2], [2]]


def test_scalars_and_empty_axes():
    assert gt.from_blocks(np.ones(4, np.float32), Complex).algebra is Complex[gt.float32]
    assert gt.from_blocks([1, 2], Complex[DoubleDouble]).algebra is Complex[DoubleDouble]
    assert gt.to_blocks(gt.from_blocks([1, 2, 3, 9], Complex[GF(7)])).tolist() == [1, 2, 3, 2]
    thirds, words = [Fraction(1, 3), Fraction(2, 3)], Complex[DoubleDouble]
    assert gt.from_blocks(thirds, words).limbs.tolist() == gt.tensor([thirds], words).limbs.tolist()
    for shape in [(0,), (0, 3), (3, 0)]:
        blocks = gt.to_blocks(gt.zeros(shape, Quaternion))
        assert blocks.shape == (*shape[:-1], 4 * shape[-1])
        assert gt.from_blocks(blocks, Quaternion).shape == shape


def test_compiled(device, rng):
    conjugate = gt.compile(lambda x: gt.to_blocks(gt.conj(gt.from_blocks(x, Complex, 0)), 0))
    for x in rng.normal(size=(3, 6, 5)):
        found = conjugate(gt.tensor(x, device=device)).numpy()
        np.testing.assert_array_equal(found, np.concatenate([x[:3], -x[3:]]))


def test_bad_input():
    with pytest.raises(ValueError, match=r"has a NaN, which .* cannot hold"):
        gt.from_blocks([1.0, np.nan], Complex[gt.int64])
    with pytest.raises(gt.ShapeError, match=r"has 6 reals, which do not divide .* 4 components"):
        gt.from_blocks(gt.ones((4, 6)), Quaternion)
    with pytest.raises(gt.AlgebraError, match="takes real numbers, but the data is Complex"):
        gt.from_blocks([1j, 2j], Complex)
    with pytest.raises(gt.ShapeError, match=r"within shape \(\)"):
        gt.to_blocks(gt.ones((), Quaternion))
    with pytest.raises(gt.ShapeError, match=r"within shape \(4,\), got 1"):
        gt.from_blocks(gt.ones(4), Quaternion, 1)
