"""Prints how gentensor compares with cuBLAS, cuDNN and a plain copy, in float32 without TF32."""

import argparse
from functools import partial

import numpy as np
import torch

import gentensor as gt
from benchmarks import networks, report, timing
from benchmarks.blocks import constants_of, expanded, right_blocks
from benchmarks.timing import Contest, Row, check, random
from gentensor.algebras import MaxPlus, Quaternion


def torch_device(device):
    """The emulator only checks that the contests are right, and its peers run on the CPU."""
    return "cpu" if device == "emulator" else device


def finished(contest, device):
    """Each call waits for the GPU, on whose default stream both libraries work."""

    def waiting(call):
        return call if device == "emulator" else lambda: (call(), torch.cuda.synchronize(device))

    return Contest(waiting(contest.ours), {n: waiting(call) for n, call in contest.peers.items()})


def quaternion_product(size, device):
    a, b = random.standard_normal((2, size, 4), np.float32)
    x, y = (gt.asarray(t, Quaternion, device=device) for t in (a, b))
    expected = np.einsum("ni,nj,ijk->nk", a[-999:], b[-999:], constants_of(Quaternion))
    check((x * y)[-999:].numpy(), expected, 1e-5)
    # A copy moves its bytes twice, and the product those of its three tensors once.
    source, target = torch.zeros((2, size, 6), device=torch_device(device))
    return Contest(lambda: x * y, {"a copy": partial(target.copy_, source)})


def quaternion_matmul(size, device):
    a, b = random.standard_normal((2, size, size, 4), np.float32)
    x, y = (gt.asarray(t, Quaternion, device=device) for t in (a, b))
    blocks = expanded(a, b, constants_of(Quaternion))
    ours = partial(gt.matmul, x, y, fast=True)
    peer = partial(torch.matmul, *(torch.from_numpy(t).to(torch_device(device)) for t in blocks))
    check(ours().numpy().reshape(size, -1), peer().cpu(), 1e-4)
    return Contest(ours, {"cuBLAS, blocks": peer})


def max_plus_matmul(size, device):
    a, b = random.standard_normal((2, size, size), np.float32)
    x, y = (gt.asarray(t, MaxPlus, device=device) for t in (a, b))
    check((x @ y)[-3:].numpy(), (a[-3:, :, None] + b).max(1), 0)
    reals = (torch.from_numpy(t).to(torch_device(device)) for t in (a, b))
    return Contest(lambda: x @ y, {"cuBLAS, reals": partial(torch.matmul, *reals)})


def convolution(side, device):
    places = {"device": device, "peer_device": torch_device(device)}
    return networks.convolution(Quaternion, right_blocks, 72, shape=(side,) * 4, **places)


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", default="cuda", help="or emulator, at toy sizes")
    parser.add_argument("--rounds", type=int, default=timing.ROUNDS)
    arguments = parser.parse_args(argv)
    device = arguments.device
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    print(device if device == "emulator" else torch.cuda.get_device_name(device), end="\n\n")

    def row(name, aim, set_up, size):
        size = 5 if device == "emulator" else size
        return Row(name, aim, lambda: finished(set_up(size, device), device))

    rows = [
        row("quaternion product, 2^26", 0.85, quaternion_product, 1 << 26),
        row("quaternion matmul, 4096³, fast", 1.6, quaternion_matmul, 4096),
        row("max-plus matmul, 4096³", 0.4, max_plus_matmul, 4096),
        row("quaternion convolution, fast", 1, convolution, 32),
    ]
    return report.run(rows, arguments.rounds, None)


if __name__ == "__main__":
    main()
