"""Every way of doing a contraction or a map, whichever a shape would have been given."""

from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

import gentensor as gt
from gentensor import nn, optim
from gentensor.algebras import (
    GF,
    DoubleDouble,
    DoubleFloat,
    Dual,
    MaxPlus,
    Mod,
    Quaternion,
    Trivector,
)
from gentensor.kernels.cpu import branches, methods
from gentensor.kernels.cpu.device import Cpu
from gentensor.kernels.devices import find_device
from gentensor.kernels.lowering.evaluation import evaluate
from gentensor.kernels.programs.primitives import Map
from gentensor.kernels.runtime import device as devices
from gentensor.kernels.runtime.host import at_address
from gentensor.kernels.runtime.plans import Plan
from gentensor.kernels.scalar.graph import Slot, trace
from gentensor.kernels.scalar.nodes import select
from gentensor.kernels.scalar.scalars import INT64
from tests.kernels.arrays import programs_of, run_map

Q = Quaternion[gt.float32]


def whole(rng, shape, algebra, device="cpu"):
    """Small whole numbers, which add up exactly in any order."""
    width = gt.zeros((), algebra).components.shape
    return gt.tensor(rng.integers(-3, 4, (*shape, *width)), algebra, device=device)


def by_terms(a, b):
    return (a[..., None] * b[..., None, :, :]).sum(-2).numpy()


@pytest.fixture
def every_method(monkeypatch):
    """Runs each contraction by all its methods, demands one result, and collects their names."""
    names = set()

    def plan_contract(self, program, walk):
        found = list(methods.methods(self, program, walk, self.target))
        names.update(method.name.split(",")[0] for method in found)

        def run(addresses):
            slot = program.outputs[0]
            shape = (*(loop.size for loop in walk.kept), slot.scalars)
            strides = (*(loop.strides[2] for loop in walk.kept), slot.type.dtype.itemsize)
            output = at_address(addresses[2] + walk.offsets[2], shape, strides, slot.type.dtype)
            before, results = output.copy(), []
            for method in found:
                output[...] = before
                self.launch(method.plan(), addresses)
                results.append(output.copy())
                np.testing.assert_array_equal(results[-1], results[0], method.name)

        return Plan.of(SimpleNamespace(run=run), 3)

    devices.plan.cache_clear()
    monkeypatch.setattr(Cpu, "plan_contract", plan_contract)
    yield names
    devices.plan.cache_clear()


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(
    ("left", "right"),
    [((19, 37), (37, 53)), ((5, 1, 3, 2), (7, 2, 3)), ((3, 2100), (2100, 2)), ((600, 3), (3, 1))],
    ids=str,
)
def test_products_of_matrices_and_views(left, right, fast, every_method, rng):
    a, b = whole(rng, left, Q), whole(rng, right, Q)
    for x, y in ((a, b), (a.mT.copy().mT, gt.flip(b)), (a[..., ::-2, :], b.mT.copy().mT)):
        np.testing.assert_array_equal(gt.matmul(x, y, fast=fast).numpy(), by_terms(x, y))
    assert {"tiles", "flipped tiles", "fold", "blocks of sums"} <= every_method


@pytest.mark.parametrize("algebra", [Quaternion, Trivector])
@pytest.mark.parametrize(
    "options", [{"padding": 1}, {"stride": 2, "dilation": 2, "groups": 3}], ids=str
)
def test_convolutions_and_their_gradients(algebra, options, every_method, rng):
    x, w = (
        whole(rng, (3, 11, 13, 6), algebra[gt.float32]),
        whole(rng, (3, 2, 6 // options.get("groups", 1), 9), Q),
    )
    x.requires_grad = w.requires_grad = True
    product = (lambda v, q: q * v) if algebra is Trivector else None
    for fast in (False, True):
        y = gt.conv(x, w, product=product, fast=fast, **options)
        y.backward(whole(rng, y.shape, y.algebra))
    assert {"tiles", "flipped tiles", "fold", "blocks", "blocks of sums"} <= every_method


def test_a_table_with_gaps_keeps_infinities_to_themselves(every_method):
    a, b = gt.full((40, 30), Dual(1, np.inf), Dual), gt.full((30, 2), Dual(2, 3), Dual)
    assert (a @ b)[7, 1].item() == Dual(60, np.inf)
    assert "blocks" not in every_method


def test_narrow_products_either_way_round(device, rng):
    a, b = whole(rng, (1100, 37), Q, device), whole(rng, (37, 29), Q, device)
    np.testing.assert_array_equal(gt.matmul(a, b, fast=True).numpy(), by_terms(a, b))
    np.testing.assert_array_equal(gt.matmul(b.T, a.T, fast=True).numpy(), by_terms(b.T, a.T))


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_packets_with_a_tail_and_no_alignment(dtype, device, rng):
    a = rng.integers(0, 99, (3, 1031)).astype(dtype)
    x = gt.tensor(a, device=device)
    np.testing.assert_array_equal((x[:, 1:] + x[0, :-1] + 2).numpy(), a[:, 1:] + a[0, :-1] + 2)


@pytest.mark.parametrize("n", [2, 65521, 2**31 - 1, 2**32, 2**61 - 1, 2**63 - 25])
@pytest.mark.parametrize("depth", [2048, 2049])
def test_residues_stay_exact_at_their_largest(n, depth, rng):
    a, b = rng.integers(max(0, n - 9), n, (2, 17, depth))
    a[0], b[1] = rng.integers(n, size=(2, depth))
    x, y = gt.tensor(a, Mod(n)), gt.tensor(b, Mod(n)).T
    assert (x @ y).numpy().tolist() == (a.astype(object) @ b.T.astype(object) % n).tolist()
    sums = programs_of(lambda: x @ y)[-1].step.outputs[0].type
    assert sums.dtype == ("uint32" if n == 2 else "float64")  # Two elements are packed into bits.


def test_an_algebra_over_residues_goes_through_floats_too(device, rng):
    algebra = Quaternion[GF(2**31 - 1)]
    a, b = (gt.tensor(rng.integers(2**31, size=(19, 19, 4)), algebra, device=device) for _ in "ab")
    np.testing.assert_array_equal((a @ b).numpy(), by_terms(a, b))
    assert programs_of(lambda: a @ b)[-1].step.outputs[0].type.is_float


@pytest.mark.parametrize(("word", "bits"), [(DoubleDouble, 98), (DoubleFloat, 40)])
def test_double_word_sums_whose_errors_lean_one_way(word, bits, device):
    a, b = (gt.arange(1, 18, device=device).astype(word) / n for n in (3, 7))
    found = gt.broadcast_to(a[:, None], (17, 512)) @ gt.broadcast_to(b, (512, 17))
    for row, x in zip(found.tolist(), a.tolist(), strict=True):
        for total, y in zip(row, b.tolist(), strict=True):
            own, first, second = (Fraction(*t.as_integer_ratio()) for t in (total, x, y))
            assert abs(own - 512 * first * second) <= own / 2**bits
            assert total.hi + total.lo == total.hi


def test_double_word_sums_of_infinities(device):
    rows = [[np.inf] + [1] * 20, [1e308] * 21, [np.inf] + [-np.inf] * 20, [0] * 21]
    found = gt.tensor(rows, DoubleDouble, device=device) @ gt.ones(
        (21, 20), DoubleDouble, device=device
    )
    np.testing.assert_array_equal(
        found[:, 3].limbs.numpy(), [[np.inf, 0], [np.inf, 0], [np.nan, 0], [0, 0]]
    )


def test_nan_reaches_a_tropical_sum(device):
    a = gt.tensor([[1, np.nan, 3]] + [[1, 2, 3]] * 40, MaxPlus[gt.float32], device=device)
    np.testing.assert_array_equal((a @ a[1:].T).numpy()[:2, 0], [np.nan, 6])


@pytest.mark.parametrize("seed", range(6))
def test_skipping_the_arms_that_no_lane_takes(seed):
    rng = np.random.default_rng(seed)

    def tangle(x):
        def arm(depth):
            value = values[rng.integers(len(values))]
            for factor in rng.integers(2, 99, rng.choice([1, 15])).tolist():
                value = value * factor + x[1]
            if depth:
                value = value + select(conditions[rng.integers(3)], arm(depth - 1), arm(depth - 1))
            values.append(value)
            return value

        values, conditions = [x[1]], [x[0] < 100, x[0] % 80 < 40, x[0] % 3 == 0]
        return [[arm(3), arm(2)]]

    graph = trace(tangle, Slot(INT64, 2))
    assert any(isinstance(item, branches.Branch) for item in branches.schedule(graph))
    given, found = (
        np.stack([np.arange(300), rng.integers(99, size=300)], 1),
        np.zeros((300, 2), int),
    )
    run_map(find_device("cpu"), Map(graph), given, found)
    np.testing.assert_array_equal(found, evaluate(graph, given)[0])


def test_a_training_step_never_waits_for_the_device(device, monkeypatch, rng):
    options = {"algebra": Quaternion, "device": device}
    net = nn.Sequential(
        nn.Conv2d(1, 2, 3, padding=1, **options),
        nn.BatchNorm(2, **options),
        nn.functional.relu,
        nn.Dropout(0.5),
    )
    optimizer, x = optim.Adam(net.parameters()), whole(rng, (2, 4, 4, 1), Q, device)
    before = net[0].weight.copy()
    with monkeypatch.context() as patch:
        for name in ("download", "synchronize"):
            patch.setattr(find_device(device), name, lambda *_, name=name: pytest.fail(name))
        y = net(x)
        nn.functional.mse_loss(y, gt.zeros_like(y)).backward()
        optim.clip_grad_norm(net.parameters(), 1)
        optimizer.step()
    assert (net[0].weight != before).all()


def test_residues_under_a_table_whose_ratios_would_round(rng):
    algebra = gt.from_table("Sevenths", [[[3, 0], [7, 0]], [[0, 3], [0, 1]]])[GF(1009)]
    a, b = (gt.tensor(rng.integers(1009, size=(*s, 2)), algebra) for s in ((30, 1), (1, 30)))
    b.components[0, 0, 0] += 3 * 1009
    assert (a @ b).tolist() == (a * b).tolist()


def test_a_subclass_multiplies_matrices_by_its_own_operators():
    class Larger(GF(7)):
        def __add__(self, other):
            return self.unchecked(gt.maximum(self.value, other.value))

    class Coarse(DoubleDouble, limb=np.float64):
        def __mul__(self, other):
            return self.unchecked(self.hi * other.hi, 0 * self.lo)

    a, third = gt.tensor([[1, 2], [3, 4]], Larger), gt.ones((1, 1), Coarse) / 3
    assert (a @ a).numpy().tolist() == [[6, 2], [5, 6]]
    assert (third @ third).limbs.tolist() == (third * third).limbs.tolist()


def test_a_division_after_an_arm_that_was_skipped():
    def f(c, a, b):
        long = a // b
        for _ in range(15):
            long = long * long + a
        return gt.where(c > 0, long, 0) + gt.where(c > 0, c // b, 1)

    a = gt.arange(100)
    assert gt.map(f, a * 0, a, a + 1).tolist() == [1] * 100
