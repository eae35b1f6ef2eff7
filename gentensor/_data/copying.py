"""Copies of a tensor, on its own device or another."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from gentensor._core import tape
from gentensor._core.profiling import timed
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._engine import moving
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import DeviceError
from gentensor.kernels.runtime.device import Device


class Copied(NamedTuple):
    """The step that copied a tensor from this device."""

    device: Device


@timed
def copy(t: Tensor, device: Device | None = None) -> Tensor:
    """A dense copy, by default on the tensor's own device."""
    result = moving.copied(t, device or t._device)
    if tape.wanted([t]):
        tape.record("copy", [t], [result], Copied(t._device))
    return result


def to(t: Tensor, device: str | Device) -> Tensor:
    target = find_device(device)
    return t if target is t._device else copy(t, target)


def device_of(operands: Iterable[object]) -> Device:
    """The device that the tensors among the operands are on."""
    device = None
    for operand in operands:
        if isinstance(operand, GenTensor) and operand._device is not device:
            if device is not None:
                raise DeviceError(
                    f"operands are on {device} and {operand.device}; move one with .to(device)"
                )
            device = operand._device
    return device or find_device(None)
