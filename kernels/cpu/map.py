"""The map kernel."""

from __future__ import annotations

import operator
from functools import lru_cache, reduce

from gentensor.kernels.cpu.builder import Module, Value
from gentensor.kernels.cpu.calls import Job, Kernel, return_if_stopped
from gentensor.kernels.cpu.elements import (
    Elements,
    load_planar,
    load_repeated,
    prefetch,
    store_planar,
)
from gentensor.kernels.cpu.jit import Library, Target
from gentensor.kernels.cpu.vectors import (
    any_lane_is,
    compute,
    cycles_of,
    from_scalars,
    lanes_for,
    operations_in,
    splat,
)
from gentensor.kernels.cpu.walking import Table, table_of
from gentensor.kernels.programs.loops import Loop, Walk, points
from gentensor.kernels.programs.primitives import Map
from gentensor.kernels.runtime.flattening import on_components
from gentensor.kernels.runtime.plans import Plan
from gentensor.kernels.scalar.checks import NO_FAILURE
from gentensor.kernels.scalar.nodes import ELEMENTARY

_LONG_CHAIN = 150
"""With more operations than this, two vectors at a time would spill registers."""

_FEW_OPERATIONS = 16

MOST_PLAIN_OPERATIONS = 96
"""Beside a longer function, asking at each step how the operands lie costs little."""

_LEAST_PLAIN_VECTORS = 4
_CONVERSION_OPERATIONS = 6

_AHEAD = 2048
"""How many bytes ahead to prefetch."""

_FEW_POINTS = 4096
"""For so few, a kernel of the elements' own would not repay its compilation."""


def _lanes(program: Map, target: Target) -> int:
    """Each step of a polynomial waits for the last, so two vectors keep a core busier.

    Single halves also go two vectors at a time, as it takes two to fill a register with them.
    Little more than a lookup goes four at a time, or the loop itself would take half the time.
    """
    graph, slots = program.function, program.inputs + program.outputs
    if "lookup" in graph.ops and operations_in(graph) <= _FEW_OPERATIONS:
        return 4 * lanes_for([graph], target.vector_bytes)
    has_halves = any(x.type.is_half for x in slots) and all(x.width == 1 for x in slots)
    is_double = (has_halves or graph.ops & ELEMENTARY) and operations_in(graph) < _LONG_CHAIN
    return lanes_for([graph], target.vector_bytes) * (2 if is_double else 1)


def _counted(place: Elements) -> list[Value]:
    """The value of a counter is its address."""
    f, lanes = place.start.function, place.lanes
    vector = f"<{lanes} x i64>"
    numbers = from_scalars([f.integer(lane) for lane in range(lanes)])
    last = splat(place.count - 1, lanes)
    numbers = f.select(f.emit(f"<{lanes} x i1>", f"icmp slt {numbers}, {last.name}"), numbers, last)
    distances = f.emit(vector, f"mul {numbers}, {splat(place.step(0), lanes).name}")
    first = splat(f.emit("i64", f"ptrtoint {place.start} to i64"), lanes)
    return [f.emit(vector, f"add {first}, {distances.name}")]


def _lower_flag(flag: Value, codes: Value, lanes: int) -> None:
    f = flag.function
    clear = splat(f.integer(NO_FAILURE), lanes)
    fails = f.emit(f"<{lanes} x i1>", f"icmp ne {codes}, {clear.name}")
    with f.when(any_lane_is(fails, True)), f.loop(0, lanes) as lane:
        flag.atomic("min", 0, f.emit("i64", f"extractelement {codes}, {lane}"))


def _step(program: Map, places: list[Elements], uniform: dict[int, list[Value]]) -> None:
    """One vector of points."""
    f, lanes = places[0].start.function, places[0].lanes
    given = uniform | {n: _counted(places[n]) for n in program.counted}
    inputs = [given.get(n) or places[n].load() for n in range(len(program.inputs))]
    results, targets = compute(f, program.function, lanes, *inputs), places[len(inputs) :]
    if program.flagged:
        _lower_flag(targets.pop().start, results.pop()[0], lanes)
    for place, result in zip(targets, results, strict=True):
        place.store(result)


def _fetch_ahead(program: Map, places: list[Elements], distance: Value | int) -> None:
    """The processor's own prefetching stops at each page."""
    for n, place in enumerate(places):
        if n not in program.uniform + program.counted:
            prefetch(place.slot, place.lanes, place.start + distance)


def _plain_steps(
    program: Map,
    plan: Value,
    firsts: list[Elements],
    uniform: dict[int, list[Value]],
    length: Value,
) -> Value:
    """Take whole vectors with no branch, if each operand is adjacent or repeats. Say how far."""
    f, lanes, inputs = plan.function, firsts[0].lanes, len(program.inputs)
    fits = [
        x.adjacent | x.repeated if x.repeated is not None and n < inputs else x.adjacent
        for n, x in enumerate(firsts)
        if n not in uniform
    ]
    is_plain = reduce(operator.and_, fits, length > _LEAST_PLAIN_VECTORS * lanes - 1)
    stop = f.select(is_plain, length - length % lanes, f.integer(0))
    with f.when(is_plain):
        starts = [
            x.laid_adjacent() if n < inputs and n not in uniform else x.start
            for n, x in enumerate(firsts)
        ]
        ahead = f.select(length > _AHEAD, f.integer(_AHEAD), f.integer(0))
        with f.loop(0, stop, lanes) as column:
            return_if_stopped(plan)
            places = [
                Elements.whole(x.slot, lanes, start + column * x.step(0))
                for x, start in zip(firsts, starts, strict=True)
            ]
            _fetch_ahead(program, places, ahead)
            _step(program, places, uniform)
    return stop


def _plain_operations(program: Map) -> int:
    """Those that do not only widen or round halves, which a load or a store would hide."""
    halves = sum(x.width for x in program.inputs + program.outputs if x.type.is_half)
    return operations_in(program.function) - _CONVERSION_OPERATIONS * halves


def map_source(program: Map, target: Target) -> str:
    slots, lanes, module = program.inputs + program.outputs, _lanes(program, target), Module()
    f, plan, arrays, begin, end, _ = Kernel.of(module, len(slots))
    table = Table(plan, len(slots))
    uniform = {n: load_repeated(slots[n], arrays[n], lanes) for n in program.uniform}
    is_short = _plain_operations(program) <= MOST_PLAIN_OPERATIONS

    with table.runs(begin, end) as run:

        def places(column: Value, count: Value) -> list[Elements]:
            return [
                Elements.strided(slot, lanes, array + offset + column * stride, stride, count)
                for slot, array, offset, stride in zip(
                    slots, arrays, run.offsets, table.strides, strict=True
                )
            ]

        done = f.integer(0)
        if is_short and not (program.counted or program.flagged):
            done = _plain_steps(program, plan, places(done, f.integer(lanes)), uniform, run.length)
        with f.loop(done, run.length, lanes) as column:
            return_if_stopped(plan)
            own = places(column, (run.length - column).at_most(lanes))
            with f.when(run.length > _AHEAD):
                _fetch_ahead(program, own, _AHEAD)
            _step(program, own, uniform)
    return str(module)


def element_source(program: Map, name: str) -> str:
    """`name(*inputs, *outputs)` on pointers to single elements, for another compiler to inline."""
    module = Module(inline=True)
    f = module.function(name, ["ptr"] * len(program.inputs + program.outputs), exported=True)
    inputs = [load_planar(*pair, 1) for pair in zip(program.inputs, f.arguments, strict=False)]
    results = compute(f, program.function, 1, *inputs)
    for output in zip(program.outputs, f.arguments[len(inputs) :], results, strict=True):
        store_planar(*output)
    return str(module)


@lru_cache(maxsize=1024)
def _library(program: Map, target: Target) -> Library:
    return Library(map_source(program, target), ["kernel"], target)


def filling_lanes(loops: list[Loop], lanes: int) -> list[Loop]:
    """The loops with a longer one innermost, if the innermost would leave most lanes idle."""
    if 2 * loops[-1].size > lanes:
        return loops
    best = max(range(len(loops)), key=lambda n: (min(loops[n].size, 4 * lanes), n))
    return [*loops[:best], *loops[best + 1 :], loops[best]]


def _flattened(program: Map, loops: list[Loop], target: Target) -> tuple[Map, list[Loop]]:
    """One flat row of components needs no shuffles. A row too short for a vector stays elements."""
    flat, row = on_components(program, loops)
    is_short = row[-1].size < lanes_for([flat.function], target.vector_bytes)
    return (program, loops) if is_short and points(row) > _FEW_POINTS else (flat, row)


def plan_map(program: Map, walk: Walk, target: Target) -> Plan:
    program, loops = _flattened(program, walk.kept, target)
    loops = filling_lanes(loops, lanes_for([program.function], target.vector_bytes))
    slots = program.inputs + program.outputs
    cycles = cycles_of(program.function, slots, target.vector_bytes)
    words = table_of(loops, walk.offsets)
    return Job(_library(program, target), words, len(slots), points(loops), cycles, unit=64).plan()
