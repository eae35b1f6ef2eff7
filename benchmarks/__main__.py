"""Prints how many times faster than its peer gentensor is, in each contest."""

import argparse
import os
import statistics

import gentensor as gt
from benchmarks.timing import measure
from gentensor.kernels.cpu.jit import host

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("words", nargs="*", help="run only the contests that name all of these")
parser.add_argument("--threads", type=int, default=gt.get_num_threads(), help="for everyone")
arguments = parser.parse_args()
os.environ["RAYON_NUM_THREADS"] = str(arguments.threads)  # tropical-gemm reads it on loading.

import threadpoolctl  # noqa: E402
import torch  # noqa: E402

from benchmarks.contests import CONTESTS  # noqa: E402

gt.set_num_threads(arguments.threads)
torch.set_num_threads(arguments.threads)
threadpoolctl.threadpool_limits(arguments.threads)

print(f"{host().cpu}, {arguments.threads} threads\n")
print(f"{'work':44}{'ours':>10}{'peer':>10}{'ratio':>8}{'range':>13}{'aim':>7}  fastest peer")
for work, aim, set_up in CONTESTS:
    if all(word in work for word in arguments.words):
        ours, peer, theirs, ratios = measure(set_up())
        ratio = statistics.median(ratios)
        print(
            f"{work:44}{ours * 1e3:7.2f} ms{theirs * 1e3:7.2f} ms{ratio:7.2f}x"
            f"{min(ratios):7.2f}-{max(ratios):<5.2f}{aim:6}x  {peer}{'  (missed)' * (ratio < aim)}",
            flush=True,
        )
