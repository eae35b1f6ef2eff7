"""`make gpu-check` installs nothing, so it can count only on the packages that the manual lists."""

import subprocess
import sys

import pytest

from tests import ROOT

ABSENT = "dask distributed flint galois grimp jax pandas quaternion sklearn tropical_gemm xprec"

COLLECT = f"""
import sys
import pytest
sys.modules.update(dict.fromkeys({ABSENT.split()}))
sys.exit(pytest.main(["--device=cpu", "--collect-only", "-qq", "-p", "no:cacheprovider"]))
"""


@pytest.mark.slow
def test_its_tests_are_collected_without_other_packages():
    done = subprocess.run([sys.executable, "-c", COLLECT], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
