"""The map kernel."""

from __future__ import annotations

from functools import lru_cache

from gentensor.kernels.cpu.builder import Module
from gentensor.kernels.cpu.calls import Call, Kernel, return_if_stopped
from gentensor.kernels.cpu.elements import (
    Elements,
    load_planar,
    load_repeated,
    prefetch,
    store_planar,
)
from gentensor.kernels.cpu.jit import Library, Target
from gentensor.kernels.cpu.vectors import compute, cycles_of, lanes_for, operations_in
from gentensor.kernels.cpu.walking import Table, table_of
from gentensor.kernels.device import Launch
from gentensor.kernels.graph import on_one_component
from gentensor.kernels.loops import Loop, Walk, merged, points
from gentensor.kernels.nodes import ELEMENTARY
from gentensor.kernels.programs import Map

_LONG_CHAIN = 150
_AHEAD = 2048


def _lanes(program: Map, target: Target) -> int:
    """Each step of a polynomial waits for the last, so two vectors keep a core busier."""
    is_chain = program.function.ops & ELEMENTARY and operations_in(program.function) < _LONG_CHAIN
    return lanes_for([program.function], target.vector_bytes) * (2 if is_chain else 1)


def map_source(program: Map, target: Target) -> str:
    slots, lanes, module = program.inputs + program.outputs, _lanes(program, target), Module()
    f, plan, arrays, begin, end, _ = Kernel.of(module, len(slots))
    table = Table(plan, len(slots))
    uniform = {n: load_repeated(slots[n], arrays[n], lanes) for n in program.uniform}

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
            for place in (place for n, place in enumerate(places) if n not in uniform):
                prefetch(place.slot, lanes, place.start + _AHEAD)
        inputs = [uniform.get(n) or places[n].load() for n in range(len(program.inputs))]
        results = compute(f, program.function, lanes, *inputs)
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
    """A function that treats all components alike runs on them as one flat row, with no shuffles.

    Its kernel then serves every algebra. A row too short for a vector is left as elements.
    """
    single = on_one_component(program.function, program.uniform)
    if single is None:
        return program, loops
    flat = Map(single, program.uniform)
    slots = enumerate(flat.inputs + flat.outputs)
    strides = tuple(0 if n in program.uniform else slot.nbytes for n, slot in slots)
    row = merged([*loops, Loop(program.outputs[0].width, strides)], len(strides))
    is_short = row[-1].size < lanes_for([single], target.vector_bytes) and points(row) > 4096
    return (program, loops) if is_short else (flat, row)


def plan_map(program: Map, walk: Walk, target: Target) -> Launch:
    program, loops = _flattened(program, walk.kept, target)
    loops = filling_lanes(loops, lanes_for([program.function], target.vector_bytes))
    cycles = cycles_of(program.function, program.inputs + program.outputs, target.vector_bytes)
    plan = table_of(loops, walk.offsets)
    return Call(_library(program, target), plan, points(loops), cycles, unit=64).run
