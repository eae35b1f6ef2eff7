"""Maps that treat all components alike, run on the components. One kernel serves every algebra."""

from __future__ import annotations

from gentensor.kernels.programs.loops import Loop, merged
from gentensor.kernels.programs.primitives import Map
from gentensor.kernels.scalar.graph import on_one_component


def on_components(program: Map, loops: list[Loop]) -> tuple[Map, list[Loop]]:
    """The map of single components, with a loop over them. Any other map stays as it is."""
    single = on_one_component(program.function, program.uniform)
    if single is None:
        return program, loops
    flat = Map(single, program.uniform)
    slots = enumerate(flat.inputs + flat.outputs)
    strides = tuple(0 if n in program.uniform else slot.nbytes for n, slot in slots)
    return flat, merged([*loops, Loop(program.outputs[0].width, strides)], len(strides))
