"""The tables of docs/support.md are true, both where they say yes and where they are empty."""

from fractions import Fraction

import pytest

import gentensor as gt
from gentensor import algebras
from gentensor.algebras import Complex, MinPlus, Object, Quaternion
from tests import ROOT


def cells_of(first_heading):
    """(row, column, whether it works), from each table that begins with this heading."""
    cells = []
    for table in (ROOT / "docs" / "support.md").read_text(encoding="utf-8").split("\n\n"):
        if table.startswith(f"| {first_heading} |"):
            (_, *columns), _, *rows = (
                [cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()
            )
            for row, *marks in rows:
                assert set(marks) <= {"yes", ""}
                cells += [(row, *pair) for pair in zip(columns, map(bool, marks), strict=True)]
    return cells


def nilpotent(algebra):
    return gt.eye(2, algebra, k=1)


def trained(algebra, device=None):
    layer = gt.nn.Linear(2, 2, algebra=algebra, device=device)
    layer(gt.ones(2, algebra, device=device)).components.sum().backward()
    return layer


def gradient(algebra, device=None):
    t = gt.eye(2, algebra, device=device, requires_grad=True)
    (t @ t).components.sum().backward()
    return t.grad


OF_ALGEBRA = {
    "`+`, `*`, `@`, `conv`": lambda t: gt.conv((t @ t + t * t)[None], t[:, :, None]),
    "`-`": lambda t: t - t,
    "`/`": lambda t: t / t[0, 0],
    "`exp`": gt.exp,
    "`log`": lambda t: gt.log(t[0, 0]),
    "`sort`": gt.sort,
    "`mean`": gt.mean,
    "Gradients": lambda t: gradient(t.algebra),
    "`nn.Linear`": lambda t: trained(t.algebra),
    "`solve`": lambda t: gt.linalg.solve(t, t),
    "`det`": gt.linalg.det,
    "`rref`": gt.linalg.rref,
    "`svd`": gt.linalg.svd,
    "`expm`": lambda t: gt.linalg.expm(nilpotent(t.algebra)),
    "`closure`": lambda t: gt.linalg.closure(nilpotent(t.algebra)),
    "Sparse `@`": lambda t: gt.sparse.asarray(t) @ t,
    "Sparse `closure`": lambda t: gt.sparse.closure(gt.sparse.asarray(t), t),
    "`fft`": gt.fft.fft,
    "`save`": lambda t: gt.save("tensor.safetensors", t),
}


def use(name, column):
    names = {name: getattr(algebras, name) for name in algebras.__all__}
    algebra = eval(name.strip("`"), {**names, "Fraction": Fraction, "float64": gt.float64})
    return OF_ALGEBRA[column](gt.eye(2, algebra))


@pytest.mark.parametrize(("name", "column", "works"), cells_of("Algebra"))
def test_by_algebra(name, column, works, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if works:
        use(name, column)
    else:
        with pytest.raises(gt.AlgebraError, match=r"\w"):
            use(name, column)


def step(device):
    layer = trained(Quaternion, device)
    gt.optim.SGD(layer.parameters(), lr=0.1).step()
    return layer.weight


def shortest_paths(device):
    t = gt.eye(2, MinPlus, device=device)
    return gt.sparse.closure(gt.sparse.asarray(t), t)


OF_DEVICE = {
    "Arithmetic, products and gradients": lambda d: gradient(Quaternion, d),
    "`gt.linalg`": lambda d: gt.linalg.inv(gt.eye(2, Quaternion, device=d)),
    "`gt.sparse`": shortest_paths,
    "`gt.fft`": lambda d: gt.fft.fft(gt.ones(2, Complex, device=d)),
    "`gt.random`": lambda d: gt.random.normal(2, device=d),
    "Layers and optimisers": step,
    "`gt.compile`": lambda d: gt.compile(gt.square)(gt.ones(2, device=d)),
    "`Object` algebras": lambda d: gt.ones(2, Object(Fraction), device=d),
    "`gt.map` with Numba": lambda d: gt.map(
        lambda x: x + 1, gt.ones(2, device=d), compiler="numba"
    ),
}


@pytest.mark.parametrize(("feature", "column", "works"), cells_of("Feature"))
def test_by_device(feature, column, works, cuda_device):
    device = "cpu" if column == "CPU" else cuda_device
    if works:
        assert OF_DEVICE[feature](device).device.startswith(device)
    else:
        with pytest.raises(gt.DeviceError, match="CPU"):
            OF_DEVICE[feature](device)
