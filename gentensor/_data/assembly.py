"""Makes a tensor of elements from a tensor for each of their fields."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import islice

import numpy as np

from gentensor._core.profiling import timed
from gentensor._core.tensor import AlgebraOf, Element, GenTensor, Tensor
from gentensor._data import containers, creation, maps, singles, views
from gentensor._data.copying import device_of
from gentensor._engine.tracing import Conversion
from gentensor.algebras.protocol.families import embed, is_real
from gentensor.algebras.protocol.kinship import Families, common
from gentensor.algebras.protocol.nesting import Layout, layout_for, parse
from gentensor.algebras.protocol.structure import Field
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.scalars import FLOAT64, ScalarType, common_type, floating


@lru_cache(maxsize=1024)
def _constructor(layout: Layout) -> Callable[..., object]:
    family = layout.families[0]

    def from_fields(*items: object) -> object:
        rest = iter(items)
        fields = [tuple(islice(rest, f.count)) if f.count else next(rest) for f in family._fields]
        return layout.build(layout.convert(family(*fields)))

    return Conversion(from_fields)


def _as_tensor(value: object, field: Field, scalar: ScalarType | None, device: Device) -> Tensor:
    """Reals keep their own scalar until the constructor has seen them, unless it is too narrow."""
    is_exact = scalar and (scalar.wide or scalar.objects) and not field.scalar
    held_in = scalar if is_exact else None
    if isinstance(value, GenTensor) and (value._layout.families or not field.families):
        return value
    if is_real(value) and field.families:
        value = embed(value, field.families)
    is_elements = any(hasattr(kind, "_entries") for kind in containers.kinds_in(value))
    families = () if is_elements or singles.is_single(value) else field.families
    if families or (held_in and not is_elements):
        layout = layout_for(families, held_in or FLOAT64)
        return creation.asarray(value, layout.algebra if held_in else layout.bare, device=device)
    return creation.asarray(value, device=device)


def _items(
    value: object, field: Field, scalar: ScalarType | None, device: Device
) -> list[tuple[Tensor, bool]]:
    """A tensor for the field, or one for each of its items, and whether it names its scalar."""
    given = value if field.count and isinstance(value, tuple) else (value,)
    items = [(_as_tensor(x, field, scalar, device), _names_scalar(x)) for x in given]
    if field.count and not isinstance(value, tuple):
        ((whole, is_named),) = items
        if whole.shape[-1:] != (field.count,):
            raise ShapeError(
                f"the field {field.name} takes a last axis of {field.count}, or a tuple of that "
                f"many; got shape {whole.shape}"
            )
        return [(views.index(whole, (..., n)), is_named) for n in range(field.count)]
    if len(items) != (field.count or 1):
        raise ShapeError(f"the field {field.name} takes {field.count} values, got {len(items)}")
    return items


def _names_scalar(value: object) -> bool:
    """Python's numbers, and lists of them, take the scalar of the other fields."""
    if singles.is_single(value):
        return not singles.uniform_kind([value]).weak
    kinds = containers.kinds_in(value)
    return not isinstance(value, list | tuple) or any(
        issubclass(kind, GenTensor | np.ndarray | np.generic) for kind in kinds
    )


def _layout(
    families: Families, scalar: ScalarType | None, items: dict[Field, list[tuple[Tensor, bool]]]
) -> Layout:
    """What the algebra leaves open is taken from the fields that follow its subscript."""
    free = [(f, t, is_named) for f, own in items.items() if not f.scalar for t, is_named in own]
    if scalar is None:
        inner = common(t._layout.families[len(field.families) :] for field, t, _ in free)
        families = families if len(families) > 1 else (*families, *inner)
        strong = [t._layout.scalar for _, t, is_named in free if is_named]
        weak = [t._layout.scalar for _, t, is_named in free if not is_named]
        scalar = common_type(strong, weak) if strong else FLOAT64
        scalar = floating(scalar) if layout_for(families, FLOAT64).is_vector_space else scalar
    return layout_for(families, scalar)


@timed
def from_fields(algebra: AlgebraOf[Element], /, **fields: object) -> GenTensor[Element]:
    """A new tensor of an algebra, from the values of each field. Gradients reach those.

    Args:
        algebra: The algebra. A bare one takes its scalar from the values.
        **fields: For each field, a tensor, data for one, or one number or element. They broadcast
            together. A field that holds a tuple of n takes a last axis of n, or a tuple of n
            such values.

    >>> import gentensor as gt
    >>> class Best(gt.Algebra):
    ...     cost: gt.Scalar
    ...     via: gt.int64
    >>> gt.from_fields(Best, cost=[0.5, 2.0], via=7)
    GenTensor([(0.5, 7), (2. , 7)], Best[float64])
    """
    families, scalar = parse(algebra)
    if not families:
        raise AlgebraError(f"from_fields takes an algebra with fields, got {algebra!r}")
    if fields.keys() != {*families[0]._names}:
        raise AlgebraError(
            f"{families[0]} has the fields {', '.join(families[0]._names)}, and each must be given "
            f"by its name; got {', '.join(fields) or 'none'}"
        )
    given = [
        x for value in fields.values() for x in (value if isinstance(value, tuple) else [value])
    ]
    device = device_of(given)
    items = {own: _items(fields[own.name], own, scalar, device) for own in families[0]._fields}
    tensors = [t for own in items.values() for t, _ in own]
    return maps.of_tensors(_constructor(_layout(families, scalar, items)), *tensors)
