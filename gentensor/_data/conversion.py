"""Changes of scalar and algebra."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

from gentensor._core.operations import Unary
from gentensor._core.precision import precision
from gentensor._core.profiling import timed
from gentensor._core.tensor import AlgebraOf, Tensor
from gentensor._data import maps, objects
from gentensor._engine.tracing import Conversion
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.families import components_of
from gentensor.algebras.protocol.kinship import (
    Families,
    are_alike,
    closed,
    refuse_namesakes,
    wholes,
)
from gentensor.algebras.protocol.nesting import CHECKED, Layout, layout_for, parse
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.nodes import Node
from gentensor.kernels.scalar.scalars import FLOAT64, common_type, floating


@lru_cache(maxsize=1024)
def converter(layout: Layout) -> Unary:
    """The element function that converts to `layout`."""

    def astype(x: Value) -> object:
        return layout.build(layout.convert(x))

    return Conversion(astype)


@lru_cache(maxsize=1024)
def reader(layout: Layout) -> Unary:
    """The element function that gives a plain vector's numbers to the layout's constructors."""

    def asarray(vector: Value) -> object:
        return layout.build(layout.convert(layout.build(components_of(vector), CHECKED)))

    return Conversion(asarray)


def convert(t: Tensor, layout: Layout) -> Tensor:
    own, scalar = t._layout.scalar, layout.scalar
    if t._layout is layout:
        return t
    if own is not scalar and (own.objects or (own.wide and scalar.objects)):
        t = objects.converted(t, layout)
    return maps.of_tensors(converter(layout), t)


def to_closed(t: Tensor, with_one: bool = True) -> Tensor:
    """A tensor of a subspace, in the least one that holds its products. Any other stays."""
    return convert(t, layout_for(closed(t._layout.families, with_one), t._layout.scalar))


def with_division(t: Tensor) -> Tensor:
    """The tensor over float64 in place of machine integers, and over Fractions for Python's."""
    return convert(t, t._layout.over(floating(t._layout.scalar)))


@lru_cache(maxsize=256)
def _caster(family: type) -> Unary:
    def astype(x: Algebra[Node]) -> object:
        if (result := x.cast_to(family)) is NotImplemented:
            raise AlgebraError(
                f"{type(x).__name__} has no natural place in {family.__name__}; build the elements "
                "with gt.map, or define `cast_to(self, algebra)`"
            )
        return result

    return astype


def _converts_as_its_whole(families: Families) -> bool:
    """Whether it has a subspace other than that of the numbers, whose one field is that number."""
    return any(family._whole and family.one != (1,) for family in families)


@timed
def astype(t: Tensor, algebra: object) -> Tensor:
    (families, scalar), own = parse(algebra), t._layout
    if scalar is None and families and are_alike(families, own.families[: len(families)]):
        families, scalar = (*families, *own.families[len(families) :]), own.scalar
    inner = own.families[1:]
    if not set(wholes(own.families)) <= set(wholes(families)):
        refuse_namesakes(own.families, families)
        if _converts_as_its_whole(own.families):
            return astype(convert(t, layout_for(wholes(own.families), own.scalar)), algebra)
        if own.width == 1:
            return astype(t.components, algebra)
        if not families:
            raise AlgebraError(
                f"an element of {own} is not one number; take a field of it, or gt.abs. To change "
                "only the scalar, name the algebra too, as in astype(Quaternion[gt.float32])"
            )
        t = maps.of_tensors(_caster(families[0]), t)
        families = (*families, *inner) if scalar is None and len(families) == 1 else families
    is_vector = layout_for(families, FLOAT64).is_vector_space
    layout = layout_for(families, scalar or (floating(own.scalar) if is_vector else own.scalar))
    if layout.scalar.objects:  # As with integers, to ask for them is to leave the tape.
        t = t.detach()
    return t.copy() if layout is t._layout else convert(t, layout)


def accumulating(
    accumulate: AlgebraOf, operation: Callable[..., Tensor], *tensors: Tensor
) -> Tensor:
    """`operation` carried out in the scalar `accumulate`, and rounded once, as is its gradient."""
    families, wide = parse(accumulate)
    narrow = common_type(floating(t._layout.scalar) for t in tensors)
    if families or wide is None or not 0 < wide.epsilon <= narrow.epsilon:
        raise AlgebraError(
            f"accumulate= takes a float scalar at least as precise as {narrow}, such as "
            f"DoubleFloat for float32 or DoubleDouble for float64; got {accumulate!r}"
        )
    with precision("strict"):
        result = operation(*(convert(t, t._layout.over(wide.computed)) for t in tensors))
    return convert(result, result._layout.over(narrow))


def positions(order: str | Sequence[str], layout: Layout) -> list[int]:
    """The component that each name of `order` stands for."""
    if sorted(order) != sorted(layout.names) or not layout.families:
        raise AlgebraError(
            f"order= must name each component of {layout} once ({', '.join(layout.names)}), as a "
            f"string of letters or a tuple; got {order!r}"
        )
    return [layout.names.index(name) for name in order]
