"""The number of threads that a process begins with."""

import os
import subprocess
import sys

import pytest

from gentensor.kernels.cpu import threads
from tests import ROOT

PRODUCT = """
import threading
import gentensor as gt

x = gt.ones((300, 300))
print((x @ x).sum().item(), gt.get_num_threads(), threading.active_count())
gt.set_num_threads(3)
print((x @ x).sum().item(), gt.get_num_threads(), threading.active_count())
"""


@pytest.fixture
def six_cores(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 4, 6, 8, 10}, raising=False)
    monkeypatch.setattr(threads, "_QUOTA", tmp_path / "cpu.max")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_THREAD_LIMIT", raising=False)


@pytest.mark.parametrize(
    ("number", "limit", "expected"),
    [
        ("1", "", 1),
        (" 3 ", "", 3),
        ("4,2", "", 4),
        ("64", "", 6),
        ("4", "2", 2),
        ("", "5", 5),
        *[(bad, "", 6) for bad in ("", "0", "-2", "1.5", "auto", ",2", "²")],
    ],
)
@pytest.mark.usefixtures("six_cores")
def test_the_environment_limits_the_cores_that_may_be_used(number, limit, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", number)
    monkeypatch.setenv("OMP_THREAD_LIMIT", limit)
    assert threads._default_threads() == expected


@pytest.mark.parametrize(
    ("quota", "expected"), [("max", 6), ("200000", 2), ("250000", 3), ("1000", 1), ("900000", 6)]
)
@pytest.mark.usefixtures("six_cores")
def test_a_containers_quota_limits_them_too(quota, expected):
    threads._QUOTA.write_text(f"{quota} 100000\n")
    assert threads._default_threads() == expected


def test_a_process_under_torchrun_has_one_thread_until_it_asks_for_more():
    output = subprocess.check_output(
        [sys.executable, "-c", PRODUCT],
        cwd=ROOT,
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        text=True,
    )
    assert output.splitlines() == ["27000000.0 1 1", "27000000.0 3 3"]
