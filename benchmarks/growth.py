"""How time and memory grow. The peer of a large piece of work is the same work in small pieces."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gentensor as gt
from benchmarks.timing import Contest, Row, random
from gentensor.algebras import GF, DoubleDouble, MaxPlus, Octonion, Quaternion
from gentensor.kernels.cpu import memory

Q = Quaternion[gt.float32]


def operands(algebra, *shapes):
    width = gt.zeros((), algebra).components.shape
    return [gt.tensor(random.integers(99, size=(*s, *width)), algebra) for s in shapes]


def matmul(side, algebra=Q, fast=True):
    return partial(gt.matmul, *operands(algebra, (side, side), (side, side)), fast=fast)


def conv(batch, **options):
    shapes = (batch, 32, 32, 32), (3, 3, 32 // options.get("groups", 1), 32)
    return partial(gt.conv, *operands(Q, *shapes), padding=1, fast=True, **options)


def tenfold(large, small, times):
    """`large` has operands ten times the size, and `times` the multiply-adds."""
    return Contest(large, {f"{times} smaller ones": lambda: [small().shape for _ in range(times)]})


ROWS = [
    Row(
        "growth of a matmul, 400³ to 1270³, fast",
        0.8,
        lambda: tenfold(matmul(1270), matmul(400), 32),
    ),
    Row(
        "growth of a convolution, batch 8 to 80, fast", 0.8, lambda: tenfold(conv(80), conv(8), 10)
    ),
]

# The work, the most extra memory aimed at, and how to set it up.
MEMORY = [
    ("quaternion matmul, 1024³, fast", 2, partial(matmul, 1024)),
    ("quaternion matmul, 256³, strict", 2, partial(matmul, 256, fast=False)),
    ("octonion matmul, 512³, fast", 2, partial(matmul, 512, Octonion[gt.float32])),
    ("max-plus matmul, 1024³", 2, partial(matmul, 1024, MaxPlus[gt.float32])),
    ("DoubleDouble matmul, 512³", 2, partial(matmul, 512, DoubleDouble)),
    ("GF(2**31 - 1) matmul, 1024³", 2, partial(matmul, 1024, GF(2**31 - 1))),
    ("quaternion convolution, fast", 2, partial(conv, 32)),
    ("depthwise convolution, fast", 2, partial(conv, 32, groups=32)),
    (
        "a mapped function",
        0,
        lambda: partial(gt.map, lambda q: gt.exp(q) * q, *operands(Q, [10**6])),
    ),
]


def extra_memory(call):
    """The peak beyond the result, as a multiple of the operands and the result together."""
    call()
    memory.release()
    tracemalloc.start()
    with ThreadPoolExecutor(1) as fresh:  # A new thread has no scratch memory yet.
        result = fresh.submit(call).result()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    *given, own = (
        t._array.form.nbytes for t in (*call.args, result) if isinstance(t, gt.GenTensor)
    )
    return (peak - own) / (sum(given) + own)
