"""Loading compiled kernels into a process whose address space is crowded."""

import os
import subprocess
import sys

from gentensor.kernels.cpu import jit
from tests import ROOT

# Before each kernel is loaded, every gap in the address space is filled but for one page, and
# 3 GB are reserved beyond it. A linker that maps sections one by one puts them too far apart.
CROWDED = """
import math, mmap, sys
import gentensor as gt

def reserve(size):
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE, prot=0)

options = {"compiler": "numba"} if "numba" in sys.argv else {}
x = gt.tensor([[0.5, 1.0]], gt.algebras.Dual)
reserved = []
for n in range(4):
    pages = [reserve(mmap.PAGESIZE) for _ in range(4000)]
    reserved += [pages, reserve(3 << 30)]
    pages[n].close()
    found = gt.map(lambda v: gt.exp(v * (n + 1.25)).re % 4, x, **options).item()
    assert math.isclose(found, math.exp(0.5 * (n + 1.25)) % 4)
print("linked")
"""

# The array is never written, so it takes addresses and no memory.
MANY = """
import numpy as np
import gentensor as gt

x = gt.tensor([2.0])
assert (x * x).item() == 4
array = np.empty(3 << 30, np.uint8)
for n in range(400):
    assert gt.map(eval(f"lambda v: v * {n}.25 + 0.125"), x).item() == 2 * n + 0.625
print("linked")
"""


def check_links(program, cache, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments],
        cwd=ROOT,
        env={**os.environ, "XDG_CACHE_HOME": str(cache)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "linked\n"), done.stderr


def test_kernels_link_across_gigabytes_of_other_memory(tmp_path):
    for _ in ("compiled", "from the cache"):
        check_links(CROWDED, tmp_path)


def test_numbas_code_links_across_gigabytes_of_other_memory(tmp_path):
    check_links(CROWDED, tmp_path, "numba")


def test_400_kernels_are_compiled_after_3_gb_are_allocated(tmp_path):
    check_links(MANY, tmp_path)
    assert len(list((tmp_path / "gentensor").iterdir())) > 400


def test_code_of_another_model_is_not_taken_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    source = "define void @nothing() {\n  ret void\n}"
    for model in ("small", "large", "small"):
        monkeypatch.setitem(jit._CODE_OPTIONS, "codemodel", model)
        jit.Library(source, ["nothing"], jit.host()).function("nothing")()
    assert len(list((tmp_path / "gentensor").iterdir())) == 2
