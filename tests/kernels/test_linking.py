"""Loading compiled kernels into a process whose address space is crowded."""

import os
import subprocess
import sys
from pathlib import Path

from gentensor.kernels.cpu import jit

# Before each kernel is loaded, every gap in the address space is filled but for one page, and
# 3 GB are reserved beyond it. A linker that maps sections one by one puts them too far apart.
CROWDED = """
import math, mmap
import gentensor as gt

def reserve(size):
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE, prot=0)

x = gt.tensor([7.5])
reserved = []
for n in range(4):
    pages = [reserve(mmap.PAGESIZE) for _ in range(4000)]
    reserved += [pages, reserve(3 << 30)]
    pages[n].close()
    assert gt.map(lambda v: v * (n + 1.25) % 4, x).item() == math.fmod(7.5 * (n + 1.25), 4)
print("linked")
"""


def test_kernels_link_across_gigabytes_of_other_memory(tmp_path):
    for _ in ("compiled", "from the cache"):
        done = subprocess.run(
            [sys.executable, "-c", CROWDED],
            cwd=Path(__file__).parents[2],
            env={**os.environ, "XDG_CACHE_HOME": str(tmp_path)},
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stdout) == (0, "linked\n"), done.stderr


def test_code_of_another_model_is_not_taken_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    source = "define void @nothing() {\n  ret void\n}"
    for model in ("small", "large", "small"):
        monkeypatch.setitem(jit._CODE_OPTIONS, "codemodel", model)
        jit.Library(source, ["nothing"], jit.host()).function("nothing")()
    assert len(list((tmp_path / "gentensor").iterdir())) == 2
