"""Sums of products, on the `contract` primitive: the choice of a method."""

from __future__ import annotations

import itertools
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import NamedTuple

from gentensor._core import tape
from gentensor._core.contexts import Scope, Stack
from gentensor._core.operations import Binary
from gentensor._core.precision import is_fast
from gentensor._core.tensor import AlgebraOf, Tensor
from gentensor._data import conversion, halves, maps, saving
from gentensor._engine import tracing
from gentensor._engine.tracing import Traced
from gentensor._guard.memory import derived
from gentensor._ops.contracting import shifted_products, tensor_cores
from gentensor._ops.contracting.packed import through_bits
from gentensor._ops.contracting.passes import run_passes
from gentensor._ops.contracting.patterns import LEFT, RESULT, RIGHT, Pattern, depth_of
from gentensor._ops.reducing.addition import Kind, addition_of
from gentensor._ops.reducing.shifting import shifting_of
from gentensor.algebras.protocol.nesting import MOST_COMPONENTS, Layout, layout_for
from gentensor.algebras.protocol.proofs import modulus_of
from gentensor.algebras.protocol.vector_space import plain_vector
from gentensor.kernels.analysis.linearity import Table, bilinear_table, linear_in
from gentensor.kernels.analysis.schemes import direct_scheme, fast_scheme
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.programs import recipes, residues
from gentensor.kernels.programs.primitives import Contract
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.graph import check_length
from gentensor.kernels.scalar.scalars import FLOAT32, INT64, ScalarType, promote

_is_rounded_later: Stack[bool] = ContextVar("is_rounded_later", default=(False,))

rounded_later = Scope(_is_rounded_later, True)
"""Within it, a product of halves stays float32.

The caller may add to it, and must then round it to that half, so that its cotangent is one too.
"""


@dataclass(frozen=True, eq=False)
class Bilinear:
    """A bilinear product. Its gradients are bilinear products too, by the same table."""

    table: Table
    layouts: tuple[Layout, Layout, Layout]
    fast: bool
    """Whether it may use a scheme, and terms that vanish unless they meet an infinity."""
    stored: tuple[ScalarType, ScalarType, ScalarType] | None = None
    """What the three tensors are stored in, if some are halves and the layouts are float32."""
    is_rounded_later: bool = False

    @cache  # noqa: B019
    def _staged(self, target: int) -> tuple[Contract, Table]:
        order = [*(n for n in range(3) if n != target), target]
        scalar = self.layouts[target].scalar
        table = self.table.permuted(order)
        found = fast_scheme(self.table, scalar.is_integer) if self.fast else ()
        if not 0 < len(found) < len(direct_scheme(table)):
            return recipes.by_table(table, scalar), table
        scheme = tuple(tuple(term[n] for n in order) for term in found)
        return recipes.from_scheme(scheme, table, scalar), table

    def program(self, target: int, device: Device) -> Contract:
        """That which gives `target` from the other two, in the current precision mode."""
        return tensor_cores.for_floats(self._staged(target)[0], device)

    def _for_halves(self, target: int, a: Tensor, b: Tensor) -> tuple[Contract, Tensor, Tensor]:
        """Tensor cores take two operands of one half as they are. Any others are widened."""
        half, device = a._layout.scalar, a._device
        if device.has_tensor_cores and self.is_rounded_later and target != RESULT:
            b = halves.rounded(b, half)  # The cotangent was widened from that half.
        if device.has_tensor_cores and half.is_half and half is b._layout.scalar:
            may_round = tensor_cores.allows_tf32(device)
            return tensor_cores.for_halves(*self._staged(target), half, may_round), a, b
        return self.program(target, device), halves.widened(a), halves.widened(b)

    def solve(self, pattern: Pattern, target: int, known: dict[int, Tensor]) -> Tensor:
        """One of the three tensors, or its gradient, from the other two."""
        (first, a), (second, b) = inputs = sorted(known.items())
        if self.stored:
            program, a, b = self._for_halves(target, a.detach(), b.detach())
        else:
            program = self.program(target, a._device)
        operands, layout = [(first, a), (second, b)], self.layouts[target]
        result = run_passes(program, pattern, operands, target, layout, exact=not self.fast)
        result = halves.rounded(result, self.stored[target]) if self.stored else result
        tensors = [tensor for _, tensor in inputs]
        if wanted := tape.wanted(tensors):
            # Each gradient reads the other operand alone.
            others = {
                n: {m: saving.kept(other)} if is_wanted else None
                for is_wanted, (n, _), (m, other) in zip(wanted, inputs, inputs[::-1], strict=True)
            }
            saved = list(itertools.compress(tensors[::-1], wanted))
            step = BilinearProduct(self, pattern, target, others)
            tape.record(pattern.name, tensors, [result], step, saved)
        return result


@lru_cache(maxsize=256)
def _on_halves(bilinear: Bilinear, left: ScalarType, right: ScalarType, is_later: bool) -> Bilinear:
    result = FLOAT32 if is_later else promote(left, right)
    return replace(bilinear, stored=(left, right, result), is_rounded_later=is_later)


class BilinearProduct(NamedTuple):
    """The step that solved for `target`."""

    method: Bilinear
    pattern: Pattern
    target: int
    others: dict[int, dict[int, Tensor] | None]
    """For each operand that wants a gradient, the other one. Both are by their numbers."""


class GeneralProduct(NamedTuple):
    """The step that summed any other product. It is `selective` if the sum is a max or a min."""

    product: Traced
    pattern: Pattern
    selective: bool
    wanted: tuple[bool, ...]
    operands: tuple[Tensor, Tensor]
    result: Tensor


@derived
def _linear_method(
    product: Traced, fast: bool, pads_left: bool
) -> tuple[Bilinear, dict[int, Traced]] | None:
    """The product as a bilinear one, and the matrix that replaces an operand for that, if any."""
    # No method has fewer operations than terms, and to plan for too many would take minutes.
    check_length([step for step in product.graph.steps if step.op == "mul"])
    (result,) = product.outputs
    layouts = [layout.over(result.scalar) for layout in product.inputs]
    if addition_of(result).kind is not Kind.LINEAR or (
        pads_left and not layouts[0].is_vector_space
    ):
        return None
    if table := bilinear_table(product.graph):
        return Bilinear(table, (layouts[0], layouts[1], result), fast), {}
    # The matrix of a zero need not be zero, so a padded operand cannot be the one replaced.
    for replaced in (RIGHT,) if pads_left else (RIGHT, LEFT):
        linear = linear_in(product.graph, 1 - replaced)
        if linear and linear.matrix.outputs[0].width <= MOST_COMPONENTS:
            layouts[replaced] = layout_for(
                (plain_vector(linear.matrix.outputs[0].width),), result.scalar
            )
            matrix = tracing.of_graph(
                "matrix", linear.matrix, [product.inputs[replaced]], layouts[replaced]
            )
            bilinear = Bilinear(linear.table, (layouts[0], layouts[1], result), fast)
            return bilinear, {replaced: matrix}
    return None


def with_weight(
    layout: Layout, weight: Tensor, product: Binary, fast: bool | None, result: Layout
) -> tuple[Bilinear, Tensor] | None:
    """A weight's product with elements of `layout` as a bilinear one, and its operand for that.

    It is None unless the product is linear in those elements, and gives those of `result`.
    """
    weight = halves.widened(weight)
    traced = tracing.trace_product(product, layout, weight._layout)
    method = None if traced.returns_tuple else _linear_method(traced, is_fast(fast), False)
    if method is None or traced.outputs != (result,) or LEFT in method[1]:
        return None
    bilinear, matrices = method
    if RIGHT in matrices:
        return bilinear, maps.broadcast(matrices[RIGHT], [weight])
    return bilinear, conversion.convert(weight, bilinear.layouts[RIGHT])


@derived
def _over_residues(product: Traced) -> tuple[Table, residues.Ring] | None:
    """The table and the ring, if this is an algebra's own product, and bilinear modulo some n."""
    (layout,) = product.outputs
    modulus = modulus_of(layout.families)
    if not modulus or layout.scalar is not INT64 or product.inputs != (layout, layout):
        return None
    base, outer = (layout_for(part, INT64) for part in (layout.families[-1:], layout.families[:-1]))
    own, of_base = (tracing.trace_product(None, x, x).graph for x in (layout, base))
    if product.graph is not own or not outer.is_vector_space:
        return None
    try:
        table = bilinear_table(tracing.trace_product(None, outer, outer).graph)
    except (AttributeError, TypeError):  # The outer algebra needs more of a field than arithmetic.
        return None
    ring = residues.Ring(modulus, addition_of(base).monoid.combine, of_base)
    return None if table is None else (table, ring)


def _general(product: Traced, pattern: Pattern, a: Tensor, b: Tensor) -> Tensor:
    """Any product under any addition."""
    (layout,) = product.outputs
    if shifting := shifting_of(layout):
        return shifted_products.contract(shifting, product, pattern, a, b)
    kind, monoid = addition_of(layout)
    if layout.scalar.objects:
        maps.refuse_gradients([a, b])
    wanted = tape.wanted([a, b]) if layout.scalar.is_float else None
    if wanted and kind is Kind.GENERAL:
        return pattern.by_definition(product, a, b)
    inputs = [(LEFT, a), (RIGHT, b)]
    program = recipes.from_product(product.graph, monoid)
    if modular := _over_residues(product):
        program = residues.through_floats(program, *modular, depth_of(pattern))
    result = run_passes(program, pattern, inputs, RESULT, layout, exact=True)
    if wanted:
        selective, operands = kind is Kind.SELECTIVE, (saving.kept(a), saving.kept(b))
        step = GeneralProduct(product, pattern, selective, wanted, operands, result.detach())
        tape.record(pattern.name, [a, b], [result], step, [a, b, result] if selective else [a, b])
    return result


def contract(
    pattern: Pattern,
    a: Tensor,
    b: Tensor,
    product: Binary | None,
    fast: bool | None,
    accumulate: AlgebraOf,
) -> Tensor:
    """The sums of `product` (by default `*`) of the elements that `pattern` brings together."""
    if accumulate is not None:
        return conversion.accumulating(
            accumulate, lambda x, y: contract(pattern, x, y, product, False, None), a, b
        )
    traced = tracing.trace_product(product, a._layout.computed, b._layout.computed)
    if traced.returns_tuple:
        raise AlgebraError("product= must return one element, not a tuple")
    if (packed := through_bits(traced, pattern, a, b)) is not None:
        return packed
    method = _linear_method(traced, is_fast(fast), pattern.pads_left)
    if a._layout.scalar.is_half or b._layout.scalar.is_half:
        scalars, is_later = (a._layout.scalar, b._layout.scalar), _is_rounded_later.get()[0]
        layouts = None if method is None or method[1] else method[0].layouts[:RESULT]
        if method and layouts == traced.inputs:
            bilinear = _on_halves(method[0], *scalars, is_later)
            return bilinear.solve(pattern, RESULT, {LEFT: a, RIGHT: b})
        wide = contract(pattern, halves.widened(a), halves.widened(b), product, fast, None)
        return wide if is_later else halves.rounded(wide, promote(*scalars))
    if method is None:
        return _general(traced, pattern, a, b)
    bilinear, matrices = method
    known = {
        n: maps.broadcast(matrices[n], [t])
        if n in matrices
        else conversion.convert(t, bilinear.layouts[n])
        for n, t in ((LEFT, a), (RIGHT, b))
    }
    return bilinear.solve(pattern, RESULT, known)
