import math
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import DoubleDouble, DoubleFloat, MaxPlus, Quaternion, Trivector
from gentensor.testing import assert_close
from tests import oracles
from tests.oracles import MAX_PLUS, OTHER_SUMS, QUATERNION, REAL, RINGS, TRIVECTOR, check, name_of

I, J, K = np.eye(4)[1:]  # noqa: E741


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("oracle", RINGS, ids=name_of)
def test_rings(oracle, fast, device, rng):
    a, b = oracle.random(rng, 13, 19), oracle.random(rng, 19, 11)
    check(partial(gt.matmul, fast=fast), partial(oracles.matmul, oracle), a, b, device=device)


@pytest.mark.parametrize("oracle", OTHER_SUMS, ids=name_of)
@pytest.mark.parametrize("depth", [1, 7, 1100])
def test_other_additions_keep_their_order(oracle, depth, device, rng):
    a, b = oracle.random(rng, 3, depth), oracle.random(rng, depth, 5)
    check(gt.matmul, partial(oracles.matmul, oracle), a, b, device=device)


@pytest.mark.parametrize("scalar", [gt.float32, gt.float64, DoubleFloat], ids=name_of)
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1), (1, 300, 1), (2, 3, 70), (67, 2, 1), (7, 1030, 17), (139, 5, 71)], ids=str
)
def test_awkward_sizes(sizes, scalar, device, rng):
    m, k, n = sizes
    a, b = QUATERNION.random(rng, m, k), QUATERNION.random(rng, k, n)
    theirs = partial(oracles.matmul, QUATERNION)
    check(partial(gt.matmul, fast=True), theirs, a, b, device=device, scalar=scalar)


@pytest.mark.parametrize(
    "shapes",
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((2, 1, 3, 5), (4, 5, 2)),
        ((4, 3, 5), (4, 5, 2)),
        ((0, 5), (5, 2)),
        ((3, 0), (0, 2)),
        ((0, 3, 5), (5, 2)),
    ],
    ids=str,
)
def test_vectors_batches_and_empty_axes_as_in_numpy(shapes, device, rng):
    a, b = (REAL.random(rng, *shape) for shape in shapes)
    check(gt.matmul, lambda a, b: (a[..., 0] @ b[..., 0])[..., None], a, b, device=device)


def test_views(device, rng):
    a, b = QUATERNION.random(rng, 9, 14), QUATERNION.random(rng, 1, 21)
    check(
        lambda a, b: a.T[::2, ::-1] @ gt.broadcast_to(b, (9, 21)),
        lambda a, b: oracles.matmul(
            QUATERNION, a.transpose(0, 1)[::2].flip(1), b.expand(9, -1, -1)
        ),
        a,
        b,
        device=device,
    )


def test_products_that_are_linear_in_one_operand(device, rng):
    v, q = TRIVECTOR.random(rng, 7, 5), QUATERNION.random(rng, 5, 9)
    rotate = partial(gt.matmul, product=lambda v, q: q * v)
    check(rotate, partial(oracles.matmul, TRIVECTOR), v, q, device=device)
    theirs = partial(oracles.matmul, TRIVECTOR)
    check(lambda v, q: (q.T @ v.T).T, theirs, v, q, device=device)


def test_a_product_that_is_not_linear(device, rng):
    a, b = QUATERNION.random(rng, 7, 5), QUATERNION.random(rng, 5, 9)
    distances = partial(gt.matmul, product=lambda a, b: gt.abs(a - b))
    check(
        distances,
        lambda a, b: (a[:, :, None] - b).norm(dim=-1, keepdim=True).sum(1),
        a,
        b,
        device=device,
    )


def test_reals_scale_any_vector_space(device, rng):
    r, v = REAL.random(rng, 4, 6), TRIVECTOR.random(rng, 6, 5)
    check(gt.matmul, lambda r, v: (r[:, :, None] * v).sum(1), r, v, device=device)


def test_an_array_on_the_left_keeps_its_place(rng):
    a, b = rng.normal(size=(2, 3)), rng.normal(size=(3, 4, 4))
    assert_close(a @ gt.tensor(b, Quaternion), np.einsum("ik,kjc->ijc", a, b))


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("scalar", [gt.int8, gt.int32, gt.int64], ids=name_of)
def test_integers_are_exact_and_wrap(scalar, fast, device, rng):
    a, b = rng.integers(-100, 100, (2, 9, 9, 4))
    x, y = (gt.tensor(array, Quaternion[scalar], device=device) for array in (a, b))
    expected = np.einsum("ika,kjb,abc->ijc", a, b, oracles.declared.doubled_table(2))
    np.testing.assert_array_equal(
        gt.matmul(x, y, fast=fast).numpy(), expected.astype(scalar), strict=True
    )


def test_booleans(device, rng):
    a, b = rng.random((2, 21, 21)) < 0.2
    product = gt.tensor(a, device=device) @ gt.tensor(b, device=device)
    np.testing.assert_array_equal(product.numpy(), a @ b, strict=True)


def test_order_of_factors(device):
    a, b = (gt.tensor(pair, Quaternion, device=device) for pair in ([I, J], [J, K]))
    assert (a @ b).item() == gt.tensor_vector_dot_product(a, b).item() == Quaternion(0, 1, 0, 1)


def test_more_batches_than_a_grid_axis_holds(device):
    a, b = (gt.tensor(np.tile(q, (70_000, 1, 1, 1)), Quaternion, device=device) for q in (I, J))
    assert ((a @ b).numpy() == K).all()


def test_the_direct_product_keeps_infinities_in_their_place(device):
    a = gt.tensor([[math.inf, 1], [2, 3]], device=device)
    assert (a @ gt.ones((2, 1), device=device)).tolist() == [[math.inf], [5]]


def test_tropical_zero(device):
    a = gt.tensor([[0, -math.inf], [3, 1]], MaxPlus, device=device)
    b = gt.tensor([[-math.inf, 2], [-math.inf, 5]], MaxPlus, device=device)
    for algebra in (MaxPlus[gt.float32], MaxPlus[gt.int32]):
        product = (a.astype(algebra) @ b.astype(algebra)).astype(MaxPlus[gt.float64])
        assert product.numpy().tolist() == [[-math.inf, 2], [-math.inf, 6]]
    assert (a[:, :0] @ b[:0]).numpy().tolist() == [[-math.inf] * 2] * 2


@pytest.mark.parametrize("place", [0, 11, 22])
@pytest.mark.parametrize("pair", [(math.nan, 0), (math.inf, -math.inf)])
def test_a_tropical_product_does_not_hide_nan(place, pair, device):
    a, b = np.zeros((2, 23)), np.zeros((23, 2))
    a[0, place], b[place, 0] = pair
    product = gt.tensor(a, MaxPlus, device=device) @ gt.tensor(b, MaxPlus, device=device)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(product.numpy(), (a[:, :, None] + b).max(1))


def test_tied_paths_share_the_gradient(device, rng):
    a, b = ((MaxPlus, rng.integers(0, 3, (6, 6, 1))) for _ in range(2))
    check(gt.matmul, partial(oracles.matmul, MAX_PLUS), a, b, device=device)


def test_double_double_against_fractions(device, rng):
    a, b = (rng.integers(-999, 999, s) * np.array(Fraction(1, 7)) for s in ((3, 300), (300, 4)))
    product = gt.tensor(a, DoubleDouble, device=device) @ gt.tensor(b, DoubleDouble, device=device)
    limbs = np.vectorize(Fraction)(product.limbs.numpy())
    assert (abs(limbs.sum(-1) - a @ b) <= abs(a) @ abs(b) / 2**100).all()


def test_accumulate_rounds_once_in_the_gradient_too(device):
    a = gt.tensor([[1e8, 1, -1e8]], gt.float32, device=device)
    b = gt.ones((3, 1), gt.float32, device=device)
    assert gt.matmul(a, b, accumulate=DoubleFloat, fast=True).numpy().tolist() == [[1]]
    w = gt.ones((1, 1), gt.float32, device=device, requires_grad=True)
    gt.matmul(a.T, w, accumulate=DoubleFloat).sum().backward()
    assert (w.grad.item(), w.grad.algebra) == (1, gt.float32)


@pytest.mark.parametrize("oracle", [QUATERNION, MAX_PLUS, oracles.AFFINE], ids=name_of)
def test_tensor_vector_dot_product(oracle, device, rng):
    a, b = oracle.random(rng, 4, 3, 21), oracle.random(rng, 3, 21)
    theirs = lambda a, b: oracle.sum(oracle.mul(a, b), 2)  # noqa: E731
    check(gt.tensor_vector_dot_product, theirs, a, b, device=device)


@pytest.mark.parametrize("shapes", [((2, 3), (4, 2)), ((), (2,)), ((2, 2, 3), (3, 3, 2))], ids=str)
def test_shapes_that_do_not_fit(shapes):
    a, b = (gt.zeros(shape, Trivector) for shape in shapes)
    with pytest.raises(gt.ShapeError, match=r"\(2,"):
        a @ b
