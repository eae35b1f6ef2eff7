"""Rough times on an H100, in microseconds, by which a contraction's method is chosen.

They come from the GPU's published peaks, less a guess at what each kernel loses. None is measured.
They are the same for every GPU, so that a sum's order is too.
"""

from __future__ import annotations

from gentensor.kernels.cuda.driver import WARP
from gentensor.kernels.programs.loops import ceil_div
from gentensor.kernels.programs.primitives import Factors

PROCESSORS = 132
"""Each runs one block of a tile's kernel at a time."""

LAUNCH = 3.0
CUBLAS_CALL = 8.0

_BYTES_PER_MICROSECOND = 2.5e6


_CYCLES_PER_MICROSECOND = 1700
_SCHEDULERS = 4
"""Each of a processor's schedulers issues an instruction for one warp in a cycle."""

CYCLES_PER_FRAGMENT = 6.4
"""The tensor cores' time for one `mma.sync`, which on an H100 reaches about 60% of their peak."""

_SHARE_OF_ISSUES = 0.8
"""The rest of a tile's time goes to barriers and to waiting for memory."""

_OF_CUBLAS = {None: 25e6, Factors.TF32: 190e6, Factors.FLOAT16: 380e6, Factors.BFLOAT16: 380e6}
"""Real multiply-adds in a microsecond. It does those of float64 as quickly as those of float32."""


def of_cublas(multiply_adds: int, factors: Factors | None) -> float:
    return multiply_adds / _OF_CUBLAS[factors]


def of_block(cycles: float, threads: int) -> float:
    """The time of a block, each of whose warps has a scheduler for so many cycles."""
    turns = ceil_div(threads, WARP * _SCHEDULERS)
    return turns * cycles / _SHARE_OF_ISSUES / _CYCLES_PER_MICROSECOND


def moving(nbytes: float) -> float:
    return nbytes / _BYTES_PER_MICROSECOND
