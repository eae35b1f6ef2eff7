"""A program of each kind, over elements of awkward widths, with loops that exercise it."""

import operator

import numpy as np

from gentensor.algebras import DoubleFloat
from gentensor.kernels.analysis.schemes import fast_scheme
from gentensor.kernels.programs import recipes
from gentensor.kernels.programs.loops import Nest, counters
from gentensor.kernels.programs.primitives import Fold, Map, Monoid, Scan
from gentensor.kernels.scalar.graph import Slot, componentwise, trace
from gentensor.kernels.scalar.nodes import apply, cast, constant, select
from gentensor.kernels.scalar.scalars import FLOAT32, FLOAT64, plain
from tests.declared import doubled_table
from tests.kernels.analysis.test_schemes import as_table

INT16, WIDE = plain(np.int16), DoubleFloat.scalar_type


def _every_operation(a, b, n):
    x, y = a[0], b[-1]
    floats = [x / y, apply("sqrt", abs(x)), apply("fma", x, y, x), apply("unit_scale", y), -x]
    whole = [n[0] * n[1] - 7, abs(n[0]) ^ ~n[1], apply("min", n[0], cast(y * 1e4, INT16))]
    return [floats, whole, [(x <= y) | (n[0] != n[1])], [select(x < 0, cast(y, WIDE) / 3, a[2])]]


def _tropical(slot):
    zero = trace(lambda: [[constant(-np.inf, slot.type)] * slot.width])
    return Monoid(componentwise(lambda a, b: apply("max", a, b), slot), zero, True, True)


_Q, _ONE, _ODD = Slot(FLOAT32, 4), Slot(FLOAT32, 1), Slot(FLOAT64, 5)
_I, _J, _K = counters(3)
_HAMILTON = as_table(doubled_table(2))

PROGRAMS = {
    "map": Map(trace(_every_operation, Slot(FLOAT32, 3), _Q, Slot(INT16, 2))),
    "fold": Fold(componentwise(operator.mul, _ODD), recipes.real_addition(_ODD)),
    "fold of integers": Fold(
        componentwise(operator.sub, Slot(INT16, 3)), _tropical(Slot(INT16, 3))
    ),
    "scan": Scan(componentwise(lambda state, x, y: x * y - state, _ODD, 3)),
    "scheme": recipes.from_scheme(fast_scheme(_HAMILTON), _HAMILTON, FLOAT32),
    "tropical": recipes.from_product(componentwise(operator.add, _ONE), _tropical(_ONE)),
    "wide": recipes.real_product(WIDE),
}


def nest_and_shapes(program, sizes):
    """A matrix product's loops, or for a map all three of them."""
    if isinstance(program, Map):
        accesses = ((_I, _J, _K), (_K, _J), (_I,), *[(_I, _J, _K)] * len(program.outputs))
    elif isinstance(program, Scan):
        accesses = ((_I, _J), (_I, _K), (_K, _J), (_I, _K, _J))
    else:
        accesses = ((_I, _K), (_K, _J), (_I, _J))
    shapes = [tuple(sizes[index.steps[0][0]] for index in access) for access in accesses]
    return Nest(sizes, accesses), shapes
