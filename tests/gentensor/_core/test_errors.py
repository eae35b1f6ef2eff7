"""Bad input raises the documented error, before any kernel runs."""

import math
import operator

import numpy as np
import pytest

import gentensor as gt
from gentensor import nn
from gentensor._engine import door
from gentensor.algebras import Complex, DoubleFloat, Dual, MaxPlus, Quaternion, Trivector
from gentensor.kernels.programs.primitives import Map
from gentensor.nn.functional import mse_loss

q, z, d, v, m = (gt.zeros((2, 2), A) for A in (Quaternion, Complex, Dual, Trivector, MaxPlus))
r = gt.zeros(3)

CASES = [
    (lambda: q + r, gt.ShapeError, r"\(2, 2\) and \(3,\)"),
    (lambda: q.reshape(3), gt.ShapeError, "4 elements"),
    (lambda: q.item(), gt.ShapeError, "one element"),
    (lambda: r.mT, gt.ShapeError, "two axes"),
    (lambda: gt.tensor([1, 2, 3], Quaternion), gt.ShapeError, "4 components.*astype"),
    (lambda: gt.tensor([[1, 2], [3]], Complex), gt.ShapeError, "one length"),
    (lambda: gt.zeros(-1), gt.ShapeError, "negative"),
    (lambda: gt.tensor_vector_dot_product(q, r), gt.ShapeError, "last axes"),
    (lambda: mse_loss(q, q[0]), gt.ShapeError, "target"),
    (lambda: q * z, gt.AlgebraError, "Quaternion and Complex"),
    (lambda: z * d, gt.AlgebraError, "Complex and Dual"),
    (lambda: q + v, gt.AlgebraError, "Quaternion and Trivector"),
    (lambda: v + q, gt.AlgebraError, "Trivector and Quaternion"),
    (lambda: v * q, gt.AlgebraError, "Trivector and Quaternion"),
    (lambda: q @ z, gt.AlgebraError, "Quaternion and Complex"),
    (lambda: q == z, gt.AlgebraError, "do not mix"),
    (lambda: q * m, gt.AlgebraError, "Quaternion and MaxPlus"),
    (lambda: m * q, gt.AlgebraError, "MaxPlus and Quaternion"),
    (lambda: gt.where(True, q, z), gt.AlgebraError, "do not mix"),
    (lambda: q.astype(Complex), gt.AlgebraError, "no natural place"),
    (lambda: z.astype(gt.float32), gt.AlgebraError, "not one number"),
    (lambda: gt.tensor([1j], Quaternion), gt.AlgebraError, "is Complex"),
    (lambda: v * v, gt.AlgebraError, "__mul__"),
    (lambda: v @ v, gt.AlgebraError, "__mul__"),
    (lambda: v + 1, gt.AlgebraError, "no one"),
    (lambda: m - m, gt.AlgebraError, "__sub__"),
    (lambda: -m, gt.AlgebraError, "__neg__"),
    (lambda: m / m, gt.AlgebraError, "__truediv__"),
    (lambda: gt.sqrt(m), gt.AlgebraError, r"sqrt\(self\)"),
    (lambda: gt.inverse(v), gt.AlgebraError, r"inverse\(self\)"),
    (lambda: q < q, gt.AlgebraError, "__lt__"),
    (lambda: gt.maximum(q, q), gt.AlgebraError, "__lt__"),
    (lambda: q & q, gt.AlgebraError, "&"),
    (lambda: ~q, gt.AlgebraError, "~"),
    (lambda: q.field("re"), gt.AlgebraError, "w, x, y, z"),
    (lambda: q.limbs, gt.AlgebraError, "DoubleFloat"),
    (lambda: q.numpy("xyz"), gt.AlgebraError, "each component"),
    (lambda: float(q[0, 0]), gt.AlgebraError, "item"),
    (lambda: gt.zeros(2, "Quaternion"), gt.AlgebraError, "expected an algebra"),
    (lambda: gt.tensor(["1"]), gt.AlgebraError, "strings"),
    (lambda: gt.tensor(["one"], DoubleFloat), gt.AlgebraError, "not a decimal"),
    (lambda: gt.tensor([None]), gt.AlgebraError, "NoneType"),
    (lambda: gt.tensor([1], requires_grad=True), gt.AlgebraError, "float scalar"),
    (lambda: nn.functional.relu("x"), gt.AlgebraError, "strings"),
    (lambda: gt.map(lambda x: x if x > 0 else -x, r), gt.TraceError, "gt.where"),
    (lambda: gt.map(lambda x: max(x, 0), r), gt.TraceError, "gt.maximum"),
    (lambda: gt.map(lambda x: x if x else -x, q), gt.TraceError, "gt.where"),
    (lambda: gt.map(math.sqrt, r), gt.TraceError, "gt.sqrt"),
    (lambda: gt.map(np.sqrt, r), gt.TraceError, "gt.sqrt"),
    (lambda: gt.map(lambda x: None, r), gt.TraceError, "NoneType"),
    (lambda: gt.map(lambda x: x * r, r), gt.TraceError, "operand"),
    (lambda: q.to("gpu"), gt.DeviceError, "unknown device"),
    (lambda: gt.kernel_source(abs, Complex, target="ptx"), gt.DeviceError, "unknown target"),
    (lambda: q[0, 0, 0], IndexError, "components"),
    (lambda: q[2], IndexError, "out of bounds"),
    (lambda: q[0.5], IndexError, "float"),
    (lambda: q.re, AttributeError, "re"),
    (lambda: q + "a", TypeError, "unsupported"),
    (lambda: gt.tensor(np.ma.masked_equal([1, 2], 1)), ValueError, "mask"),
    (lambda: gt.set_num_threads(0), ValueError, "at least 1"),
]


@pytest.fixture
def no_kernels(monkeypatch):
    """Only the fills and copies that make the operands may run."""
    plan = door.plan

    def only_moving(device, program, *rest):
        assert isinstance(program, Map), "a kernel ran"
        assert program.function.ops <= {"input", "const"}, "a kernel ran"
        return plan(device, program, *rest)

    monkeypatch.setattr(door, "plan", only_moving)


@pytest.mark.usefixtures("no_kernels")
@pytest.mark.parametrize(("call", "error", "message"), CASES)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    "function",
    [
        operator.add,
        operator.matmul,
        operator.imul,
        mse_loss,
        lambda a, b: gt.conv(a[None], b[None]),
    ],
)
@pytest.mark.usefixtures("no_kernels")
def test_mixed_devices(function, emulator):
    with pytest.raises(gt.DeviceError, match=r"cpu and emulator.*\.to\("):
        function(q.copy(), q.to(emulator))


def test_a_gpu_that_is_not_there():
    with pytest.raises(gt.DeviceError, match="device='cpu'"):
        gt.zeros(1, device="cuda:99")


def test_cuda_without_a_gpu(nvrtc):
    import cupy

    if cupy.is_available():
        pytest.skip("this machine has a GPU")
    with pytest.raises(gt.DeviceError, match="finds 0 GPUs"):
        q.to("cuda")


def test_the_errors_are_of_the_standard_kinds():
    assert issubclass(gt.ShapeError, ValueError)
    assert issubclass(gt.AlgebraError, TypeError)
    assert issubclass(gt.TraceError, TypeError)
    assert issubclass(gt.DeviceError, RuntimeError)
