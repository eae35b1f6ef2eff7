"""Times gentensor and its peers by turns."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

ROUNDS = 7
TURN_SECONDS = 0.3
REST_SECONDS = 0.3
"""Idle BLAS and OpenMP threads spin for a while, and would take cores from the next contender."""


class Contest(NamedTuple):
    """Calls that have been checked to compute the same thing."""

    ours: Callable[[], object]
    peers: dict[str, Callable[[], object]]


def _turn(call):
    """The median time of a call, after a rest and one call to warm up."""
    time.sleep(REST_SECONDS)
    call()
    times = []
    while sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(contest):
    """Our median time, the fastest peer's name and median time, and the ratio in each round."""
    calls = {None: contest.ours, **contest.peers}
    rounds = [{name: _turn(call) for name, call in calls.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(times[name] for times in rounds) for name in calls}
    peer = min(contest.peers, key=medians.get)
    return medians[None], peer, medians[peer], [times[peer] / times[None] for times in rounds]
