"""The map kernel."""

from __future__ import annotations

from functools import lru_cache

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

_AHEAD = 2048
"""How many bytes ahead to prefetch."""

_FEW_POINTS = 4096
"""For so few, a kernel of the elements' own would not repay its compilation."""


def _lanes(program: Map, target: Target) -> int:
    """Each step of a polynomial waits for the last, so two vectors keep a core busier."""
    is_chain = program.function.ops & ELEMENTARY and operations_in(program.function) < _LONG_CHAIN
    return lanes_for([program.function], target.vector_bytes) * (2 if is_chain else 1)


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


def map_source(program: Map, target: Target) -> str:
    slots, lanes, module = program.inputs + program.outputs, _lanes(program, target), Module()
    f, plan, arrays, begin, end, _ = Kernel.of(module, len(slots))
    table = Table(plan, len(slots))
    uniform = {n: load_repeated(slots[n], arrays[n], lanes) for n in program.uniform}
    unstored = {*program.uniform, *program.counted}

    with table.runs(begin, end) as run, f.loop(0, run.length, lanes) as column:
        return_if_stopped(plan)
        count = (run.length - column).at_most(lanes)
        places = [
            Elements.strided(slot, lanes, array + offset + column * stride, stride, count)
            for slot, array, offset, stride in zip(
                slots, arrays, run.offsets, table.strides, strict=True
            )
        ]
        with f.when(run.length > _AHEAD):  # The processor's own prefetching stops at each page.
            for place in (place for n, place in enumerate(places) if n not in unstored):
                prefetch(place.slot, lanes, place.start + _AHEAD)
        given = uniform | {n: _counted(places[n]) for n in program.counted}
        inputs = [given.get(n) or places[n].load() for n in range(len(program.inputs))]
        results = compute(f, program.function, lanes, *inputs)
        if program.flagged:
            _lower_flag(places.pop().start, results.pop()[0], lanes)
        for place, result in zip(places[len(inputs) :], results, strict=True):
            place.store(result)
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
