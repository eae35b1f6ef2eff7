"""The closure from a frontier, against SciPy's shortest paths and the dense closure."""

import math
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse import csgraph

import gentensor as gt
from gentensor.algebras import Boolean, LogSemiring, MaxTimes, MinPlus, Object
from gentensor.sparse import asarray, closure, from_coordinates
from gentensor.testing import gradcheck

IDEMPOTENT = gt.laws.commutative_semiring | gt.laws.idempotent_addition


class TwoCosts(gt.Algebra, laws=IDEMPOTENT):
    """Each cost has a best path of its own."""

    time: gt.Scalar
    money: gt.Scalar
    zero, one = (math.inf, math.inf), (0, 0)

    def __add__(self, other):
        return TwoCosts(gt.minimum(self.time, other.time), gt.minimum(self.money, other.money))

    def __mul__(self, other):
        return TwoCosts(self.time + other.time, self.money + other.money)


class Bottomless(MinPlus, laws=IDEMPOTENT):
    def star(self):
        return Bottomless(gt.where(self.value < 0, -math.inf, 0.0))


def graph(nodes, edges, rng):
    places = np.unravel_index(rng.choice(nodes**2, edges, replace=False), (nodes, nodes))
    return scipy.sparse.csr_array((rng.integers(0, 50, edges) / 4, places), (nodes, nodes))


def sources(nodes, which, algebra=MinPlus, device=None):
    return gt.one_hot(gt.tensor(which, device=device), nodes, algebra)


@pytest.mark.parametrize(("nodes", "edges"), [(1, 0), (1, 1), (2, 3), (61, 130), (150, 900)])
def test_shortest_paths_are_dijkstras(nodes, edges, device, rng):
    theirs, which = graph(nodes, edges, rng), rng.integers(0, nodes, (2, 2))
    a = asarray(theirs, MinPlus, device=device)
    found = closure(a, sources(nodes, which, device=device)).value.numpy()
    np.testing.assert_array_equal(found, csgraph.dijkstra(theirs, indices=which))
    found = closure(a.T, sources(nodes, 0, device=device)).value.numpy()
    np.testing.assert_array_equal(found, csgraph.dijkstra(theirs.T, indices=0))


def test_negative_edges(device, rng):
    theirs, heights = graph(40, 200, rng).tocoo(), rng.integers(0, 30, 40)
    theirs.data += heights[theirs.row] - heights[theirs.col]
    found = closure(asarray(theirs, MinPlus, device=device), sources(40, 3, device=device))
    np.testing.assert_array_equal(found.value.numpy(), csgraph.bellman_ford(theirs, indices=3))


def test_a_long_path_against_the_order_of_its_nodes():
    n = 100_001
    a = from_coordinates(np.arange(1, n), np.arange(n - 1), -1.0, (n, n), MinPlus)
    a.values.requires_grad = True
    found = closure(a, sources(n, n - 1)).value
    np.testing.assert_array_equal(found.numpy(), np.arange(1 - n, 1))
    found.sum().backward()
    np.testing.assert_array_equal(a.values.grad.value.numpy(), np.arange(1, n))


def test_a_search_that_takes_many_calls():
    """Each node on the path lowers the hub's label again, and so those of all its leaves."""
    n = 300
    path, hub, leaves = np.arange(n), n, n + 1 + np.arange(n)
    rows, columns = np.r_[path[:-1], path, [hub] * n], np.r_[path[1:], [hub] * n, leaves]
    weights = np.r_[np.ones(n - 1), 2.0 * (n - path), np.ones(n)]
    theirs = scipy.sparse.csr_array((weights, (rows, columns)), (2 * n + 1,) * 2)
    found = closure(asarray(theirs, MinPlus), sources(2 * n + 1, 0))
    np.testing.assert_array_equal(found.value.numpy(), csgraph.dijkstra(theirs, indices=0))


@pytest.mark.parametrize("scalar", [gt.float64, gt.int8])
def test_a_negative_cycle_raises_only_if_it_is_reached(scalar, device):
    algebra = MinPlus[scalar]
    a = from_coordinates([0, 1, 2, 2], [1, 2, 1, 3], [1, -60, 1, 1], (4, 4), algebra, device=device)
    with pytest.raises(ValueError, match=r"diverges.*nodes \[(1, 2|2, 1)\]"):
        closure(a, sources(4, [3, 0], algebra, device))
    assert closure(a, sources(4, 3, algebra, device))[3].item() == MinPlus(0)


def test_a_negative_cycle_in_a_large_graph_is_found_soon(rng):
    """Bellman and Ford's own test would take as many rounds as there are nodes."""
    n = 200_000
    rows, columns = np.c_[rng.integers(0, n, (2, 5 * n)), [[0, 7, 8], [7, 8, 7]]]
    a = from_coordinates(rows, columns, np.r_[rng.random(5 * n), 0, -1, 0.5], (n, n), MinPlus)
    with pytest.raises(ValueError, match="The cycle has the nodes"):
        closure(a, sources(n, 0))


def test_an_algebras_star_gives_a_cycle_its_value(device):
    rows, columns = [0, 1, 2, 2, 0], [1, 2, 1, 3, 4]
    a = from_coordinates(rows, columns, [1.0, -2, 1, 1, 7], (5, 5), Bottomless, device=device)
    found = closure(a, sources(5, 0, Bottomless, device))
    assert found.value.tolist() == [0, -math.inf, -math.inf, -math.inf, 7]


def test_star_reaches_every_cycle(device):
    """A cycle that has its value already must not hide the others, nor a long one be missed."""
    rows, columns = [0, 1, 2, 3, 4, 5, 6], [0, 1, 3, 4, 5, 6, 2]
    a = from_coordinates(rows, columns, [-1.0, -1, 1, 1, 1, 1, -5], (8, 8), Bottomless)
    a.values.requires_grad = True
    b = gt.tensor([0, 0, 0, *[math.inf] * 4, 3], Bottomless, requires_grad=True)
    found = closure(a.to(device), b.to(device)).value
    assert found.tolist() == [-math.inf] * 7 + [3]
    found.sum().backward()
    assert b.grad.value.tolist() == [0] * 7 + [1]


def test_a_cycle_of_length_zero_does_not_gain_by_rounding(device, rng):
    n = 8
    for _ in range(12 if device == "cpu" else 3):
        halves = rng.normal(size=n // 2) * 10.0 ** rng.integers(-1, 3, n // 2)
        lengths = rng.permutation(np.r_[halves, -halves])
        a = from_coordinates(range(n), [*range(1, n), 0], lengths, (n, n), MinPlus, device=device)
        a.values.requires_grad = True
        found = closure(a, gt.tensor([0.3] + [math.inf] * (n - 1), MinPlus, device=device)).value
        np.testing.assert_allclose(found.numpy(), np.cumsum([0.3, *lengths[:-1]]), atol=1e-12)
        found.sum().backward()
        assert a.values.grad.value.tolist() == list(range(n))[::-1]


def test_differences_of_heights_have_no_negative_cycle(rng):
    n = 500
    heights, (rows, columns) = 100 * rng.normal(size=n), rng.integers(0, n, (2, 20 * n))
    a = from_coordinates(rows, columns, heights[columns] - heights[rows], (n, n), MinPlus)
    found = closure(a, sources(n, 0)).value.numpy()
    np.testing.assert_allclose(found, heights - heights[0], atol=1e-11)


@pytest.mark.parametrize("lengths", [[1, -1 - 1e-14], [0, -1e-300]])
def test_a_cycle_that_is_barely_negative_raises(lengths):
    with pytest.raises(ValueError, match=r"diverges.*nodes \[(0, 1|1, 0)\]"):
        closure(from_coordinates([0, 1], [1, 0], lengths, (2, 2), MinPlus), sources(2, 0))


@pytest.mark.parametrize("algebra", [Boolean, MaxTimes, TwoCosts])
def test_other_semirings_are_as_when_dense(algebra, rng):
    shape = (30, 2) if algebra is TwoCosts else 30
    values = gt.tensor(rng.integers(1, 9, shape) / 8, algebra)
    a, b = from_coordinates(*rng.integers(0, 8, (2, 30)), values, (8, 8)), values[:8]
    assert closure(a, b).tolist() == (b @ gt.linalg.closure(a.dense())).tolist()


def test_fractions_stay_exact():
    chances = gt.tensor(
        [Fraction(1, 3), Fraction(1, 2), Fraction(1, 7)], MaxTimes[Object(Fraction)]
    )
    a = from_coordinates([0, 1, 0], [1, 2, 2], chances, (3, 3))
    found = closure(a, sources(3, 0, chances.algebra))
    assert found.value.tolist() == [1, Fraction(1, 3), Fraction(1, 6)]
    with pytest.raises(ValueError, match="The cycle has the nodes"):
        closure(a * 9 + a.T, sources(3, 0, chances.algebra))


def test_a_nan_spreads_and_settles(device):
    a = from_coordinates([0, 1, 2], [1, 2, 1], [1.0] * 3, (3, 3), MinPlus, device=device)
    found = closure(a, gt.tensor([math.nan, 0, 0], MinPlus, device=device))
    assert np.isnan(found.value.numpy()).all()
    found = closure(a.with_values([1, 1, math.nan]), sources(3, 0, device=device))
    np.testing.assert_array_equal(found.value.numpy(), [0, math.nan, math.nan])


@pytest.mark.parametrize("algebra", [MinPlus, TwoCosts])
def test_gradients(algebra, device, rng):
    width = (2,) if algebra is TwoCosts else ()
    values, b = (
        gt.tensor(scale * rng.random(shape + width), algebra, device=device)
        for scale, shape in ((1, (12,)), (4, (2, 5)))
    )
    a = from_coordinates(*np.divmod(rng.choice(25, 12, replace=False), 5), values, (5, 5)).T
    gradcheck(lambda values, b: closure(a.with_values(values), b), a.values, b)


def test_it_is_one_step_of_a_compiled_function(rng):
    theirs = graph(9, 30, rng)
    a, search = asarray(theirs, MinPlus), gt.compile(closure)
    for source in range(3):
        a.values.value[...] *= 2
        expected = csgraph.dijkstra(theirs, indices=source) * 2 ** (source + 1)
        np.testing.assert_array_equal(search(a, sources(9, source)).value.numpy(), expected)


def test_what_is_refused():
    a = asarray(np.eye(2))
    for algebra in (gt.float64, LogSemiring):
        with pytest.raises(gt.AlgebraError, match=r"x \+ x is x"):
            closure(a.astype(algebra), gt.ones(2, algebra))
    with pytest.raises(gt.ShapeError, match=r"got \(2, 2\) and \(3,\)"):
        closure(a.astype(MinPlus), gt.ones(3, MinPlus))
    with pytest.raises(TypeError, match="takes a SparseMatrix"):
        closure(a.dense(), gt.ones(2))


@pytest.mark.parametrize(("scalar", "far"), [(gt.float32, 1e8), (gt.float64, 1e17)])
def test_a_long_way_to_a_negative_cycle_does_not_hide_it(scalar, far, device):
    algebra = MinPlus[scalar]
    weights = gt.tensor([far, 1, -2], algebra, device=device)
    a = gt.sparse.from_coordinates([0, 1, 2], [1, 2, 1], weights, (4, 4))
    sources = gt.one_hot([3, 0], 4, algebra).to(device)
    with pytest.raises(ValueError, match=r"nodes \[(1, 2|2, 1)\]"):
        gt.sparse.closure(a, sources)
    assert gt.sparse.closure(a, sources[0]).value.tolist() == [math.inf] * 3 + [0]
