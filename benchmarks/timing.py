"""Times gentensor and its peers by turns."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

ROUNDS = 7
TURN_SECONDS = 0.3
REST_SECONDS = 0.3
"""Idle BLAS and OpenMP threads spin for a while, and would take cores from the next contender."""

TOLERANCES = {"strict": 1e-4, "fast": 1e-4, "tf32": 5e-3}
"""How far float32 results may differ in each precision mode, relative to the largest."""

random = np.random.default_rng(0)


class Contest(NamedTuple):
    """Calls that have been checked to compute the same thing.

    `work` is what ours does, as an amount of one of the machine's limits: multiply-adds in
    "float32" or "float64", or "bytes" read and written. A call that is `self_timed` runs once a
    turn, and returns its own seconds.
    """

    ours: Callable[[], object]
    peers: dict[str, Callable[[], object]]
    work: tuple[float, str] | None = None
    self_timed: bool = False


class Row(NamedTuple):
    """A line of the table: the work, the least ratio aimed at, and how to set the contest up."""

    name: str
    aim: float
    set_up: Callable[[], Contest]


class Result(NamedTuple):
    """Our median seconds, the fastest peer and its seconds, and the ratio in each round."""

    ours: float
    peer: str
    theirs: float
    ratios: list[float]

    @property
    def ratio(self):
        return statistics.median(self.ratios)


def check(ours, theirs, tolerance):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert ours.shape == theirs.shape, f"the shapes are {ours.shape} and {theirs.shape}"
    error = np.abs(ours - theirs).max() / np.abs(ours).max()
    assert error <= tolerance, f"the results differ by {error:.2g}"


def median_seconds(call):
    """The median time of a call, after one to warm up. Short calls are timed many at once."""
    start = time.perf_counter()
    call()
    repeats = range(1 if time.perf_counter() - start > 1e-3 else 20)
    times = []
    while sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        for _ in repeats:
            call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) / len(repeats)


def ratios(theirs, ours):
    return [their / own for their, own in zip(theirs, ours, strict=True)]


def rested_seconds(call):
    time.sleep(REST_SECONDS)
    return median_seconds(call)


def by_turns(calls, rounds):
    """For each of some named calls, its seconds in each round."""
    turns = [{name: rested_seconds(call) for name, call in calls.items()} for _ in range(rounds)]
    return {name: [turn[name] for turn in turns] for name in calls}


def measure(contest, rounds=ROUNDS):
    """A peer that takes three times as long as another in the first round drops out."""

    def turn(call):
        return call() if contest.self_timed else rested_seconds(call)

    ours = [turn(contest.ours)]
    peers = {name: [turn(call)] for name, call in contest.peers.items()}
    peers = {name: times for name, times in peers.items() if times[0] < 3 * min(peers.values())[0]}
    for _ in range(rounds - 1):
        ours.append(turn(contest.ours))
        for name, times in peers.items():
            times.append(turn(contest.peers[name]))
    peer = min(peers, key=lambda name: statistics.median(peers[name]))
    theirs = peers[peer]
    return Result(statistics.median(ours), peer, statistics.median(theirs), ratios(theirs, ours))
