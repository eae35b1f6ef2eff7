"""`GenTensor`: an array of elements, and its place on the tape."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, TypeVar
from weakref import ref

import numpy as np
from numpy.typing import DTypeLike

from gentensor._core import calls, habits
from gentensor._core.fields import UNAMBIGUOUS, add_fields, attributes_of, class_for
from gentensor._core.methods import Methods, Summaries
from gentensor._core.operations import Function, SparseGradient
from gentensor._core.operators import Operators
from gentensor._core.precision import Mode
from gentensor._core.versions import Version
from gentensor.algebras.protocol import basics
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.nesting import Layout, Nested
from gentensor.algebras.protocol.objects import Object
from gentensor.kernels.errors import AlgebraError, DeviceError, ShapeError
from gentensor.kernels.runtime.arrays import Array, DType, HostArray
from gentensor.kernels.runtime.device import Device

if TYPE_CHECKING:
    import typing_extensions

    Element = typing_extensions.TypeVar("Element", default=Any)
    Other = typing_extensions.TypeVar("Other", default=Any)
else:
    Element, Other = TypeVar("Element"), TypeVar("Other")


Saved: TypeAlias = tuple[Version, int, bool]
"""Memory that a backward reads: its version, its count of writes, and whether it was exposed."""


@dataclass(eq=False, slots=True, weakref_slot=True)
class Operation:
    """One entry of the tape. Later entries have higher numbers."""

    name: str
    sources: list[Origin | Tensor | None]
    outputs: int
    step: object
    """What its gradient rule needs, or None once that has been let go."""
    saved: list[Saved]
    takes_deferred: bool
    """Whether its rule takes a cotangent in any form, and not only as a tensor."""
    number: int
    mode: Mode
    """The precision mode in which it ran, and in which its rule runs."""
    in_call: bool
    """Whether it was part of a module's call."""
    retained: tuple[tuple[int, ref[Tensor]], ...] = ()
    """The outputs, by their numbers, that keep their gradients."""


class Origin(NamedTuple):
    """Which output of which operation a tensor is."""

    operation: Operation
    output: int


class View(NamedTuple):
    """How a view is taken from the tensor that owns its memory, and that tensor's origin then."""

    base: Tensor
    select: Callable[[Tensor], Tensor]
    origin: Origin | None
    on_tape: bool = True
    """False for one taken under `no_grad` from a tensor that requires a gradient."""


class GenTensor(
    Operators["GenTensor[np.bool_]"],
    Methods["GenTensor[Element]"],
    Summaries["GenTensor[Any]"],
    Generic[Element],
):
    """An n-dimensional array whose elements all come from one algebra.

    Make one with `gt.tensor`, `gt.asarray` or a function such as `gt.zeros`; the constructor is
    private. The shape counts elements, so a vector of 5 quaternions has shape `(5,)`. In memory,
    the components of each element lie side by side.

    The operators broadcast as NumPy's do and call the algebra's own methods, with the operands in
    the order written. `@` is `gt.matmul`. Indexing follows NumPy: integers and slices give views,
    and index arrays and masks give copies. Each field of the algebra is an attribute, such as
    `q.w`, which is a view that can be assigned to.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> q = gt.tensor([[0, 1, 0, 0], [0, 0, 1, 0]], Quaternion)  # i and j
    >>> q.shape
    (2,)
    >>> (q[0] * q[1]).item()
    Quaternion(0.0, 0.0, 0.0, 1.0)
    >>> q.x
    GenTensor([1., 0.], float64)
    """

    __slots__ = (
        "__weakref__",
        "_array",
        "_device",
        "_grad",
        "_is_leaf",
        "_layout",
        "_origin",
        "_version",
        "_view",
    )
    __array_ufunc__ = None
    __pandas_priority__ = 5000  # Above a data frame's, so that `series * t` comes to the tensor.
    __hash__ = object.__hash__

    def __init__(self, array: Array, layout: Layout, device: Device) -> None:
        self._array, self._layout, self._device = array, layout, device
        self._version = Version()
        self._origin: Origin | None = None
        self._view: View | None = None
        self._is_leaf = False
        self._grad: Tensor | SparseGradient[Tensor] | None = None
        if layout not in UNAMBIGUOUS:
            self.__class__ = class_for(GenTensor, layout)

    @property
    def algebra(self) -> Any:
        """The algebra of the elements with its scalar, such as `Quaternion[float32]`.

        It takes the place of a dtype. For plain numbers it is the scalar, such as `gt.float64`.
        """
        return self._layout.algebra

    @property
    def shape(self) -> tuple[int, ...]:
        """The sizes of the axes. It counts elements, and never shows their components."""
        return self._array.form.shape

    @property
    def ndim(self) -> int:
        """The number of axes. The components of an element do not count as one."""
        return len(self._array.form.shape)

    @property
    def size(self) -> int:
        """The number of elements, as in NumPy. PyTorch's `size()` is `shape` here."""
        return math.prod(self.shape)

    @property
    def device(self) -> str:
        """Where the elements are: "cpu", "cuda:0" or "emulator"."""
        return self._device.name

    # Autograd

    def _source(self) -> Origin | Tensor | None:
        """Where this tensor's gradient goes: to an operation, to itself as a leaf, or nowhere."""
        if self._view is not None and self._view.origin is not self._view.base._origin:
            self._operations.refresh(self)
        return self if self._is_leaf else self._origin

    @property
    def requires_grad(self) -> bool:
        """Whether operations on this tensor are recorded, so that `backward` can reach it.

        Setting it to True makes the tensor a leaf, and needs a float scalar. It cannot be set to
        False on the result of a recorded operation: use `detach()`.
        """
        return self._source() is not None

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        if isinstance(self._source(), Origin):
            if not value:
                raise RuntimeError(
                    "this tensor is the result of a recorded operation; use detach()"
                )
            return
        if value and not self._layout.scalar.is_float:
            raise AlgebraError(
                f"gradients need a float scalar, and {self._layout} is exact; write the data as "
                "floats, or convert it with astype"
            )
        if value and not self._is_leaf:
            calls.note_leaf(self)
        self._is_leaf = bool(value)
        self._view = None if value else self._view

    @property
    def grad(self) -> GenTensor[Element] | None:
        """The sum of the gradients that `backward` has sent to this tensor, or None.

        It has the tensor's shape and algebra. Each component is the partial derivative of the loss
        by that component. Assign None to clear it.
        """
        kept = self._grad
        return kept if kept is None or isinstance(kept, GenTensor) else kept.for_reading()

    @grad.setter
    def grad(self, value: GenTensor[Element] | None) -> None:
        self._grad = None if value is None else self._operations.as_cotangent(self, value)

    def backward(
        self, gradient: object = None, *, retain_graph: bool = False, create_graph: bool = False
    ) -> None:
        """Compute this tensor's gradient by each leaf behind it, and add that to its `grad`.

        Args:
            gradient: The gradient of the loss by this tensor, in this tensor's shape and algebra.
                It may be left out if the tensor is one real number.
            retain_graph: Whether to keep what the operations saved, for another `backward`.
            create_graph: Whether to record the backward pass, so that the gradients can be
                differentiated in turn. It implies `retain_graph`.

        Raises:
            ShapeError: If there is no `gradient`, and the tensor is not one real number.
            RuntimeError: If the tensor requires no gradient, or if a value that an operation saved
                has since been freed or changed in place.

        >>> import gentensor as gt
        >>> z = gt.tensor(3 + 4j, requires_grad=True)
        >>> gt.abs2(z).backward()
        >>> z.grad
        GenTensor((6., 8.), Complex[float64])
        """
        self._operations.backward(self, gradient, retain_graph, create_graph)

    def retain_grad(self) -> None:
        """Make `backward` fill the `grad` of this tensor too, although it is not a leaf.

        Raises:
            RuntimeError: If the tensor requires no gradient.
        """
        self._operations.retain_grad(self)

    def detach(self) -> GenTensor[Element]:
        """A tensor that shares this one's memory, and through which no gradient passes."""
        result: GenTensor[Element] = GenTensor(self._array, self._layout, self._device)
        result._version = self._version
        return result

    # Views and copies

    @property
    def components(self) -> Tensor:
        """A view of the elements as real numbers, with their components on a new last axis.

        An algebra of one component gets no such axis. Gradients pass through the view, and it can
        be assigned to. `gt.asarray(reals, algebra)` is the way back.

        >>> import gentensor as gt
        >>> gt.tensor([1 + 2j, 3 + 4j]).components.tolist()
        [[1.0, 2.0], [3.0, 4.0]]
        """
        return self._operations.components(self)

    @components.setter
    def components(self, value: object) -> None:
        self._operations.assign(self.components, value)

    @property
    def limbs(self) -> Tensor:
        """A view of the two floats `(hi, lo)` whose exact sum is each double-word number.

        They are on a new last axis. No gradient passes through the view.

        >>> import gentensor as gt
        >>> from gentensor.algebras import DoubleDouble
        >>> gt.tensor(2**60 + 1, DoubleDouble).limbs.tolist()
        [1.152921504606847e+18, 1.0]
        """
        return self._operations.limbs(self)

    def field(self, name: str) -> Tensor:
        """A view of one field of every element. `t.w` is short for `t.field("w")`.

        Args:
            name: The field's name. It may also be that of an attribute, such as "size".

        Raises:
            AlgebraError: If the algebra has no such field.

        >>> import gentensor as gt
        >>> gt.tensor([1 + 2j, 3 + 4j]).field("im").tolist()
        [2.0, 4.0]
        """
        return self._operations.field(self, name)

    if TYPE_CHECKING:  # The fields, which `class_for` adds.

        def __getattr__(self, name: str) -> Tensor: ...
        def __setattr__(self, name: str, value: object) -> None: ...

    @property
    def T(self) -> GenTensor[Element]:  # noqa: N802
        """A view with the axes reversed. Nothing is conjugated."""
        return self.transpose()

    @property
    def mT(self) -> GenTensor[Element]:  # noqa: N802
        """A view with the last two axes swapped, which transposes each matrix of a batch."""
        if self.ndim < 2:
            raise ShapeError(f"a matrix transpose needs two axes, got shape {self.shape}")
        return self.transpose((*range(self.ndim - 2), -1, -2))

    @property
    def H(self) -> GenTensor[Element]:  # noqa: N802
        """The conjugate transpose of the matrices on the last two axes, as a new tensor."""
        return self.mT.conj()

    def reshape(self, *shape: int | Sequence[int]) -> GenTensor[Element]:
        """The same elements in another shape. It is a view where the strides allow one.

        Args:
            *shape: The sizes, as one tuple or as several arguments. One of them may be -1.
        """
        return self._operations.reshape(self, shape[0] if len(shape) == 1 else shape)

    def __getitem__(self, key: object) -> GenTensor[Element]:
        return self._operations.getitem(self, key)

    def __setitem__(self, key: object, value: object) -> None:
        self._operations.setitem(self, key, value)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a tensor of shape () has no length; use item()")
        return self.shape[0]

    def __iter__(self) -> Iterator[GenTensor[Element]]:
        return (self[n] for n in range(len(self)))

    def copy(self) -> GenTensor[Element]:
        """A new tensor with the same elements, through which gradients pass.

        It is PyTorch's `clone`. If the elements are Python objects, they are copied too.
        """
        return (
            self._operations.copy_objects(self) if self._layout.scalar.objects else self.forward()
        )

    def forward(self) -> GenTensor[Element]:
        """A copy that shares its Python objects with this tensor. For numbers it is `copy`."""
        return self._operations.copy(self)

    def to(self, device: str) -> GenTensor[Element]:
        """This tensor on a device. Gradients pass back to the device that it came from.

        A tensor that is there already is not copied. To change the scalar, use `astype`.

        Args:
            device: "cpu", "cuda", "cuda:1" or "emulator".

        Raises:
            DeviceError: If the device is unknown or not available.
        """
        if isinstance(device, type | np.dtype | Nested):
            raise DeviceError(f"`to` takes a device; to convert to {device}, use astype")
        return self._operations.to(self, device)

    def astype(self, algebra: AlgebraOf[Other]) -> GenTensor[Other]:
        """A copy over another scalar, or in another algebra. Gradients pass between floats.

        A real number r becomes `r * one`. Complex numbers and trivectors embed in the quaternions,
        and those in the octonions. An element of one component converts as that number does. A
        float that becomes an integer saturates, and NaN gives 0.

        Args:
            algebra: The new algebra, such as `Quaternion[gt.float32]`, or a scalar for a tensor of
                plain numbers. An algebra without a scalar takes this tensor's.

        Raises:
            AlgebraError: If the elements have no natural place in the new algebra.

        >>> import gentensor as gt
        >>> from gentensor.algebras import Quaternion
        >>> gt.tensor([1 + 2j]).astype(Quaternion)
        GenTensor([(1., 2., 0., 0.)], Quaternion[float64])
        """
        converted: Tensor = self._operations.astype(self, algebra)
        return converted

    def numpy(self, order: str | Sequence[str] | None = None) -> HostArray:
        """The values as a NumPy array, with the components on a last axis.

        Complex numbers get NumPy's complex dtype instead, and an algebra of one component gets no
        extra axis. The array shares the memory of a tensor on the CPU, and is read-only if that
        requires a gradient. Double words are rounded to float64, and bfloat16 becomes float32.

        Args:
            order: The names of the components in the order wanted, such as "xyzw". The result is
                then a copy.

        Raises:
            AlgebraError: If the algebra has an integer field beside others. Convert each field by
                itself.

        >>> import gentensor as gt
        >>> from gentensor.algebras import Quaternion
        >>> gt.tensor([[1, 2, 3, 4]], Quaternion).numpy(order="xyzw")
        array([[2., 3., 4., 1.]])
        """
        return self._operations.to_numpy(self, order)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        return self._operations.as_numpy(self, dtype, copy)

    def __array_function__(
        self, function: Function, types: object, args: Sequence[object], options: dict[str, object]
    ) -> object:
        return self._operations.numpy_function(function, args, options)

    def __dlpack__(self, **options: object) -> Any:
        return self._operations.to_dlpack(self, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._operations.dlpack_device(self)

    def tolist(self) -> Any:
        """The elements in nested lists. Plain numbers become Python's own.

        >>> import gentensor as gt
        >>> from gentensor.algebras import Quaternion
        >>> gt.ones(1, Quaternion).tolist()
        [Quaternion(1.0, 0.0, 0.0, 0.0)]
        """
        return self._operations.to_list(self)

    def item(self) -> Any:
        """The only element, as an instance of its algebra or as a Python number.

        Raises:
            ShapeError: If the tensor does not have exactly one element.
        """
        if self.size != 1:
            raise ShapeError(f"expected a tensor of one element, got shape {self.shape}")
        return self.detach().reshape(()).tolist()

    def __pos__(self) -> GenTensor[Element]:
        return self.copy()

    def __abs__(self) -> Tensor:
        size: Tensor = basics.abs(self)
        return size

    def _apply_elementwise(self, function: Function, values: Sequence[object]) -> object:
        return self._operations.elementwise(function, values)

    def _inverse_by_solving(self) -> GenTensor[Element]:
        return self._operations.inv(self[..., None, None])[..., 0, 0]

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ShapeError(
                f"only a tensor of one element is true or false, got shape {self.shape}; use "
                "any() or all(), or gt.where to choose for each element"
            )
        return bool(self.item())

    def __float__(self) -> float:
        return float(self._number())

    def __int__(self) -> int:
        return int(self._number())

    def __complex__(self) -> complex:
        return complex(self._operations.to_numpy(self.reshape(()), read_only=True))

    def __index__(self) -> int:
        if self.ndim or self._layout.families:
            raise TypeError(
                f"only one integer can be an index, got {self._layout} of shape {self.shape}"
            )
        return operator.index(self.item())

    def __contains__(self, value: object) -> bool:
        return bool((self == value).any())

    def _number(self) -> Any:
        if self._layout.families:
            raise AlgebraError(f"an element of {self._layout} is not one number; use item()")
        return self.item()

    def __dir__(self) -> list[str]:
        return attributes_of(self)

    def __repr__(self) -> str:
        return self._operations.text(self)

    def _repr_html_(self) -> str:
        return self._operations.html(self)

    def __format__(self, specification: str) -> str:
        return format(self._number(), specification) if specification else repr(self)

    def _contents(self) -> tuple[object, ...]:
        values = self._operations.contents(self)
        return self._layout, self._device.name, self.requires_grad, self.grad, values

    def __copy__(self) -> GenTensor[Element]:
        """A copy of a recorded result stays on the tape, and one of a leaf is a new leaf."""
        if isinstance(self._source(), Origin):
            return self.forward()
        return self._unpickled(*self._operations.pickled(self))

    def __reduce__(self) -> tuple[object, ...]:
        return GenTensor._unpickled, self._operations.pickled(self)

    @classmethod
    def _unpickled(cls, *state: object) -> Tensor:
        """Pickles name this, so it must stay."""
        return cls._operations.restore(*state)


add_fields(GenTensor, habits.ATTRIBUTES)

Tensor: TypeAlias = GenTensor[Any]

Data: TypeAlias = (
    GenTensor[Element]
    | HostArray
    | Sequence[object]
    | Algebra[Any]
    | np.generic
    | complex
    | Fraction
)
"""A tensor, whose algebra a type checker then follows, or plain data."""

AlgebraOf: TypeAlias = type[Element] | Object | DType | None
"""An algebra, which a type checker follows if it is a class."""
