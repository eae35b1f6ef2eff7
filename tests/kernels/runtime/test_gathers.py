"""The primitives that go by indices, on each back end, against loops."""

import operator
import re
from functools import reduce

import numpy as np
import pytest

from gentensor import require
from gentensor.kernels.cuda.nvrtc import compile_cuda
from gentensor.kernels.cuda.source import cuda_source
from gentensor.kernels.devices import find_device
from gentensor.kernels.programs.loops import Index, Nest, counters
from gentensor.kernels.programs.primitives import (
    BY_RANK,
    Gather,
    Map,
    RaggedFold,
    Relaxation,
    SegmentedFold,
)
from gentensor.kernels.programs.recipes import real_addition
from gentensor.kernels.runtime.reference import Reference
from gentensor.kernels.scalar.checks import with_flag
from gentensor.kernels.scalar.graph import Slot, componentwise, trace
from gentensor.kernels.scalar.scalars import FLOAT64, INT64

SLOT = Slot(FLOAT64, 3)
IN_ORDER = SegmentedFold(
    real_addition(SLOT).start,
    componentwise(lambda total, value: total / 2 + value, SLOT),
    trace(lambda total: [total[::-1]], SLOT),
)
RAGGED = RaggedFold(
    IN_ORDER.start,
    trace(lambda *x: [[t / 2 + a * b + c for t, a, b, c in zip(*x, strict=True)]], *[SLOT] * 4),
    IN_ORDER.finish,
    (BY_RANK, 0, None),
)
SIZES = [(1, 1, 1), (5, 19, 3), (3, 700, 1), (300, 41, 37)]


def run(device, program, nest, *values):
    target = Reference() if device == "reference" else find_device(device)
    arrays = [target.upload(x.copy()) for x in values]
    target.run(program, nest, arrays)
    return target.download(arrays[-1])


def some_indices(size, shape, rng):
    """A few are far outside."""
    outside = rng.choice([-(2**62), -1, size, 2**62], shape)
    return np.where(rng.random(shape) < 0.1, outside, rng.integers(0, size, shape))


@pytest.mark.parametrize(("size", "count", "columns"), SIZES)
def test_a_gather_clamps(size, count, columns, device, rng):
    source, index = rng.normal(size=(size, columns, 3)), some_indices(size, (count, columns), rng)
    i, j = counters(2)
    nest = Nest((count, columns), ((Index(), j), (i, j), (i, j)))
    expected = source[index.clip(0, size - 1), np.arange(columns)]
    for where in (device, "reference"):
        found = run(where, Gather(SLOT), nest, source, index[..., None], np.zeros_like(expected))
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(("size", "count", "columns"), SIZES)
def test_segments_fold_in_order(size, count, columns, device, rng):
    values, index = rng.normal(size=(count, columns, 3)), some_indices(size, (count, columns), rng)
    before, totals = rng.normal(size=(size, columns, 3)), {}
    for (n, column), place in np.ndenumerate(index):
        if 0 <= place < size:
            totals[place, column] = totals.get((place, column), 0) / 2 + values[n, column]
    expected = before.copy()
    for place, total in totals.items():
        expected[place] = total[::-1]
    order = np.argsort(index, 0, kind="stable")
    nest = Nest((columns,), ((Index(), *counters(1)),) * 4)
    for where in (device, "reference"):
        found = run(where, IN_ORDER, nest, values, index[..., None], order[..., None], before)
        np.testing.assert_array_equal(found, expected)


def exchange(total, single, first, second):
    return [list(map(operator.mul, total, single)), list(map(operator.sub, second, first))]


UPDATING = IN_ORDER._replace(finish=trace(exchange, *[SLOT] * 4), updates=True)


@pytest.mark.parametrize(("size", "count", "columns"), SIZES)
def test_segments_update_whole_rows(size, count, columns, device, rng):
    values, index = rng.normal(size=(count, columns, 3)), some_indices(size, count, rng)
    single, (first, second) = rng.normal(size=3), rng.normal(size=(2, size, columns, 3))
    expected = [first.copy(), second.copy()]
    for place in set(index) & set(range(size)):
        total = reduce(lambda total, value: total / 2 + value, values[index == place])
        expected[0][place], expected[1][place] = total * single, second[place] - first[place]
    row, column = (Index(), *counters(1)), (Index(),)
    nest = Nest((columns,), (row, column, column, (), row, row))
    inputs = values, index[:, None], np.argsort(index, kind="stable")[:, None], single
    for target in (find_device(device), Reference()):
        arrays = [target.upload(x.copy()) for x in (*inputs, first, second)]
        target.run(UPDATING, nest, arrays)
        np.testing.assert_array_equal(list(map(target.download, arrays[-2:])), expected)


@pytest.mark.parametrize(("size", "count", "columns"), SIZES)
def test_a_ragged_fold_stays_inside(size, count, columns, device, rng):
    (begins, ends), index = some_indices(count, (2, 11), rng), some_indices(size, count, rng)
    a, b, c = (rng.normal(size=(*shape, 3)) for shape in ((count,), (size, columns), (11,)))
    b[0] = b[-1]
    expected = np.zeros((11, columns, 3))
    for row, total in enumerate(expected):
        for rank in range(max(begins[row], 0), min(ends[row], count)):
            total[...] = total / 2 + a[rank] * b[index[rank].clip(0, size - 1)] + c[row]
    i, j = counters(2)
    nest = Nest((11, columns), ((i,), (i,), (Index(),), (Index(),), (Index(), j), (i,), (i, j)))
    integers = [x[:, None] for x in (begins, ends, index)]
    for where in (device, "reference"):
        found = run(where, RAGGED, nest, *integers, a, b, c, np.zeros_like(expected))
        np.testing.assert_array_equal(found, expected[..., ::-1])


def test_a_relaxation_stays_inside():
    """Node 0 has every edge, and their targets are clamped."""
    real, cpu = Slot(FLOAT64, 1), find_device("cpu")
    step = trace(lambda old, x, w: [[x[0] + w[0]], [x[0] + w[0] < old[0]]], real, real, real)
    inputs = [-(2**62), 2**62, 2**62, 2**62], [-5, 2**62], [3.0, 2.0]
    outputs = [0.0, 9.0, 9.0], [True, False, False], [-1] * 3, [0] * 3, [0]
    arrays = [cpu.upload(np.array(x)[:, None]) for x in (*inputs, *outputs)]
    cpu.run(Relaxation(step), Nest((), ((Index(),),) * 8), arrays)
    labels, waiting, parents, _, rounds = (cpu.download(x).ravel().tolist() for x in arrays[3:])
    assert (labels, waiting, parents, rounds) == ([0, 9, 2], [False] * 3, [-1, -1, 1], [2])


def flagged_map():
    graph = trace(lambda n: [[require(n[0], n[0] < 7, "too large")]], Slot(INT64, 1))
    return Map(with_flag(graph)[0], counted=(0, 1), flagged=True)


@pytest.mark.parametrize(
    "program", [Gather(SLOT), IN_ORDER, RAGGED, flagged_map()], ids=lambda p: type(p).__name__
)
def test_nvrtc_compiles_them(program, nvrtc):
    cubin, log = compile_cuda(cuda_source(program), "sm_90")
    assert cubin.startswith(b"\x7fELF")
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}
    assert "warning" not in log
