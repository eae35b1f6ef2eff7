"""Chunked tensors against whole ones."""

import logging
import os
import signal
import time
from fractions import Fraction
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import gentensor as gt
from gentensor import dask as gd
from gentensor.algebras import GF, Clifford, DoubleDouble, MinPlus, Object, Octonion, Quaternion
from tests.gentensor.test_processes import python
from tests.structured import AWKWARD_BITS, Best, Jet, Pose


class Latest(gt.Algebra, laws=gt.laws.associative_addition):
    """The last term that is not 0. Its addition does not commute."""

    value: gt.Scalar
    zero = (0,)

    def __add__(self, other):
        return Latest(gt.where(other.value == 0, self.value, other.value))

    def __mul__(self, other):
        return Latest(self.value * other.value)


class Halving(gt.Algebra):
    """Its addition does not associate."""

    value: gt.Scalar
    zero = (0,)

    def __add__(self, other):
        return Halving(self.value / 2 + other.value)

    def __mul__(self, other):
        return Halving(self.value * other.value)


def whole(rng, algebra, *shape):
    return gt.tensor(rng.integers(-3, 4, shape + gt.zeros((), algebra).components.shape), algebra)


def assert_same(chunked, expected):
    found = chunked.compute()
    assert (chunked.shape, chunked.algebra) == (expected.shape, expected.algebra)
    assert found.tolist() == expected.tolist()


ALGEBRAS = [
    Quaternion[gt.float64],
    MinPlus[gt.float64],
    Latest[gt.float64],
    Halving[gt.float64],
    GF(7),
]


@pytest.mark.parametrize("algebra", [*ALGEBRAS, gt.int8, DoubleDouble, Object(Fraction)], ids=str)
def test_sums_and_products_of_matrices(algebra, rng):
    a, b = whole(rng, algebra, 2, 5, 11), whole(rng, algebra, 11, 3)
    x, y = gd.asarray(a, chunks=(1, 3, 2)), gd.asarray(b, chunks=(4, 2))
    for axis in (None, 1, (2, 0), ()):
        assert_same(x.sum(axis), a.sum(axis))
    assert_same(x.sum(-1, keepdims=True), a.sum(-1, keepdims=True))
    assert_same(x[:, :0].sum(1), a[:, :0].sum(1))
    assert_same(x @ y, a @ b)
    assert_same(x[0, 0] @ y, a[0, 0] @ b)
    assert_same(a @ y[:, 1], a @ b[:, 1])


@pytest.mark.parametrize("algebra", [Quaternion[gt.float64], Octonion[gt.float64]], ids=str)
def test_factors_keep_their_order(algebra, rng):
    a = whole(rng, algebra, 2, 7)
    assert_same(gd.asarray(a, chunks=(1, 2)).prod(), a.prod())


def test_maps_broadcast_and_mix_with_plain_operands(rng):
    a, b = whole(rng, Quaternion[gt.float64], 4, 6), whole(rng, Quaternion[gt.float64], 4, 1)
    x, i = gd.asarray(a, chunks=3), Quaternion(0, 1, 0, 0)
    assert_same(b * x - 2 * x.T[:, 0] + x * i, b * a - 2 * a.T[:, 0] + a * i)
    sizes = gd.map(lambda q, r: gt.abs2(q) + r, x, np.arange(6.0))
    expected = gt.abs2(a) + np.arange(6.0)
    assert_same(sizes.max(0), expected.max(0))
    assert_same(sizes.min(), expected.min())
    assert_same(x.mean(0), a.mean(0))


def test_dask_arrays_go_in_and_out(rng):
    values = rng.normal(size=(5, 6, 4))
    x = gd.asarray(da.from_array(values, (2, 4, 3)), Quaternion, order="xyzw")
    assert_same(x, gt.tensor(values, Quaternion, order="xyzw"))
    np.testing.assert_array_equal(x.to_dask_array().compute(), np.roll(values, 1, -1))
    z = gd.asarray(da.from_array(values * 1j, 2))
    np.testing.assert_array_equal((z * z).to_dask_array().compute(), -(values**2))


def test_mistakes_show_before_anything_is_computed():
    x = gd.asarray(gt.ones((2, 3), Quaternion))
    for mistake, message in (
        (lambda: x @ x, "matmul"),
        (lambda: x + x.T, "do not broadcast"),
        (lambda: x.sum(2), "within shape"),
        (lambda: gd.asarray(da.ones(3), Quaternion), "4 components"),
    ):
        with pytest.raises(gt.ShapeError, match=message):
            mistake()
    with pytest.raises(gt.AlgebraError, match="order"):
        x.max()


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_cluster_that_loses_a_worker(rng, tmp_path):
    class Split(gt.VectorSpace):
        re: gt.Scalar
        im: gt.Scalar

        def __mul__(self, o):
            return Split(self.re * o.re + self.im * o.im, self.re * o.im + self.im * o.re)

    def held_back(block, block_id=None):
        """The later rows wait until a worker has been killed."""
        while block_id[0] >= 2 and not (tmp_path / "killed").exists():
            (tmp_path / f"waiting {os.getpid()}").touch()
            time.sleep(0.02)
        return block

    pairs = [
        (whole(rng, kind, 12, 20), whole(rng, kind, 20, 6)) for kind in (MinPlus, Quaternion, Split)
    ]
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "local_directory": tmp_path,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        Client(cluster) as client,
    ):
        products = [gd.asarray(a, chunks=(3, 7)) @ gd.asarray(b, chunks=(7, 3)) for a, b in pairs]
        for product, (a, b) in zip(products, pairs, strict=True):
            assert_same(product, a @ b)

        (a, b), workers = pairs[-1], client.run(os.getpid).values()
        rows = da.from_array(a.numpy(), (3, 7, 2)).map_blocks(held_back, meta=a.numpy()[:0])
        running = (gd.asarray(rows, Split) @ gd.asarray(b, chunks=7)).persist()
        deadline = time.monotonic() + 120
        while not (busy := [pid for pid in workers if (tmp_path / f"waiting {pid}").exists()]):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        os.kill(busy[0], signal.SIGKILL)
        (tmp_path / "killed").touch()
        assert_same(running, a @ b)


def test_indexing_empty_chunks_and_reading_components_later():
    t = gt.arange(24.0).reshape(3, 2, 4)
    x = gd.asarray(t, chunks=2)
    assert_same(gd.asarray(x, Quaternion).sum(0), gt.asarray(t, Quaternion).sum(0))
    assert_same(x[gt.tensor([2, 0])], t[[2, 0]])
    row = gd.asarray(gt.arange(8.0), chunks=2)
    assert row[gd.map(lambda v: v > 3, row)].min().compute().item() == 4
    with pytest.raises(IndexError, match="index twice"):
        x[0, :, [0, 1]]


def test_a_false_law_does_not_split_a_sum_between_chunks():
    class Halves(gt.Algebra, laws=gt.laws.additive_monoid):
        value: gt.Scalar
        zero = (0,)

        def __add__(self, other):
            return Halves(self.value / 2 + other.value)

    assert gd.asarray(gt.ones(5000).astype(Halves), chunks=700).sum().compute().item().value == 2


def test_pythons_sum_refuses_to_begin_with_a_false_zero():
    roads = gd.asarray([3, 5], gt.algebras.MinPlus)
    with pytest.raises(gt.AlgebraError, match=r"gt\.sum"):
        sum([roads, roads])


SCRIPT_WITH_AN_ALGEBRA = """
import gentensor as gt, gentensor.dask as gd

gain = 2.0

class Scaled(gt.Algebra):
    v: gt.Scalar
    zero, one = (0,), (1,)

    def __add__(self, other):
        return Scaled(self.v + other.v)

    def __mul__(self, other):
        return Scaled(self.v * other.v * gain)

x = gt.tensor([1.0], Scaled)
d = gd.asarray(x)
for lazy in (d * d, d.sum(), d @ x, d.to_dask_array(), gd.asarray(d.to_dask_array(), Scaled)):
    lazy.compute()
gain = 3.0
assert (x * x).item() == (d * d).compute().item() == Scaled(1.0) * Scaled(1.0) == Scaled(3.0)
"""


def test_dask_leaves_the_methods_of_a_scripts_algebra_alone():
    python("-c", SCRIPT_WITH_AN_ALGEBRA)


def test_a_map_of_objects_may_keep_a_cache_and_log_but_never_goes_stale():
    x = gd.asarray([Fraction(n) for n in range(3)], gt.algebras.Object(Fraction), chunks=1)
    seen, log, settings = {}, logging.getLogger("test"), SimpleNamespace(gain=1)
    assert gd.map(lambda v: seen.setdefault(v, v * 2), x).compute().tolist() == [0, 2, 4]
    lazy = gd.map(lambda v: log.debug("one more") or v * settings.gain, x)
    assert lazy.compute().tolist() == [0, 1, 2]
    settings.gain = 2
    with pytest.raises(RuntimeError, match="has changed since"):
        lazy.compute()


def test_a_masked_dask_array_is_refused():
    with pytest.raises(ValueError, match="no mask"):
        gt.tensor(da.from_array(np.ma.masked_array([1.0, 2], [False, True])))


def test_a_mean_whose_sum_overflows():
    x = gd.asarray(gt.full(8, 3e38, gt.float32), chunks=3)
    assert x.mean().compute().item() == pytest.approx(3e38, rel=1e-6)


def test_structured_fields_in_chunks(rng):
    poses = gt.tensor(rng.integers(-1, 2, (5, 3, 7)), Pose[gt.float64])
    chunked = gd.asarray(da.from_array(poses.numpy(), (2, 2, 3)), Pose)
    assert chunked.prod(1).compute().tolist() == poses.prod(1).tolist()
    assert chunked.turn.x.compute().tolist() == poses.numpy()[..., 1].tolist()
    terms = gd.asarray(np.arange(30.0).reshape(3, 2, 5), Jet, chunks=2).terms
    assert terms.chunks == ((2, 1), (2,), (5,))
    assert terms[1:].compute().tolist() == np.arange(30).reshape(3, 2, 5)[1:].tolist()
    with pytest.raises(AttributeError, match="no attribute or field 'spin'"):
        _ = chunked.spin


@pytest.mark.parametrize("scalar", [gt.float64, gt.float16])
def test_integer_fields_keep_their_bits_in_chunks(scalar, rng):
    costs = rng.integers(0, 3, (4, 10))
    t = gd.asarray(gt.from_fields(Best[scalar], cost=costs, via=AWKWARD_BITS), chunks=(3, 4))
    least = [min(zip(row, AWKWARD_BITS.tolist(), strict=True)) for row in costs.tolist()]
    for found in (t.sum(1), t @ gt.ones(10, Best[scalar])):
        assert [(x.cost, x.via) for x in found.compute().tolist()] == least
    assert t.T[:, 0].via.to_dask_array().compute().tolist() == AWKWARD_BITS.tolist()
    with pytest.raises(gt.AlgebraError, match="integer field"):
        t.to_dask_array()


def test_an_array_of_numbers_gives_integer_fields():
    t = gd.asarray(da.from_array(np.array([[0.5, 3], [1.5, -4], [2, 5]]), 1), Best)
    assert t.compute().tolist() == [Best(0.5, 3), Best(1.5, -4), Best(2, 5)]


@pytest.mark.parametrize("chunks", [1, 2])
def test_subspaces_widen_as_whole_tensors_do(chunks, rng):
    t = whole(rng, Clifford(3).graded(1)[gt.float64], 3, 5)
    for operation in (
        lambda x: x @ x.T,
        lambda x: x.prod(1),
        lambda x: x.mean(0),
        lambda x: ~(x ^ x[::-1]) + (x | x) + 1,
    ):
        lazy, expected = operation(gd.asarray(t, chunks=chunks)), operation(t)
        assert lazy.algebra is expected.algebra
        np.testing.assert_allclose(lazy.compute().numpy(), expected.numpy())
