"""A step of training a large table with sparse gradients, against PyTorch's."""

import itertools
from functools import partial

import numpy as np
import torch

import gentensor as gt
from benchmarks import timing
from benchmarks.timing import Contest, Row, random

OPTIMISERS = {
    "SGD": (gt.optim.SGD, torch.optim.SGD),
    "Adagrad": (gt.optim.Adagrad, torch.optim.Adagrad),
    "Adam": (gt.optim.Adam, torch.optim.SparseAdam),
}

BATCHES = 64
"""So many different ones take turns, so that their rows do not stay in a near cache."""


def stepping(table, optimizer, batches, target, compiled=lambda step: step):
    @compiled
    def step(indices):
        optimizer.zero_grad()
        error = table(indices) - target
        (error * error).sum().backward()
        optimizer.step()

    turns = itertools.cycle(batches)
    return lambda: step(next(turns))


def training(name, batch, is_compiled=False, rows=10**6, size=64):
    batches = random.integers(rows, size=(BATCHES, batch))
    target = random.normal(size=(batch, size)).astype(np.float32)
    table = gt.nn.Embedding(rows, size, sparse=True)
    start = torch.from_numpy(table.weight.detach().copy().numpy())
    twin = torch.nn.Embedding.from_pretrained(start, freeze=False, sparse=True)
    own, other = OPTIMISERS[name]
    data = list(map(gt.tensor, batches)), gt.tensor(target), *[gt.compile] * is_compiled
    ours = stepping(table, own(table.parameters(), lr=0.01), *data)
    theirs = stepping(
        twin, other(twin.parameters(), lr=0.01), torch.tensor(batches), torch.tensor(target)
    )
    torch.sparse.check_sparse_tensor_invariants.disable()  # Its default, which it warns about.
    for step in (ours, theirs) * 4:
        step()
    used = batches[:4].ravel()
    timing.check(table.weight.detach()[used].numpy(), twin.weight.detach()[used].numpy(), 1e-5)
    return Contest(ours, {"torch, sparse": theirs})


ROWS = [
    Row(f"sparse Embedding 10⁶x64, {batch} used, {name}", 1, partial(training, name, batch))
    for name in OPTIMISERS
    for batch in (512, 4096)
]
ROWS.append(
    Row("sparse Embedding 10⁶x64, 512 used, SGD, compiled", 1, partial(training, "SGD", 512, True))
)
