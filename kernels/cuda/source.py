"""Renders the templates for a program. Every decision is made here, before rendering."""

from __future__ import annotations

import math
from collections.abc import Sized
from functools import lru_cache, partial

import jinja2

from gentensor.kernels.cuda.driver import MOST_SHARED_BYTES, THREADS
from gentensor.kernels.cuda.jobs import USUAL_LOOPS
from gentensor.kernels.cuda.spelling import device_function, element_type
from gentensor.kernels.cuda.tiles import WIDEST_ACCESS, Aspect, Tile, run_of, tile_for
from gentensor.kernels.lowering.rewriting import lower, stored
from gentensor.kernels.programs.primitives import (
    BY_RANK,
    SETTLING_PERIOD,
    Contract,
    Fold,
    Gather,
    Map,
    Program,
    RaggedFold,
    Scan,
    SegmentedFold,
    WithEpilogue,
)
from gentensor.kernels.scalar.checks import NO_FAILURE
from gentensor.kernels.scalar.graph import Graph

TABLE_PART_BYTES = 8 * THREADS
"""One launch fills so much of a graph's table, a word for each thread."""

_MOST_PACKET, _MOST_PACKET_STEPS = 8, 100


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
    if not is_short or widest >= WIDEST_ACCESS:
        return 1
    return min(_MOST_PACKET, WIDEST_ACCESS // math.gcd(WIDEST_ACCESS, widest))


def _render(template: str, functions: dict[str, Graph], **values: object) -> str:
    spelled = [device_function(name, graph) for name, graph in functions.items()]
    return _TEMPLATES.get_template(f"{template}.cu.j2").render(functions=spelled, **values)


@lru_cache(maxsize=1)
def table_source() -> str:
    return _render("table", {})


@lru_cache(maxsize=1024)
def cuda_source(program: Program, most_loops: int = USUAL_LOOPS) -> str:
    """The CUDA C++ module for a program. A contraction gets its largest tile."""
    if isinstance(program, Contract | WithEpilogue):
        contract = program if isinstance(program, Contract) else program.contract
        tile = tile_for(contract, Aspect.SQUARE, MOST_SHARED_BYTES)
        return contract_source(program, tile, most_loops)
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
        return render(
            "segments",
            {"start": program.start, "step": program.step, "finish": program.finish},
            inputs=inputs,
            outputs=outputs,
            arrays=arrays,
            total=total,
            updates=program.updates,
        )
    if isinstance(program, RaggedFold):
        return render(
            "ragged",
            {"start": program.start, "step": program.step, "finish": program.finish},
            inputs=inputs,
            total=element_type(program.step.inputs[0]),
            output=outputs[0],
            picks=program.picks,
            first_operand=program.first_operand,
            by_rank=BY_RANK,
        )
    if isinstance(program, Scan):
        return render("scan", {"step": program.step}, inputs=inputs, outputs=outputs, arrays=arrays)
    assert isinstance(program, Fold)
    monoid = program.monoid
    return render(
        "fold",
        {"start": monoid.start, "term": program.term, "combine": monoid.combine},
        inputs=inputs,
        output=outputs[0],
        arrays=arrays,
        width=stored(program.outputs[0]).width,
        gated=program.gated,
    )


@lru_cache(maxsize=1024)
def contract_source(
    whole: Contract | WithEpilogue, tile: Tile, most_loops: int = USUAL_LOOPS
) -> str:
    program, fused = (whole, None) if isinstance(whole, Contract) else (whole.contract, whole)
    functions = {
        "pack_left": program.pack_left,
        "pack_right": program.pack_right,
        "start": program.partial.start,
        "step": program.step,
        "finish": program.finish,
    }
    if program.settle:
        functions["settle"] = program.settle
    if fused:
        functions["epilogue"] = fused.epilogue.function
    total, left_plane, right_plane = program.step.inputs
    arrays = len(whole.inputs + whole.outputs)
    return _render(
        "contract",
        functions,
        most_loops=most_loops,
        inputs=[element_type(slot) for slot in whole.inputs],
        outputs=[element_type(slot) for slot in whole.outputs],
        arrays=arrays,
        fused=fused,
        uniform=fused.uniform if fused else (),
        left_plane=element_type(left_plane),
        right_plane=element_type(right_plane),
        total=element_type(total),
        left_planes=len(program.pack_left.outputs),
        right_planes=len(program.pack_right.outputs),
        sums=len(program.finish.inputs),
        terms=program.terms,
        factors=program.factors and program.factors.name.lower(),
        tile=tile,
        row_run=run_of(left_plane, tile.rows),
        column_run=run_of(right_plane, tile.columns),
        shared_bytes=tile.shared_bytes(program, arrays),
        settles=bool(program.settle),
        settling_period=SETTLING_PERIOD,
    )
