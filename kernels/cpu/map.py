"""The map kernel."""

from __future__ import annotations

from functools import lru_cache

from gentensor.kernels.cpu.builder import Module
from gentensor.kernels.cpu.elements import Elements, load_planar, load_repeated, store_planar
from gentensor.kernels.cpu.jit import Call, Library, Target
from gentensor.kernels.cpu.vectors import compute, lanes_for
from gentensor.kernels.cpu.walking import Table, table_of
from gentensor.kernels.device import Launch
from gentensor.kernels.loops import Loop, Walk, points
from gentensor.kernels.lowering import lower
from gentensor.kernels.programs import Map

_WORK_PER_RANGE = 1 << 21
"""Bytes moved plus operations done by one thread at a time: enough to repay waking it."""


def map_source(program: Map, target: Target) -> str:
    slots = program.inputs + program.outputs
    lanes = lanes_for([program.function], target.vector_bytes)
    module = Module()
    f = module.function("map", ["ptr", "i64", "i64", *["ptr"] * len(slots)], exported=True)
    plan, begin, end, *arrays = f.arguments
    table = Table(plan, len(slots))
    uniform = {n: load_repeated(slots[n], arrays[n], lanes) for n in program.uniform}

    with table.runs(begin, end) as run, f.loop(0, run.length, lanes) as column:
        count = (run.length - column).at_most(lanes)
        places = [
            Elements.strided(slot, lanes, array + offset + column * stride, stride, count)
            for slot, array, offset, stride in zip(
                slots, arrays, run.offsets, table.strides, strict=True
            )
        ]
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
    return Library(map_source(program, target), ["map"], target)


def filling_lanes(loops: list[Loop], lanes: int) -> list[Loop]:
    """The loops with a longer one innermost, if the innermost would leave most lanes idle."""
    if 2 * loops[-1].size > lanes:
        return loops
    best = max(range(len(loops)), key=lambda n: (min(loops[n].size, 4 * lanes), n))
    return [*loops[:best], *loops[best + 1 :], loops[best]]


def grain_for(cost: int) -> int:
    """How many points of a given cost make a range for one thread."""
    return max(64, _WORK_PER_RANGE // cost // 64 * 64)


def plan_map(program: Map, walk: Walk, target: Target) -> Launch:
    slots = program.inputs + program.outputs
    loops = filling_lanes(walk.kept, lanes_for([program.function], target.vector_bytes))
    call = Call(_library(program, target), "map", len(slots), table_of(loops, walk.offsets))
    total = points(loops)
    grain = grain_for(sum(slot.nbytes for slot in slots) + len(lower(program.function).steps))
    return lambda arrays: call.run(arrays, total, grain)
