"""What stands in for `cupy.cuda`. A "cubin" is its source, which the emulator compiles."""

import itertools
from functools import cache
from types import SimpleNamespace

import numpy as np

from gentensor.kernels.cuda.driver import Grid
from gentensor.kernels.cuda.emulator import Emulator
from tests.kernels.cuda.stand_in import machine
from tests.kernels.cuda.stand_in.machine import CUDARuntimeError, now, thread_setting

_SHARED_WITHOUT_ASKING = 48 << 10
_FUNCTIONS = {}
_numbers = itertools.count(1)
_emulator = cache(Emulator)


def _set_device(device):
    if not 0 <= device < machine.GPUS:
        raise CUDARuntimeError("cudaErrorInvalidDevice")
    now.machine.thread.gpu = device


runtime = SimpleNamespace(
    CUDARuntimeError=CUDARuntimeError,
    cudaDevAttrMaxSharedMemoryPerBlockOptin=97,
    streamCaptureModeGlobal=machine.GLOBAL,
    streamCaptureModeRelaxed=machine.RELAXED,
    deviceGetAttribute=lambda attrib, device: {97: now.machine.shared_bytes}[attrib],
    deviceSynchronize=lambda: now.machine.wait(),
    driverGetVersion=lambda: 13000,
    getDevice=lambda: now.machine.thread.gpu,
    getDeviceCount=lambda: machine.GPUS,
    getDeviceProperties=lambda device: {"name": b"Stand-in"},
    runtimeGetVersion=lambda: 13020,
    setDevice=_set_device,
)


def _set_function_attribute(f, attribute, value):
    if attribute != 8 or value > now.machine.shared_bytes:
        raise CUDARuntimeError("CUDA_ERROR_INVALID_VALUE")
    _FUNCTIONS[f] = value


driver = SimpleNamespace(
    CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES=1,
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES=8,
    funcGetAttribute=lambda attribute, f: {1: 0, 8: _FUNCTIONS[f]}[attribute],
    funcSetAttribute=_set_function_attribute,
)


def _compile(prog, options):
    (architecture,) = (option for option in options if option.startswith("-arch="))
    prog.cubin = f"{architecture[6:]}\n{prog.source}".encode()  # CuPy drops the closing zero.


nvrtc = SimpleNamespace(
    NVRTCError=type("NVRTCError", (RuntimeError,), {}),
    compileProgram=_compile,
    createProgram=lambda src, name, headers, include_names: SimpleNamespace(source=src),
    destroyProgram=lambda prog: None,
    getCUBIN=lambda prog: prog.cubin,
    getProgramLog=lambda prog: "",
    getVersion=lambda: (0, 0),  # So the cache keeps these apart from real cubins.
)

pinned_memory = SimpleNamespace(
    is_memory_pinned=lambda data: any(
        0 <= data - array.ctypes.data < array.nbytes for array in now.machine.pinned
    )
)


class Device:
    compute_capability = property(lambda self: now.machine.capability)

    def __init__(self, device=None):
        self._number = now.machine.thread.gpu if device is None else device

    def __enter__(self):
        self._before = now.machine.thread.gpu
        _set_device(self._number)
        return self

    def __exit__(self, *args):
        _set_device(self._before)


class Stream:
    _graph_host_funcargs = None

    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else now.machine.new_stream(is_blocking=not non_blocking)
        self._gpu = None if null else now.machine.thread.gpu

    @classmethod
    def from_external(cls, obj):
        version, handle = obj.__cuda_stream__()
        if version != 0 or type(handle) is not int:
            raise TypeError("__cuda_stream__ must give 0 and an integer")
        stream = cls(null=True)
        stream.ptr = handle
        return stream

    def use(self):
        thread = now.machine.thread
        if self._gpu not in (None, thread.gpu):
            raise RuntimeError("the stream is of another device than the current one")
        thread.streams[thread.gpu] = self
        return self

    def __enter__(self):
        thread = now.machine.thread
        thread.entered[thread.gpu].append(self)
        return self.use()

    def __exit__(self, *args):
        """As in CuPy, this goes back to the last stream that was entered, and not to one in use."""
        thread = now.machine.thread
        entered = thread.entered[thread.gpu]
        entered.pop()
        (entered[-1] if entered else Stream(null=True)).use()

    def synchronize(self):
        now.machine.wait(self.ptr)

    def is_capturing(self):
        return now.machine.queue(self.ptr).capture is not None

    def begin_capture(self, mode=None):
        now.machine.begin_capture(self.ptr, machine.RELAXED if mode is None else mode)
        self._graph_host_funcargs = []

    def end_capture(self):
        graph = object.__new__(Graph)
        graph._work, graph._kept = now.machine.end_capture(self.ptr), self._graph_host_funcargs
        self._graph_host_funcargs = None
        return graph


def get_current_stream(device_id=-1):
    thread = now.machine.thread
    return thread.streams.get(thread.gpu if device_id < 0 else device_id) or Stream(null=True)


class Graph:
    def launch(self, stream=None):
        now.machine.launch_graph((stream or get_current_stream()).ptr, self._work)


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        self.ptr, self._owner = ptr, owner
        self.device_id = now.machine.block_at(ptr).gpu if device_id < 0 else device_id


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id


def _from_the_pool(size):
    if not size:
        return MemoryPointer(UnownedMemory(0, 0, None, now.machine.thread.gpu), 0)
    lease = now.machine.allocate(size, get_current_stream().ptr, "cupy")
    return MemoryPointer(UnownedMemory(lease.block.address, size, lease), 0)


def get_allocator():
    return now.machine.thread.allocator or _from_the_pool


def alloc(size):
    return get_allocator()(size)


def using_allocator(allocator=None):
    return thread_setting("allocator", allocator)


class Module:
    def load(self, cubin):
        now.machine.unsafe("cuModuleLoadData")
        architecture, _, source = cubin.decode().partition("\n")
        if not source.endswith("\0") or architecture != f"sm_{now.machine.capability}":
            raise CUDARuntimeError("CUDA_ERROR_INVALID_IMAGE")
        self._source, self._gpu = source[:-1], now.machine.thread.gpu

    def get_function(self, name):
        return Function(self, name)


def _by_value(argument):
    """CuPy would take a Python number for 64 bits, whatever the kernel has, so none may come."""
    if not isinstance(argument, np.ndarray | np.generic) or argument.size != 1:
        raise TypeError(f"a kernel cannot take {argument!r} by value")
    return np.array(argument)


class Function:
    def __init__(self, module, funcname):
        self.ptr, self._module, self._name = next(_numbers), module, funcname
        self._launch = _emulator().kernel(module._source, funcname)
        _FUNCTIONS[self.ptr] = _SHARED_WITHOUT_ASKING

    def _addresses(self, first):
        """They are in a kernel's first argument, or in the table that this begins with."""
        words = np.frombuffer(first.tobytes(), np.int64).tolist()
        table = None if self._name == "fill_table" else now.machine.block_at(words[0])
        return words if table is None else [words[0], *table.bytes.view(np.int64).tolist()]

    def __call__(self, grid, block, args, shared_mem=0, stream=None):
        if type(grid) is not tuple or type(block) is not tuple:
            raise TypeError("the grid and the block must be tuples")
        if self._module._gpu != now.machine.thread.gpu:
            raise CUDARuntimeError("CUDA_ERROR_INVALID_HANDLE: a kernel of another GPU")
        if shared_mem > _FUNCTIONS[self.ptr]:
            raise CUDARuntimeError("CUDA_ERROR_INVALID_VALUE: shared memory was not asked for")
        values, counts = list(map(_by_value, args)), now.machine.counts
        counts[self._name] += 1
        counts["shared bytes"] = max(counts["shared bytes"], shared_mem)
        now.machine.enqueue(
            (stream or get_current_stream()).ptr,
            lambda: self._launch(Grid(*grid, *block, shared_mem), values),
            lambda: self._addresses(values[0]),
        )
