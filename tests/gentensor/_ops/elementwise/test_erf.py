"""tests/kernels/lowering/test_elementary.py has the accuracy of the values."""

import math

import mpmath
import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import Complex, DoubleDouble, Dual, Interval, MaxPlus, Quaternion
from tests.gentensor.nn.test_logistic_functions import derivatives


def test_derivatives(device):
    points = [-26, -6.5, -1, 1e-30, 0.25, 3, 20]
    x = np.array(points)
    bell = 2 / math.sqrt(math.pi) * np.exp(-x * x)
    expected = [list(map(math.erf, points)), bell, -2 * x * bell, (4 * x * x - 2) * bell]
    np.testing.assert_allclose(derivatives(gt.erf, points, 3, device), expected, rtol=1e-14)
    ends = derivatives(gt.erf, [-math.inf, 1e300, math.inf], 3, device)
    assert ends.tolist() == [[-1, 1, 1], [0] * 3, [0] * 3, [0] * 3]
    assert np.isnan(derivatives(gt.erf, [math.nan], 1, device)).all()


def test_numbers_and_integers():
    assert gt.erf(0.5) == math.erf(0.5)
    assert type(gt.erf(np.float32(0.5))) is np.float32
    assert gt.erf([0, 1]).tolist() == pytest.approx([0, math.erf(1)], rel=3e-16)


def test_dual_numbers():
    with mpmath.workdps(50):
        slope = 2 / mpmath.sqrt(mpmath.pi) * mpmath.exp(-4)
        limbs = gt.erf(gt.tensor([2, 1], Dual[DoubleDouble])).eps.limbs.tolist()
        assert abs(mpmath.fsum(limbs) / slope - 1) < 1e-30
        bounds = gt.erf(Dual(Interval(2.0, 2.0), Interval(1.0, 1.0))).eps
        assert slope - 1e-16 < bounds.lo <= slope <= bounds.hi < slope + 1e-16


@pytest.mark.parametrize("algebra", [Complex, Quaternion, Dual[Complex], Complex[Dual], MaxPlus])
def test_algebras_that_have_none(algebra):
    with pytest.raises(gt.AlgebraError, match="has no `erf`"):
        gt.erf(gt.ones(2, algebra))
