"""One of two processes in DistributedDataParallel. Each rank has half of the batch.

Its argument is a folder, where the processes meet and leave their weights. It takes its rank from
the environment, as `torchrun` sets it.
"""

import os
import sys
from pathlib import Path

import torch

import gentensor as gt
from gentensor.algebras import Quaternion
from gentensor.torch import wrap


def model(seed):
    gt.random.seed(seed)
    torch.manual_seed(seed)
    layer = wrap(gt.nn.Linear(3, 2, algebra=Quaternion))
    return torch.nn.Sequential(layer, torch.nn.Tanh(), torch.nn.Linear(4, 1))


def trained(net, share):
    x = torch.randn(8, 3, 4, generator=torch.Generator().manual_seed(1))[share]
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9)
    for _ in range(5):
        optimizer.zero_grad()
        (net(x) - 1).square().mean().backward()
        optimizer.step()
    return net


if __name__ == "__main__":
    rank, store = int(os.environ["RANK"]), Path(sys.argv[1], "store").resolve().as_uri()
    torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
    net = trained(torch.nn.parallel.DistributedDataParallel(model(seed=rank)), slice(rank, None, 2))
    torch.save(net.module.state_dict(), Path(sys.argv[1], f"{rank}.pt"))
    torch.distributed.destroy_process_group()
