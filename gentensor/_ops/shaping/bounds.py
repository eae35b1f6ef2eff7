"""Checks integers where they are. Those on the host raise at once, and others set the flag."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from gentensor._core.tensor import Tensor
from gentensor._data import copying, maps
from gentensor._engine import door, failures, memory, tracing
from gentensor._engine.calls import Checks
from gentensor._engine.recording import as_step
from gentensor.algebras.protocol import require
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.checks import NO_FAILURE
from gentensor.kernels.scalar.nodes import Node, cast, select
from gentensor.kernels.scalar.scalars import INT64

NOWHERE = -1
"""What an index that is out of bounds becomes. A gather clamps it, and a scatter leaves it out."""


def _inside(place: Node, is_inside: Node) -> Node:
    message = "an index is out of bounds"
    checked: Node = require(select(is_inside, place, NOWHERE), is_inside, message, IndexError)
    return checked


def _run(
    test: Callable[..., Node],
    limits: Sequence[int],
    operation: str,
    explain: Callable[[HostArray], str],
    integers: Tensor,
) -> list[Tensor]:
    """`explain` takes the values, and gives the message where the host has them."""
    device = integers._device
    inputs = [integers, *(memory.constant(limit, device) for limit in limits)]
    traced = tracing.trace_once(test, tuple([t._layout for t in inputs]))
    assert traced.checks is not None
    try:
        return maps.run(traced, inputs, None, device, Checks(operation, traced.checks.failures))
    except IndexError:
        if not device.is_host:
            raise
        raise IndexError(explain(door.on_host(integers))) from None


def _from_start(index: Node, size: Node) -> Node:
    whole = cast(index, INT64)
    place = select(index < 0, whole + size, whole)
    return _inside(place, (place >= 0) & (place < size))


def along_axis(index: Tensor, size: int, axis: int, device: Device) -> Tensor:
    """A copy of some indices on `device`, as int64 that count from the start of an axis."""
    where = f"axis {axis} with size {size}"
    if index.size and not size and not index._device.is_host:
        raise IndexError(f"every index is out of bounds for {where}")

    def explain(values: HostArray) -> str:
        low, high = int(values.min()), int(values.max())
        return f"index {low if low < -size else high} is out of bounds for {where}"

    work = partial(_run, _from_start, [size], f"index along {where}", explain)
    return copying.to(as_step(work, [index])[0], device)


def _unless_failed(place: Node, flag: Node) -> Node:
    return select(flag == NO_FAILURE, place, NOWHERE)


def unless_failed(places: Tensor) -> Tensor:
    """Checked indices, which all lead nowhere if a kernel has failed since the last read."""
    return maps.of_tensors(_unless_failed, places, failures.flag_of(places._device))


def _label(label: Node, count: Node, spare: Node) -> Node:
    return _inside(cast(label, INT64), ((label >= 0) & (label < count)) | (label == spare))


def labels(
    given: Tensor, count: int, operation: str, explain: Callable[[int], str], spare: int = 0
) -> Tensor:
    """A copy of some integers as int64, each of which is from 0 to `count - 1`, or is `spare`.

    `explain` takes the first that is neither, and gives the message.
    """

    def first_wrong(values: HostArray) -> str:
        return explain(int(values[((values < 0) | (values >= count)) & (values != spare)][0]))

    return as_step(partial(_run, _label, [count, spare], operation, first_wrong), [given])[0]
