"""Reads linear structure off a graph: the matrix of a linear map, the table of a bilinear one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from gentensor.kernels.scalar.graph import Graph, Slot, Step, replay, trace
from gentensor.kernels.scalar.nodes import Node, apply, cast
from gentensor.kernels.scalar.scalars import BOOL


@dataclass(frozen=True)
class Table:
    """Structure constants: an entry (i, j, k, c) adds `c * a[i] * b[j]` to component k."""

    shape: tuple[int, int, int]
    entries: tuple[tuple[int, int, int, Fraction], ...]

    def permuted(self, order: Sequence[int]) -> Table:
        """The table with its three indices in another order, as a gradient needs."""
        p, q, r = order
        entries = [(at[p], at[q], at[r], constant) for *at, constant in self.entries]
        return Table((self.shape[p], self.shape[q], self.shape[r]), tuple(sorted(entries)))


class Linear(NamedTuple):
    """A product that is linear in one operand, as a bilinear one of that operand and a matrix.

    `matrix` computes the non-zero entries of that matrix from the other operand.
    """

    matrix: Graph
    table: Table


class _NotLinearError(Exception):
    pass


_Coefficient: TypeAlias = Fraction | Node


class _Form(dict[int, _Coefficient]):
    """A linear form: a coefficient, Fraction or node, for each variable. Empty, it is zero."""

    def times(self, factor: _Coefficient) -> _Form:
        return _Form({variable: _product(c, factor) for variable, c in self.items()})

    def plus(self, other: _Form) -> _Form:
        total = _Form({**self, **other})
        total.update({key: self[key] + other[key] for key in self.keys() & other.keys()})
        return _Form({key: c for key, c in total.items() if isinstance(c, Node) or c})


def _as_operand(x: _Coefficient) -> _Coefficient | int:
    """A whole Fraction would turn an integer node into a float."""
    return int(x) if isinstance(x, Fraction) and x.denominator == 1 else x


def _product(coefficient: _Coefficient, factor: _Coefficient) -> _Coefficient:
    for unit, other in ((coefficient, factor), (factor, coefficient)):
        if isinstance(unit, Fraction) and abs(unit) == 1:
            return other if unit > 0 else -other
    if isinstance(coefficient, Fraction) and isinstance(factor, Fraction):
        return coefficient * factor
    return apply("mul", _as_operand(coefficient), _as_operand(factor))


def _as_form(value: _Form | Node) -> _Form:
    if isinstance(value, _Form):
        return value
    if value.op == "const" and value.value == 0:
        return _Form()
    raise _NotLinearError


def _factor(node: Node) -> _Coefficient:
    return node.value if node.op == "const" and isinstance(node.value, Fraction) else node


def _multiply(a: _Form | Node, b: _Form | Node) -> _Form:
    form, other = (a, b) if isinstance(a, _Form) else (b, a)
    if not (isinstance(form, _Form) and isinstance(other, Node)):
        raise _NotLinearError
    factor = _factor(other)
    return form.times(factor) if isinstance(factor, Node) or factor else _Form()


def _on_forms(step: Step, args: list[_Form | Node]) -> _Form | Node:
    nodes = [arg for arg in args if isinstance(arg, Node)]
    if len(nodes) == len(args):
        zero = any(node.op == "const" and node.value == 0 for node in nodes)
        # A product with a literal zero is how a vector gets embedded in a larger algebra.
        if zero and step.op == "mul":
            return Node("const", step.type, value=Fraction(0))
        return replay(step, nodes)
    match step.op:
        case "add":
            return _as_form(args[0]).plus(_as_form(args[1]))
        case "sub":
            return _as_form(args[0]).plus(_as_form(args[1]).times(Fraction(-1)))
        case "neg":
            return _as_form(args[0]).times(Fraction(-1))
        case "mul":
            return _multiply(*args)
        case "fma" if isinstance(args[0], _Form) or isinstance(args[1], _Form):
            return _multiply(*args[:2]).plus(_as_form(args[2]))
        case "div" if isinstance(args[1], Node):
            divisor = _factor(args[1])
            return _as_form(args[0]).times(
                1 / (divisor if isinstance(divisor, Node) or divisor else args[1])
            )
        case "cast" if step.type.is_float:
            return args[0]
    raise _NotLinearError


def _forms(graph: Graph, operand: int, others: list[list[Node]]) -> list[_Form]:
    variables = [_Form({index: Fraction(1)}) for index in range(graph.inputs[operand].width)]
    inputs: list[Sequence[_Form | Node]] = [*others[:operand], variables, *others[operand:]]
    return [_as_form(value) for value in graph.evaluate(_on_forms, inputs)[0]]


@lru_cache(maxsize=256)
def linear_in(product: Graph, operand: int) -> Linear | None:
    """Split a product of two operands that is linear in the one numbered `operand`."""
    (output,) = product.outputs
    entries: list[tuple[int, int, int, Fraction]] = []

    def matrix(other: list[Node]) -> list[list[Node]]:
        coefficients: list[Node] = []
        for k, form in enumerate(_forms(product, operand, [other])):
            for i, coefficient in sorted(form.items()):
                j = len(coefficients)
                entries.append((j, i, k, Fraction(1)) if operand else (i, j, k, Fraction(1)))
                coefficients.append(cast(coefficient, output.type))
        if not coefficients:
            raise _NotLinearError
        return [coefficients]

    if output.type is BOOL:
        return None
    try:
        graph = trace(matrix, product.inputs[1 - operand])
    except _NotLinearError:
        return None
    own, count = product.inputs[operand].width, len(entries)
    shape = (count, own, output.width) if operand else (own, count, output.width)
    return Linear(graph, Table(shape, tuple(entries)))


@lru_cache(maxsize=256)
def bilinear_table(product: Graph) -> Table | None:
    """The structure constants of a product, if it is bilinear."""
    linear = linear_in(product, 0)
    if linear is None:
        return None
    try:
        forms = _forms(linear.matrix, 0, [])
    except _NotLinearError:
        return None
    entries = []
    for i, at, k, _ in linear.table.entries:
        for j, coefficient in forms[at].items():
            if isinstance(coefficient, Node):
                return None
            entries.append((i, j, k, coefficient))
    if not entries:
        return None
    first, second = (slot.width for slot in product.inputs)
    output: Slot = product.outputs[0]
    return Table((first, second, output.width), tuple(sorted(entries)))
