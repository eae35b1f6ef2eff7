"""Failures are flags. A kernel cannot raise, so it lowers one int64 to a code, which is read later.

A code tells the call, the element and the check, and the first failure has the least code. The host
has a flag for each call, and raises at once. Another device has one flag, which each read checks.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._engine import memory
from gentensor._engine.calls import Call, Checks
from gentensor.kernels.interning import interned
from gentensor.kernels.programs.loops import Nest, Shape, broadcast_nest, counters
from gentensor.kernels.programs.primitives import INDEX, Map
from gentensor.kernels.runtime import host
from gentensor.kernels.runtime.arrays import dense_strides
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.checks import NO_FAILURE
from gentensor.kernels.scalar.graph import identity

_CODES_PER_CALL = 1 << 48

_MOST_UNREAD = NO_FAILURE // _CODES_PER_CALL
"""After so many different calls that may fail, the flag is read, so that codes can start again."""

_MOST_IN_ORDER = _MOST_UNREAD // 2
"""So many calls after a read each have a number of their own, which tells the first that failed.

Equal calls after those share one, so that a loop that never reads need never wait.
"""


class _Suspect(NamedTuple):
    """A call that may have failed."""

    checks: Checks
    shape: Shape

    def error(self, code: int, is_late: bool) -> Exception:
        position, number = divmod(code, len(self.checks.failures))
        error, message = self.checks.failures[number]
        if index := tuple(map(int, np.unravel_index(position, self.shape))):
            message += f" (at index {index})"
        return error(f"{message}, in an earlier `{self.checks.operation}`" if is_late else message)


def _clear_flag(device: Device) -> Tensor:
    return memory.holding(device.upload(np.array([NO_FAILURE])), memory.INDICES, device)


class _Unread:
    """A device's flag, and the calls that may have set it, each with its number."""

    def __init__(self, device: Device) -> None:
        self.flag, self.lock = _clear_flag(device), threading.RLock()
        self.suspects: dict[tuple[_Suspect, int], int] = {}
        self.count = 0
        device.synchronize()  # Any stream may be the next to use the flag.


_unread = interned(_Unread)


@lru_cache(maxsize=4096)
def _with_flag(nest: Nest, inputs: int) -> Nest:
    codes = tuple(counters(len(nest.sizes)))
    return Nest(nest.sizes, (*nest.accesses[:inputs], codes, *nest.accesses[inputs:], ()))


def _flagged(call: Call, checks: Checks, number: int, flag: Tensor) -> Call:
    shape = call.nest.sizes
    steps = dense_strides(shape, len(checks.failures))
    codes = memory.counter(shape, steps, flag._device, number * _CODES_PER_CALL)
    nest = _with_flag(call.nest, len(call.inputs))
    return Call(call.program, nest, [*call.inputs, codes], [*call.outputs, flag])


def _code(flag: Tensor) -> int:
    return int(flag._device.download(flag._array)[0])


def run_checked(call: Call, checks: Checks, run: Callable[[Call], object]) -> None:
    """Run a map that may fail, by `run`."""
    device, suspect = call.outputs[0]._device, _Suspect(checks, call.nest.sizes)
    assert math.prod(suspect.shape) * len(checks.failures) <= _CODES_PER_CALL
    if device.is_host:
        flag = _clear_flag(device)
        run(_flagged(call, checks, 0, flag))
        if (code := _code(flag)) != NO_FAILURE:
            raise suspect.error(code, is_late=False)
        return
    device.refuse_capture(
        f"nothing would raise a failure of `{checks.operation}` at a replay; keep what checks "
        "values, such as indices, labels and `gt.require`, outside the graph"
    )
    unread = _unread(device)
    with unread.lock:
        known = len(unread.suspects)
        number = unread.suspects.setdefault((suspect, min(known, _MOST_IN_ORDER)), known)
        unread.count += 1
        run(_flagged(call, checks, number, unread.flag))


def unread_flag(device: Device) -> Tensor | None:
    """The device's flag, if any call since the last read could have set it."""
    if device.is_host or not (unread := _unread(device)).suspects:
        return None
    return unread.flag


def flag_of(device: Device) -> Tensor:
    """For a map that must change no state unless this int64 is `NO_FAILURE`.

    The host raises at once, so there it always is.
    """
    return memory.constant(NO_FAILURE, device) if device.is_host else _unread(device).flag


def checked_calls(device: Device) -> int:
    """How many calls have ever been submitted whose failures were left to a later read."""
    return 0 if device.is_host else _unread(device).count


def is_full(device: Device) -> bool:
    return not device.is_host and len(_unread(device).suspects) >= _MOST_UNREAD


def raise_unread(device: Device) -> None:
    """Wait for the device, raise the first failure since the last read, and clear the flag."""
    unread = _unread(device)
    with unread.lock:
        device.synchronize()
        code, suspects = _code(unread.flag), [suspect for suspect, _ in unread.suspects]
        unread.suspects.clear()
        if code == NO_FAILURE:
            return
        # It is cleared in place, since recordings hold its address.
        arrays = host.from_numpy(np.array([NO_FAILURE])), unread.flag._array
        device.run(Map(identity(INDEX), uniform=(0,)), broadcast_nest((), (), ()), arrays)
        device.synchronize()
    number, code = divmod(code, _CODES_PER_CALL)
    raise suspects[number].error(code, is_late=True)
