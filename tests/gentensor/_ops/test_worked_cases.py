import json
import operator
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import gentensor as gt
from gentensor import linalg
from gentensor.algebras import Complex, Object, Quaternion, Real, Trivector, cross
from gentensor.nn import functional
from gentensor.testing import assert_close

FILE = json.loads(Path(__file__).with_name("worked_cases.json").read_text(encoding="utf-8"))
CASES = {case["name"]: case for case in FILE["cases"]}


def rotated(v, q):
    return q * v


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


UNARY = {"square": gt.square, "conj": gt.conj, "normalize": gt.normalize}

# The case, its part, the function, and the algebra of each of its arguments.
TABLE = [
    ("complex_mul", None, operator.mul, {"a": Complex, "b": Complex}),
    ("quaternion_mul", None, operator.mul, {"a": Quaternion, "b": Quaternion}),
    ("trivector_quaternion_mul", None, rotated, {"v": Trivector, "q": Quaternion}),
    ("trivector_cross", None, cross, {"a": Trivector, "b": Trivector}),
    *(
        (f"{name}_unary", part, UNARY.get(part) or getattr(functional, part), {"x": algebra})
        for name, algebra in (
            ("complex", Complex),
            ("quaternion", Quaternion),
            ("trivector", Trivector),
        )
        for part in CASES[f"{name}_unary"]["expected"]
    ),
    *(
        ("elementwise_losses", part, partial(loss, reduction="none"), {"x": Real, "t": Real})
        for part, loss in (
            ("absolute_error", functional.l1_loss),
            ("square_error", functional.mse_loss),
            ("hinge", functional.hinge_loss),
            ("huber", partial(functional.huber_loss, delta=1.5)),
        )
    ),
    (
        "softmax_cross_entropy",
        None,
        partial(functional.cross_entropy, reduction="none"),
        {"x": Real, "t": Real},
    ),
    ("yamatani_slope_0.1", None, partial(functional.yamatani, slope=0.1), {"a": Real, "b": Real}),
    ("neighbor_zoom2d", None, partial(functional.upsample, scale=2), {"x": Real}),
    ("linear_zoom2d", None, partial(functional.upsample, scale=2, mode="thirds"), {"x": Real}),
    ("channel_to_space2d", None, partial(functional.channel_to_space, scale=2), {"x": Real}),
    ("image_to_column2d", None, partial(functional.image_to_column, kernel=3), {"x": Real}),
    ("edge_pad1d", None, lambda x: gt.pad(x, [(0, 0), (2, 1), (0, 0)], "edge"), {"x": Real}),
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
        n: gt.tensor(np.array(data[n], float), A, device=device, requires_grad=True)
        for n, A in algebras.items()
    }
    y = function(*inputs.values())
    y.backward(data.get("grad_y", np.ones(y.shape)))
    for key, values in expected.items():
        assert_close(y if key == "y" else inputs[key.removeprefix("grad_")].grad, values)


def test_multibox(device):
    *data, rate = CASES["multibox"]["inputs"].values()
    losses = functional.multibox_loss(*(gt.tensor(x, device=device) for x in data), rate)
    for found, expected in zip(losses, CASES["multibox"]["expected"].values(), strict=True):
        assert_close(found, expected)


def echelon_forms(a):
    form, order = linalg.row_echelon(a, return_order=True)
    return form, order, linalg.row_echelon(a, leading_ones=True), linalg.rref(a)


def inverses(a, b):
    powers = linalg.matrix_power(a, 3), linalg.matrix_power(a, -2)
    return linalg.adjugate(a), linalg.inv(a), *powers, linalg.solve(a, b, side="right")


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("inverse_adjugate_power_divide", inverses),
        ("echelon_forms", echelon_forms),
        ("plu", linalg.lu),
    ],
)
def test_exact_matrices(name, function):
    found = function(*(gt.tensor(x, Object(Fraction)) for x in CASES[name]["inputs"].values()))
    for ours, expected in zip(found, CASES[name]["expected"].values(), strict=True):
        if isinstance(expected, dict):
            expected = (
                np.array(expected["numerator"]) * Fraction(1, expected["denominator"])
            ).tolist()
        assert ours.tolist() == expected


@pytest.mark.parametrize("scalar", [Object(Fraction), Object(int), gt.int32])
def test_determinants(scalar):
    case = CASES["determinants"]
    found = [linalg.det(gt.tensor(m, scalar)).item() for m in case["inputs"]["matrices"]]
    assert found == case["expected"]["det"]
