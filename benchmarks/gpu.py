"""Prints how gentensor compares with cuBLAS, cuDNN and `torch.compile`, at the same precision."""

import argparse
from functools import cache, partial

import numpy as np
import torch

import gentensor as gt
from benchmarks import networks, report, steps, timing
from benchmarks.blocks import constants_of, expanded, right_blocks
from benchmarks.models.feed_forward import auto_encoder, residual_block
from benchmarks.timing import Contest, Row, check, random
from gentensor.algebras import MaxPlus, Quaternion
from gentensor.nn.functional import mse_loss

TOY_SIZE = 4
WARMING_STEPS = 3


def torch_device(device):
    """The emulator only checks that the contests are right, and its peers run on the CPU."""
    return "cpu" if device == "emulator" else device


def finished(contest, device):
    """Each call waits for the GPU, on whose default stream both libraries work."""

    def waiting(call):
        return call if device == "emulator" else lambda: (call(), torch.cuda.synchronize(device))

    return Contest(waiting(contest.ours), {n: waiting(call) for n, call in contest.peers.items()})


def set_their_precision(mode):
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = mode == "tf32"


def quaternion_product(size, device, mode):
    a, b = random.standard_normal((2, size, 4), np.float32)
    x, y = (gt.asarray(t, Quaternion, device=device) for t in (a, b))
    expected = np.einsum("ni,nj,ijk->nk", a[-999:], b[-999:], constants_of(Quaternion))
    check((x * y)[-999:].numpy(), expected, 1e-5)
    # A copy moves its bytes twice, and the product those of its three tensors once.
    source, target = torch.zeros((2, size, 6), device=torch_device(device))
    return Contest(lambda: x * y, {"a copy": partial(target.copy_, source)})


@cache
def matrices_and_blocks(size):
    a, b = random.standard_normal((2, size, size, 4), np.float32)
    return (a, b), expanded(a, b, constants_of(Quaternion))


def quaternion_matmul(scalar, size, device, mode):
    matrices, blocks = matrices_and_blocks(size)
    x, y = (gt.tensor(t, Quaternion[scalar], device=device) for t in matrices)
    dtype = getattr(torch, scalar.__name__)
    reals = [torch.from_numpy(t).to(torch_device(device), dtype) for t in blocks]
    ours, peer = partial(gt.precision(mode)(gt.matmul), x, y), partial(torch.matmul, *reals)
    tolerance = max(timing.TOLERANCES[mode], 4 * gt.epsilon(x))
    check(ours().numpy().reshape(size, -1), peer().float().cpu(), tolerance)
    return Contest(ours, {"cuBLAS, blocks": peer})


def max_plus_matmul(size, device, mode):
    a, b = random.standard_normal((2, size, size), np.float32)
    x, y = (gt.asarray(t, MaxPlus, device=device) for t in (a, b))
    check((x @ y)[-3:].numpy(), (a[-3:, :, None] + b).max(1), 0)
    reals = (torch.from_numpy(t).to(torch_device(device)) for t in (a, b))
    return Contest(lambda: x @ y, {"cuBLAS, reals": partial(torch.matmul, *reals)})


def convolution(side, device, mode):
    places = {"device": device, "peer_device": torch_device(device)}
    return networks.convolution(
        Quaternion, right_blocks, 72, shape=(side,) * 4, mode=mode, **places
    )


def our_step(make, device, mode):
    gt.random.seed(0)
    model, data, _, _ = make()
    model, data = model.to(device), [t.to(device) for t in data]
    optimizer = gt.optim.Adam(model.parameters(), lr=steps.RATE)
    learn = partial(steps.learn_from, lambda x, target: mse_loss(model(x), target), optimizer)
    return partial(gt.precision(mode)(gt.compile(learn)), *data)


def their_step(make, device, is_one_graph):
    """`torch.compile` with its own graphs, or inside one graph that has the optimiser as well."""
    gt.random.seed(0)
    _, _, twin, data = make()
    twin, data = twin.to(torch_device(device)), [t.to(torch_device(device)) for t in data]
    loss_of, is_real = partial(steps.their_loss, twin), device != "emulator"
    optimizer = torch.optim.Adam(twin.parameters(), lr=steps.RATE, fused=True, capturable=is_real)
    if is_real:
        mode = "default" if is_one_graph else "reduce-overhead"
        loss_of = torch.compile(loss_of, dynamic=False, mode=mode)

    def step():
        if is_real:
            torch.compiler.cudagraph_mark_step_begin()
        return steps.learn_from(loss_of, optimizer, *data).detach()

    return in_one_graph(step) if is_one_graph and is_real else step


def in_one_graph(step):
    """The first calls warm up on a stream aside, as PyTorch asks, and the later ones replay."""
    graph, aside, losses = torch.cuda.CUDAGraph(), torch.cuda.Stream(), []

    def call():
        if len(losses) < WARMING_STEPS:
            aside.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(aside):
                losses.append(step())
            torch.cuda.current_stream().wait_stream(aside)
            return losses[-1]
        if len(losses) == WARMING_STEPS:
            with torch.cuda.graph(graph, stream=aside):
                losses.append(step())
        graph.replay()
        return losses[-1]

    return call


def training(make, device, mode):
    ours = our_step(make, device, mode)
    peers = {
        "torch.compile, graphs": their_step(make, device, is_one_graph=False),
        "torch.compile, one graph": their_step(make, device, is_one_graph=True),
    }
    found, *others = (
        [step().item() for _ in range(steps.CHECKED_STEPS)] for step in (ours, *peers.values())
    )
    for losses in others:
        check(found, losses, timing.TOLERANCES[mode])
    return Contest(ours, peers)


def demo(side, device, mode):
    return training(partial(auto_encoder, side), device, mode)


def residual(side, device, mode):
    return training(partial(residual_block, side, side // 2, side), device, mode)


WORKS = [
    ("quaternion product, 2^26", 0.9, quaternion_product, 1 << 26, "strict"),
    ("quaternion matmul, 4096³, fast", 1.6, partial(quaternion_matmul, gt.float32), 4096, "fast"),
    ("quaternion matmul, 4096³, tf32", 1.4, partial(quaternion_matmul, gt.float32), 4096, "tf32"),
    (
        "bfloat16 quaternion matmul, tf32",
        1.2,
        partial(quaternion_matmul, gt.bfloat16),
        4096,
        "tf32",
    ),
    ("quaternion convolution, tf32", 1, convolution, 32, "tf32"),
    ("max-plus matmul, 4096³", 0.4, max_plus_matmul, 4096, "strict"),
    ("compiled step of the demo, 64², tf32", 1.2, demo, 64, "tf32"),
    ("compiled step of the residual block, tf32", 1.2, residual, 32, "tf32"),
]
"""Each has its name, its aim, what sets it up, its size, and the precision mode of both sides."""


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the rows that have one of these")
    parser.add_argument("--device", default="cuda", help="or emulator, at toy sizes")
    parser.add_argument("--rounds", type=int, default=timing.ROUNDS)
    arguments = parser.parse_args(argv)
    device = arguments.device
    torch.backends.cudnn.benchmark = True
    print(device if device == "emulator" else torch.cuda.get_device_name(device), end="\n\n")

    def contest(set_up, size, mode):
        set_their_precision(mode)
        return finished(set_up(TOY_SIZE if device == "emulator" else size, device, mode), device)

    rows = [
        Row(name, aim, partial(contest, *work))
        for name, aim, *work in WORKS
        if not arguments.words or any(word in name for word in arguments.words)
    ]
    return report.run(rows, arguments.rounds, None)


if __name__ == "__main__":
    main()
