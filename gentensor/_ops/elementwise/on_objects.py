"""`gt.map` on tensors of Python objects, where the function is simply called on each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from gentensor._core.axes import broadcast_shape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import creation, views
from gentensor._data.creation import as_tensors
from gentensor._data.elements import to_list
from gentensor._data.maps import refuse_gradients
from gentensor.algebras import Object
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.families import families_of
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.kernels.errors import AlgebraError


def _gathered(results: list[object], shape: tuple[int, ...], like: Layout) -> Tensor:
    """Results as a tensor: of the operand's kind of object if they are that, else of their own."""
    assert like.scalar.objects is not None
    first = results[0] if results else like.scalar.objects.zero
    if isinstance(first, GenTensor):
        raise AlgebraError(
            "the mapped function gave a tensor for one object; call a function of tensors, such as "
            "an activation, on the whole tensor, with no gt.map"
        )
    if isinstance(first, bool | np.bool_ | float) and like.scalar.objects.cls is not type(first):
        return views.reshape(creation.tensor(results), shape)
    fits = isinstance(first, like.scalar.objects.cls | type(like.scalar.objects.zero) | int)
    if like.scalar.objects.quotients and any(isinstance(x, Fraction) for x in results):
        like = like.over(like.scalar.objects.quotients)
    elif not (fits or isinstance(first, Algebra)):
        like = layout_for((), Object(type(first)).scalar_type)
    layout = layout_for(() if fits else families_of(first), like.scalar)
    return views.reshape(creation.asarray(results, layout.algebra), shape)


def map_objects(f: Callable[..., object], values: Sequence[object]) -> Tensor | tuple[Tensor, ...]:
    refuse_gradients(values)
    like = next(t._layout for t in values if isinstance(t, GenTensor) and t._layout.scalar.objects)
    arrays = {n: x for n, x in enumerate(values) if isinstance(x, GenTensor | np.ndarray | list)}
    tensors = dict(zip(arrays, as_tensors(*arrays.values()), strict=True))
    shape = broadcast_shape(*(t.shape for t in tensors.values()))
    columns = {n: to_list(views.broadcast_to(t, shape).reshape(-1)) for n, t in tensors.items()}
    results = [
        f(*(columns[n][point] if n in columns else x for n, x in enumerate(values)))
        for point in range(len(next(iter(columns.values()))))
    ]
    if results and type(results[0]) is tuple:
        return tuple(_gathered(list(column), shape, like) for column in zip(*results, strict=True))
    return _gathered(results, shape, like)
