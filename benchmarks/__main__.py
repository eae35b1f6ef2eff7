"""Prints how many times faster than its peer gentensor is, in each contest."""

import argparse
import os
from functools import partial

import gentensor as gt
from benchmarks import limits, report, timing
from gentensor.kernels.cpu.jit import host

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "words",
    nargs="*",
    help="run only the contests that name one of these, such as a precision mode",
)
parser.add_argument("--threads", type=int, default=gt.get_num_threads(), help="for everyone")
parser.add_argument("--rounds", type=int, default=timing.ROUNDS)
parser.add_argument("--chart", help="an image file to draw the ratios in")
arguments = parser.parse_args()
threads = arguments.threads
# tropical-gemm and galois read these on loading.
os.environ["RAYON_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = str(threads)
if threads < gt.get_num_threads():  # JAX takes all the cores that the process may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])

import flint  # noqa: E402
import threadpoolctl  # noqa: E402
import torch  # noqa: E402

from benchmarks import (  # noqa: E402
    derivatives,
    elementwise,
    embeddings,
    equivariant,
    files,
    finite,
    geometric,
    graphs,
    growth,
    log_space,
    matrices,
    networks,
    starting,
    steps,
    transforms,
    wrapped,
)

gt.set_num_threads(threads)
torch.set_num_threads(threads)
threadpoolctl.threadpool_limits(threads)
flint.ctx.threads = threads


def chosen(rows):
    return [row for row in rows if any(word in row[0] for word in arguments.words or [""])]


rows = [*matrices.PRODUCTS, *networks.ROWS, *wrapped.ROWS, *elementwise.ROWS, *starting.ROWS]
rows += [*geometric.ROWS, *equivariant.ROWS, *derivatives.ROWS]
rows += graphs.ROWS
rows += finite.ROWS
rows += [*log_space.ROWS, *embeddings.ROWS]
rows += [*matrices.SHAPES, *growth.ROWS, *files.ROWS, *matrices.SOLVES]
rows += transforms.ROWS
machine, limit = f"{host().cpu}, {threads} threads", partial(limits.limit, threads=threads)
print(
    f"{machine}: at best {limit('float32') / 1e9:.0f} G float32 multiply-adds, "
    f"and {limit('bytes') / 1e9:.0f} GB read and written, a second"
)
steps.run(chosen(steps.NETWORKS), arguments.rounds)
steps.run_memory(chosen(steps.NETWORKS))
if chosen([("the demo's first steps",)]):
    first, three = starting.first_steps()
    print(
        f"\nThe demo's first compiled step takes {first:.1f} s, and its first three {three:.1f} s."
    )
results = report.run(chosen(rows), arguments.rounds, limit)
if arguments.chart:
    report.chart(results, machine, arguments.chart)

table = report.Table({"Work": 32, "Extra memory, over operands and result": 0, "At most": 0})
for name, most, set_up in chosen(growth.MEMORY):
    table.add([name, f"{growth.extra_memory(set_up()):.2f}", str(most)])
for name, most, measure in chosen(files.MEMORY):
    table.add([name, f"{measure():.2f}", str(most)])

table = report.Table({"Work": 32, "Peak memory, over operands": 0, "At most": 0})
for name, most, measure in chosen(log_space.MEMORY):
    table.add([name, f"{measure():.2f}", str(most)])
