"""The emulator must catch the faults that it is there to catch."""

import numpy as np
import pytest

import gentensor as gt
from gentensor.kernels.cuda.driver import Grid
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import DeviceError

GRID = Grid(1, 64, 256)
REVERSE = "shared[n] = n; __syncthreads(); out[n] = shared[63 - n];"
FRAGMENTS = "unsigned a[4] = {}, b[2] = {}; float c[4] = {}; __syncthreads();"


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


def test_a_copy_arrives_only_at_its_wait(launch):
    copy = (
        "out[n] = n; shared[n] = -1; start_copy<4>((char*)(shared + n), (char*)(out + n), n == 9);"
    )
    read = "out[n] = shared[n] >> 4 == n >> 4;"
    assert launch(f"{copy} wait_for_copies(); __syncthreads(); {read}").all()
    assert not launch(f"{copy} __syncthreads(); {read} wait_for_copies();").any()


@pytest.mark.parametrize(("kind", "per_word"), [("tf32", 1), ("float16", 2), ("bfloat16", 2)])
def test_fragments_lie_as_the_ptx_manual_says(kind, per_word, launch):
    """The manual gives a row and a column for each value i that a thread holds."""
    row_of_a = {1: "g + i % 2 * 8", 2: "g + i / 2 % 2 * 8"}[per_word]
    column_of_a = {1: "t + i / 2 * 4", 2: "2 * t + i % 2 + i / 4 * 8"}[per_word]
    row_of_b = {1: "t + i * 4", 2: "2 * t + i % 2 + i / 2 * 8"}[per_word]
    found = launch(f"""
        {FRAGMENTS} int g = n % 32 / 4, t = n % 4; float x[8], y[8];
        for (int i = 0; i < 8; i++) x[i] = 3 * ({row_of_a}) - 5 * ({column_of_a});
        for (int i = 0; i < 4; i++) y[i] = ({row_of_b}) * (g + 1) % 7;
        for (int i = 0; i < 4; i++) a[i] = word_of_{kind}(x + {per_word} * i);
        for (int i = 0; i < 2; i++) b[i] = word_of_{kind}(y + {per_word} * i);
        multiply_{kind}(c, a, b);
        out[n] = c[n / 32 * 3];""")
    rows, depth, columns = np.ogrid[:16, : 8 * per_word, :8]
    product = ((3 * rows - 5 * depth) * (depth * (columns + 1) % 7)).sum(1)
    assert (found == np.concatenate([product[:8, ::2], product[8:, 1::2]]).ravel()).all()


def test_a_capture_neither_allocates_nor_waits(emulator):
    device, x = find_device(emulator), gt.ones(3, device=emulator)
    assert x.tolist() == [1, 1, 1]
    for work, message in ((x.copy, "allocate"), (x.numpy, "wait")):
        with pytest.raises(DeviceError, match=message):
            device.captured(work)


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("if (n < 32) __syncthreads();", {}, "same barrier"),
        ("if (n % 2) out[n] = __shfl_xor_sync(0xffffffff, n, 1);", {}, "does not take part"),
        ("shared[n + 1] = n;", {}, "past the end of shared memory"),
        ("start_copy<4>((char*)shared, (char*)out, false);", {}, "before it has waited"),
        ("start_copy<8>((char*)shared, (char*)out + 4, false);", {}, "not aligned"),
        ("start_copy<4>((char*)out, (char*)out, false);", {}, "not go to shared memory"),
        (f"{FRAGMENTS} if (n % 32) multiply_tf32(c, a, b);", {}, "a part of a warp"),
        (REVERSE, {"extra": [np.int32(1)]}, "takes arguments"),
        (REVERSE, {"grid": Grid(0)}, "no GPU could launch"),
        (REVERSE, {"grid": Grid(1, 2048)}, "no GPU could launch"),
        (REVERSE, {"grid": Grid(1, 64, 170_000)}, "no GPU could launch"),
    ],
)
def test_faults(body, options, message, launch):
    with pytest.raises(DeviceError, match=message):
        launch(body, **options)
