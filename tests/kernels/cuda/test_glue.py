"""The use of CuPy and cuBLAS. With `--device=cuda` it is a GPU's, and otherwise a stand-in's."""

import threading
from collections import Counter
from functools import partial
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import gentensor as gt
from gentensor._engine.routines import lapack
from gentensor.algebras import Complex, MaxPlus, Quaternion
from gentensor.kernels.cuda.driver import MOST_SHARED_BYTES, Gemm, Matrices
from gentensor.kernels.devices import find_device
from gentensor.kernels.scalar.scalars import BFLOAT16, FLOAT16, FLOAT32, FLOAT64

pytestmark = pytest.mark.glue

VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture
def cupy(device):
    return find_device(device).library


@pytest.fixture
def calls(device, monkeypatch):
    """How often the GPU has been asked for a product of cuBLAS's, and for a graph."""
    gpu, counts = find_device(device), Counter()

    def counted(name, method, *arguments):
        counts[name] += 1
        return method(*arguments)

    for name in ("multiply", "captured"):
        monkeypatch.setattr(gpu, name, partial(counted, name, getattr(gpu, name)))
    return counts


def small_integers(rng, *shape):
    """Their products and sums are exact, even in bfloat16 and TF32."""
    return rng.integers(-2, 3, shape).astype(np.float32)


def test_what_the_gpu_allows(device):
    gpu = find_device(device)
    assert 48 << 10 <= gpu.shared_bytes <= MOST_SHARED_BYTES
    assert gpu.has_tensor_cores == (int(gpu.architecture.removeprefix("sm_")) >= 80)
    assert gpu.model


@pytest.mark.parametrize(
    "values",
    [
        VALUES,
        VALUES[::-1, ::2].transpose(2, 0, 1),
        np.broadcast_to(VALUES[0, 0], (3, 4)),
        VALUES[:, :0],
        VALUES[1, 2, 3],
        VALUES > 5,
        VALUES.astype(np.int8),
        VALUES * (1 + 2j),
        np.array([1e-45, -0.0, np.inf], np.float32),
    ],
    ids=lambda values: f"{values.dtype}{values.shape}",
)
def test_values_go_there_and_back(device, values):
    found = gt.tensor(values, device=device).numpy()
    assert (found.shape, found.dtype) == (values.shape, values.dtype)
    assert found.tobytes() == values.tobytes()


def test_views_are_read_and_written(device):
    q = gt.tensor(VALUES, Quaternion, device=device)
    np.testing.assert_array_equal(q.T[::-1].numpy(), VALUES.transpose(1, 0, 2)[::-1])
    np.testing.assert_array_equal(gt.broadcast_to(q[1, 2], (2,)).numpy(), VALUES[[1, 1], 2])
    q[0, ::-2] = q[1, :2]
    np.testing.assert_array_equal(q.numpy()[0], [VALUES[1, 1], VALUES[0, 1], VALUES[1, 0]])


@pytest.mark.parametrize("half", [gt.float16, gt.bfloat16], ids=str)
def test_halves(device, half):
    t = gt.tensor(VALUES, half, device=device)
    np.testing.assert_array_equal((t + t)[:, ::-2].numpy(), 2 * VALUES[:, ::-2])
    assert t[:0].numpy().shape == (0, 3, 4)


def test_a_map_and_a_sum(device, rng):
    x = small_integers(rng, 1500)
    assert (gt.tensor(x, device=device) * 3.0).sum().item() == 3 * x.sum()


def test_too_much_memory(device):
    with pytest.raises(MemoryError):
        gt.zeros(1 << 42, device=device)
    assert gt.ones(1, device=device).item() == 1


@pytest.mark.parametrize(
    ("factor", "total", "allows_tf32"),
    [
        (FLOAT32, FLOAT32, False),
        (FLOAT32, FLOAT32, True),
        (FLOAT64, FLOAT64, False),
        (FLOAT16, FLOAT32, False),
        (BFLOAT16, FLOAT32, False),
    ],
    ids=str,
)
@pytest.mark.parametrize("adds", [False, True])
def test_a_call_of_cublas(device, rng, factor, total, allows_tf32, adds):
    """a lies by rows, and b and c by columns. The stride of a batch of one does not fit 32 bits."""
    gpu, (m, n, k) = find_device(device), (5, 3, 8)
    for batch, gap in ((2, 0), (1, 1 << 33)):
        a, b, c = (small_integers(rng, batch, *shape) for shape in ((m, k), (n, k), (n, m)))
        b[0, 0, 0] += 2.0**-15 if factor is total and not allows_tf32 else 0  # TF32 would lose it.
        arrays = [
            gpu.upload(x.astype(scalar.dtype)[..., None])
            for x, scalar in ((a, factor), (b, factor), (c, total))
        ]
        matrices = (
            Matrices(True, k, m * k + gap),
            Matrices(False, k, n * k + gap),
            Matrices(False, m, n * m + gap),
        )
        gemm = Gemm(m, n, k, batch, *matrices, factor, total, allows_tf32, adds)
        workspace = gpu.aligned(gpu.workspace_bytes + 16)
        gpu.multiply(gemm, *(array.address for array in arrays), workspace.address + 16)
        np.testing.assert_array_equal(gpu.download(arrays[2])[..., 0], b @ a.mT + adds * c)


def test_a_product_by_cublas(device, rng, calls):
    a, b = small_integers(rng, 512, 384), small_integers(rng, 640, 384)
    found = gt.tensor(a, device=device) @ gt.tensor(b, device=device).T
    np.testing.assert_array_equal(found.numpy(), a @ b.T)
    assert calls["multiply"]


def test_a_product_by_the_tile(device, rng, calls):
    a, b = small_integers(rng, 70, 33), small_integers(rng, 33, 65)
    found = gt.tensor(a, MaxPlus, device=device) @ gt.tensor(b, MaxPlus, device=device)
    np.testing.assert_array_equal(found.numpy(), (a[..., None] + b).max(1))
    assert not calls["multiply"]


def test_a_convolution_on_tensor_cores(device, rng):
    layer = gt.nn.Conv2d(16, 32, 3, algebra=Quaternion[gt.float32], bias=False)
    with gt.no_grad():
        layer.weight[...] = gt.tensor(small_integers(rng, *layer.weight.shape, 4), Quaternion)
        x = gt.tensor(small_integers(rng, 2, 12, 12, 16, 4), Quaternion)
        expected = layer(x).numpy()
        with gt.precision("tf32"):
            np.testing.assert_array_equal(layer.to(device)(x.to(device)).numpy(), expected)


@pytest.mark.parametrize("scalar", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_every_nan_sorts_last(device, scalar):
    values = np.array([np.nan, 1, -np.nan, 0, -np.inf, -0.0, np.inf, -2, np.nan, 1], scalar)
    values.view(f"u{values.itemsize}")[0] |= 1  # NaNs keep their order, whatever their bits.
    assert np.signbit(values[2])
    t = gt.tensor(values, getattr(gt, np.dtype(scalar).name), device=device)
    assert gt.argsort(t).tolist() == [4, 7, 3, 5, 1, 9, 6, 0, 2, 8]
    assert gt.argsort(gt.broadcast_to(t, (2, 10)))[1].tolist() == gt.argsort(t).tolist()


def test_a_mask(device):
    t = gt.tensor(VALUES, device=device)
    assert t[t > 20].tolist() == [21, 22, 23]


def test_lapack(device, rng):
    a = rng.normal(size=(2, 4, 3))
    t = gt.tensor(a, device=device)
    u, s, vh = (x.numpy() for x in lapack("svd", t, full_matrices=False, compute_uv=True))
    np.testing.assert_allclose(u * s[:, None] @ vh, a, atol=1e-12)
    np.testing.assert_allclose(lapack("svd", t, compute_uv=False)[0].numpy(), s)
    w, v = (x.numpy() for x in lapack("eigh", gt.tensor(a.mT @ a, device=device)))
    np.testing.assert_allclose(v * w[:, None] @ v.mT, a.mT @ a, atol=1e-12)


def test_a_failure_is_raised_at_the_next_read_on_any_stream(device, cupy):
    t, index = gt.tensor(VALUES[0, 0], device=device), gt.tensor([1, 9], device=device)
    find_device(device).synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        wrong = t[index]
    with pytest.raises(IndexError, match="in an earlier"):
        t.numpy()
    with cupy.cuda.Stream(non_blocking=True):
        assert t[index[:1]].tolist() == [1]
    del wrong


def trained(device, steps, compile):
    gt.random.seed(0)
    layer = gt.nn.Linear(3, 2, algebra=Complex[gt.float32]).to(device)
    optimizer = gt.optim.SGD(layer.parameters(), lr=0.05)

    def step(x):
        optimizer.zero_grad()
        loss = gt.abs2(gt.nn.functional.dropout(layer(x), 0.25)).sum()
        loss.backward()
        optimizer.step()
        return loss.detach()

    step, data = compile(step), np.random.default_rng(0).normal(size=(steps, 5, 3, 2))
    return [step(gt.tensor(x, Complex[gt.float32], device=device)).item() for x in data]


def test_a_training_step_replays_as_a_graph(device, calls):
    found = trained(device, 7, gt.compile)
    np.testing.assert_allclose(found, trained("cpu", 7, lambda step: step), rtol=1e-4)
    assert calls["captured"]


def chain(x):
    """Enough kernels for a graph, with temporaries between them."""
    for _ in range(3):
        x = gt.cumsum(x, 0)[::-1]
    return x.copy()


def numpy_chain(x):
    for _ in range(3):
        x = np.cumsum(x)[::-1]
    return x


def test_streams_share_no_temporaries(device, cupy, rng):
    compiled, data = gt.compile(chain), small_integers(rng, 8, 9)
    rows = [gt.tensor(x, device=device) for x in data]
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
    find_device(device).synchronize()
    results = []
    for number, x in enumerate(rows):
        with streams[number % 2]:
            results.append(compiled(x))
    find_device(device).synchronize()
    np.testing.assert_array_equal([y.numpy() for y in results], list(map(numpy_chain, data)))


def test_a_stream_that_is_in_use_stays_so(device, cupy, calls):
    before, stream = cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True)
    stream.use()
    try:
        compiled, x = gt.compile(chain), gt.tensor(VALUES[0, 0], device=device)
        found = [compiled(x).tolist() for _ in range(4)]
        assert cupy.cuda.get_current_stream().ptr == stream.ptr
    finally:
        before.use()
    assert found == [numpy_chain(VALUES[0, 0]).tolist()] * 4
    assert calls["captured"]


def test_a_read_of_a_view_keeps_the_stream_that_is_in_use(device, cupy):
    before, stream = cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True)
    stream.use()
    try:
        view = gt.tensor(VALUES, device=device)[..., ::2]
        for read in (view.numpy, lambda: np.from_dlpack(as_foreign(view, dl_device=(1, 0)))):
            np.testing.assert_array_equal(read(), VALUES[..., ::2])
            assert cupy.cuda.get_current_stream().ptr == stream.ptr
    finally:
        before.use()


def test_a_wait_in_one_thread_spares_a_capture_in_another(device):
    gpu, errors = find_device(device), []

    def wait():
        try:
            gpu.synchronize()
        except RuntimeError as error:
            errors.append(error)

    other = threading.Thread(target=wait)
    gpu.captured(lambda: (other.start(), other.join(0.2)))
    other.join()
    assert not errors


def test_dlpack_shares_memory_both_ways(device, cupy):
    theirs = cupy.asarray(VALUES)
    q = gt.from_dlpack(theirs[:, ::2], Quaternion, copy=False)
    theirs[0].fill(5)
    cupy.from_dlpack(q.T)[0].fill(1)
    assert q.device == "cuda:0"
    assert q.numpy()[..., 0].tolist() == [[1, 5], [1, 20]]
    assert theirs.get()[..., 0].tolist() == [[1, 5, 5], [1, 16, 20]]
    z = gt.asarray(cupy.asarray(np.array([1 + 2j])))
    assert cupy.from_dlpack(z * Complex(0, 1)).get().tolist() == [-2 + 1j]
    assert (gt.asarray(theirs[:0]).shape, cupy.from_dlpack(q[:0]).shape) == ((0, 3, 4), (0, 2, 4))


def as_foreign(t, **options):
    """A producer that gentensor does not know for its own."""
    return SimpleNamespace(
        __dlpack__=lambda **given: t.__dlpack__(**given | options),
        __dlpack_device__=t.__dlpack_device__,
    )


def test_bfloat16_through_dlpack(device):
    t = gt.tensor(VALUES, gt.bfloat16, device=device)
    gt.from_dlpack(as_foreign(t), gt.bfloat16, copy=False)[0] = 1
    assert t.numpy()[:, 0, 0].tolist() == [1, 12]


def test_complex_numbers_go_out_aligned(device, cupy):
    """DLPack counts strides in whole numbers, and a GPU cannot load one from an odd place."""
    values = VALUES.reshape(8, 3)
    reals = gt.tensor(values, device=device)
    for part in (lambda x: x[:, :2], lambda x: x[::2, 1:]):
        z = gt.asarray(part(reals), Complex)
        theirs = cupy.from_dlpack(z)
        np.testing.assert_array_equal(theirs.get(), part(values) @ [1, 1j])
        assert theirs.data.ptr % theirs.itemsize == 0
        with pytest.raises(BufferError, match="without a copy"):
            z.__dlpack__(copy=False)


def test_dlpack_copies_when_asked(device, cupy):
    t, theirs = gt.tensor(VALUES, device=device), cupy.asarray(VALUES)
    cupy.from_dlpack(as_foreign(t, copy=True)).fill(0)
    gt.from_dlpack(theirs, copy=True)[...] = 0
    np.testing.assert_array_equal(theirs.get(), VALUES)
    on_host = as_foreign(t, dl_device=(1, 0))
    np.testing.assert_array_equal(np.from_dlpack(on_host), VALUES)
    assert gt.from_dlpack(theirs, device="cpu").device == "cpu"
    with pytest.raises(BufferError, match="without a copy"):
        gt.from_dlpack(theirs, device="cpu", copy=False)


def test_dlpack_orders_the_two_streams(device, cupy):
    first, second = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    with first:
        t = gt.tensor(VALUES, gt.bfloat16, device=device) * 3.0
        capsule = t.__dlpack__(stream=second.ptr)
    given = SimpleNamespace(__dlpack__=lambda **_: capsule, __dlpack_device__=t.__dlpack_device__)
    with second:
        np.testing.assert_array_equal(gt.from_dlpack(given).numpy(), 3 * VALUES)


def test_a_write_by_way_of_another_library_is_counted(device, cupy):
    x = gt.tensor([1.0, 2, 3], device=device)
    alias = gt.asarray(cupy.from_dlpack(x)[1:])
    assert alias._version is x._version
    theirs = cupy.asarray(VALUES)
    part, whole, apart = gt.asarray(theirs[1]), gt.asarray(theirs), gt.asarray(cupy.asarray(VALUES))
    assert part._version is whole._version is not apart._version


def test_a_saved_tensor_that_is_changed_from_outside(device, cupy):
    w = gt.tensor([1.0, 2], device=device, requires_grad=True)
    x, theirs = gt.tensor([3.0, 4], device=device), cupy.asarray(np.array([5.0, 6]))
    spoilt, safe = w * x, w * gt.asarray(theirs)
    cupy.from_dlpack(x).fill(0)
    theirs.fill(0)
    with pytest.raises(RuntimeError, match="changed"):
        spoilt.sum().backward()
    safe.sum().backward()
    assert w.grad.tolist() == [5, 6]


def test_arrays_that_overlap(device, cupy):
    values = np.arange(3000, dtype=np.float32)
    theirs = cupy.asarray(values)
    gt.asarray(theirs[1:])[...] = gt.asarray(theirs[:-1])
    np.testing.assert_array_equal(theirs.get()[1:], values[:-1])
