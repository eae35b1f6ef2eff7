import json
import operator
from functools import partial
from pathlib import Path

import pytest

import gentensor as gt
from gentensor.algebras import Complex, Quaternion, Real, Trivector, cross
from gentensor.nn.functional import mse_loss
from gentensor.testing import assert_close

FILE = json.loads(Path(__file__).with_name("worked_cases.json").read_text(encoding="utf-8"))
CASES = {case["name"]: case for case in FILE["cases"]}


def rotated(v, q):
    return q * v


def square(x):
    return x * x


def layers(name, function):
    """A case for each algebra that has one."""
    algebras = {"complex": Complex, "quaternion": Quaternion}
    found = [
        (f"{prefix}_{name}", None, function, {"x": A, "w": A}) for prefix, A in algebras.items()
    ]
    acting = partial(function, product=rotated)
    found.append((f"trivector_{name}", None, acting, {"x": Trivector, "w": Quaternion}))
    found += [(*case[:2], partial(case[2], fast=True), case[3]) for case in found]
    return [case for case in found if case[0] in CASES]


# The case, its part, the function, and the algebra of each of its arguments.
TABLE = [
    ("complex_mul", None, operator.mul, {"a": Complex, "b": Complex}),
    ("quaternion_mul", None, operator.mul, {"a": Quaternion, "b": Quaternion}),
    ("trivector_quaternion_mul", None, rotated, {"v": Trivector, "q": Quaternion}),
    ("trivector_cross", None, cross, {"a": Trivector, "b": Trivector}),
    ("complex_unary", "square", square, {"x": Complex}),
    ("complex_unary", "conj", gt.conj, {"x": Complex}),
    ("quaternion_unary", "square", square, {"x": Quaternion}),
    ("quaternion_unary", "conj", gt.conj, {"x": Quaternion}),
    (
        "elementwise_losses",
        "square_error",
        partial(mse_loss, reduction="none"),
        {"x": Real, "t": Real},
    ),
    *layers("dense", gt.matmul),
    *layers("conv1d", gt.conv),
    *layers("conv2d", gt.conv),
    *layers("conv_transpose1d", gt.conv_transpose),
]


@pytest.mark.parametrize(("name", "part", "function", "algebras"), TABLE)
def test_value_and_gradients(name, part, function, algebras, device):
    data, expected = CASES[name]["inputs"], CASES[name]["expected"]
    expected = expected[part] if part else expected
    inputs = {
        n: gt.tensor(data[n], A, device=device, requires_grad=True) for n, A in algebras.items()
    }
    y = function(*inputs.values())
    y.backward(data["grad_y"])
    for key, values in expected.items():
        assert_close(y if key == "y" else inputs[key.removeprefix("grad_")].grad, values)
