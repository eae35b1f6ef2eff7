"""Work on a GPU goes to torch's current stream, and takes its memory from torch's allocator.

So `record_stream` protects a result, and while torch captures a CUDA graph, all that a call
allocates is in that graph's own pool.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from typing import TYPE_CHECKING, cast

import torch

from gentensor._engine import door
from gentensor.kernels.devices import find_device
from gentensor.kernels.runtime.arrays import Array
from gentensor.kernels.runtime.device import Device

if TYPE_CHECKING:
    from gentensor.kernels.cuda.gpu import Gpu


def _lend(name: str, nbytes: int) -> tuple[torch.Tensor, int]:
    block = torch.empty(nbytes, dtype=torch.uint8, device=name)
    return block, block.data_ptr()


def _borrowing(name: str) -> AbstractContextManager[None]:
    stream = torch.cuda.current_stream(name).cuda_stream
    return cast("Gpu", find_device(name)).borrowing(stream, partial(_lend, name))


def on_their_devices(tensors: Iterable[torch.Tensor]) -> AbstractContextManager[object]:
    """Within it, the GPUs of these tensors use torch's streams and memory.

    It raises an earlier call's failure there, which torch's own reads do not see.
    """
    places = {x.device for x in tensors if x.is_cuda}
    if not places:
        return nullcontext()
    with ExitStack() as stack:
        for name in map(str, places):
            stack.enter_context(_borrowing(name))
            if not (device := find_device(name)).is_capturing():
                door.check(device)
        return stack.pop_all()


def is_in_use(device: Device) -> bool:
    """Whether it is a GPU, and uses torch's streams and memory just now."""
    return device.name.startswith("cuda") and cast("Gpu", device).is_borrowing


def is_capturing(tensors: Iterable[torch.Tensor]) -> bool:
    """A call is not recorded then, as its constants would get values only when the graph ran."""
    return any(x.is_cuda for x in tensors) and torch.cuda.is_current_stream_capturing()


def joining_a_capture(name: str) -> AbstractContextManager[None]:
    """For an exchange through DLPack, which makes one library's stream wait for the other's.

    No stream outside a capture may do that with one inside.
    """
    return _borrowing(name) if torch.cuda.is_current_stream_capturing() else nullcontext()


def is_lent(array: Array) -> bool:
    return isinstance(array.whole.owner, torch.Tensor)


def given_back(array: Array, dtype: torch.dtype) -> torch.Tensor:
    """An array of reals on memory that torch has lent, as a tensor that owns it."""
    block, form = cast(torch.Tensor, array.whole.owner), array.form
    if not form.nbytes:
        return torch.empty(form.shape, dtype=dtype, device=block.device)
    offset = (array.address - block.data_ptr()) // form.element_bytes
    strides = [stride // form.element_bytes for stride in form.strides]
    x = torch.empty(0, dtype=dtype, device=block.device)
    return x.set_(block.untyped_storage(), offset, form.shape, strides)
