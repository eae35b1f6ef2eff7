"""Prints the estimated and the measured time of every way to do some contractions on a GPU.

The constants of `kernels/cuda/costs.py` should make the two agree.
"""

import argparse
import itertools
from functools import partial
from types import SimpleNamespace
from unittest import mock

import gentensor as gt
from benchmarks import report, timing
from gentensor.algebras import Quaternion
from gentensor.kernels.cuda import methods
from gentensor.kernels.devices import find_device
from gentensor.kernels.programs.loops import points
from gentensor.kernels.runtime.device import plan
from gentensor.kernels.runtime.plans import Plan

KINDS = [(gt.float32, "fast"), (gt.float32, "tf32"), (gt.bfloat16, "strict")]
REPEATS = 10
"""So many launches share one wait."""

MOST_SLOWDOWN = 4
"""A method is left out if it is expected to take so many times as long as the chosen one."""


def convolution(side, **options):
    x, w = (
        gt.random.normal(shape, requires_grad=True, **options)
        for shape in ((side,) * 4, (3, 3, side, side))
    )
    y = gt.conv(x, w, padding=1)
    y.backward(y.detach())


def product(rows, depth, columns, **options):
    return gt.random.normal((rows, depth), **options) @ gt.random.normal(
        (depth, columns), **options
    )


WORKS = [
    partial(convolution, 32),
    *(partial(product, *sizes) for sizes in ((128, 256, 128), (64, 1024, 1024), (65536, 16, 16))),
]


def timed_plan(table, kind, device, program, walk):
    """It runs every method, and prints a line for each."""
    chosen = methods.cheapest(device, program, walk)
    shape = "x".join(str(points(loops)) for loops in (*walk.contraction_loops(), walk.reduced))

    def launches(own, addresses):
        for _ in range(REPEATS):
            device.launch(own, addresses)
        device.synchronize()

    def run(addresses):
        for method in methods.methods(device, program, walk):
            if method.microseconds < MOST_SLOWDOWN * chosen.microseconds:
                seconds = timing.median_seconds(partial(launches, method.plan(), addresses))
                name = f"**{method.name}**" if method.name == chosen.name else method.name
                times = method.microseconds, seconds / REPEATS * 1e6
                table.add([kind, shape, name, *map(report.figure, times)])

    return Plan.of(SimpleNamespace(run=run), 3)


def run(name, works=WORKS, kinds=KINDS):
    """The chosen method is in bold."""
    device = find_device(name)
    table = report.Table(
        {
            "Kind": 16,
            "Batch, rows, columns, depth": 0,
            "Method": 34,
            "Estimate, µs": 0,
            "Time, µs": 0,
        }
    )
    for (scalar, mode), work in itertools.product(kinds, works):
        planner = partial(timed_plan, table, f"{scalar.__name__}, {mode}", device)
        with mock.patch.object(device, "plan_contract", planner), gt.precision(mode):
            work(algebra=Quaternion[scalar], device=name)
    plan.cache_clear()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_methods", description=__doc__)
    parser.add_argument("--device", default="cuda")
    run(parser.parse_args().device)
