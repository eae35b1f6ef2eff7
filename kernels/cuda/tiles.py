"""The shape of a contraction's tile in a CUDA block."""

from __future__ import annotations

from typing import NamedTuple

from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.lowering.rewriting import lower
from gentensor.kernels.programs.primitives import Contract
from gentensor.kernels.scalar.graph import Slot

MOST_SHARED_BYTES = 48 << 10

_REGISTER_BYTES = 680
"""What a thread gives to its sums and their operands: 170 of its 255 registers."""

_BYTES_PER_OPERATION = 12
"""The registers that are set aside for the intermediate values of each operation of a step."""

_FETCH_BYTES = 64
_MOST_DEPTH = 16
_MOST_STEPS = 700

# The loop over the depth is unrolled if a thread's sums are small and its step is short.
_UNROLLED = 4
_LIGHT_SUM_BYTES = 256
_LIGHT_OPERATIONS = 8

# The threads down and across a block, and the results down and across each, largest first.
_SQUARE = [(16, 16, 8, 8), (16, 16, 8, 4), (16, 16, 4, 4), (16, 16, 4, 2), (16, 16, 2, 2)]
_NARROW = [(32, 8, 8, 4), (32, 8, 4, 4), (32, 8, 2, 4)]
_SMALL = [(16, 16, 2, 2), (16, 16, 2, 1), (16, 16, 1, 1), (8, 8, 1, 1), (4, 4, 1, 1)]


def _run(plane: Slot, lines: int) -> int:
    return max(1, min(lines, 16 // plane.nbytes)) if 16 % plane.nbytes == 0 else 1


class Tile(NamedTuple):
    """`down` by `across` threads, each with `rows` by `columns` results in registers."""

    down: int
    across: int
    rows: int
    columns: int
    row_run: int
    column_run: int
    depth: int
    unrolled: int
    shared_bytes: int

    @classmethod
    def of(cls, program: Contract, narrow: bool) -> Tile:
        """The largest tile whose sums fit the registers and whose panels fit shared memory."""
        groups = (program.pack_left.outputs, program.pack_right.outputs, program.finish.inputs)
        left, right, sums = (sum(slot.nbytes for slot in slots) for slots in groups)
        operations = sum(1 for step in lower(program.step, cuda=True).steps if step.args)
        for down, across, rows, columns in [*(_NARROW if narrow else _SQUARE), *_SMALL]:
            runs = _run(groups[0][0], rows), _run(groups[1][0], columns)
            lines = down * rows, across * columns
            offsets = 24 * sum(lines) + 48
            per_step = 24 + left * (lines[0] + runs[0]) + right * (lines[1] + runs[1])
            fetched = sum(n * slot.nbytes for n, slot in zip(lines, program.inputs, strict=True))
            depth = min(_MOST_DEPTH, max(1, _FETCH_BYTES * down * across // fetched))
            depth = min(depth, (MOST_SHARED_BYTES - offsets) // per_step)
            operands = min(rows * left, columns * right)
            registers = rows * columns * sums + operands + _BYTES_PER_OPERATION * operations
            steps = rows * columns * len(program.terms) * operations
            if depth and ((registers <= _REGISTER_BYTES and steps <= _MOST_STEPS) or rows == 1):
                depth = 1 << (depth.bit_length() - 1)
                is_light = (
                    rows * columns * sums <= _LIGHT_SUM_BYTES and operations < _LIGHT_OPERATIONS
                )
                unrolled = _UNROLLED if is_light else 1
                return cls(
                    down, across, rows, columns, *runs, depth, unrolled, offsets + depth * per_step
                )
        raise AlgebraError(
            f"a pair of these elements needs {left + right} bytes of shared memory once packed, "
            "which is too much for a CUDA block; use the CPU"
        )
