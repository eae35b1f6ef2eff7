"""Element-wise functions read lists, tuples and arrays as tensors."""

import cmath
import inspect

import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import Complex, Quaternion

FUNCTIONS = [name for name in gt.__all__ if hasattr(getattr(gt, name), "is_elementwise")]


@pytest.mark.parametrize("name", [*FUNCTIONS, "round", "reciprocal"])
def test_every_function_takes_data(name):
    function, values = getattr(gt, name), [0.25, 2.0]
    parameters = inspect.signature(function).parameters.values()
    count = sum(parameter.default is parameter.empty for parameter in parameters)
    expected = function(*[gt.tensor(values)] * count)
    for make in (list, tuple, np.array):
        found = function(*[make(values)] * count)
        assert isinstance(found, gt.GenTensor)
        np.testing.assert_array_equal(found.numpy(), expected.numpy(), strict=True)


def test_data_of_every_kind():
    assert gt.exp([0.0]).tolist() == [1.0]
    assert gt.sqrt(np.float32([4])).algebra is gt.float32
    assert gt.abs([Quaternion(1, 2, 2, 4)]).tolist() == [5]
    assert gt.maximum(2, [1, 3]).tolist() == gt.clip((1, 5), 2, [3, 3]).tolist() == [2, 3]
    assert gt.isclose([1.0, 2.0], 2).tolist() == [False, True]
    assert gt.elementwise(lambda x, y: x + y)([1], [2]).tolist() == [3]
    assert gt.sqrt(-4 + 0j) == Complex(0, cmath.sqrt(-4).imag)
    with pytest.raises(TypeError, match=r"exp takes numbers, .* got str"):
        gt.exp("1")
