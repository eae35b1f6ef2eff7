"""A real GPU: CuPy holds the memory and launches the kernels."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from gentensor.kernels.cuda.cublas import Cublas
from gentensor.kernels.cuda.device import CudaDevice
from gentensor.kernels.cuda.driver import MOST_SHARED_BYTES, Argument, Function, Gemm, Grid
from gentensor.kernels.cuda.nvrtc import cubin
from gentensor.kernels.cuda.toolkit import import_cupy
from gentensor.kernels.errors import DeviceError
from gentensor.kernels.interning import cached_property
from gentensor.kernels.runtime.arrays import (
    Array,
    DType,
    Form,
    HostArray,
    Role,
    dense_strides,
    form,
    reach,
)

if TYPE_CHECKING:
    import cupy

Lender: TypeAlias = Callable[[int], tuple[object, int]]
"""Another library's allocator. It takes a number of bytes, and gives their owner and address."""

_FIRST_WITH_TENSOR_CORES = 80
"""Older GPUs have tensor cores too, but not the instructions that the tiles use."""

_LEGACY_STREAM, _PER_THREAD_STREAM = 1, 2
"""CUDA's handles for its default streams. The legacy one is also 0, and cannot be captured."""

_WARM_UP = "; run the same work three times before the capture"
_AS_IT_IS = nullcontext()


class _ForeignStream(NamedTuple):
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


class _Loan(threading.local):
    lender: Lender | None = None


def _bits(dtype: DType) -> DType:
    """Values travel as these, since CuPy knows bfloat16 only with a recent NumPy."""
    return np.dtype(f"u{dtype.itemsize}")


class Gpu(CudaDevice):
    """The GPU with a given number. Work goes to the calling thread's current stream."""

    def __init__(self, number: int) -> None:
        self.library, self.name = import_cupy(), f"cuda:{number}"
        self._cuda, self._number, self._process = self.library.cuda, number, os.getpid()
        runtime, cause = self._cuda.runtime, ""
        try:
            count = runtime.getDeviceCount()
        except runtime.CUDARuntimeError as error:
            count, cause = 0, f" ({error})"
        if number >= count:
            raise DeviceError(
                f"{self.name} was asked for, but CUDA finds {count} GPUs here{cause}. Use "
                "device='cpu', or 'emulator' to run the CUDA kernels on the host"
            )
        capability = int(self._cuda.Device(number).compute_capability)
        self.architecture = f"sm_{capability}"
        self.has_tensor_cores = capability >= _FIRST_WITH_TENSOR_CORES
        allowed = runtime.deviceGetAttribute(
            runtime.cudaDevAttrMaxSharedMemoryPerBlockOptin, number
        )
        self.shared_bytes = min(MOST_SHARED_BYTES, allowed)
        self._modules: dict[str, cupy.cuda.Module] = {}
        self._kernels: dict[tuple[str, str], Function] = {}
        self._kept: dict[int, object] = {}
        self._loan = _Loan()
        self._capture_or_wait = threading.Lock()
        """CUDA refuses a wait for the whole GPU while any of its streams is being captured."""

    @property
    def model(self) -> str:
        return str(self._cuda.runtime.getDeviceProperties(self._number)["name"].decode())

    def _selected(self) -> AbstractContextManager[object]:
        """Within it, this is CUDA's current GPU, as it nearly always is already."""
        if os.getpid() != self._process:
            raise DeviceError("CUDA does not survive `fork`; start processes with 'spawn'")
        if self._cuda.runtime.getDevice() == self._number:
            return _AS_IT_IS
        device: AbstractContextManager[object] = self._cuda.Device(self._number)
        return device

    @contextmanager
    def current(self) -> Iterator[None]:
        import cupyx

        with self._selected(), ExitStack() as stack:
            # CuPy's `get` of an array with gaps enters a stream, and so forgets the one in use.
            stack.callback(self._cuda.get_current_stream(self._number).use)
            stack.enter_context(cupyx.errstate(linalg="raise"))  # CuPy ignores cuSOLVER's failures.
            if self.is_borrowing or self.is_capturing():
                allocator = partial(self._for_cupy, self._cuda.get_allocator())
                stack.enter_context(self._cuda.using_allocator(allocator))
            yield

    def _for_cupy(
        self, usual: Callable[[int], cupy.cuda.MemoryPointer], nbytes: int
    ) -> cupy.cuda.MemoryPointer:
        """CuPy's own routines get their memory where `empty` does."""
        if self._loan.lender is None:
            self.keep_for_graph(memory := usual(nbytes))
            return memory
        owner, address = self._loan.lender(max(1, nbytes))
        memory = self._cuda.UnownedMemory(address, nbytes, owner, self._number)
        return self._cuda.MemoryPointer(memory, 0)

    @contextmanager
    def _on(self, stream: cupy.cuda.Stream) -> Iterator[None]:
        """CuPy's own `with stream` would forget a stream that the caller had chosen by `use`."""
        before = self._cuda.get_current_stream(self._number)
        stream.use()
        try:
            yield
        finally:
            before.use()

    @contextmanager
    def borrowing(self, stream: int, lender: Lender) -> Iterator[None]:
        """Within it, this thread's work goes to another library's stream, and takes its memory.

        That library must keep what it lends during a capture from all but the graph.
        """
        outer = self._loan.lender
        with self._selected(), self._on(self._cuda.Stream.from_external(_ForeignStream(stream))):
            try:
                self._loan.lender = lender
                yield
            finally:
                self._loan.lender = outer

    @property
    def is_borrowing(self) -> bool:
        return self._loan.lender is not None

    def empty(self, form: Form) -> Array:
        if form.dtype.hasobject:
            self.for_objects()
        if self._loan.lender is not None:
            return Array(*self._loan.lender(max(1, form.nbytes)), form)
        with self._selected():
            memory = self._cuda.alloc(max(1, form.nbytes))
        if self.is_capturing():  # CuPy's pool would hand it out again between the graph's replays.
            self.keep_for_graph(memory)
        return Array(memory, memory.ptr, form)

    def keep_for_graph(self, owner: object) -> None:
        # CuPy hands this list on to its graph. Nothing tells when another library's graph is gone.
        stream = self._cuda.get_current_stream(self._number)
        if (of_graph := getattr(stream, "_graph_host_funcargs", None)) is None:
            self._kept[id(owner)] = owner
        else:
            of_graph.append(owner)

    def upload(self, values: HostArray) -> Array:
        if values.dtype.hasobject:
            self.for_objects()
        self.refuse_capture(f"it cannot hold a copy from the host{_WARM_UP}, or copy beforehand")
        shape, scalars = values.shape[:-1], values.shape[-1]
        strides = dense_strides(shape, scalars * values.itemsize)
        own = form(shape, strides, values.dtype, scalars, Role.WRITABLE)
        if not values.size:
            return self.empty(own)
        with self.current():
            # The GPU reads pinned memory where it lies, when the caller may have changed it.
            if self._cuda.pinned_memory.is_memory_pinned(values.ctypes.data):
                values = values.copy()
            copy = self.library.array(values.view(_bits(values.dtype)), order="C")
        return Array(copy, copy.data.ptr, own)

    def download(self, array: Array) -> HostArray:
        self.refuse_capture("no value can be read before it runs; read it after the capture")
        dtype = array.form.dtype
        with self.current():
            values: HostArray = self.to_library(array).view(_bits(dtype)).get()
        return values.view(dtype)

    def to_library(self, array: Array) -> cupy.ndarray:
        own, cuda = array.form, self._cuda
        shape, strides = (*own.shape, own.scalars), (*own.strides, own.dtype.itemsize)
        low, high = reach(own.shape, own.strides) if own.nbytes else (0, -own.element_bytes)
        size = high - low + own.element_bytes
        memory = cuda.UnownedMemory(array.address + low, size, array.whole, self._number)
        return self.library.ndarray(shape, own.dtype, cuda.MemoryPointer(memory, -low), strides)

    def from_library(self, values: cupy.ndarray) -> Array:
        *shape, scalars = values.shape
        own = form(tuple(shape), values.strides[:-1], values.dtype, scalars, Role.WRITABLE)
        return Array(values, values.data.ptr, own)

    def synchronize(self) -> None:
        self.refuse_capture("nothing can wait for its work, as a read or a profile does")
        with self._selected(), self._capture_or_wait:
            self._cuda.runtime.deviceSynchronize()

    def stream(self) -> Hashable:
        handle: int = self._cuda.get_current_stream(self._number).ptr
        return (handle, threading.get_ident()) if handle == _PER_THREAD_STREAM else handle

    def is_capturing(self) -> bool:
        stream = self._cuda.get_current_stream(self._number)
        if stream.ptr <= _LEGACY_STREAM:
            return False
        with self._selected():
            return bool(stream.is_capturing())

    @cached_property
    def _aside(self) -> cupy.cuda.Stream:
        """Graphs are captured here, since the caller's stream may be the legacy one."""
        return self._cuda.Stream(non_blocking=True)

    def captured(self, work: Callable[[], None]) -> Callable[[], None]:
        with self._selected(), self._capture_or_wait, self._on(aside := self._aside):
            # In a stricter mode, a destructor that happened to run would spoil the capture.
            aside.begin_capture(mode=self._cuda.runtime.streamCaptureModeRelaxed)
            try:
                work()
            except BaseException:
                with suppress(RuntimeError):  # A spoilt capture ends with an error of its own.
                    aside.end_capture()
                raise
            graph = aside.end_capture()

        def replay() -> None:
            with self._selected():
                graph.launch()

        return replay

    @cached_property
    def _cublas(self) -> Cublas:
        self.refuse_capture(f"cuBLAS has yet to start{_WARM_UP}")
        return Cublas()

    def multiply(self, gemm: Gemm, a: int, b: int, c: int, workspace: int) -> None:
        with self._selected():
            stream = self._cuda.get_current_stream(self._number).ptr
            self._cublas.multiply(gemm, (a, b, c), stream, workspace, self.workspace_bytes)

    def _load(self, source: str, name: str) -> cupy.cuda.Function:
        driver = self._cuda.driver
        with self._selected():
            self._cuda.runtime.setDevice(self._number)  # A new thread has no context until then.
            if (module := self._modules.get(source)) is None:
                self.refuse_capture(f"a kernel has yet to be loaded{_WARM_UP}")
                module = self._cuda.Module()
                module.load(cubin(source, self.architecture))
                self._modules[source] = module
            function = module.get_function(name)
            static = driver.funcGetAttribute(
                driver.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function.ptr
            )
            attribute = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            driver.funcSetAttribute(function.ptr, attribute, self.shared_bytes - static)
        return function

    def kernel(self, source: str, name: str) -> Function:
        if (known := self._kernels.get((source, name))) is not None:
            return known
        function, selected = self._load(source, name), self._selected

        def launch(grid: Grid, arguments: Sequence[Argument]) -> None:
            blocks, threads, shared_bytes = grid
            with selected():
                function((blocks,), (threads,), arguments, shared_bytes)

        return self._kernels.setdefault((source, name), launch)
