"""An optimiser's rule for one component, and the kernel that is traced from it."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import FunctionType
from typing import TypeAlias, TypeVar

from gentensor._engine import tracing
from gentensor._engine.tracing import Traced
from gentensor._guard import memory
from gentensor.algebras.double_word import two_sum
from gentensor.algebras.protocol import fields_of, where
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.scalar.nodes import Node, cast, select
from gentensor.kernels.scalar.scalars import ScalarType

Buffers: TypeAlias = dict[str, Node]
Rule: TypeAlias = Callable[..., Node]
"""Takes the gradient, the `Buffers`, which it updates, and the rates. Gives the step down."""

R = TypeVar("R", bound=Rule)

_fixed_rules: set[Rule] = set()


def fixed(rule: R) -> R:
    """Marks a rule that reads nothing but its arguments, so that a step need not check it."""
    _fixed_rules.add(rule)
    return rule


def _unless_stale(residual: Node, value: Node, stored: ScalarType) -> Node:
    """One that is too large for the value was left by another, which has been overwritten."""
    return select(cast(value + residual / 2, stored) == value, residual, 0)


def _stepped(
    rule: Rule,
    decouples: bool,
    stored: ScalarType,
    gradient: Node,
    value: Node,
    buffers: Buffers,
    *numbers: Node,
) -> Node:
    """The rule with weight decay before it, and the update of the value after."""
    decay, *rates = numbers
    if stored.is_half:
        buffers["rounding_error"] = _unless_stale(buffers["rounding_error"], value, stored)
    is_finite = abs(value) < math.inf  # A tropical zero stays where it is.
    pull = select(is_finite, decay * value, 0)
    if decouples:
        down = pull + rule(gradient, buffers, *rates)
    else:
        down = rule(gradient + pull, buffers, *rates)
    if "rounding_error" in buffers:
        value, error = two_sum(value, buffers["rounding_error"] - down)
        if stored.is_half:
            exact, value = value, cast(cast(value, stored), value.type)
            error = select(abs(value) < math.inf, error + (exact - value), 0)
        buffers["rounding_error"] = where(error == error, error, 0)
    else:
        value = value - down
    return value


def _trace_step(
    rule: Rule, names: tuple[str, ...], decouples: bool, numbers: Layout, real: Layout
) -> Traced:
    """The step on what `Clock.tick` gives, a gradient, a value and the named buffers.

    The gradient and the value are of `real`, which may be a half.
    """

    def step(given: object, gradient: Node, value: Node, *kept: Node) -> tuple[Node, ...]:
        (counts, *rest), buffers = fields_of(given), dict(zip(names, kept, strict=True))
        after = (
            _stepped(rule, decouples, real.scalar, gradient, value, buffers, *rest),
            *buffers.values(),
        )
        pairs = zip(after, (value, *kept), strict=True)
        value, *others = (select(counts, new, old) for new, old in pairs)
        return cast(value, real.scalar), *others

    return tracing.trace(step, (numbers, real, real, *[numbers.real] * len(names)))


_fixed_step, _guarded_step = memory.derived(_trace_step), memory.Memo(_trace_step)


def step_kernel(
    rule: Rule, names: tuple[str, ...], decouples: bool, numbers: Layout, real: Layout
) -> Traced:
    """The traced step. A subclass's own rule is traced again once what it reads has changed."""
    if isinstance(rule, FunctionType) and rule in _fixed_rules:
        return _fixed_step(rule, names, decouples, numbers, real)
    return _guarded_step(rule, (), names, decouples, numbers, real)
