"""The emulator must catch the faults that it is there to catch."""

import numpy as np
import pytest

from gentensor.kernels.cuda.driver import Grid
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import DeviceError

GRID = Grid(1, 64, 256)
REVERSE = "shared[n] = n; __syncthreads(); out[n] = shared[63 - n];"


@pytest.fixture
def launch(emulator):
    def launch(body, grid=GRID, extra=()):
        """What the kernel writes, with the threads in each order."""
        source = f"""
            extern __shared__ long long shared_memory[];
            extern "C" __global__ void test(int* out) {{
                int n = threadIdx.x, *shared = (int*)shared_memory;
                {body}
            }}"""
        kernel, results = find_device(emulator).kernel(source, "test"), np.zeros((2, 64), np.int32)
        for row in results:
            kernel(grid, [np.uint64(row.ctypes.data), *extra])
        return results

    return launch


def test_barriers_and_shuffles(launch):
    assert (launch(REVERSE) == np.arange(64)[::-1]).all()
    assert (launch("out[n] = __shfl_xor_sync(0xffffffff, n, 5);") == np.arange(64) ^ 5).all()


def test_a_missing_barrier_shows_in_one_of_the_orders(launch):
    results = launch("if (n == 0) shared[0] = 7; out[n] = shared[0];")
    assert sorted((results == 7).all(axis=1)) == [False, True]


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("if (n < 32) __syncthreads();", {}, "same barrier"),
        ("if (n % 2) out[n] = __shfl_xor_sync(0xffffffff, n, 1);", {}, "does not take part"),
        ("shared[n + 1] = n;", {}, "past the end of shared memory"),
        (REVERSE, {"extra": [np.int32(1)]}, "takes arguments"),
        (REVERSE, {"grid": Grid(0)}, "no GPU could launch"),
        (REVERSE, {"grid": Grid(1, 2048)}, "no GPU could launch"),
        (REVERSE, {"grid": Grid(1, 64, 170_000)}, "no GPU could launch"),
    ],
)
def test_faults(body, options, message, launch):
    with pytest.raises(DeviceError, match=message):
        launch(body, **options)
