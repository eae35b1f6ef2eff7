"""Rough times on an H100, in microseconds, by which a contraction's method is chosen.

They come from the GPU's published peaks, less a guess at what each kernel loses. None is measured.
They are the same for every GPU, so that a sum's order is too.
"""

from __future__ import annotations

from typing import NamedTuple

from gentensor.kernels.programs.primitives import Contract, Factors
from gentensor.kernels.scalar.scalars import FLOAT64

PROCESSORS = 132
"""Each runs one block of a tile's kernel at a time."""

LAUNCH = 3.0
CUBLAS_CALL = 8.0

_BYTES_PER_MICROSECOND = 2.5e6


class Rates(NamedTuple):
    """Real multiply-adds in a microsecond, on the whole GPU."""

    of_tiles: float
    of_cublas: float


_OF_FLOAT32, _OF_FLOAT64 = Rates(20e6, 25e6), Rates(10e6, 28e6)
_OF_TF32, _OF_HALVES = Rates(60e6, 190e6), Rates(120e6, 380e6)


def rates(program: Contract) -> Rates:
    if program.factors is not None:
        return _OF_TF32 if program.factors is Factors.TF32 else _OF_HALVES
    return _OF_FLOAT64 if program.step.outputs[0].type is FLOAT64 else _OF_FLOAT32


def moving(nbytes: float) -> float:
    return nbytes / _BYTES_PER_MICROSECOND
