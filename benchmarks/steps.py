"""Whole steps of training: forward, backward and Adam, eager and compiled, against PyTorch's."""

import statistics
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import torch

import gentensor as gt
from benchmarks import report, timing
from benchmarks.models.attention import encoder
from benchmarks.models.feed_forward import auto_encoder, perceptron, residual_block
from benchmarks.models.recurrent import lstm
from benchmarks.models.twins import Twins
from gentensor.kernels.cpu import memory
from gentensor.nn.functional import mse_loss

RATE = 5e-4
CHECKED_STEPS = 6
"""The losses of so many steps must agree. By then a compiled step is being replayed."""

STRICT_FLOOR = 0.85


class Network(NamedTuple):
    """The floors are the least ratios to PyTorch that are aimed at, in the fast mode."""

    name: str
    eager_floor: float
    compiled_floor: float
    make: Callable[[], Twins]


NETWORKS = [
    Network("MLP, 3 layers of 32, batch 64", 0.9, 3, partial(perceptron, 32, 64)),
    Network("the demo's auto-encoder, 64²", 1, 2, partial(auto_encoder, 64)),
    Network("the demo's auto-encoder, 256²", 1, 1.5, partial(auto_encoder, 256)),
    Network(
        "residual block, 32 channels, 16 of 32²", 1.3, 1.9, partial(residual_block, 32, 16, 32)
    ),
    Network("LSTM of 16, batch 8, 50 steps", 0.8, 1.2, partial(lstm, 16, 8, 50)),
    Network("LSTM of 64, batch 32, 50 steps", 1, 1.3, partial(lstm, 64, 32, 50)),
    Network("transformer layer of 64, 16 of 64", 1, 1.6, partial(encoder, 64, 16, 64)),
    Network("transformer layer of 32, 2 of 1,024", 0.9, 1.1, partial(encoder, 32, 2, 1024)),
]


def learn_from(loss_of, optimizer, x, target):
    optimizer.zero_grad()
    loss = loss_of(x, target)
    loss.backward()
    optimizer.step()
    return loss


def our_step(make, mode, is_compiled):
    gt.random.seed(0)
    model, data, _, _ = make()
    optimizer = gt.optim.Adam(model.parameters(), lr=RATE)
    learn = partial(learn_from, lambda x, target: mse_loss(model(x), target), optimizer)
    learn = gt.precision(mode)(gt.compile(learn) if is_compiled else learn)
    return lambda: learn(*data).item()


def their_loss(twin, x, target):
    """Our mean is over elements, and each has four components."""
    return 4 * torch.nn.functional.mse_loss(twin(x), target)


def their_step(make, is_compiled):
    gt.random.seed(0)
    _, _, twin, data = make()
    optimizer = torch.optim.Adam(twin.parameters(), lr=RATE, fused=True)
    loss_of = partial(their_loss, twin)
    if is_compiled:
        torch.compiler.reset()
        loss_of = torch.compile(loss_of, dynamic=False)
    return lambda: learn_from(loss_of, optimizer, *data).item()


def contenders(make):
    """Steps that have been checked to give the same losses."""
    steps = {
        "PyTorch": their_step(make, is_compiled=False),
        "torch.compile": their_step(make, is_compiled=True),
        "eager": our_step(make, "fast", is_compiled=False),
        "compiled": our_step(make, "fast", is_compiled=True),
        "strict": our_step(make, "strict", is_compiled=True),
    }
    expected, *others = ([step() for _ in range(CHECKED_STEPS)] for step in steps.values())
    for losses in others:
        timing.check(losses, expected, 1e-4)
    return steps


def peak_bytes(make_step):
    """The most that a step holds at once, with all that earlier ones have left behind.

    Another network of the same kind first fills the caches of kernels, which do not count.
    """

    def after_some(step):
        for _ in range(CHECKED_STEPS):
            step()
        memory.release()
        tracemalloc.reset_peak()
        step()
        return tracemalloc.get_traced_memory()[1]

    after_some(make_step())
    step = make_step()
    memory.release()
    tracemalloc.start()
    with ThreadPoolExecutor(1) as fresh:  # A new thread has no scratch memory yet.
        peak = fresh.submit(after_some, step).result()
    tracemalloc.stop()
    return peak


def run(networks, rounds):
    """Measure and print each network, with a miss in bold."""
    table = report.Table(
        {
            "Network": 38,
            "PyTorch, ms": 0,
            "Eager, fast": 14,
            "Compiled, fast": 0,
            "Compiled, strict": 0,
            "Over `torch.compile`": 0,
        }
    )
    for name, eager_floor, compiled_floor, make in networks:
        times = timing.by_turns(contenders(make), rounds)
        cells = [name, report.figure(statistics.median(times["PyTorch"]) * 1e3)]
        for peer, ours, floor in (
            ("PyTorch", "eager", eager_floor),
            ("PyTorch", "compiled", compiled_floor),
            ("PyTorch", "strict", STRICT_FLOOR),
            ("torch.compile", "compiled", 1),
        ):
            ratio = statistics.median(timing.ratios(times[peer], times[ours]))
            cells.append(f"{report.marked(ratio, floor)} ({floor})")
        table.add(cells)


def run_memory(networks):
    table = report.Table({"Network": 38, "Eager step, MB": 0, "Compiled step, MB": 0})
    for name, _, _, make in networks:
        peaks = [
            peak_bytes(partial(our_step, make, "fast", compiled)) for compiled in (False, True)
        ]
        table.add([name, *(report.figure(peak / 1e6) for peak in peaks)])
