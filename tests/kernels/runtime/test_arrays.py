"""Views, which are arithmetic on an address and strides, against NumPy's."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from gentensor.kernels.runtime import host


def random_key(shape, rng):
    key = []
    for size in shape:
        ends = [None, *range(-size - 1, size + 2)]
        start, stop = (ends[rng.integers(len(ends))] for _ in range(2))
        picks_one = size and rng.random() < 0.2
        step = int(rng.choice([1, 1, 2, -1, -3]))
        key.append(int(rng.integers(-size, size)) if picks_one else slice(start, stop, step))
        key += [None] if rng.random() < 0.1 else []
    return tuple(key)


def assert_same(array, expected):
    found = host.as_numpy(array)
    np.testing.assert_array_equal(found, expected, strict=True)
    assert not expected.size or np.shares_memory(found, expected)


@pytest.mark.seeds(4)
def test_chains_of_views(seed):
    rng = np.random.default_rng(seed)
    for _ in range(100):
        values = np.arange(4 * 5 * 6 * 2.0).reshape(4, 5, 6, 2)
        array = host.from_numpy(values)
        for _ in range(3):
            order = tuple(rng.permutation(values.ndim - 1).tolist())
            array, values = array.permuted(order), values.transpose(*order, -1)
            key = random_key(array.form.shape, rng)
            array, values = array.indexed(key), values[key]
            assert_same(array, values)
            flat = values.reshape(values.size // 2, 2)
            reshaped = array.reshaped((len(flat),))
            assert (reshaped is not None) == (not flat.size or np.shares_memory(flat, values))
            if reshaped is not None:
                assert_same(reshaped, flat)


@pytest.mark.parametrize(("size", "step"), [(1, 1), (3, 1), (3, 2), (2, 5), (7, 2**70)])
def test_windows(size, step):
    values = np.arange(3 * 7 * 2.0).reshape(3, 7, 2)[:, ::-1]
    expected = np.moveaxis(sliding_window_view(values, size, 1)[:, ::step], -1, 2)
    assert_same(host.from_numpy(values).windows(1, size, step), expected)


def test_an_index_outside_is_refused():
    with pytest.raises(IndexError, match="index -3 is out of bounds for axis 1 with size 2"):
        host.from_numpy(np.zeros((3, 2, 1))).indexed((..., -3))
