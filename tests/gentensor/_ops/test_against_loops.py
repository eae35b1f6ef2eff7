"""The array library on other algebras, against loops over their Python elements."""

import itertools
import math
import operator
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import (
    GF,
    Complex,
    DoubleDouble,
    Interval,
    MaxPlus,
    Object,
    Octonion,
    Quaternion,
    Trivector,
)
from gentensor.testing import assert_close, gradcheck
from tests.declared import Leaky

ALGEBRAS = [Quaternion, Octonion, MaxPlus, GF(7), Object(Fraction), Leaky]


class ByLength(gt.VectorSpace):
    """Its order is no component's."""

    x: gt.Scalar
    y: gt.Scalar

    def __lt__(self, other):
        return self.abs2() < other.abs2()


def draw(algebra, shape, device):
    if isinstance(algebra, Object) and device != "cpu":
        return gt.random.integers(shape, DoubleDouble, low=-3, high=4, device=device)
    return gt.random.integers(shape, algebra, low=-3, high=4, device=device)


def elements(t):
    return np.fromiter(t.reshape(-1).tolist(), object).reshape(t.shape)


def same(t, expected):
    assert_close(t, gt.tensor(np.asarray(expected, object).tolist(), t.algebra))


@pytest.mark.parametrize("algebra", ALGEBRAS, ids=repr)
def test_folds_and_scans_go_from_left_to_right(algebra, device, rng):
    t = draw(algebra, (5, 3), device)
    x, f = elements(t), lambda a, b: a * b + b
    same(gt.scan(f, t, 0).T, [[*itertools.accumulate(column, f)] for column in x.T])
    same(gt.fold(f, t, 1, t[0, 0]), [reduce(f, row, x[0, 0]) for row in x])
    same(gt.fold(f, t.T), reduce(f, x.T.flat))
    same(gt.cumsum(t, 1), [[*itertools.accumulate(row)] for row in x])
    same(gt.cumprod(t), [*itertools.accumulate(x.flat, operator.mul)])
    if algebra is not Leaky:
        same(gt.prod(t, 0), [reduce(operator.mul, column) for column in x.T])
        same(gt.square_sum(t, 0), [reduce(operator.add, column * column) for column in x.T])


@pytest.mark.parametrize("algebra", ALGEBRAS[:-1], ids=repr)
def test_products_keep_the_written_order(algebra, device, rng):
    a, b, c = (draw(algebra, shape, device) for shape in ((2, 3), (3, 3), (3,)))
    x, y, z = map(elements, (a, b, c))
    same(gt.einsum("jk,ij->ki", b, a), (y.T[:, None] * x).sum(-1))
    same(gt.einsum("ij,jk,k", a, b, c), (x[..., None] * y * z).sum((1, 2)))
    same(gt.tensordot(a, b, (1, 1)), (x[:, None] * y).sum(-1))
    same(gt.dot(c, c), (z * z).sum())
    same(gt.kron(c, a), np.kron(z, x))
    same(gt.outer(c, a), np.outer(z, x))
    same(gt.trace(b), y.trace())


def test_order_of_factors(device):
    one, i, j, k = gt.tensor(np.eye(4), Quaternion, device=device)
    assert_close(gt.dot([i, j], [j, k]), [0, 1, 0, 1])
    assert_close(gt.vecdot([i, j], [j, k]), [0, -1, 0, -1])
    assert_close(gt.prod([one + i, one + j, one + k]), [0, 2, 0, 2])
    assert_close(gt.prod(one[None][:0]), [1, 0, 0, 0])
    e = gt.tensor(np.eye(8), Octonion, device=device)
    assert_close(gt.prod(e[[1, 2, 4]]), e[7])
    assert_close(gt.cross(i.astype(Quaternion) * [1, 0, 0], j * [0, 1, 0])[2], k)
    assert_close(gt.cross(*gt.tensor(np.eye(3)[:2], Trivector, device=device)), [0, 0, 1])


def test_long_products_go_in_blocks_but_in_order(device, rng):
    q = gt.random.unit(1300, Quaternion, device=device, requires_grad=True)
    expected = [*itertools.accumulate(q.tolist(), operator.mul)]
    same(gt.cumprod(q), expected)
    same(gt.prod(q.detach()), expected[-1])
    gt.prod(q).w.backward()
    blocked, q.grad = q.grad, None
    gt.fold(operator.mul, q).w.backward()
    assert_close(blocked, q.grad)


def test_a_fold_may_change_the_algebra(device):
    q = gt.tensor([[3, 4, 0, 0], [0, 0, 0, 2]], Quaternion, device=device)
    assert gt.fold(lambda total, x: total + abs(x), q, initial=0).item() == 7
    assert gt.scan(operator.truediv, gt.tensor([1, 2, 2], device=device)).tolist() == [1, 0.5, 0.25]
    assert gt.fold(operator.mul, q[:0], initial=1).item() == Quaternion(1, 0, 0, 0)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize(
    ("algebra", "key"),
    [
        (ByLength, None),
        (MaxPlus, None),
        (Object(Fraction), None),
        (DoubleDouble, None),
        (Quaternion, gt.abs2),
    ],
)
def test_orders(algebra, key, descending, device, rng):
    t = draw(algebra, (2, 21), device)
    t = t + Fraction(1, 10**25) * draw(algebra, 21, device) if algebra is DoubleDouble else t
    rank = key or (lambda x: x)
    orders = [
        sorted(range(21), key=lambda n, row=row: rank(row[n]), reverse=descending)
        for row in t.tolist()
    ]
    assert gt.argsort(t, descending=descending, key=key).tolist() == orders
    assert (
        gt.sort(t.T, 0, descending=descending, key=key).T.tolist()
        == gt.take_along_axis(t, orders).tolist()
    )
    extreme, where = (gt.max, gt.argmax) if descending else (gt.min, gt.argmin)
    assert where(t, 1, key=key).tolist() == [order[0] for order in orders]
    assert extreme(t, 1, key=key).tolist() == [
        t[n, order[0]].item() for n, order in enumerate(orders)
    ]


@pytest.mark.parametrize(
    "function", [gt.sort, gt.max, gt.argmin, lambda t: gt.pad(t, 1, "maximum")]
)
def test_without_an_order(function):
    with pytest.raises(gt.AlgebraError, match=r"has no order.*key="):
        function(gt.ones(3, Complex))


def test_the_algebras_identities_fill_in(device):
    t = gt.tensor([[1, 2], [3, 4]], MaxPlus, device=device)
    gone = -math.inf
    assert gt.tril(t).numpy().tolist() == [[1, gone], [3, 4]]
    assert gt.pad(t[0], (1, 0)).numpy().tolist() == [gone, 1, 2]
    assert gt.eye(2, MaxPlus, device=device).numpy().tolist() == [[0, gone], [gone, 0]]
    assert gt.one_hot(gt.tensor(1, device=device), 2, MaxPlus).numpy().tolist() == [gone, 0]
    assert (gt.any(gt.zeros_like(t)).item(), gt.all(t * 0).item()) == (False, True)


def test_creation_does_not_round_on_the_way():
    assert gt.linspace(0, 1, 4, Object(Fraction)).tolist() == [Fraction(n, 3) for n in range(4)]
    assert_close(gt.arange(0, 0.25, "0.1", DoubleDouble), ["0", "0.1", "0.2"])
    assert gt.from_function(
        lambda i, j: Fraction(1, i + j + 1), (1, 2), Object(Fraction)
    ).tolist() == [[1, 0.5]]
    assert gt.from_function(lambda i, j: Complex(i, 0.5), (2, 1)).numpy().tolist() == [
        [0.5j],
        [1 + 0.5j],
    ]
    assert [*gt.ndenumerate(gt.arange(6, 8, algebra=GF(7))[None])] == [
        ((0, 0), GF(7)(6)),
        ((0, 1), GF(7)(0)),
    ]


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        (gt.tensor(1 + 2j), Quaternion, Quaternion(1, 2, 0, 0)),
        (gt.tensor(Trivector(1, 2, 3)), Quaternion[gt.float32], Quaternion(0, 1, 2, 3)),
        (gt.tensor(5, GF(7)), gt.int8, 5),
        (gt.tensor(5, GF(7)), GF(3), GF(3)(2)),
        (gt.tensor(2.0, MaxPlus), Complex, Complex(2, 0)),
        (gt.tensor(0.5), Object(Fraction), Fraction(1, 2)),
        (gt.tensor(Fraction(1, 3), Object(Fraction)), DoubleDouble, DoubleDouble(Fraction(1, 3))),
        (gt.tensor(2**60 + 1, DoubleDouble), Object(int), 2**60 + 1),
        (gt.tensor(7**40 + 3, Object(int)), GF(7), GF(7)(3)),
        (gt.tensor(3, Object(int)), Object(Fraction), Fraction(3)),
        (
            gt.tensor(0.1),
            Interval[gt.float32],
            Interval(np.nextafter(np.float32(0.1), 0), np.float32(0.1)),
        ),
    ],
)
def test_astype(source, target, expected):
    assert source.astype(target).item() == expected


def test_random_tensors(device):
    def draw():
        gt.random.seed(1)
        return [
            gt.random.uniform(4000, Complex[gt.float32], low=-1, high=3, device=device).components,
            gt.random.normal(2000, Quaternion, mean=1, std=2, device=device),
            gt.random.integers(8000, GF(7), high=7, device=device),
            gt.random.bernoulli(8000, p=0.2, device=device),
            gt.random.unit(2000, Quaternion, device=device),
        ]

    moments = [(1, 4 / 12**0.5), (1, 2), (3, 2), (0.2, 0.4), (0, 0.5)]
    for t, again, (mean, deviation) in zip(draw(), draw(), moments, strict=True):
        assert (t.numpy() == again.numpy()).all()
        assert (t.numpy().mean(), t.numpy().std()) == pytest.approx(
            (mean, deviation), abs=deviation / 25
        )
    assert_close(abs(t), np.ones(2000))
    intervals = gt.random.normal(20, Interval, device=device)
    assert gt.all(intervals.lo <= intervals.hi)


def assigned(t):
    result = t.copy()
    result[[0, 2, 0], 1:] = t[:, :1] * t[0, 1:]
    result[abs(t) > 2] *= 3
    return result


DIFFERENTIABLE = {
    "repeated indices": lambda t: t[[[0, 2], [0, 0]], None, [1, 1]],
    "assignment": assigned,
    "rearranging": lambda t: gt.roll(gt.tile(gt.repeat(gt.tril(gt.rot90(t)), 2, 0)[1:3], 2), 1),
    "borders": lambda t: tuple(
        gt.pad(t[:2], 1, mode, key=abs) for mode in ("constant", "reflect", "mean", "maximum")
    ),
    "sorting": lambda t: (gt.sort(t, key=abs), gt.max(t.x, 0), gt.min(t, 1, key=abs)),
    "statistics": lambda t: (gt.var(t, 0, ddof=1), gt.std(t), gt.square_mean(t, 1)),
    "ordered products": lambda t: (
        gt.prod(t, 0),
        gt.prod(t * gt.eye(3, device=t.device)[1], 1),
        gt.cumsum(t, 1),
    ),
    "fold": lambda t: gt.fold(lambda a, b: a * b - b, t, 0, t[0]),
    "einsum": lambda t: (
        gt.einsum("ij,jk,k->i", t, t, t[0]),
        gt.einsum("ij,k->k", t, t[0]),
        gt.kron(t[0], t[1]),
    ),
    "element-wise": lambda t: (
        gt.sign(t),
        gt.log_cosh(t),
        t.x % t.y,
        gt.clip(t.w, t.x, 0.5),
        gt.cbrt(t.z),
        gt.floor(t),
    ),
    "norms": lambda t: tuple(gt.linalg.norm(t, order, 0) for order in (None, 1, 3, np.inf)),
    "linspace": lambda t: gt.linspace(t[0], t[1, 1], 4),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients(name, device, rng):
    assert gradcheck(DIFFERENTIABLE[name], gt.random.normal((3, 3), Quaternion, device=device))


@pytest.mark.parametrize("algebra", [gt.float32, MaxPlus, DoubleDouble])
def test_tied_maxima_share_and_repeated_indices_add(algebra, device):
    t = gt.tensor([1, 5, 5], algebra, device=device, requires_grad=True)
    gt.max(t).backward()
    t[[0] * 37].components.sum().backward()
    assert t.grad.numpy().tolist() == [37, 0.5, 0.5]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: t[[0, 2]], IndexError, "index 2 is out of bounds for axis 0"),
        (lambda t: t[np.array([2**64 - 1], np.uint64)], IndexError, "out of bounds"),
        (lambda t: t[[0.0]], IndexError, "integers or booleans"),
        (lambda t: gt.one_hot([3], 3), IndexError, "from 0 to 2"),
        (lambda t: gt.fold(operator.add, t[:0]), gt.ShapeError, "initial"),
        (lambda t: gt.fold(lambda a, b: (a, b), t), gt.AlgebraError, "one element"),
        (lambda t: gt.einsum("ij,j1", t, t), ValueError, "'1'"),
        (lambda t: gt.einsum("ij,jk", t, t), gt.ShapeError, "'j' has size 3"),
        (lambda t: gt.einsum("ij->k", t), ValueError, "labels of the operands"),
        (lambda t: gt.pad(t, -1), gt.ShapeError, "negative"),
        (lambda t: gt.trim(t, 2), gt.ShapeError, "cannot trim"),
        (lambda t: gt.arange(0, 1, 0), ValueError, "step"),
        (lambda t: t // t, gt.AlgebraError, "`//`"),
        (lambda t: t.astype(gt.float64), gt.AlgebraError, "not one number"),
        (lambda t: t.astype(Complex), gt.AlgebraError, "no natural place"),
        (lambda t: 2 ** gt.tensor([-1]), ValueError, "negative integer powers"),
        (lambda t: gt.random.normal(2, GF(7)), gt.AlgebraError, "integers"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call(gt.ones((2, 3), Quaternion))


def test_listed_fractions_stay_exact_beside_an_exact_tensor():
    third = Fraction(1, 3)
    for algebra in (Object(Fraction), Object(int), DoubleDouble):
        one = gt.ones(1, algebra)
        assert (one * [third] == one / 3).item()
        assert gt.linalg.solve(one[None], [third]).tolist() == gt.inverse(3 * one).tolist()
    bounds = gt.zeros(1, Interval)
    bounds[:] = [third]
    for interval in (bounds.item(), gt.linspace(0, 1, 4, Interval)[1].item()):
        assert interval.lo < third < interval.hi
    with pytest.raises(gt.AlgebraError, match="whole powers"):
        gt.tensor([2], Object(Fraction)) ** 0.5
