import operator
from fractions import Fraction

import numpy as np
import pytest

import gentensor as gt
from gentensor._engine.tracing import trace
from gentensor.algebras import Quaternion, Trivector
from gentensor.algebras.protocol.nesting import layout_of
from gentensor.kernels.analysis.linearity import Table, bilinear_table
from gentensor.kernels.analysis.schemes import computes, fast_scheme
from gentensor.kernels.programs.primitives import Contract
from tests.declared import by_table, clifford_table, doubled_table
from tests.kernels.arrays import programs_of
from tests.oracles import nested

TABLES = {
    "complex": (doubled_table(1), 3),
    "split-complex": (clifford_table(1), 2),
    "dual": (clifford_table(0), 3),
    "quaternion": (doubled_table(2), 8),
    "octonion": (doubled_table(3), 30),
    "Cl(3,0)": (clifford_table(1, 1, 1), 24),
    "Cl(1,3)": (clifford_table(1, -1, -1, -1), 104),
    "sedenion": (doubled_table(4), 108),
    "dual quaternion": (nested(clifford_table(0), doubled_table(2)), 24),
}


def as_table(array):
    entries = [(*map(int, at), Fraction(int(array[*at]))) for at in np.argwhere(array)]
    return Table(array.shape, tuple(entries))


def expanded(scheme):
    u, v, w = (np.array([term[part] for term in scheme], float) for part in range(3))
    return np.einsum("ri,rj,rk->ijk", u, v, w)


@pytest.mark.parametrize("name", TABLES)
def test_known_counts(name):
    array, count = TABLES[name]
    scheme = fast_scheme(as_table(array))
    assert len(scheme) <= count
    np.testing.assert_array_equal(expanded(scheme), array)


def test_relabelled_components_cost_nothing(rng):
    order, signs = rng.permutation(8), rng.choice([-1, 1], 8)
    array = np.einsum("ijk,i,j,k->ijk", doubled_table(3)[np.ix_(order, order, order)], *[signs] * 3)
    assert len(fast_scheme(as_table(array))) == 30


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("integral", [False, True])
def test_any_table_gets_a_right_scheme(seed, integral):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 5, 3)
    array = rng.integers(-2, 3, shape) * (rng.random(shape) < 0.4)
    array[0, 0, 0] = 1
    scheme = fast_scheme(as_table(array), integral)
    np.testing.assert_array_equal(expanded(scheme), array)
    assert len(scheme) <= np.count_nonzero(array)


def test_a_wrong_scheme_is_seen_to_be():
    table = as_table(doubled_table(2))
    assert computes(fast_scheme(table), table)
    assert not computes(fast_scheme(table)[1:], table)


def test_the_table_is_read_off_the_product():
    q, v = layout_of(Quaternion), layout_of(Trivector)
    assert bilinear_table(trace(operator.mul, (q, q)).graph) == as_table(doubled_table(2))
    for product, right in ((operator.mul, v), (operator.add, q), (lambda a, b: a * b + 1, q)):
        assert bilinear_table(trace(product, (q, right)).graph) is None


@pytest.mark.parametrize(
    ("algebra", "fast", "count"),
    [(Quaternion, True, 8), (Quaternion, False, 16), (by_table("Own", doubled_table(3)), True, 30)],
)
def test_real_products_forward_and_backward(algebra, fast, count):
    a, b = (gt.ones((2, 2), algebra, requires_grad=True) for _ in range(2))
    programs = programs_of(lambda: gt.abs2(gt.matmul(a, b, fast=fast)).sum().backward())
    assert [len(p.terms) for p in programs if isinstance(p, Contract)] == [count] * 3
