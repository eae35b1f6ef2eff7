"""How the time and the memory of `gt.save` and `gt.load` grow."""

import tempfile
import tracemalloc
from functools import cache, partial
from pathlib import Path

import gentensor as gt
from benchmarks.timing import Contest, Row

SIDE = 10_000
"""That of a float32 matrix of 400 MB."""


@cache
def folder():
    """It is removed when the process ends."""
    return tempfile.TemporaryDirectory()


def saving(count):
    data = {f"layer{n}.weight": gt.ones(4) for n in range(count)}
    return partial(gt.save, Path(folder().name, f"{count}.safetensors"), data)


def loading(count):
    save = saving(count)
    save()
    return partial(gt.load, save.args[0])


def tenfold(work):
    small = work(2_000)
    return Contest(work(20_000), {"10 smaller ones": lambda: [bool(small()) for _ in range(10)]})


ROWS = [
    Row("growth of a save, 2,000 to 20,000 tensors", 0.8, partial(tenfold, saving)),
    Row("growth of a load, 2,000 to 20,000 tensors", 0.8, partial(tenfold, loading)),
]


def peak_bytes(call):
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def memory_to_save(view):
    """The peak beyond the tensor, as a multiple of it."""
    t, path = view(gt.ones((SIDE, SIDE), gt.float32)), Path(folder().name, "large.safetensors")
    return peak_bytes(partial(gt.save, path, t)) / t.numpy().nbytes


def memory_to_load():
    path = Path(folder().name, "large.safetensors")
    gt.save(path, gt.ones((SIDE, SIDE), gt.float32))
    return peak_bytes(partial(gt.load, path)) / path.stat().st_size - 1


# The work, the most extra memory aimed at, and how to measure it.
MEMORY = [
    ("save 400 MB", 0.01, partial(memory_to_save, lambda t: t)),
    ("save 400 MB, transposed", 0.01, partial(memory_to_save, gt.transpose)),
    ("load 400 MB", 0.01, memory_to_load),
]
