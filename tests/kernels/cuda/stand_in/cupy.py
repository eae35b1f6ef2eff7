"""What stands in for `cupy`: arrays that the host cannot read, DLPack, and a few routines."""

import contextlib
import ctypes
from types import SimpleNamespace

import numpy as np

from gentensor.kernels.runtime.host import at_address
from tests.kernels.cuda.stand_in import cuda
from tests.kernels.cuda.stand_in.machine import LEGACY, RaceError, now, thread_setting

_ON_HOST, _ON_GPU = 1, 2
_KNOWN_KINDS = "biufc"
"""With a NumPy before 2.1.2, CuPy holds bfloat16 only on memory that it is given."""

_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _placed(capsule, kind, number):
    """A capsule that now says it is of another device."""
    is_versioned = "versioned" in repr(capsule)
    start = _pointer_of(capsule, b"dltensor_versioned" if is_versioned else b"dltensor")
    (ctypes.c_int32 * 2).from_address(start + (40 if is_versioned else 8))[:] = kind, number
    return capsule


def _stream():
    return cuda.get_current_stream().ptr


def _launch(run, *arrays):
    addresses = [array.data.ptr for array in arrays if array.size]
    now.machine.enqueue(_stream(), run, lambda: addresses)


def _outside_a_capture(action):
    if cuda.get_current_stream().is_capturing():
        raise RuntimeError(f"the current stream is capturing, so it cannot hold {action}")


def _on_the_gpu(array):
    if not isinstance(array, ndarray):
        raise TypeError(f"Unsupported type {type(array)}")
    if array.data.device_id != now.machine.thread.gpu:
        raise ValueError("the array is on another device than the current one")
    return array._values


class ndarray:  # noqa: N801
    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        dtype = np.dtype(dtype)
        if memptr is None and dtype.kind not in _KNOWN_KINDS:
            raise ValueError(f"Unsupported dtype {dtype}")
        self.data = memptr or cuda.alloc(int(np.prod(shape)) * dtype.itemsize)
        if 0 in shape:
            self._values = np.empty(shape, dtype)
        elif now.machine.block_at(self.data.ptr) is None:
            raise RaceError("an array was made on an address that is no GPU's")
        else:  # It does not keep the memory, and so neither does a graph that uses it.
            self._values = at_address(self.data.ptr, tuple(shape), strides, dtype)

    shape = property(lambda self: self._values.shape)
    strides = property(lambda self: self._values.strides)
    size = property(lambda self: self._values.size)
    dtype = property(lambda self: self._values.dtype)
    itemsize = property(lambda self: self._values.itemsize)
    real = property(lambda self: self._viewed(self._values.real))

    def _viewed(self, values):
        offset = values.ctypes.data - self.data.mem.ptr if values.size else 0
        memory = cuda.MemoryPointer(self.data.mem, offset)
        return ndarray(values.shape, values.dtype, memory, values.strides)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __getitem__(self, key):
        key = key if isinstance(key, tuple) else (key,)
        return self._viewed(self._values[key if Ellipsis in key else (*key, ...)])

    def view(self, dtype=None):
        return self._viewed(self._values.view(dtype))

    def astype(self, dtype, copy=True):
        if dtype == self.dtype and not copy:
            return self
        return _computed(lambda x: [x.astype(dtype)], self)[0]

    def fill(self, value):
        values = _on_the_gpu(self)
        _launch(lambda: values.fill(value), self)

    def get(self):
        _outside_a_capture("a copy to the host")
        result, stream = np.empty(self.shape, self.dtype), cuda.get_current_stream()
        # CuPy enters the stream to make an array dense, and so forgets one that is only in use.
        with contextlib.nullcontext() if self._values.flags.c_contiguous else stream:
            _launch(lambda: np.copyto(result, self._values), self)
        stream.synchronize()
        return result

    def __dlpack_device__(self):
        return _ON_GPU, self.data.device_id

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if dl_device == (_ON_HOST, 0):
            if copy is False:
                raise ValueError("a GPU's memory cannot go to the host without a copy")
            return self.get().__dlpack__(max_version=max_version)
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a copy can only go to the host")
        if stream != -1:
            now.machine.order(_stream(), LEGACY if stream is None else stream)
        strides = tuple(step - step % self.itemsize for step in self.strides)  # CuPy rounds them.
        held = at_address(self.data.ptr, self.shape, strides, self.dtype, self)
        values = held if self.size else self._values
        return _placed(values.__dlpack__(max_version=max_version), *self.__dlpack_device__())


def _computed(function, *arrays):
    """New arrays, whose shapes follow from the values there now, and which a stream fills."""
    inputs = list(map(_on_the_gpu, arrays))
    results = [ndarray(y.shape, y.dtype) for y in function(*inputs)]
    outputs = [result._values for result in results]

    def run():
        for target, y in zip(outputs, function(*inputs), strict=True):
            target[...] = y

    _launch(run, *arrays, *results)
    return results


def array(obj, dtype=None, copy=True, order="K"):
    _outside_a_capture("a copy from the host")
    source = np.asarray(obj, dtype)
    result = ndarray(source.shape, source.dtype)
    if cuda.pinned_memory.is_memory_pinned(source.ctypes.data):
        now.machine.counts["copies from pinned memory"] += 1  # They would happen later.
    _launch(lambda: np.copyto(result._values, source), result)
    return result


def asarray(a, dtype=None):
    return a if isinstance(a, ndarray) else array(a, dtype)


def from_dlpack(array):
    kind, number = array.__dlpack_device__()
    if kind != _ON_GPU:
        raise TypeError("CPU arrays cannot be directly imported to CuPy")
    with cuda.Device(number):
        capsule = array.__dlpack__(stream=_stream() or LEGACY, max_version=(1, 0), copy=None)
    _placed(capsule, _ON_HOST, 0)
    values = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **options: capsule))
    memory = cuda.UnownedMemory(values.ctypes.data, values.nbytes, values, number)
    return ndarray(values.shape, values.dtype, cuda.MemoryPointer(memory, 0), values.strides)


def _by_radix(keys):
    """As a sort of the bits has them, with a NaN of either sign at that end."""
    if keys.dtype.kind != "f":
        return keys
    bits = (keys + 0).view(f"i{keys.itemsize}")
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def argsort(a, axis=-1, kind=None):
    if _on_the_gpu(a).dtype.kind not in _KNOWN_KINDS or kind not in (None, "stable"):
        raise NotImplementedError(f"Sorting arrays with dtype {a.dtype} is not supported")
    return _computed(lambda keys: [np.argsort(_by_radix(keys), axis, kind="stable")], a)[0]


def sort(a):
    return _computed(lambda keys: [np.sort(keys)], a)[0]


def searchsorted(a, v):
    return _computed(lambda keys, wanted: [np.searchsorted(keys, wanted)], a, v)[0]


def nonzero(a):
    now.machine.wait(_stream())
    return tuple(_computed(np.nonzero, a))


def _by_cusolver(function, a):
    _outside_a_capture("a call of cuSOLVER")
    if now.machine.thread.linalg != "raise":
        raise RaceError("cuSOLVER's failures would be ignored")
    if _on_the_gpu(a).dtype.char not in "fdFD":
        raise TypeError(f"{a.dtype} is unsupported in linalg")
    return tuple(_computed(function, a))


def _svd(a, full_matrices=True, compute_uv=True):
    if compute_uv:
        return _by_cusolver(lambda x: np.linalg.svd(x, full_matrices), a)
    return _by_cusolver(lambda x: [np.linalg.svd(x, compute_uv=False)], a)[0]


linalg = SimpleNamespace(svd=_svd, eigh=lambda a: _by_cusolver(np.linalg.eigh, a))


def _by_cufft(function, a, norm):
    _outside_a_capture("the making of a cuFFT plan")
    if _on_the_gpu(a).dtype.char not in "FD":
        raise TypeError(f"{a.dtype} is not complex")
    return _computed(lambda x: [function(x, norm=norm)], a)[0]


fft = SimpleNamespace(
    fft=lambda a, norm=None: _by_cufft(np.fft.fft, a, norm),
    ifft=lambda a, norm=None: _by_cufft(np.fft.ifft, a, norm),
)


def _errstate(*, linalg=None):
    return thread_setting("linalg", linalg)


_cupyx = SimpleNamespace(errstate=_errstate)
