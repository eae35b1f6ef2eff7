"""Renders the templates for a program. Every decision is made here, before rendering."""

from __future__ import annotations

import math
from collections.abc import Sized
from functools import lru_cache, partial

import jinja2

from gentensor.kernels.cuda.spelling import device_function, element_type
from gentensor.kernels.cuda.tiles import Tile
from gentensor.kernels.lowering.rewriting import lower, stored
from gentensor.kernels.programs.primitives import (
    SETTLING_PERIOD,
    Fold,
    Gather,
    Map,
    Program,
    Scan,
    SegmentedFold,
)
from gentensor.kernels.scalar.checks import NO_FAILURE
from gentensor.kernels.scalar.graph import Graph

THREADS = 256

USUAL_LOOPS = 16
MOST_LOOPS = 64
"""A kernel's parameters have room for so many loops. It gets the larger room only if it must."""

_MOST_PACKET_STEPS = 100


def _names(prefix: str, items: Sized) -> list[str]:
    return [f"{prefix}{n}" for n in range(len(items))]


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("gentensor.kernels.cuda"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.globals.update(threads=THREADS, no_failure=NO_FAILURE, names=_names)


def packet_of(program: Map) -> int:
    """How many elements a thread takes to move 16 bytes. A long function is not bound by memory."""
    if program.counted:
        return 1
    slots = enumerate(program.inputs + program.outputs)
    widest = max(slot.nbytes for n, slot in slots if n not in program.uniform)
    is_short = len(lower(program.function, cuda=True).steps) <= _MOST_PACKET_STEPS
    return min(4, 16 // math.gcd(16, widest)) if is_short and widest < 16 else 1


def _render(template: str, functions: dict[str, Graph], **values: object) -> str:
    spelled = [device_function(name, graph) for name, graph in functions.items()]
    return _TEMPLATES.get_template(f"{template}.cu.j2").render(functions=spelled, **values)


@lru_cache(maxsize=1024)
def cuda_source(program: Program, narrow: bool = False, most_loops: int = USUAL_LOOPS) -> str:
    """The CUDA C++ module for a program. A `narrow` contraction has few columns."""
    inputs = [element_type(slot) for slot in program.inputs]
    outputs = [element_type(slot) for slot in program.outputs]
    arrays, render = len(inputs) + len(outputs), partial(_render, most_loops=most_loops)
    if isinstance(program, Map):
        return render(
            "map",
            {"function": program.function},
            inputs=inputs,
            outputs=outputs,
            arrays=arrays,
            uniform=program.uniform,
            counted=program.counted,
            flagged=program.flagged,
            packet=packet_of(program),
        )
    if isinstance(program, Gather):
        return render("gather", {}, element=outputs[0])
    if isinstance(program, SegmentedFold):
        total = element_type(program.step.inputs[0])
        return render("segments", program._asdict(), term=inputs[0], total=total, output=outputs[0])
    if isinstance(program, Scan):
        return render("scan", {"step": program.step}, inputs=inputs, arrays=arrays)
    if isinstance(program, Fold):
        monoid = program.monoid
        return render(
            "fold",
            {"start": monoid.start, "term": program.term, "combine": monoid.combine},
            inputs=inputs,
            output=outputs[0],
            arrays=arrays,
            width=stored(program.outputs[0]).width,
        )
    total, left_plane, right_plane = map(element_type, program.step.inputs)
    return render(
        "contract",
        {
            "pack_left": program.pack_left,
            "pack_right": program.pack_right,
            "start": program.partial.start,
            "step": program.step,
            "finish": program.finish,
            **({"settle": program.settle} if program.settle else {}),
        },
        left=inputs[0],
        right=inputs[1],
        output=outputs[0],
        left_plane=left_plane,
        right_plane=right_plane,
        total=total,
        left_planes=len(program.pack_left.outputs),
        right_planes=len(program.pack_right.outputs),
        sums=len(program.finish.inputs),
        terms=program.terms,
        tile=Tile.of(program, narrow),
        settles=bool(program.settle),
        settling_period=SETTLING_PERIOD,
    )
