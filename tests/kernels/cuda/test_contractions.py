"""Every way of doing a contraction on CUDA, over shapes, strides and windows, against PyTorch.

The numbers are small and whole, so that every method gives them exactly, on tensor cores too.
"""

import itertools

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor.algebras import GF, Clifford, Quaternion
from gentensor.kernels.cuda import methods, tiling
from gentensor.kernels.cuda.blas import Products, allowed_bytes, in_pieces
from gentensor.kernels.cuda.tiles import Aspect
from gentensor.kernels.devices import find_device
from gentensor.kernels.programs.loops import Loop, Walk
from gentensor.kernels.runtime import device as devices
from tests import oracles
from tests.kernels.cuda import every_tile
from tests.kernels.programs import PROGRAMS
from tests.oracles import COMPLEX, DUAL, MAX_PLUS, OCTONION, QUATERNION, REAL, components, make

Q = Quaternion[gt.float32]


def whole(rng, oracle, *shape):
    return rng.integers(-2, 3, (*shape, len(oracle.zero))).astype(float)


def scrambled(rng, algebra, values, device):
    """A tensor of those values, in any order and direction, perhaps with gaps or misaligned."""
    order = rng.permutation(values.ndim - 1)
    steps = rng.choice([1, 1, 1, 1, -1, 2], len(order))
    shape = [values.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    shift, scalar = int(rng.random() < 0.2), gt.zeros((), algebra).components.algebra
    memory = gt.full(np.prod(shape) * values.shape[-1] + shift, np.nan, scalar, device=device)
    t = memory[shift:].reshape(*shape, -1)
    t = t[..., 0] if values.shape[-1] == 1 else t
    t = gt.asarray(t, algebra)[tuple(np.s_[:: int(step)] for step in steps)]
    t = t.transpose(*np.argsort(order).tolist())
    t[...] = make(algebra, values, device=device)
    return t.detach()


def assert_is(t, expected):
    """The exact result, rounded once to the tensor's scalar."""
    rounded = make(t.algebra, expected.detach().numpy())
    np.testing.assert_array_equal(components(t), components(rounded))


KINDS = [
    (QUATERNION, gt.float32, "fast"),
    (QUATERNION, gt.float32, "tf32"),
    (QUATERNION, gt.bfloat16, "strict"),
    (COMPLEX, gt.bfloat16, "tf32"),
    (COMPLEX, gt.float64, "strict"),
    (DUAL, gt.float16, "fast"),
    (REAL, gt.float32, "tf32"),
    (REAL, gt.float16, "strict"),
]
kinds = pytest.mark.parametrize(("oracle", "scalar", "mode"), KINDS, ids=oracles.name_of)


@pytest.mark.seeds(1)
@kinds
def test_products_by_every_method(oracle, scalar, mode, seed, cuda_device, choice):
    rng = np.random.default_rng(seed)
    for turn in range(24):
        m, k, n = rng.choice([1, 2, 7, 16, 33, 70, 131], 3)
        batches = [((), ()), ((), ()), ((2,), (2,)), ((2, 1), (3,))][
            turn % 4 * (m * k * n < 50_000)
        ]
        a, b = whole(rng, oracle, *batches[0], m, k), whole(rng, oracle, *batches[1], k, n)
        x, y = (scrambled(rng, oracle.algebra[scalar], each, cuda_device) for each in (a, b))
        choice.pick = lambda found, turn=turn: found[turn % len(found)]
        with gt.precision(mode):
            assert_is(x @ y, oracles.matmul(oracle, torch.tensor(a), torch.tensor(b)))
    assert {"small", "square", "narrow", "thin", "flipped"} <= {x.split()[0] for x in choice.taken}


@kinds
@pytest.mark.parametrize(
    "start", ["cuBLAS", "cuBLAS on blocks", "cuBLAS on blocks of", "flipped cu"]
)
def test_cublas_whichever_way_the_matrices_lie(
    oracle, scalar, mode, start, cuda_device, choice, rng
):
    choice.prefer(start, "cuBLAS")
    a, b = whole(rng, oracle, 2, 9, 5), whole(rng, oracle, 2, 5, 7)
    x, y = (make(oracle.algebra[scalar], each, device=cuda_device) for each in (a, b))
    expected = oracles.matmul(oracle, torch.tensor(a), torch.tensor(b))
    with gt.precision(mode):
        for left, right in itertools.product((x, x.mT.copy().mT), (y, y.mT.copy().mT)):
            assert_is(left @ right, expected)
        assert_is(
            x[::-1] @ y[1], oracles.matmul(oracle, torch.tensor(a).flip(0), torch.tensor(b[1]))
        )
    has_blocks = oracle in (QUATERNION, COMPLEX)
    assert any(name.startswith(start if has_blocks else "cuBLAS") for name in choice.taken)


def convolved(oracle, x, w, transposed, **options):
    """By PyTorch's own convolution of each pair of components."""
    units = torch.eye(x.shape[-1], dtype=x.dtype)
    table = oracle.mul(units[:, None], units)
    blocks = torch.einsum("hwcoj,ijk->okcihw", w, table)
    convolve = torch.nn.functional.conv2d
    if transposed:
        blocks = blocks.unflatten(0, (options["groups"], -1)).permute(0, 3, 4, 1, 2, 5, 6)
        blocks, convolve = blocks.flatten(0, 1), torch.nn.functional.conv_transpose2d
    y = convolve(x.flatten(3).permute(0, 3, 1, 2), blocks.flatten(2, 3).flatten(0, 1), **options)
    return y.permute(0, 2, 3, 1).unflatten(3, (-1, len(units)))


@pytest.mark.seeds(1)
@pytest.mark.parametrize(("oracle", "scalar", "mode"), KINDS[:4] + KINDS[-1:], ids=oracles.name_of)
def test_windows_and_both_gradients_on_tiles(oracle, scalar, mode, seed, cuda_device, choice):
    rng, algebra = np.random.default_rng(seed), oracle.algebra[scalar]
    for turn in range(10):
        choice.prefer("small" if turn % 2 else "flipped narrow")
        options = {name: tuple(rng.integers(1, 3, 2).tolist()) for name in ("stride", "dilation")}
        options |= {"padding": tuple(rng.integers(3, size=2).tolist()), "groups": 1 + turn % 3}
        given, made, transposed = *rng.integers(1, 11, 2), turn % 4 == 3
        a = whole(rng, oracle, 2, *rng.integers(5, 9, 2), given * options["groups"])
        b = whole(rng, oracle, *rng.integers(1, 4, 2), given, made * options["groups"])
        ours = [scrambled(rng, algebra, each, cuda_device) for each in (a, b)]
        theirs = [torch.tensor(each, requires_grad=True) for each in (a, b)]
        for t in ours:
            t.requires_grad = True
        with gt.precision(mode):
            found = (gt.conv_transpose if transposed else gt.conv)(*ours, **options)
        expected = convolved(oracle, *theirs, transposed, **options)
        assert_is(found, expected)
        cotangent = whole(rng, oracle, *found.shape)
        found.backward(make(algebra, cotangent, device=cuda_device))
        expected.backward(torch.tensor(cotangent))
        for t, twin in zip(ours, theirs, strict=True):
            assert_is(t.grad, twin.grad)
    assert all("tiles" in name for name in choice.taken)


@pytest.mark.parametrize("start", ["square", "thin"])
@pytest.mark.parametrize(
    ("oracle", "scalar", "mode"),
    [(MAX_PLUS, gt.float32, "tf32"), (OCTONION, gt.float32, "tf32"), (REAL, gt.float32, "strict")],
    ids=oracles.name_of,
)
def test_deep_sums_in_chunks(oracle, scalar, mode, start, cuda_device, choice, rng):
    choice.prefer(start)
    a, b = whole(rng, oracle, 19, 301), whole(rng, oracle, 301, 9)
    x, y = (make(oracle.algebra[scalar], each, device=cuda_device) for each in (a, b))
    with gt.precision(mode), gt.profile() as profile:
        found = x @ y
    assert_is(found, oracles.matmul(oracle, torch.tensor(a), torch.tensor(b)))
    assert profile.launches == 2


def test_what_the_sanitizer_watches(emulator):
    every_tile.check(emulator, aspects=[Aspect.NARROW])


def test_residues_by_cublas(cuda_device, choice, rng):
    choice.prefer("cuBLAS")
    n = 2**31 - 1
    a, b = rng.integers(n, size=(2, 2, 21, 21))
    x, y = (gt.tensor(each, GF(n), device=cuda_device) for each in (a, b))
    assert (x @ y).numpy().tolist() == (a.astype(object) @ b.astype(object) % n).tolist()
    assert choice.taken == ["cuBLAS"]


def test_planes_too_large_for_their_memory_go_in_pieces(cuda_device, choice, monkeypatch, rng):
    monkeypatch.setattr(methods, "_FEW_BYTES", 0)
    choice.prefer("cuBLAS")
    a, b = whole(rng, OCTONION, 21, 9), whole(rng, OCTONION, 9, 23)
    x, y = (make(OCTONION.algebra[gt.float32], each, device=cuda_device) for each in (a, b))
    with gt.profile() as profile:
        found = gt.matmul(x, y, fast=True)
    assert_is(found, oracles.matmul(OCTONION, torch.tensor(a), torch.tensor(b)))
    assert profile.launches > 4


def test_more_planes_than_a_kernel_can_take_are_left_to_other_methods(cuda_device, choice, rng):
    """Each of the 256 constants makes a plane of its own."""
    choice.pick = lambda found: next(x for x in found if x.name.startswith("cuBLAS"))
    table, (i, k) = np.zeros((16, 16, 16), int), np.indices((16, 16))
    table[i, (i + k) % 16, k] = 1 + 16 * i + k
    algebra = gt.from_table("Weighted", table.tolist())[gt.float32]
    a, b = rng.integers(-2, 3, (2, 3, 3, 16))
    x, y = (gt.tensor(each, algebra, device=cuda_device) for each in (a, b))
    expected = np.einsum("mni,npj,ijk->mpk", a, b, table)
    np.testing.assert_array_equal((x @ y).components.numpy(), expected)


def test_more_rows_of_a_block_than_a_kernel_can_take(cuda_device, choice, rng):
    choice.pick = lambda found: next(x for x in found if "blocks" in x.name or x.name == "fold")
    algebra = Clifford(4)[Clifford(4)[gt.float32]]

    def inner(p, q):
        pairs = zip(*(sum(map(gt.fields_of, gt.fields_of(x)), ()) for x in (p, q)), strict=True)
        return sum(first * second for first, second in pairs)

    a, b = rng.integers(-2, 3, (2, 3, 3, 256))
    x, y = (gt.tensor(each, algebra, device=cuda_device) for each in (a, b))
    found = gt.matmul(x, y, product=inner)
    np.testing.assert_array_equal(found.numpy(), np.einsum("mni,npi->mp", a, b))


def square(side, element=16):
    row = side * element
    kept = [Loop(side, (row, 0, row)), Loop(side, (0, element, element))]
    return Walk((0, 0, 0), kept, [Loop(side, (element, row, 0))])


def test_a_large_scheme_is_one_batch_between_three_maps(emulator):
    device, program, walk = find_device(emulator), PROGRAMS["scheme"], square(4096)
    method = methods.cheapest(device, program, walk)
    first, second, product, last = (launch.kernel for launch in method.plan().launches)
    assert (method.name, product.gemm.batch, product.gemm.allows_tf32) == ("cuBLAS", 8, False)
    assert [len(job.offsets) for job in (first, second, last)] == [9] * 3
    (piece,) = in_pieces(Products(device, program, walk), allowed_bytes(program, walk))
    assert piece.nbytes == 2 * 3 * 16 * 4096**2


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ((128, 200), (200, 128), "cuBLAS on blocks"),
        ((30, 20), (20, 30), "small tiles, 16 terms"),
        ((300, 200), (200,), "fold"),
        ((500, 3, 3), (500, 3, 3), "fold"),
    ],
    ids=str,
)
def test_what_the_cost_model_picks(left, right, expected, cuda_device, choice):
    found = gt.ones(left, Q, device=cuda_device) @ gt.ones(right, Q, device=cuda_device)
    assert (found == left[-1]).all()
    assert choice.taken == [expected]


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("is_first", [False, True])
def test_a_matrix_and_a_vector_are_read_in_order(is_transposed, is_first, emulator, monkeypatch):
    """Neighbouring threads are neighbouring terms if a warp shares a sum, and else results."""
    device, walks = find_device(emulator), []
    in_chunks = device.in_chunks
    devices.plan.cache_clear()
    monkeypatch.setattr(device, "in_chunks", lambda *x: walks.append(x[1]) or in_chunks(*x))
    matrix, vector = gt.ones((3, 70, 70), Q, device=emulator), gt.ones(70, Q, device=emulator)
    matrix = matrix.transpose(1, 0, 2).copy().transpose(1, 0, 2) if is_transposed else matrix.mT
    assert ((matrix @ vector if is_first else vector @ matrix) == 70).all()
    loop = (walks[0].reduced if walks[0].is_better_along(32) else walks[0].kept)[-1]
    assert loop.strides[0 if is_first else 1] == 16


@pytest.mark.parametrize(
    ("algebra", "mode", "old", "new", "message"),
    [
        (Q, "tf32", "2 * member + word % 2", "2 * member + 1 - word % 2", "tensor cores"),
        (Q, "strict", "k >= depth);", "k >= depth - 1);", "asynchronous copies"),
    ],
)
def test_a_wrong_tile_fails_its_trial(algebra, mode, old, new, message, cuda_device, monkeypatch):
    monkeypatch.setattr(find_device(cuda_device), "checks_tiles", True)
    x, source = gt.ones((20, 20), algebra, device=cuda_device), tiling.contract_source

    def product():
        devices.plan.cache_clear()
        tiling.check_tile.cache_clear()
        with gt.precision(mode):
            return x @ x

    assert (product() == 20).all()
    monkeypatch.setattr(tiling, "contract_source", lambda *x: source(*x).replace(old, new))
    with pytest.raises(gt.DeviceError, match=message):
        product()
