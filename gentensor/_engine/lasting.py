"""Tables that are worked out once on the host, and then kept on a device."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

from gentensor._core import tape
from gentensor._core.tensor import Tensor
from gentensor._engine import moving
from gentensor._engine.recording import heard_by
from gentensor.kernels.compiling import inner_locks
from gentensor.kernels.runtime.device import Device

MOST_BYTES = 128 << 20
_MOST_TABLES = 256

_tables: OrderedDict[Hashable, Tensor] = OrderedDict()
"""The one that was used last comes last."""

_lock = threading.RLock()
inner_locks.append(_lock)


def table(device: Device, make: Callable[..., Tensor], *arguments: Hashable) -> Tensor:
    """`make(*arguments)` on a device. Nothing may write to it, so a recording may keep it."""
    key = device, make, arguments
    with _lock:
        if (found := _tables.get(key)) is not None:
            _tables.move_to_end(key)
    if found is None:
        with heard_by(None), tape.no_grad():
            found = make(*arguments)
            if found._device is not device:
                found = moving.copied(found, device)
                device.synchronize()  # Any stream may be the next to read it.
        _keep(key, found)
    if device.is_capturing():
        device.keep_for_graph(found)
    return found


def _keep(key: Hashable, t: Tensor) -> None:
    if t._array.form.nbytes > MOST_BYTES:
        return
    with _lock:
        _tables[key] = t
        size = sum(each._array.form.nbytes for each in _tables.values())
        while size > MOST_BYTES or len(_tables) > _MOST_TABLES:
            size -= _tables.popitem(last=False)[1]._array.form.nbytes
