"""What a new process waits for. Each turn is a process of its own, with an empty kernel cache."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.timing import Contest, Row

FORMULA = """
import numpy as np

def formula(a, b, c, d, w, x, y, z):
    return (a*w - b*x + c*y + d*z, a*x + b*w - c*z + d*y,
            a*y - b*z + c*w + d*x, a*z + b*y - c*x + d*w)

p, q = np.random.default_rng(0).standard_normal((2, 1000, 4), np.float32)
expected = np.stack(formula(*p.T, *q.T), -1)
"""

DECLARED = """
import gentensor as gt

class Split(gt.VectorSpace):
    a: gt.Scalar
    b: gt.Scalar
    c: gt.Scalar
    d: gt.Scalar
    one = (1, 0, 0, 0)

    def __mul__(self, other):
        return Split(*formula(*gt.fields_of(self), *gt.fields_of(other)))

x, y = gt.asarray(p, Split), gt.asarray(q, Split)
"""

JITTED = """
import jax

product = jax.jit(lambda x, y: jax.numpy.stack(formula(*x.T, *y.T), -1))
x, y = jax.block_until_ready(jax.device_put((p, q)))
"""

CHECK = "assert np.allclose(np.asarray(result), expected, atol=1e-5)"

DEMO = """
import numpy as np
import gentensor as gt
from examples.colour_autoencoder import QuaternionNet, mse_loss

model = QuaternionNet()
x = model.encode(np.random.default_rng(0).uniform(size=(64, 64, 3)), "cpu")
optimizer = gt.optim.Adam(model.parameters())

@gt.compile
def step():
    optimizer.zero_grad()
    mse_loss(model(x), x).backward()
    optimizer.step()
"""


def first_steps():
    """The seconds of the demo's first compiled step, and of three, as the third is a replay."""
    return [seconds_of(DEMO, "step();" * count) for count in (1, 3)]


def seconds_of(before, statement, after=""):
    """Modules are read as byte code, as they are after `pip install`, but from a folder aside."""
    lines = [before, "from time import perf_counter", "start = perf_counter()", statement]
    lines += ["print(perf_counter() - start)", after]
    with tempfile.TemporaryDirectory() as empty:
        settings = {"XDG_CACHE_HOME": empty, "PYTHONPYCACHEPREFIX": "build/bytecode"}
        environment = {**os.environ, **settings, "PYTHONDONTWRITEBYTECODE": ""}
        return float(
            subprocess.check_output([sys.executable, "-c", "\n".join(lines)], env=environment)
        )


def in_new_processes(ours, name, peer):
    contest = Contest(partial(seconds_of, *ours), {name: partial(seconds_of, *peer)}, None, True)
    for call in (contest.ours, contest.peers[name]):
        call()
    return contest


ROWS = [
    Row(
        "first product in a new algebra",
        1,
        partial(
            in_new_processes,
            (FORMULA + DECLARED, "result = x * y", CHECK),
            "jax.jit",
            (FORMULA + JITTED, "result = product(x, y).block_until_ready()", CHECK),
        ),
    ),
    Row(
        "import",
        1 / 2,
        partial(in_new_processes, ("", "import gentensor"), "NumPy", ("", "import numpy")),
    ),
]
