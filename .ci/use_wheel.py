"""Uses an installed wheel as a new user would, and so reaches every package and data file."""

import subprocess
import sys
from pathlib import Path

import gentensor as gt
from gentensor import nn, optim
from gentensor.testing import assert_close, check_laws


class Split(gt.VectorSpace, laws=gt.laws.commutative_ring):
    re: gt.Scalar
    im: gt.Scalar
    one = (1, 0)

    def __mul__(self, other):
        return Split(
            self.re * other.re + self.im * other.im, self.re * other.im + self.im * other.re
        )


package = Path(gt.__file__).parent
assert package.is_relative_to(sys.prefix), f"{package} is not the installed wheel"
assert (package / "py.typed").exists()
check_laws(Split)
for device in ("cpu", "emulator"):
    x = gt.tensor([[[2, 1]]], Split[gt.float32], device=device)
    assert_close(x @ x, [[[5, 4]]])
    layer = nn.Linear(1, 3, algebra=Split, device=device)
    optimizer = optim.Adam(layer.parameters())
    before = gt.abs2(layer(x)).sum()
    before.backward()
    optimizer.step()
    assert gt.abs2(layer(x)).sum() < before
counted = gt.map(lambda x: x.re if x.re > 0 else 0.0, gt.ones(2, Split), compiler="numba")
assert counted.tolist() == [1, 1]
gt.save("inverse.safetensors", gt.linalg.inv(gt.cumsum(x, 0)))
assert_close(gt.load("inverse.safetensors", algebras=[Split]), [[[2 / 3, -1 / 3]]])
subprocess.run(
    [Path(sys.executable).with_name("gentensor"), "info"], check=True, capture_output=True
)
print("The wheel works.")
