"""The one door to the devices. Every launch is a `submit`, and every wait is a `read`.

So this is the one place that times and counts the work, counts the writes to memory, and guards
against an output that overlaps an input.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from time import perf_counter
from typing import TypeVar

from gentensor._core import profiling
from gentensor._core.tensor import Tensor
from gentensor._engine import failures, memory
from gentensor._engine.calls import (
    AnyCall,
    Call,
    Checks,
    HostLoop,
    Parts,
    Planned,
    Routine,
    Series,
    Upload,
)
from gentensor._engine.recording import AlongLastAxes, about_to_read, as_step, current
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.kernels.cpu.threads import get_num_threads
from gentensor.kernels.errors import DeviceError
from gentensor.kernels.lowering.rewriting import stored
from gentensor.kernels.programs.loops import Nest, broadcast_nest
from gentensor.kernels.programs.primitives import Map, Program
from gentensor.kernels.runtime import host
from gentensor.kernels.runtime.arrays import Form, HostArray
from gentensor.kernels.runtime.device import Device, plan
from gentensor.kernels.runtime.overlap import overwrites
from gentensor.kernels.runtime.plans import Plan, places
from gentensor.kernels.runtime.together import Placed, plan_together
from gentensor.kernels.scalar.graph import identity
from gentensor.kernels.scalar.scalars import plain

T = TypeVar("T")


def submit(call: AnyCall) -> Sequence[Tensor]:
    """Launch a call, and give its outputs. On a GPU it may not have finished."""
    if type(call) is Call:
        if call.checks is None:
            _run(call)
        else:
            work = partial(_run_checked, call.program, call.nest, call.checks, len(call.inputs))
            as_step(work, call.inputs, call.outputs, is_pure=False)
        return call.outputs
    if type(call) is Planned:
        if current.recorder is not None:
            current.recorder.replay()
        _measured(call.device, call.launches, call.device.launch, call.plan, call.addresses)
        return ()
    if type(call) is Series:
        _run_series(call)
        return ()
    if isinstance(call, Upload):
        array = _measured(call.device, 1, call.device.upload, call.values)
        return [memory.holding(array, call.layout, call.device)]
    if isinstance(call, Routine):
        return as_step(AlongLastAxes(_run_routine, call.function, call.waits), call.inputs)
    assert isinstance(call, HostLoop)
    for t in call.outputs:
        t._version.writes += 1
    views = [list(map(on_host, tensors)) for tensors in (call.inputs, call.outputs)]
    _measured(call.outputs[0]._device, 1, call.function, *views)
    return call.outputs


def read(t: Tensor) -> HostArray:
    """A tensor's values, with each element's scalars on a last axis. On the CPU it is a view.

    It raises what any kernel on the device has failed to since the last read.
    """
    about_to_read(t)
    _wait(t._device)
    return t._device.download(t._array)


def check(device: Device) -> None:
    """Raise what a kernel on the device has failed to. It waits only if any could have failed."""
    if not device.is_host:
        as_step(partial(_check, device), (), is_pure=False)


def _check(device: Device) -> list[Tensor]:
    if failures.unread_flag(device) is not None:
        _wait(device)
    return []


def on_host(t: Tensor) -> HostArray:
    """`read` for a tensor on the CPU, where it is no wait."""
    if not t._device.is_host:
        raise DeviceError(f"the host cannot reach a tensor on {t.device}; move it with .to('cpu')")
    about_to_read(t)
    return host.as_numpy(t._array)


@lru_cache(maxsize=256)
def copying(layout: Layout, by_value: bool = False) -> Map:
    """The program that copies elements. If `by_value`, it repeats one that is on the host."""
    return Map(identity(stored(layout.slot)), uniform=(0,) if by_value else ())


def _wait(device: Device) -> None:
    for profile in profiling.active.profiles:
        profile.waits += 1
    if failures.unread_flag(device) is not None:
        failures.raise_unread(device)


def _measured(device: Device, launches: int, work: Callable[..., T], *arguments: object) -> T:
    active = profiling.active
    if not active.profiles:
        return work(*arguments)
    for profile in active.profiles:
        profile.launches += launches
    start = perf_counter()
    result = work(*arguments)
    device.synchronize()
    if active.kernel_seconds is not None:
        active.kernel_seconds += perf_counter() - start
    return result


def _run(call: Call) -> None:
    program, nest, inputs, outputs, _ = call
    if current.recorder is not None and current.recorder.takes_over(call):
        return
    for t in outputs:
        if t._version.writes:
            inputs = _apart(call)
            break
    if current.recorder is not None:
        current.recorder.launch(Call(program, nest, inputs, outputs))
    forms, addresses = [], []
    for t in inputs:
        array = t._array
        forms.append(array.form)
        addresses.append(array.address)
    for t in outputs:
        array = t._array
        forms.append(array.form)
        addresses.append(array.address)
        t._version.writes += 1  # First, since Ctrl-C may stop the kernel part of the way.
    device = t._device
    found = plan(device, program, nest, *forms)
    if profiling.active.profiles:
        _measured(device, len(found.launches), device.launch, found, addresses)
    elif found.only:
        found.only.run(addresses)
    else:
        device.launch(found, addresses)


@lru_cache(maxsize=1024)
def _joined(
    device: Device, threads: int, parts: Parts, steady: tuple[int, ...], *forms: Form
) -> tuple[Plan, int] | None:
    """The plan and its number of launches, unless a part may raise or takes Python objects."""
    if any(part.checks for part in parts) or any(form.dtype.hasobject for form in forms):
        return None
    calls = []
    for program, nest, inputs, outputs, _ in parts:
        arrays, contents = (*inputs, *outputs), [n if n in steady else None for n in inputs]
        calls.append(Placed(program, nest, [forms[n] for n in arrays], places(*arrays), contents))
    whole = plan_together(device, threads, calls)
    return device.joined(whole, len(forms)), len(whole.launches)


def _run_series(series: Series) -> None:
    parts, tensors, steady = series
    device = tensors[0]._device
    joined = _joined(device, get_num_threads(), parts, steady, *[t._array.form for t in tensors])
    if joined is None or current.recorder is not None:
        for part in parts:
            inputs, outputs = ([tensors[n] for n in own] for own in (part.inputs, part.outputs))
            submit(Call(part.program, part.nest, inputs, outputs, part.checks))
        return
    for n in {n for part in parts for n in part.outputs}:
        tensors[n]._version.writes += 1
    submit(Planned(device, joined[0], [t._array.address for t in tensors], joined[1]))


def _run_checked(
    program: Program, nest: Nest, checks: Checks, inputs: int, *tensors: Tensor
) -> list[Tensor]:
    if failures.is_full(device := tensors[-1]._device):
        check(device)
    failures.run_checked(Call(program, nest, tensors[:inputs], tensors[inputs:]), checks, _run)
    return []


def _apart(call: Call) -> list[Tensor]:
    """The inputs, with a copy of each that an output would overwrite before it is read."""
    inputs, forms = list(call.inputs), None
    for m, target in enumerate(call.outputs, len(inputs)):
        written = target._version
        for n, source in enumerate(call.inputs):
            version = source._version
            if version is written or (written.is_exposed and version.is_exposed):
                forms = forms or tuple([t._array.form for t in (*call.inputs, *call.outputs)])
                distance = source._array.address - target._array.address
                if overwrites(call.program, call.nest, forms, n, m, distance):
                    inputs[n] = _copy_of(source)
    return inputs


def _copy_of(t: Tensor) -> Tensor:
    copy = memory.empty(t.shape, t._layout, t._device)
    _run(Call(copying(t._layout), broadcast_nest(t.shape, t.shape, t.shape), [t], [copy]))
    return copy


def _run_routine(
    function: Callable[..., Sequence[HostArray]], waits: bool, *inputs: Tensor
) -> list[Tensor]:
    like, device = inputs[0], inputs[0]._device
    if waits and not device.is_host:
        _wait(device)
    results = []
    with device.current():
        given = [_as_numbers(device.to_library(t._array)) for t in inputs]
        for numbers in _measured(device, 1, function, device.library, *given):
            values = device.library.asarray(numbers)[..., None]
            scalars = values.view(values.real.dtype)
            families = like._layout.families if values.dtype.kind == "c" else ()
            layout = layout_for(families, plain(scalars.dtype))
            results.append(memory.holding(device.from_library(scalars), layout, device))
    return results


def _as_numbers(scalars: HostArray) -> HostArray:
    is_complex = scalars.shape[-1] == 2
    return (scalars.view(f"c{2 * scalars.itemsize}") if is_complex else scalars)[..., 0]
