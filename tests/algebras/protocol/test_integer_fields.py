"""Integer fields beside floats."""

import copy
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gentensor as gt
from gentensor.algebras import DoubleDouble, DoubleFloat, Dual, Object
from tests.structured import AWKWARD_BITS, Best, Crowded

SCALARS = [gt.float64, gt.float32, gt.float16, gt.bfloat16, gt.int16, DoubleFloat, DoubleDouble]
COUNT = len(AWKWARD_BITS)


def floats(t):
    return t.astype(gt.float64).numpy()


@pytest.mark.parametrize("scalar", SCALARS)
def test_an_integer_keeps_every_bit(scalar, device):
    costs = np.arange(COUNT, 0, -1)
    labels = gt.tensor(AWKWARD_BITS, device=device)
    t = gt.from_fields(Best[scalar], cost=costs, via=labels)
    order = np.argsort(costs)
    free = gt.ones((), Best[scalar], device=device)
    for result, places in [
        (t * free, ...),
        (t[::-1].copy(), order),
        (t[order], order),
        (gt.sort(t), order),
        (gt.stack([t, t]).sum(axis=0), ...),
        (gt.cumsum(t), ...),
        (t.astype(Best[gt.float32]), ...),
        (pickle.loads(pickle.dumps(t)), ...),
        (gt.tensor(t.tolist(), Best[scalar]), ...),
        (gt.map(lambda x, y: y, t, t[6].item()), [6] * COUNT),
        (gt.full(2, t[7].item(), Best[scalar], device=device), [7, 7]),
    ]:
        assert_array_equal(result.via.numpy(), AWKWARD_BITS[places])
        assert_array_equal(floats(result.cost), costs[places])


@pytest.mark.parametrize("scalar", [gt.float64, gt.float16, DoubleFloat])
def test_small_integers_share_slots(scalar, device):
    first = Crowded(True, 0.5, (-128, 127, -1), Best(2.0, -(2**62) - 1), 65535)
    second = Crowded(False, -1.5, (1, 2, 3), Best(4.0, 5), 6)
    t = gt.tensor([first, second], Crowded[scalar], device=device)
    assert gt.map(lambda x: x, t).tolist() == copy.copy(t).tolist() == [first, second]
    assert t.small.tolist() == [[-128, 127, -1], [1, 2, 3]]
    assert t.flag.tolist() == [True, False]
    assert t.best.via.tolist() == [-(2**62) - 1, 5]
    assert t.count.algebra is gt.uint16
    t.small[1, 1], t.best.via[1], t.flag[1] = -2, -5, True
    assert t[1].item() == Crowded(True, -1.5, (1, -2, 3), Best(4.0, -5), 6)


@pytest.mark.parametrize("scalar", [gt.float64, gt.float32, gt.bfloat16])
def test_products_and_their_gradients(scalar, device):
    random = np.random.default_rng(0)
    costs, labels = random.integers(0, 9, (2, 5, 5)), random.integers(-(2**61), 2**61, (2, 5, 5))
    weights = gt.tensor(costs, scalar, device=device, requires_grad=True)
    a, b = gt.from_fields(Best, cost=weights, via=labels)
    terms = [
        [
            min(
                (costs[0, i, k] + costs[1, k, j], labels[0, i, k] + labels[1, k, j], k)
                for k in range(5)
            )
            for j in range(5)
        ]
        for i in range(5)
    ]
    least, via, middle = np.moveaxis(np.array(terms), -1, 0)
    for product in (a @ b, a.detach() @ b.detach()):
        assert_array_equal(floats(product.cost), least)
        assert_array_equal(product.via.numpy(), via)
    (a @ b)[[0, 1, 2, 3, 4]].cost.sum().backward()
    used = middle[..., None] == np.arange(5)
    assert_array_equal(floats(weights.grad), [used.sum(axis=1), used.sum(axis=0).T])


def test_an_integer_field_has_no_gradient(device):
    t = gt.tensor([Best(1.0, -1), Best(2.0, 7)], device=device, requires_grad=True)
    assert not t.via.requires_grad
    (t * t).cost.sum().backward()
    t.copy().backward([Best(1.0, -1), Best(3.0, 0x7FF0000000000001)])
    assert t.grad.tolist() == [Best(3.0, 0), Best(5.0, 0)]


def test_an_integer_field_stays_one_in_a_nesting():
    t = gt.tensor([Best(Dual(1.0, 2.0), 2**60 + 1)])
    assert t.algebra is Best[Dual[gt.float64]]
    assert (t * t).item() == Best(Dual(2, 4), 2**61 + 2)
    assert t.via.algebra is gt.int64
    assert (t * Best(1.0, 1)).via.item() == 2**60 + 2


def test_a_choice_between_an_integer_and_infinity_stays_exact():
    def capped(x, y):
        return Best(y.cost, gt.where(y.cost < 0, math.inf, x.via + y.via))

    t = gt.tensor([Best(1.0, 2**60), Best(1.0, 1), Best(-1.0, 1)])
    assert gt.scan(capped, t).via.tolist() == [2**60, 2**60 + 1, 2**63 - 1]


def test_numbers_are_read_exactly():
    t = gt.tensor([[0.5, 2**60 + 1], [math.inf, math.inf]], Best[gt.float32])
    assert t.tolist() == [Best(0.5, 2**60 + 1), Best.from_components(*Best.zero)]
    assert gt.tensor(np.array([[0.5, 3.0]]), Best).item() == Best(0.5, 3)
    assert gt.from_fields(Best, cost=np.float32(1), via=2**24 + 1).item().via == 2**24 + 1
    assert gt.from_fields(Best, cost=[1, 2], via=np.arange(2)).algebra is Best[gt.float64]
    assert type(Best(1, 2.0).via) is int
    assert repr(t[:1]) == "GenTensor([(0.5, 1152921504606846977)], Best[float32])"


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Best(1.0, 2.5), gt.AlgebraError, "via holds int64, got 2.5"),
        (lambda: Best(1.0, math.nan), gt.AlgebraError, "via holds int64, got nan"),
        (lambda: Best(1.0, 2**63), OverflowError, "does not fit"),
        (lambda: Best(1.0, Dual(1, 0)), gt.AlgebraError, "via holds int64, got Dual"),
        (lambda: gt.tensor([[1.0, 2.5]], Best), gt.AlgebraError, "got 2.5"),
        (lambda: gt.tensor(np.array([[1.0, 2.5]]), Best), ValueError, "not whole"),
        (
            lambda: gt.map(lambda x: Best(1, x.via / 2), gt.tensor([Best(1, 3)])),
            ValueError,
            "whole",
        ),
        (lambda: gt.map(Best, gt.ones(1, gt.float32), 2**24 + 1), ValueError, "too large"),
        (lambda: gt.from_fields(Best, cost=1, via=np.uint64(2**63)), ValueError, "does not fit"),
        (lambda: gt.ones(1, Best[Object(Fraction)]), gt.AlgebraError, "has an integer field"),
    ],
)
def test_an_integer_is_never_rounded(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize(
    ("use", "error"),
    [
        (lambda t: t.components, gt.AlgebraError),
        (lambda t: t.numpy(), gt.AlgebraError),
        (np.asarray, gt.AlgebraError),
        (gt.to_blocks, gt.AlgebraError),
        (np.from_dlpack, BufferError),
    ],
)
def test_an_array_of_components_is_refused(use, error):
    with pytest.raises(error, match=r"fields \(cost, via\)"):
        use(gt.ones(3, Best))


def test_closeness_holds_integers_to_equality():
    t = gt.tensor([Best(1.0, 10**9)] * 2)
    assert gt.isclose(t, [Best(1 + 1e-9, 10**9), Best(1.0, 10**9 + 1)]).tolist() == [True, False]


def test_a_compiled_function_sees_writes_through_an_integer_field(device):
    def relabel(t):
        doubled = t * t
        doubled.via[...] = doubled.via + 1
        return doubled * t, doubled.via * 2

    compiled = gt.compile(relabel)
    for start in range(3):
        labels = np.arange(start, start + 5) + 2**55
        t = gt.from_fields(Best[gt.float32], cost=0.5, via=gt.tensor(labels, device=device))
        result, twice = compiled(t)
        assert_array_equal(result.via.numpy(), 3 * labels + 1)
        assert_array_equal(twice.numpy(), 4 * labels + 2)
        assert_allclose(result.cost.numpy(), 1.5)
