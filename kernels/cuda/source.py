"""Renders the templates for a program. Every decision is made here, before rendering."""

from __future__ import annotations

from collections.abc import Sized
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jinja2

from gentensor.kernels.cuda.spelling import device_function, element_type
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.graph import Graph
from gentensor.kernels.lowering import stored
from gentensor.kernels.programs import Contract, Fold, Map, Program, Scan

THREADS = 256
MOST_LOOPS = 16
MOST_SHARED_BYTES = 48 << 10

_SUM_BYTES = 256
"""The registers that a thread gives to its sums: 64 of 255."""


def _names(prefix: str, items: Sized) -> list[str]:
    return [f"{prefix}{n}" for n in range(len(items))]


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("gentensor.kernels.cuda"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.globals.update(threads=THREADS, most_loops=MOST_LOOPS, names=_names)


@dataclass(frozen=True)
class Tile:
    """A block of `side` squared threads, each with `rows` by `columns` results in registers."""

    side: int
    rows: int
    columns: int
    depth: int
    shared_bytes: int

    @classmethod
    def of(cls, program: Contract) -> Tile:
        """The largest tile whose sums fit the registers and whose panels fit shared memory."""
        left, right, sums = (
            sum(slot.nbytes for slot in slots)
            for slots in (
                program.pack_left.outputs,
                program.pack_right.outputs,
                program.finish.inputs,
            )
        )
        # A step on several scalars needs registers of its own.
        budget = _SUM_BYTES // min(2, stored(program.step.outputs[0]).width)
        shapes = [(16, 8, 4), (16, 4, 4), (16, 4, 2), (16, 2, 2), (16, 2, 1), (16, 1, 1), (8, 1, 1)]
        for side, rows, columns in [*shapes, (4, 1, 1)]:
            offsets = 24 * side * (rows + columns) + 16
            per_step = left * (side * rows + 1) + right * (side * columns + 1)
            depth = min(16, (MOST_SHARED_BYTES - offsets) // per_step)
            if depth and (rows * columns * sums <= budget or rows == 1):
                depth = 1 << depth.bit_length() - 1
                return cls(side, rows, columns, depth, offsets + depth * per_step)
        raise AlgebraError(
            f"a pair of these elements needs {left + right} bytes of shared memory once packed, "
            "which is too much for a CUDA block; use the CPU"
        )


def _render(template: str, functions: dict[str, Graph], **values: Any) -> str:
    spelled = [device_function(name, graph) for name, graph in functions.items()]
    return _TEMPLATES.get_template(f"{template}.cu.j2").render(functions=spelled, **values)


@lru_cache(maxsize=1024)
def cuda_source(program: Program) -> str:
    """The CUDA C++ module for a program."""
    inputs = [element_type(slot) for slot in program.inputs]
    outputs = [element_type(slot) for slot in program.outputs]
    arrays = len(inputs) + len(outputs)
    if isinstance(program, Map):
        return _render(
            "map",
            {"function": program.function},
            inputs=inputs,
            outputs=outputs,
            arrays=arrays,
            uniform=program.uniform,
        )
    if isinstance(program, Scan):
        return _render("scan", {"step": program.step}, inputs=inputs, arrays=arrays)
    if isinstance(program, Fold):
        monoid = program.monoid
        return _render(
            "fold",
            {"start": monoid.start, "term": program.term, "combine": monoid.combine},
            inputs=inputs,
            output=outputs[0],
            arrays=arrays,
            width=stored(program.outputs[0]).width,
        )
    total, left_plane, right_plane = map(element_type, program.step.inputs)
    return _render(
        "contract",
        {
            "pack_left": program.pack_left,
            "pack_right": program.pack_right,
            "start": program.partial.start,
            "step": program.step,
            "finish": program.finish,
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
        tile=Tile.of(program),
    )
