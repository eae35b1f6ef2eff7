"""`gentensor info`."""

from __future__ import annotations

from collections.abc import Mapping

import gentensor as gt
from gentensor.algebras.protocol.nesting import Nested
from gentensor.kernels.cpu.jit import host
from gentensor.kernels.cuda import toolkit
from gentensor.kernels.cuda.gpu import Gpu
from gentensor.kernels.devices import find_device
from gentensor.kernels.runtime.cache import cache_directory, entries


def _problem(device: str) -> str | None:
    try:
        find_device(device)
    except gt.DeviceError as error:
        return f"not available: {error}"
    return None


def _devices() -> dict[str, str]:
    width = 8 * host().vector_bytes
    found = {"cpu": f"{host().cpu}, {width}-bit vectors, {gt.get_num_threads()} threads"}
    number = 0
    while not (problem := _problem(f"cuda:{number}")):
        gpu = find_device(f"cuda:{number}")
        assert isinstance(gpu, Gpu)
        found[gpu.name], number = f"{gpu.model}, {gpu.architecture}", number + 1
    if not number:
        found["cuda"] = problem
    if missing := toolkit.missing_parts():
        advice = "" if missing[-1].startswith("a driver") else f"; {toolkit.ADVICE}"
        found["CUDA lacks"] = ", ".join(missing) + advice
    return {**found, "emulator": _problem("emulator") or "available"}


def _summaries(algebras: Mapping[str, object]) -> dict[str, str]:
    texts = {name: repr(x) if isinstance(x, Nested) else x.__doc__ for name, x in algebras.items()}
    return {name: (text or "").strip().partition("\n")[0] for name, text in texts.items()}


def _cache() -> dict[str, str]:
    sizes = [size for _, size, _ in entries()]
    return {
        "folder": str(cache_directory()),
        "kernels": f"{len(sizes)}, in {sum(sizes) / 1e6:.1f} MB",
    }


def info() -> str:
    names = [name for name in gt.algebras.__all__ if name[0].isupper()] + ["cayley_dickson"]
    sections = {
        "Devices": _devices(),
        "Algebras": _summaries({name: getattr(gt.algebras, name) for name in names}),
        "Algebras from plugins": _summaries(gt.algebras._installed()),
        "Cache": _cache(),
    }
    lines = [f"gentensor {gt.__version__}"]
    for title, rows in sections.items():
        width = max(map(len, rows), default=0)
        if rows:
            lines += ["", title]
        lines += [f"  {name:{width}}  {text}".rstrip() for name, text in rows.items()]
    return "\n".join(lines)
