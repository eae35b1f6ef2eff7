"""The scan kernel. Each lane carries the state of one sequence."""

from __future__ import annotations

from functools import lru_cache

from gentensor.kernels.cpu.builder import Module, Operand, Variables
from gentensor.kernels.cpu.calls import Job, Kernel, return_if_stopped
from gentensor.kernels.cpu.elements import Elements
from gentensor.kernels.cpu.jit import Library, Target
from gentensor.kernels.cpu.map import filling_lanes
from gentensor.kernels.cpu.vectors import compute, cycles_of, lanes_for
from gentensor.kernels.cpu.walking import Table, table_of
from gentensor.kernels.programs.loops import Walk, points
from gentensor.kernels.programs.primitives import Scan
from gentensor.kernels.runtime.plans import Plan


def scan_source(program: Scan, target: Target) -> str:
    slots = program.inputs + program.outputs
    lanes = lanes_for([program.step], target.vector_bytes)
    module = Module()
    f, plan, arrays, begin, end, _ = Kernel.of(module, len(slots))
    length, *steps = (plan[n] for n in range(1 + len(slots)))
    table = Table(plan + 8 * (1 + len(slots)), len(slots))
    with table.runs(begin, end) as run, f.loop(0, run.length, lanes) as column:
        count = (run.length - column).at_most(lanes)

        def place(n: int, position: Operand) -> Elements:
            start = arrays[n] + run.offsets[n] + column * table.strides[n] + steps[n] * position
            return Elements.strided(slots[n], lanes, start, table.strides[n], count)

        members, first_output = len(program.outputs), len(program.inputs)
        state = [Variables(f, place(n, 0).load()) for n in range(members)]
        with f.loop(0, length) as position:
            return_if_stopped(plan)
            inputs = [place(n, position).load() for n in range(members, first_output)]
            following = compute(f, program.step, lanes, *(x.get() for x in state), *inputs)
            for n, member in enumerate(following):
                state[n].set(member)
                place(first_output + n, position).store(member)
    return str(module)


@lru_cache(maxsize=1024)
def _library(program: Scan, target: Target) -> Library:
    return Library(scan_source(program, target), ["kernel"], target)


def plan_scan(program: Scan, walk: Walk, target: Target) -> Plan:
    ((length, steps),) = walk.reduced
    loops = filling_lanes(walk.kept, lanes_for([program.step], target.vector_bytes))
    plan = [length, *steps, *table_of(loops, walk.offsets)]
    cycles = cycles_of(program.step, program.inputs, target.vector_bytes) * max(1, length)
    return Job(_library(program, target), plan, len(steps), points(loops), cycles, unit=16).plan()
