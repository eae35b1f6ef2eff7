"""float16 and bfloat16 are only stored: kernels compute and sum in float32, and round once."""

import copy
import pickle
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import torch

import gentensor as gt
from gentensor.algebras import Complex, DoubleDouble, DoubleFloat, Interval, Quaternion
from gentensor.kernels.lowering.evaluation import evaluate
from gentensor.kernels.scalar.graph import Slot, trace
from gentensor.kernels.scalar.nodes import cast
from gentensor.kernels.scalar.scalars import FLOAT32, plain
from gentensor.nn import functional
from tests.gentensor._compile.twins import check

halves = pytest.mark.parametrize("half", [gt.float16, gt.bfloat16])
TORCH = {gt.float16: torch.float16, gt.bfloat16: torch.bfloat16}


def every_value(half):
    return np.arange(2**16, dtype=np.uint16).view(half)


def as_float32(values):
    with np.errstate(invalid="ignore"):
        return np.asarray(values).astype(np.float32)


def assert_same(found, expected):
    found, expected = as_float32(found), as_float32(expected)
    np.testing.assert_array_equal(found, expected)
    real = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(found[real]), np.signbit(expected[real]))


def midpoints(half):
    """Each is half way between two neighbours, the last being where the next would overflow."""
    sizes = as_float32(every_value(half)[: 2**15])
    lower = sizes[np.isfinite(sizes)].astype(float)
    upper = np.append(lower[1:], 2 * lower[-1] - lower[-2])
    return (lower + upper) / 2, lower, np.append(lower[1:], np.inf)


@halves
def test_every_value_widens_exactly(half, device):
    values = every_value(half)
    t = gt.asarray(values, half, device=device)
    assert t.algebra is half
    assert_same(t.astype(gt.float32).numpy(), values)
    assert_same(t.astype(gt.float64).astype(half).numpy(), values)


@halves
def test_float32_rounds_as_pytorch_has_it(half, device, rng):
    middle = midpoints(half)[0].astype(np.float32)
    bits = rng.integers(2**32, size=5001, dtype=np.uint32)
    bits[:3] = 0x7F800001, 0xFFFFFFFF, 0x7F7FFFFF
    near = [np.nextafter(middle, np.float32(end)) for end in (0, np.inf)]
    values = np.concatenate([middle, -middle, *near, bits.view(np.float32), np.float32([np.inf])])
    expected = torch.tensor(values).to(TORCH[half]).float().numpy()
    assert_same(gt.asarray(values, device=device).astype(half).numpy(), expected)
    graph = trace(lambda x: [[cast(x[0], plain(half))]], Slot(FLOAT32, 1))
    assert_same(evaluate(graph, values[:, None])[0][:, 0], expected)


@halves
def test_wider_numbers_round_once(half, device):
    middle, lower, upper = midpoints(half)
    for values, expected in ((middle * (1 - 2.0**-40), lower), (middle * (1 + 2.0**-40), upper)):
        assert_same(gt.tensor(-values, half, device=device).numpy(), -expected)
        some = slice(None, None, 997)
        assert [gt.full((), float(x), half).item() for x in values[some]] == expected[some].tolist()
    tie, step = 1 + gt.epsilon(half(1)) / 2, gt.epsilon(half(1))
    for wide in (DoubleDouble, DoubleFloat):
        numbers = gt.tensor([Fraction(tie) + Fraction(n, 2**70) for n in (-1, 0, 1)], wide)
        assert numbers.to(device).astype(half).tolist() == [1, 1, 1 + step]


def test_integers_round_once(device):
    ties = [2**power + 2 ** (power - 8) for power in (30, 60)]
    whole = gt.tensor([sign * (tie + n) for sign in (1, -1) for tie in ties for n in (-1, 1)])
    sizes = [2**30, 2**30 + 2**23, 2**60, 2**60 + 2**53]
    assert whole.to(device).astype(gt.bfloat16).tolist() == sizes + [-size for size in sizes]


@halves
def test_a_map_rounds_once(half, device):
    a, b = gt.random.normal((2, 37), Quaternion[half], device=device)

    def f(a, b):
        return gt.exp(a * b) * 1e6 / 1e6 - a

    found, wide = gt.map(f, a, b), gt.map(f, a.astype(Quaternion[gt.float32]), b)
    assert (found.algebra, wide.algebra) == (Quaternion[half], Quaternion[gt.float32])
    assert_same(found.numpy(), torch.tensor(wide.numpy()).to(TORCH[half]).float())


@halves
def test_promotion(half):
    x = gt.tensor([0.1, 300], half)
    kinds = {gt.float32: gt.float32, gt.float64: gt.float64, gt.int8: half, gt.bool: half}
    kinds |= {gt.float16: gt.float32, gt.bfloat16: gt.float32, half: half}
    for other, expected in kinds.items():
        y = gt.ones(2, other)
        results = x * y, x @ y, gt.where(x > 1, x, y), gt.stack([x, y])
        assert [t.algebra for t in results] == [expected] * 4
    assert [t.algebra for t in (x * 2.5, x + 1, x * half(2), x * 1j)] == [
        *[half] * 3,
        Complex[half],
    ]
    assert (x == 0.1).tolist() == [True, False]
    assert (x / 1e5 * 1e5)[1].item() == pytest.approx(300, rel=0.01)


@halves
def test_long_sums_neither_overflow_nor_stall(half, device):
    count = 10**6 if device == "cpu" else 6000
    x = gt.full((count, 2), 0.05, half, device=device)
    term, close = x[0, 0].item(), {"rel": gt.epsilon(half(1))}
    for total in (x[:, 0].sum(), x.sum(0)[1], x.T.copy().sum(1)[0], gt.cumsum(x[:, 1])[-1]):
        assert total.algebra is half
        assert total.item() == pytest.approx(count * term, **close)
    assert (x[:, 0] @ x[:, 1]).item() == pytest.approx(count * term**2, **close)
    large = gt.full(count, 60, half, device=device)
    assert [large.mean().item(), gt.square_mean(large).item() / 3600] == pytest.approx(
        [60, 1], **close
    )
    assert gt.linalg.norm(large).item() == pytest.approx(60 * count**0.5, **close)
    assert gt.std(gt.concat([large, -large]) * 16).item() == 960
    assert (
        functional.mse_loss(large[:4] * gt.eye(4, half, device=device)[0] * 8, large[:4] * 0).item()
        == 57600
    )
    assert functional.log_softmax(large)[0].item() == pytest.approx(-np.log(count), **close)
    assert functional.softmax(large[:4096] * 1000)[0].item() == 2.0**-12


@halves
def test_gradients_of_repeats_do_not_stall(half, device):
    w = gt.ones(3, half, device=device, requires_grad=True)
    w[np.zeros(4096, int)].sum().backward()
    (w[1] * gt.ones(8192, half, device=device)).sum().backward()
    assert (w.grad.algebra, w.grad.tolist()) == (half, [4096, 8192, 0])


@halves
def test_intervals_round_outward(half, device, rng):
    values = np.append(rng.normal(size=99), [0, 1e-60, -1e-60, 1e60, -1e60])
    points = gt.tensor(np.stack([values] * 2, -1), Interval, device=device)
    x = points.astype(Interval[half])
    for found, truth in ((x, values), (x[:99] * x[:99] / 3, values[:99] ** 2 / 3)):
        low, high = found.numpy().astype(float).T
        assert found.algebra is Interval[half]
        assert ((low <= truth) & (truth <= high)).all()
        assert (high - low)[:99].max() < 8 * gt.epsilon(half(1)) * abs(truth[:99]).max()
    low, high = x[:99].sum().numpy().astype(float)
    assert low <= values[:99].sum() <= high
    low, high = gt.tensor([0.1, 0.1], Interval[half]).numpy().astype(float)
    assert low < 0.1 < high


@halves
def test_data_is_widened_unless_a_half_is_named(half):
    array, theirs = np.ones((2, 4), half), torch.ones(2, 4, dtype=TORCH[half])
    for data in (array, theirs):
        assert gt.tensor(data).algebra is gt.float32
        assert gt.tensor(data, Quaternion).algebra is Quaternion[gt.float32]
        gt.asarray(data, Quaternion[half])[1] = 3
        assert data[1].tolist() == [3, 0, 0, 0]
    assert gt.asarray(gt.ones(4, half), Quaternion).algebra is Quaternion[half]
    assert gt.ones(2, half).numpy().dtype == (half if half is gt.float16 else np.float32)
    assert np.asarray(gt.tensor([1 + 2j], Complex[half])).tolist() == [1 + 2j]
    assert repr(gt.tensor([1.5, 2], half)) == f"GenTensor([1.5, 2. ], {half.__name__})"


@halves
def test_dlpack_shares_memory(half):
    t = gt.tensor(np.arange(24).reshape(2, 3, 4), Quaternion[half]).T
    theirs = torch.from_dlpack(t)
    assert (theirs.dtype, theirs.shape) == (TORCH[half], (3, 2, 4))
    theirs[2, 0] = 0.5
    gt.from_dlpack(theirs, half)[0, 1] = 7
    gt.from_dlpack(t, Quaternion[half])[1, 1] = 9
    assert theirs.float().tolist() == t.numpy().tolist()
    assert [t.numpy()[at][0] for at in ((2, 0), (0, 1), (1, 1))] == [0.5, 7, 9]


@halves
def test_files_and_pickles_keep_every_bit(half, device, tmp_path):
    t = gt.asarray(every_value(half).reshape(-1, 4), Quaternion[half], device=device)[::-1]
    gt.save(path := tmp_path / "half.safetensors", {"t": t})
    assert path.stat().st_size < 2**17 + 5000
    expected = torch.from_dlpack(t.to("cpu").copy()).view(torch.int16)
    for again in (gt.load(path)["t"], pickle.loads(pickle.dumps(t)), copy.deepcopy(t)):
        assert again.algebra is Quaternion[half]
        assert torch.from_dlpack(again.to("cpu")).view(torch.int16).equal(expected)
    (theirs,) = safetensors.torch.load_file(path).values()
    assert theirs.dtype is TORCH[half]


@halves
def test_uniform_numbers_stay_below_the_end(half, device):
    values = gt.random.uniform(20_000, half, device=device).numpy().astype(float)
    assert 0 <= values.min() < values.max() < 1
    assert values.mean() == pytest.approx(0.5, abs=0.01)
    assert gt.epsilon(half(1)) == ml_dtypes.finfo(half).eps


@halves
def test_the_next_float_is_a_half(half, device):
    values = every_value(half)
    with np.errstate(all="ignore"):
        expected = np.nextafter(values, half(np.inf))
    assert_same(gt.next_up(gt.asarray(values, half, device=device)).numpy(), expected)


@halves
def test_chunks_and_numba_compute_in_float32(half):
    import gentensor.dask  # A GPU's checks collect this file, and need no Dask.

    x = gt.concat([gt.full(3000, 60, half), gt.full(3000, -60, half), gt.ones(2, half)])
    chunked = gentensor.dask.asarray(x, chunks=1500)
    results = chunked.sum(), chunked.mean() * 3001, chunked @ gt.ones(6002, half)
    assert {t.algebra for t in results} == {half}
    assert [t.compute().item() for t in results] == pytest.approx([2, 1, 2], rel=0.01)
    cubes = gt.map(lambda v: v * v * v / np.float32(3600), x, compiler="numba")
    assert (cubes.algebra, cubes[0].item()) == (half, 60)


@halves
def test_a_compiled_function_may_name_a_half(half, device):
    gain = half(3)

    def program(compile):
        f = compile(lambda x: ((x.astype(half) * gain + 0.1) / 7).astype(gt.float32))
        return [f(gt.random.normal(37, gt.float32, device=device)) for _ in range(2)]

    check(program, tolerance=0)
