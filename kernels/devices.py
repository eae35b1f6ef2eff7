"""Devices by name. A back end is imported when it is first asked for."""

from __future__ import annotations

import re

from gentensor.kernels.compiling import compiling
from gentensor.kernels.errors import DeviceError
from gentensor.kernels.interning import interned
from gentensor.kernels.runtime.device import Device


def find_device(name: str | Device | None) -> Device:
    """The device called "cpu" (the default), "emulator", "cuda" or "cuda:1"."""
    if isinstance(name, Device):
        return name
    return _open({None: "cpu", "cuda": "cuda:0"}.get(name, str(name)))


@interned
def _open(name: str) -> Device:
    with compiling:  # A child that is forked in the middle of an import would wait for it forever.
        return _back_end(name)


def _back_end(name: str) -> Device:
    if name == "cpu":
        from gentensor.kernels.cpu.device import Cpu

        return Cpu()
    if name == "emulator":
        from gentensor.kernels.cuda.emulator import Emulator

        return Emulator()
    if match := re.fullmatch(r"cuda:(0|[1-9][0-9]*)", name):
        from gentensor.kernels.cuda.gpu import Gpu

        return Gpu(int(match[1]))
    raise DeviceError(f"unknown device {name!r}; use 'cpu', 'cuda', 'cuda:1' or 'emulator'")
