"""Chunked tensors of any algebra, on Dask's schedulers. It needs the `dask` extra."""

from __future__ import annotations

import math
import operator
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gentensor._core import tape
from gentensor._core.axes import Axes, as_axes, broadcast_shape
from gentensor._core.extras import needing
from gentensor._core.precision import is_fast
from gentensor._core.tensor import AlgebraOf, GenTensor, Tensor
from gentensor._data import conversion, creation, halves, singles, views
from gentensor._data.host_data import Order
from gentensor._engine import door, memory
from gentensor._ops.contracting import products
from gentensor._ops.elementwise import mapping
from gentensor._ops.elementwise.frozen import Pinned, Recorded
from gentensor._ops.reducing import means, ordering, reductions, scans
from gentensor._ops.reducing.addition import addition_of
from gentensor.algebras.protocol import laws
from gentensor.algebras.protocol.families import check_start
from gentensor.algebras.protocol.nesting import Layout, layout_of
from gentensor.algebras.protocol.proofs import holds
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.scalar.scalars import BFLOAT16

with needing("dask"):
    import dask.array as da

__all__ = ["DaskTensor", "asarray", "map", "matmul"]


def _dtype(layout: Layout) -> np.dtype[np.void]:
    """A record for each element, so that Dask's axes are the tensor's."""
    return np.dtype([("element", layout.scalar.dtype, (layout.slot.scalars,))])


def _tensor(block: HostArray, layout: Layout) -> Tensor:
    array = np.require(np.asarray(block)["element"], requirements="A")
    return memory.on_host(array, layout)


def _block(t: Tensor) -> HostArray:
    block = np.empty(t.shape, _dtype(t._layout))
    block["element"] = door.read(t)
    return block


class _Work:
    """A task's function, with its first arguments and a name of its own.

    Dask would name it by pickling and unpickling it, and that replaces the methods of a script's
    own classes with copies that no longer see the script's variables.
    """

    def __init__(self, function: Callable[..., object], *first: object) -> None:
        self._call, self._token = partial(function, *first), uuid.uuid4().hex
        self.__name__ = function.__name__

    def __call__(self, *blocks: object, **options: object) -> object:
        return self._call(*blocks, **options)

    def __dask_tokenize__(self) -> str:
        return self._token


def _on_array(read: Callable[[HostArray], Tensor], block: HostArray) -> HostArray:
    return _block(read(block))


def _on_blocks(
    function: Callable[..., Tensor],
    layouts: Sequence[Layout],
    *blocks: HostArray,
    **options: object,
) -> HostArray:
    pairs = zip(blocks, layouts, strict=True)
    return _block(function(*(_tensor(block, layout) for block, layout in pairs), **options))


def _like(layout: Layout, *shape: int) -> Tensor:
    """An empty tensor, on which an operation shows its result's algebra, or refuses at once."""
    return _tensor(np.empty(shape, _dtype(layout)), layout)


def _meta(layout: Layout, rank: int) -> dict[str, object]:
    return {"dtype": _dtype(layout), "meta": np.empty((0,) * rank, _dtype(layout))}


def _operator(function: Callable[..., object], swap: bool = False) -> Callable[..., DaskTensor]:
    def method(self: DaskTensor, *others: object) -> DaskTensor:
        if not swap:
            return map(function, self, *others)
        check_start(others[0], function.__name__, self._layout.families)
        return map(function, *others, self)

    return method


@dataclass(frozen=True, eq=False, repr=False)
class DaskTensor:
    """A lazy tensor in chunks, which `asarray` makes. Nothing is computed before `compute()`.

    It has the arithmetic operators, `@`, indexing, the fields of its algebra as attributes, and the
    reductions below. It has no gradients.

    Attributes:
        array: The Dask array behind it, with one record for each element.

    >>> import gentensor.dask as gd
    >>> from gentensor.algebras import Quaternion
    >>> q = gd.asarray([[0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]], Quaternion, chunks=1)
    >>> q.shape, q.chunks
    ((2,), ((1, 1),))
    >>> q.prod().compute().numpy().tolist()  # i * j = k
    [0.0, 0.0, 0.0, 1.0]
    """

    array: Any
    _layout: Layout
    __array_ufunc__ = None

    @property
    def algebra(self) -> Any:
        """The algebra of the elements, with its scalar."""
        return self._layout.algebra

    @property
    def shape(self) -> tuple[int, ...]:
        """The sizes of the axes, in elements."""
        shape: tuple[int, ...] = self.array.shape
        return shape

    @property
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        """The sizes of the chunks along each axis."""
        chunks: tuple[tuple[int, ...], ...] = self.array.chunks
        return chunks

    @property
    def T(self) -> DaskTensor:  # noqa: N802
        """The tensor with its axes reversed."""
        return DaskTensor(self.array.T, self._layout)

    def field(self, name: str) -> DaskTensor:
        """One field of every element. A field that is a tuple adds a last axis.

        Args:
            name: The field's name. `t.field("w")` is the same as `t.w`.
        """
        like, rank = views.field(_like(self._layout, 0), name), len(self.shape)
        array = self.array.map_blocks(
            _Work(_on_blocks, partial(views.field, name=name), [self._layout]),
            chunks=(*self.chunks, *((size,) for size in like.shape[1:])),
            new_axis=[rank] if like.ndim > 1 else None,
            **_meta(like._layout, rank + like.ndim - 1),
        )
        return DaskTensor(array, like._layout)

    def __getattr__(self, name: str) -> DaskTensor:
        if name.startswith("_") or name not in self._layout.fields:
            raise AttributeError(f"a DaskTensor has no attribute or field {name!r}")
        return self.field(name)

    def __getitem__(self, key: Any) -> DaskTensor:
        items = [
            x.compute() if isinstance(x, DaskTensor) else x
            for x in (key if isinstance(key, tuple) else [key])
        ]
        items = [x.numpy() if isinstance(x, GenTensor) else x for x in items]
        if any(np.ndim(x) for x in items) and any(isinstance(x, int | np.integer) for x in items):
            raise IndexError("Dask and NumPy order the axes of this key differently; index twice")
        array = self.array[tuple(items)]
        return DaskTensor(
            array.compute_chunk_sizes() if math.isnan(array.size) else array, self._layout
        )

    def compute(self, **options: object) -> Tensor:
        """Run the tasks, and return the whole result as a `GenTensor` on the CPU.

        Args:
            **options: Those of Dask's `compute`, such as `scheduler`.
        """
        return _tensor(self.array.compute(**options), self._layout).copy()

    def persist(self, **options: object) -> DaskTensor:
        """The same tensor, with its chunks computed and kept in the workers' memory.

        Args:
            **options: Those of Dask's `persist`.
        """
        return DaskTensor(self.array.persist(**options), self._layout)

    def to_dask_array(self) -> Any:
        """A plain Dask array of what `numpy()` gives for each chunk, such as to store it."""
        like = _like(self._layout, *[0] * len(self.shape), 0).numpy()
        extra = like.shape[len(self.shape) + 1 :]
        return self.array.map_blocks(
            _Work(_as_numpy, self._layout),
            chunks=(*self.chunks, *((size,) for size in extra)),
            new_axis=[len(self.shape)] * len(extra) or None,
            meta=np.empty((0,) * (like.ndim - 1), like.dtype),
        )

    def _in_float32(self, operation: Callable[[DaskTensor], DaskTensor]) -> DaskTensor:
        """For a half, whose partial results must not be rounded."""
        result = operation(_each(halves.widened, [self]))
        return _each(partial(halves.rounded, scalar=self._layout.scalar), [result])

    def _reduce(
        self, reduce: Callable[..., Tensor], associative: bool, axis: Axes, keepdims: bool
    ) -> DaskTensor:
        """From the last axis to the first, which keeps the order. Else, all terms in one chunk."""
        if self._layout.scalar.is_half:
            return self._in_float32(lambda wide: wide._reduce(reduce, associative, axis, keepdims))
        axes, array, layout = sorted(as_axes(axis, self.shape)), self.array, self._layout
        array = array.rechunk({n: tuple(filter(None, self.chunks[n])) or (0,) for n in axes})
        if not associative or not axes:
            array = array.rechunk(dict.fromkeys(axes, -1))
        for group in [(n,) for n in reversed(axes)] if associative and axes else [tuple(axes)]:
            own = reduce(_like(layout, 0, 1), 1)._layout
            first, later = (_Work(_on_blocks, reduce, [x]) for x in (layout, own))
            options = _meta(own, array.ndim)
            array, layout = da.reduction(array, first, later, group, keepdims=True, **options), own
        return DaskTensor(array if keepdims else array.squeeze(tuple(axes)), layout)

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> DaskTensor:
        """The sum, as by `gt.sum`. The chunks' sums are added in order, by the algebra's own `+`.

        Args:
            axis: An axis or several. By default it is all of them.
            keepdims: Whether the reduced axes stay, with size 1.
        """
        return self._reduce(reductions.sum, _adds_in_pieces(self._layout), axis, keepdims)

    def prod(self, axis: Axes = None, *, keepdims: bool = False) -> DaskTensor:
        """The product, as by `gt.prod`, with the factors in order.

        If the product is not associative, all the factors are brought into one chunk.

        Args:
            axis: An axis or several. By default it is all of them.
            keepdims: Whether the reduced axes stay, with size 1.
        """
        layout = self._layout
        associative = not layout.scalar.objects and holds(laws.associative_multiplication, layout)
        return self._reduce(scans.prod, associative, axis, keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> DaskTensor:
        """The largest element, as by `gt.max`.

        Args:
            axis: An axis or several. By default it is all of them.
            keepdims: Whether the reduced axes stay, with size 1.
        """
        return self._reduce(ordering.max, True, axis, keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> DaskTensor:
        """The smallest element, as by `gt.min`.

        Args:
            axis: An axis or several. By default it is all of them.
            keepdims: Whether the reduced axes stay, with size 1.
        """
        return self._reduce(ordering.min, True, axis, keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> DaskTensor:
        """The mean, as by `gt.mean`.

        Args:
            axis: An axis or several. By default it is all of them.
            keepdims: Whether the reduced axes stay, with size 1.
        """
        if self._layout.scalar.is_half:
            return self._in_float32(partial(DaskTensor.mean, axis=axis, keepdims=keepdims))
        count = math.prod(self.shape[n] for n in as_axes(axis, self.shape))
        terms = _each(means.divisible, [self])
        total = terms.sum(axis, keepdims=keepdims)
        if not means.adds_as_floats(terms._layout):
            return _each(partial(means.averaged, count=count), [total])
        shrunk = (terms * means.SHRINK).sum(axis, keepdims=keepdims)
        return _each(partial(means.from_sums, count=count), [total, shrunk])

    __add__, __radd__ = _operator(operator.add), _operator(operator.add, swap=True)
    __sub__, __rsub__ = _operator(operator.sub), _operator(operator.sub, swap=True)
    __mul__, __rmul__ = _operator(operator.mul), _operator(operator.mul, swap=True)
    __truediv__, __rtruediv__ = _operator(operator.truediv), _operator(operator.truediv, swap=True)
    __xor__, __rxor__ = _operator(operator.xor), _operator(operator.xor, swap=True)
    __and__, __rand__ = _operator(operator.and_), _operator(operator.and_, swap=True)
    __or__, __ror__ = _operator(operator.or_), _operator(operator.or_, swap=True)
    __neg__, __invert__ = _operator(operator.neg), _operator(operator.invert)

    def __matmul__(self, other: object) -> DaskTensor:
        return matmul(self, other)

    def __rmatmul__(self, other: object) -> DaskTensor:
        return matmul(other, self)

    def __repr__(self) -> str:
        return f"DaskTensor({self._layout}, shape={self.shape}, chunksize={self.array.chunksize})"


def _as_numpy(layout: Layout, block: HostArray) -> HostArray:
    return _tensor(block, layout).numpy()


def _adds_in_pieces(layout: Layout) -> bool:
    return addition_of(layout).monoid.associative


def _read(own: Layout | None, algebra: AlgebraOf, order: Order, block: HostArray) -> Tensor:
    return creation.asarray(_tensor(block, own) if own else block, algebra, order=order)


def asarray(
    data: object, algebra: AlgebraOf = None, *, chunks: object = None, order: Order = None
) -> DaskTensor:
    """Make a chunked tensor. The components of an element always stay in one chunk.

    Args:
        data: A Dask array, a `DaskTensor`, or anything that `gt.asarray` takes.
        algebra: How to read the data, as for `gt.asarray`.
        chunks: The sizes of the chunks along the tensor's own axes, in any form that Dask takes. By
            default a Dask array keeps its chunks, and Dask chooses them for other data.
        order: The order of the components in the data, as for `gt.asarray`.

    Raises:
        TypeError: If the data require a gradient.
        ShapeError: If a Dask array's chunks have unknown sizes.

    >>> import dask.array as da
    >>> import gentensor.dask as gd
    >>> from gentensor.algebras import Quaternion
    >>> gd.asarray(da.ones((1000, 4)), Quaternion, chunks=250)
    DaskTensor(Quaternion[float64], shape=(1000,), chunksize=(250,))
    """
    if isinstance(data, DaskTensor) and algebra is None and order is None:
        array, layout = data.array, data._layout
    elif isinstance(data, DaskTensor | da.Array):
        own, source = (data._layout, data.array) if isinstance(data, DaskTensor) else (None, data)
        if math.isnan(source.size):
            raise ShapeError("the sizes of the chunks are unknown; call compute_chunk_sizes()")
        is_real = (
            not own.families
            if own
            else source.dtype.kind in "biuf" or source.dtype == BFLOAT16.dtype
        )
        has_axis = is_real and algebra is not None and layout_of(algebra).width > 1
        like = np.empty((0, *source.shape[-1:]) if has_axis else (0,), source.dtype)
        read = partial(_read, own, algebra, order)
        layout = read(like)._layout
        array = (source.rechunk({-1: -1}) if has_axis else source).map_blocks(
            _Work(_on_array, read),
            drop_axis=source.ndim - 1 if has_axis else None,
            **_meta(layout, source.ndim - has_axis),
        )
    else:
        t = creation.asarray(data, algebra, order=order)
        if tape.wanted([t]):
            raise TypeError(
                "a chunked tensor has no gradient, and this tensor requires one; detach() it first"
            )
        whole = -1 if t._layout.scalar.objects or not t.size else "auto"
        array, layout = da.from_array(_block(t), whole if chunks is None else chunks), t._layout
    return DaskTensor(array if chunks is None else array.rechunk(chunks), layout)


def _each(function: Callable[..., Tensor], tensors: list[DaskTensor]) -> DaskTensor:
    """An element-wise function of tensors, on chunks that broadcast."""
    rank = len(broadcast_shape(*(t.shape for t in tensors)))
    layouts = [t._layout for t in tensors]
    like = function(*(_like(layout, 0) for layout in layouts))
    if not isinstance(like, GenTensor):
        raise TypeError("a function of chunked tensors must return one element, not a tuple")
    indexed = [x for t in tensors for x in (t.array, tuple(range(rank - len(t.shape), rank)))]
    work = _Work(_on_blocks, function, layouts)
    array = da.blockwise(work, tuple(range(rank)), *indexed, **_meta(like._layout, rank))
    return DaskTensor(array, like._layout)


def _with_singles(
    frozen: Recorded | Pinned, numbers: dict[int, object], *tensors: Tensor
) -> Tensor:
    f = frozen.function() if isinstance(frozen, Pinned) else frozen
    rest = iter(tensors)
    count = len(numbers) + len(tensors)
    return mapping.map(f, *(numbers[n] if n in numbers else next(rest) for n in range(count)))


def map(f: Callable[..., object], /, *tensors: object) -> DaskTensor:
    """Apply a function to each element, as `gt.map` does, lazily and a chunk at a time.

    Args:
        f: A function of elements that returns one element. The variables that it refers to count
            with the values that they have now, and not when the result is computed.
        *tensors: Its operands, which broadcast. They may be chunked tensors, tensors, numbers or
            elements, and at least one must be a tensor.

    >>> import gentensor.dask as gd
    >>> x = gd.asarray([1.0, 2.0, 3.0], chunks=2)
    >>> gd.map(lambda a, b: a * a + b, x, 1.0).compute().tolist()
    [2.0, 5.0, 10.0]
    """
    numbers = {n: x for n, x in enumerate(tensors) if singles.is_single(x)}
    if len(numbers) == len(tensors):
        raise TypeError("map needs at least one tensor")
    chunked = [asarray(x) for n, x in enumerate(tensors) if n not in numbers]
    frozen = Pinned(f) if any(t._layout.scalar.objects for t in chunked) else Recorded(f)
    return _each(partial(_with_singles, frozen, numbers), chunked)


def _partial_product(a: Tensor, b: Tensor, **options: Any) -> Tensor:
    """With an axis between the rows and the columns, along which the chunks' products lie."""
    return views.index(products.matmul(a, b, **options), (..., None, slice(None)))


def matmul(a: object, b: object, **options: Any) -> DaskTensor:
    """The lazy matrix product. Products of chunks are added in order, by the algebra's own `+`.

    Args:
        a: A chunked tensor of shape `(..., m, k)` or `(k,)`, or data for one.
        b: One of shape `(..., k, n)` or `(k,)`.
        **options: `product`, `fast` and `accumulate`, as for `gt.matmul`. The precision mode is the
            one at this call, and not the one at `compute()`.

    >>> import gentensor.dask as gd
    >>> from gentensor.algebras import MinPlus
    >>> roads = gd.asarray([[0.0, 5.0], [1.0, 9.0]], MinPlus, chunks=1)
    >>> gd.matmul(roads, roads).value.compute().tolist()
    [[0.0, 5.0], [1.0, 6.0]]
    """
    a, b = asarray(a), asarray(b)
    options["fast"] = is_fast(options.get("fast"))  # The mode now, not that of a worker later.
    products.result_shape(a.shape, b.shape)
    layouts = [a._layout, b._layout]
    if options.get("product") is not None:
        options["product"] = Recorded(options["product"])
    layout = products.matmul(*(_like(x, 0, 0) for x in layouts), **options)._layout
    left = a.array[None] if len(a.shape) == 1 else a.array
    right = b.array[:, None] if len(b.shape) == 1 else b.array
    if not _adds_in_pieces(layout) or options.get("accumulate") or layout.scalar.is_half:
        left, right = left.rechunk({left.ndim - 1: -1}), right.rechunk({right.ndim - 2: -1})
    batch = max(left.ndim, right.ndim) - 2
    i, k, j = range(batch, batch + 3)
    terms = da.blockwise(
        _Work(_on_blocks, partial(_partial_product, **options), layouts),
        tuple(range(batch + 3)),
        left,
        (*range(batch + 2 - left.ndim, batch), i, k),
        right,
        (*range(batch + 2 - right.ndim, batch), k, j),
        adjust_chunks={k: 1},
        **_meta(layout, batch + 3),
    )
    total = DaskTensor(terms, layout)
    total = total[..., 0, :] if terms.shape[k] == 1 else total.sum(k)
    if total._layout is not layout:  # A sum widens small integers, and a product does not.
        total = _each(partial(conversion.convert, layout=layout), [total])
    return total[
        ..., 0 if len(a.shape) == 1 else slice(None), 0 if len(b.shape) == 1 else slice(None)
    ]
