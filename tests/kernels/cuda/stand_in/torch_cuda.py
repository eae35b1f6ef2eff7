"""What stands in for PyTorch's CUDA side: its streams, its graphs and its allocator.

A tensor "on the GPU" is one of the CPU's, on the model's memory. PyTorch's own operations on it go
to the current stream as gentensor's do, so they are captured and checked for races alike.
"""

import contextlib

import numpy as np
import pytest
import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from gentensor.kernels.runtime.host import at_address
from tests.kernels.cuda.stand_in.cupy import _ON_GPU, _ON_HOST, _placed
from tests.kernels.cuda.stand_in.machine import GLOBAL, LEGACY, now

_PLAIN = torch._C.TensorBase
_empty, _from_capsule, _to_capsule = torch.empty, torch._C._from_dlpack, torch.Tensor.__dlpack__


class Stream:
    def __init__(self, handle=None):
        self.cuda_stream = now.machine.new_stream(is_blocking=False) if handle is None else handle

    def wait_stream(self, stream):
        now.machine.order(stream.cuda_stream, self.cuda_stream)


_streams = [Stream(0)]


def _handle():
    return _streams[-1].cuda_stream


@contextlib.contextmanager
def stream(stream):
    _streams.append(stream)
    try:
        yield
    finally:
        _streams.pop()


class CUDAGraph:
    def replay(self):
        now.machine.launch_graph(_handle(), self.work)


@contextlib.contextmanager
def graph(cuda_graph, pool=None, **options):
    now.machine.wait()
    with stream(vars(now.machine).setdefault("capture_stream", Stream())):
        now.machine.begin_capture(_handle(), GLOBAL, pool or object())
        try:
            yield
        finally:
            cuda_graph.work = now.machine.end_capture(_handle())


def _is_on_gpu(x):
    if type(x) not in (torch.Tensor, torch.nn.Parameter):
        return False
    return now.machine.block_at(x.untyped_storage().data_ptr()) is not None


def _at(address, like, owner=None):
    """A tensor with the shape, strides and dtype of another."""
    extent = 1 + sum((n - 1) * step for n, step in zip(like.shape, like.stride(), strict=True))
    shape = (max(1, extent) * like.element_size(),)
    with _disable_current_modes():
        memory = torch.from_numpy(at_address(address, shape, (1,), np.dtype(np.uint8), owner))
        x = _empty(0, dtype=like.dtype)
        return x.set_(memory.untyped_storage(), 0, like.shape, like.stride())


def _allocated(like):
    lease = now.machine.allocate(max(1, like.untyped_storage().nbytes()), _handle(), "torch")
    return _at(lease.block.address, like, lease)


def _launch(function, *operands):
    """Like a kernel, it holds the addresses of its tensors and not their memory."""
    addresses = [x.data_ptr() for x in pytree.tree_leaves(operands) if _is_on_gpu(x)]
    bare = pytree.tree_map(lambda x: _at(x.data_ptr(), x) if _is_on_gpu(x) else x, operands)

    def run():
        with _disable_current_modes():
            function(*bare)

    now.machine.enqueue(_handle(), run, lambda: addresses)


class _OnStreams(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func.namespace == "gentensor":  # What the operator does goes to the streams too.
            with self:
                return func._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args)
        is_kernel = not func.is_view and func.namespace == "aten" and "set_" not in func.name()
        if not (is_kernel and any(map(_is_on_gpu, pytree.tree_leaves((args, kwargs))))):
            return func(*args, **kwargs)
        if func._schema.is_mutable:
            _launch(lambda args, kwargs: func(*args, **kwargs), args, kwargs)
            return args[0]
        like = func(*args, **kwargs)
        if not isinstance(like, torch.Tensor):
            now.machine.wait(_handle())
            return like
        result = _allocated(like)
        if "empty" not in func.name():
            _launch(lambda y, args, kwargs: y.copy_(func(*args, **kwargs)), result, args, kwargs)
        return result


def _empty_anywhere(*size, device=None, **options):
    if device is None or torch.device(device).type != "cuda":
        return _empty(*size, device=device, **options)
    return _allocated(_empty(*size, **options))


def _to_gpu(x, device=None):
    assert not now.machine.queue(_handle()).capture
    y = _allocated(x.detach().contiguous())
    _launch(torch.Tensor.copy_, y, x.detach())
    now.machine.wait(_handle())
    return y


def _to_host(x):
    y = _empty(x.shape, dtype=x.dtype)
    _launch(torch.Tensor.copy_, y, x.detach())
    now.machine.wait(_handle())
    return y


def _exported(x, *, stream=-1, **options):
    if not _is_on_gpu(x):
        return _to_capsule(x, stream=stream, **options)
    if x.requires_grad:
        raise BufferError("Can't export tensors that require gradient, use tensor.detach()")
    if stream != -1:
        now.machine.order(_handle(), stream or LEGACY)
    return _placed(torch._C._to_dlpack_versioned(x), _ON_GPU, 0)


_OF_CUDA = {
    "CUDAGraph": CUDAGraph,
    "Stream": Stream,
    "current_stream": lambda device=None: _streams[-1],
    "graph": graph,
    "is_current_stream_capturing": lambda: now.machine.queue(_handle()).capture is not None,
    "stream": stream,
    "synchronize": lambda: now.machine.wait(),
}

_OF_TENSORS = {
    "__dlpack__": _exported,
    "cpu": _to_host,
    "cuda": _to_gpu,
    "device": property(
        lambda x: torch.device("cuda:0") if _is_on_gpu(x) else _PLAIN.device.__get__(x)
    ),
    "is_cpu": property(lambda x: not _is_on_gpu(x) and _PLAIN.is_cpu.__get__(x)),
    "is_cuda": property(_is_on_gpu),
}


@contextlib.contextmanager
def installed():
    with pytest.MonkeyPatch.context() as patch, _OnStreams():
        for name, value in _OF_CUDA.items():
            patch.setattr(torch.cuda, name, value)
        for name, value in _OF_TENSORS.items():
            patch.setattr(torch.Tensor, name, value, raising=False)
        patch.setattr(torch.cuda.graphs, "graph_pool_handle", object)
        patch.setattr(torch, "empty", _empty_anywhere)
        patch.setattr(torch._C, "_from_dlpack", lambda x: _from_capsule(_placed(x, _ON_HOST, 0)))
        yield
