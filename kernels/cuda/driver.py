"""What the planner needs of a GPU, or of the emulator: launches, cuBLAS and graphs."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from gentensor.kernels.programs.loops import ceil_div
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.scalars import ScalarType

WARP = 32
THREADS = 256

MOST_SHARED_BYTES = 163 << 10
"""What an A100 can give to a block. Past 48 KB, a kernel must ask for it."""


class Grid(NamedTuple):
    """A one-dimensional launch. Kernels stride over their work, so any number of blocks will do."""

    blocks: int
    threads: int = THREADS
    shared_bytes: int = 0


Argument: TypeAlias = HostArray | np.generic
"""A NumPy scalar or an array of one element, which goes by value."""

Function: TypeAlias = Callable[[Grid, Sequence[Argument]], None]


class Matrices(NamedTuple):
    """A batch of matrices as cuBLAS sees it, in scalars. Columns are adjacent unless transposed."""

    is_transposed: bool
    leading: int
    """The distance between columns, or between rows if it is transposed."""
    stride: int
    """The distance between matrices."""


class Gemm(NamedTuple):
    """The arguments of `cublasGemmStridedBatchedEx`: c = a @ b, or c += a @ b if it `adds`.

    c has m rows and n columns, and is never transposed. It holds `total`s, in which the sums are
    taken, and a and b hold `factor`s.
    """

    m: int
    n: int
    k: int
    batch: int
    a: Matrices
    b: Matrices
    c: Matrices
    factor: ScalarType
    total: ScalarType
    allows_tf32: bool
    adds: bool


class Driver(Device):
    """A device that runs CUDA C++. All its work goes to the calling thread's current stream."""

    is_host = False
    has_tensor_cores = True
    launch_bytes = 32 << 20
    most_blocks = 1 << 20
    shared_bytes = MOST_SHARED_BYTES
    """The most shared memory that a block may take."""
    workspace_bytes = 32 << 20
    """The memory that cuBLAS is given for each product, so that it allocates none."""
    checks_tiles = True
    """Whether each kernel that has special instructions is tried once before it is trusted."""

    @abstractmethod
    def kernel(self, source: str, name: str) -> Function:
        """Compile a module, and give one of its kernels."""

    @abstractmethod
    def multiply(self, gemm: Gemm, a: int, b: int, c: int, workspace: int) -> None:
        """Launch cuBLAS's product on these addresses."""

    @abstractmethod
    def captured(self, work: Callable[[], None]) -> Callable[[], None]:
        """A graph of the launches of `work`, which do not run until the result is called.

        `work` must neither allocate nor wait.
        """

    @abstractmethod
    def is_capturing(self) -> bool:
        """Whether the current stream is being captured, as it is inside PyTorch's own graphs."""

    def pointer(self, address: int) -> int:
        """What a kernel must be given for an address of this device."""
        return address

    def grid(self, work: int, threads: int = THREADS, shared_bytes: int = 0) -> Grid:
        """A thread for each piece of work, or as many as may be launched."""
        return Grid(min(ceil_div(work, threads), self.most_blocks), threads, shared_bytes)
