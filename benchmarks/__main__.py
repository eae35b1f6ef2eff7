"""Prints how many times faster than its peer gentensor is, in each contest."""

import argparse
import os

import gentensor as gt
from benchmarks import limits, timing
from gentensor.kernels.cpu.jit import host

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("words", nargs="*", help="run only the contests that name one of these")
parser.add_argument("--threads", type=int, default=gt.get_num_threads(), help="for everyone")
parser.add_argument("--rounds", type=int, default=timing.ROUNDS)
arguments = parser.parse_args()
threads = arguments.threads
# tropical-gemm and galois read these on loading.
os.environ["RAYON_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = str(threads)
if threads < gt.get_num_threads():  # JAX takes all the cores that the process may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])

import flint  # noqa: E402
import threadpoolctl  # noqa: E402
import torch  # noqa: E402

from benchmarks import elementwise, matrices, networks, starting  # noqa: E402

gt.set_num_threads(threads)
torch.set_num_threads(threads)
threadpoolctl.threadpool_limits(threads)
flint.ctx.threads = threads

ROWS = [*matrices.PRODUCTS, *networks.ROWS, *elementwise.ROWS, *starting.ROWS]
ROWS += [*matrices.SHAPES, *matrices.SOLVES]

print(f"{host().cpu}, {threads} threads\n")
print(
    f"{'work':34}{'ours':>12}{'peer':>12}{'ratio':>8}{'range':>13}{'aim':>6}{'of limit':>9}  peer"
)
for name, aim, set_up in ROWS:
    if any(word in name for word in arguments.words or [""]):
        contest = set_up()
        result = timing.measure(contest, arguments.rounds)
        amount, kind = contest.work or (0, None)
        share = f"{amount / result.ours / limits.limit(kind, threads):.0%}" if kind else ""
        print(
            f"{name:34}{result.ours * 1e3:9.3f} ms{result.theirs * 1e3:9.3f} ms{result.ratio:7.2f}x"
            f"{min(result.ratios):7.2f}-{max(result.ratios):<5.2f}{aim:5}x{share:>9}  {result.peer}"
            + "  (missed)"
            * (result.ratio < aim),
            flush=True,
        )
