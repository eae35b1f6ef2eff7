"""The base class of all elements, and the rules by which different operands meet."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Self,
    TypeAlias,
    TypeVar,
    dataclass_transform,
)

from numpy.typing import DTypeLike

from gentensor.algebras.protocol.annotated import Scalar as Scalar
from gentensor.algebras.protocol.composite import Composite
from gentensor.algebras.protocol.declarations import declare
from gentensor.algebras.protocol.exponents import power, power_by_element
from gentensor.algebras.protocol.families import (
    AlgebraType,
    Families,
    WrongResultError,
    align,
    check_start,
    defines,
    describe,
    differs_from_zero,
    embed,
    equal,
    families_of,
    identity_element,
    is_real,
    is_unrelated,
    kind_of,
    missing,
    of_same_algebra,
    placeholder,
    tied,
)
from gentensor.algebras.protocol.kinship import closed, is_inner, refuse_namesakes
from gentensor.algebras.protocol.laws import Laws
from gentensor.algebras.protocol.nesting import over
from gentensor.algebras.protocol.selection import rounded_alike
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.nodes import Node

Element = TypeVar("Element", bound="Algebra")

_Operator: TypeAlias = Callable[["Algebra", object], object]

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "lt": "<"}


def _refuse_identity(algebra: type[Algebra], operand: object) -> None:
    for name in ("zero", "one"):
        if operand is getattr(algebra, name):
            raise AlgebraError(
                f"{algebra}.{name} is a tuple of components, not an element; write "
                f"{algebra}.from_components(*{algebra}.{name})"
            )


def _is_missing_from(other: object, error: AttributeError, fields: tuple[str, ...]) -> bool:
    """Whether a method failed on `other`, or on the copy that `gt.floating_point` gave it."""
    if error.obj is other:
        return True
    is_alike = type(error.obj) is type(other) or (is_real(other) and is_real(error.obj))
    return is_alike and error.name in fields


def _mixing(method: Callable[..., object], name: str, reflected: bool) -> _Operator:
    """Wrap a binary operator, so that it can assume that `other` is of its own algebra."""

    @functools.wraps(method)
    def wrapped(self: Algebra, other: object) -> object:
        if not is_unrelated(other):
            return self._meet(other, method, name, reflected)
        if type(other) is tuple:
            _refuse_identity(type(self), other)
        return NotImplemented

    vars(wrapped)["mixes"] = True
    return wrapped


def _for_numbers(method: _Operator) -> _Operator:
    """`__rmul__ = __mul__` asks for scaling, and must not swap the elements of two algebras."""
    return lambda self, other: method(self, other) if is_real(other) else NotImplemented


def _default(name: str) -> _Operator:
    def method(self: Algebra, other: object) -> object:
        if type(other) is not type(self):
            return NotImplemented
        raise missing(type(self), f"`{_SYMBOLS[name]}`", f"__{name}__(self, other)")

    return _mixing(method, name, reflected=False)


def _reflected(name: str) -> _Operator:
    return _mixing(lambda self, other: NotImplemented, name, reflected=True)


@dataclass_transform(frozen_default=True, eq_default=False)
class Algebra(Composite, Generic[Scalar], metaclass=AlgebraType):
    """The base class of elements. Subclass it to declare an algebra.

    A subclass is a frozen dataclass, whose constructor takes a value for each field. Give it
    annotated fields, `zero` and `one` as tuples of components, and the operators that it has, as
    plain arithmetic on the fields. Kernels and gradients are derived from those. The methods are
    traced, so they use `gt.where` in place of `if`, and gentensor's functions in place of those of
    `math`. If elements add component by component, subclass `gt.VectorSpace` instead.

    `laws=` in the class statement takes sets from `gt.laws`, joined with `|`. It says what
    operations may rely on: without associative addition, for example, a sum goes from left to
    right.

    `A[S]` is the algebra A with components of type S, which is a scalar such as `gt.float32` or
    another algebra.

    Raises:
        AlgebraError: When the class is declared, for a field, an identity or an option that it
            cannot have. Later, for an operation whose method is missing.

    >>> import math
    >>> import gentensor as gt
    >>> class Widest(gt.Algebra, laws=gt.laws.commutative_semiring):
    ...     width: gt.Scalar
    ...     zero, one = (-math.inf,), (math.inf,)
    ...     def __add__(self, other):
    ...         return Widest(gt.maximum(self.width, other.width))
    ...     def __mul__(self, other):
    ...         return Widest(gt.minimum(self.width, other.width))
    >>> Widest(5) * Widest(3) + Widest(1)
    Widest(3)
    >>> (gt.tensor([5.0, 1.0], Widest) @ gt.tensor([3.0, 9.0], Widest)).item()
    Widest(3.0)
    """

    zero: ClassVar[tuple[Any, ...] | None] = None
    """The components of the identity of `+`. The element is `A.from_components(*A.zero)`."""
    one: ClassVar[tuple[Any, ...] | None] = None
    """The components of the identity of `*`. The element is `A.from_components(*A.one)`."""
    weight_algebra: ClassVar[type[Algebra] | None] = None
    """The algebra of a layer's weights, if it is not this one."""

    scalar: ClassVar[Any] = None
    """The one scalar that the components are held in, if the algebra takes no subscript."""
    rounding: ClassVar[tuple[int, ...] | None] = None
    """For each field, -1 or +1 if a number that a float cannot hold must round down or up."""
    residues_modulo: ClassVar[int | None] = None
    """n, if the one field is an int64 from 0 to n - 1 that adds and multiplies modulo n."""

    subspace_base: ClassVar[type[Algebra] | None] = None
    """A base class with no fields, whose methods are written for the algebra's subspaces too."""

    _scales: ClassVar[bool] = False
    _limb: ClassVar[DTypeLike | None] = None
    _laws: ClassVar[Laws | None] = None
    _implied: ClassVar[tuple[str, ...]] = ()
    _whole: ClassVar[Any] = None
    __array_ufunc__ = None

    def __init_subclass__(cls, *, laws: Laws | None = None, **options: object) -> None:
        super().__init_subclass__(**options)
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        cls._names = tuple(field.name for field in fields)
        cls._laws = cls._laws if laws is None else laws
        cls.residues_modulo = vars(cls).get("residues_modulo")  # A subclass may compute otherwise.
        del cls.__setattr__, cls.__delattr__  # Else a user's own @dataclass would be refused.
        declare(cls, Algebra)
        if negate := vars(cls).get("__neg__"):
            cls.__neg__ = lambda self: of_same_algebra(self, "__neg__", negate(self))  # type: ignore[method-assign]
        for name in _SYMBOLS:
            forward, backward = getattr(cls, f"__{name}__"), getattr(cls, f"__r{name}__", None)
            if not hasattr(forward, "mixes"):
                setattr(cls, f"__{name}__", _mixing(forward, name, reflected=False))
            if backward and not hasattr(backward, "mixes"):
                method = _for_numbers(backward) if backward is forward else backward
                setattr(cls, f"__r{name}__", _mixing(method, name, reflected=True))

    def __setattr__(self, name: str, value: object) -> None:
        raise dataclasses.FrozenInstanceError(
            f"elements cannot change, so `{name}` cannot be set; make a new one. An algebra needs "
            "no `__init__`: annotate each field, as in `x: gt.Scalar`, and in `__post_init__` "
            "call `self.set_fields(...)`"
        )

    if not TYPE_CHECKING:

        def __class_getitem__(cls, scalar):
            if isinstance(scalar, TypeVar) or scalar is Any:
                return cls
            return over(cls, scalar)

    @classmethod
    @placeholder
    def from_real(cls, value: Any) -> Self:
        """The element that a real number stands for, outside vector spaces.

        The default serves an algebra of one component, and puts the number into it.

        Args:
            value: A real number, which may be traced.
        """
        if len(cls._entries) != 1:
            raise AlgebraError(f"a number is not an element of {cls.__name__}; construct one")
        return cls.from_components(value)

    @classmethod
    def _embed(cls, value: Value, inner: Families) -> Self:
        return cls.from_real(embed(value, inner))

    def _meet(
        self, other: object, method: Callable[..., object], name: str, reflected: bool
    ) -> object:
        """Apply one operator of this element's class to any other element or real."""
        mine, theirs = families_of(self), families_of(other)
        if is_inner(mine, theirs):
            if not reflected and name != "lt":
                return getattr(other, f"__r{name}__")(self)
            return self._operate(name, reflected, *align(self, other))
        if is_inner(theirs, mine):
            result = self._meet_scalar(other, name, reflected)
            if result is not NotImplemented:
                return result
        subspace = next((own for own in (*mine[:1], *theirs[:1]) if own._whole), None)
        if subspace and theirs:
            return subspace._between(name, *((other, self) if reflected else (self, other)))
        if mine[:1] == theirs[:1]:
            pair = rounded_alike((self, other)) if self.rounding else (self, other)
            return self._checked(method(*pair), name)
        # A method that was not written for `other` fails to find a field, or would mistake it
        # for an element of its own algebra.
        result = NotImplemented
        if reflected or not all(hasattr(other, field) for field in self._names):
            try:
                result = method(self, other)
            except AttributeError as error:
                if not _is_missing_from(other, error, self._names):
                    raise
        if result is NotImplemented and (reflected or not theirs or name == "lt"):
            refuse_namesakes(mine, theirs)
            left, right = map(describe, (theirs, mine) if reflected else (mine, theirs))
            message = (
                f"`{_SYMBOLS[name]}` is not defined between {left} and {right}; convert one to "
                f"the other's algebra, or handle the pair in `__{name}__` or `__r{name}__`"
            )
            if isinstance(other, Node):
                message += ". In a kernel, a real is neither an int nor a float"
            raise AlgebraError(message)
        return result

    def _meet_scalar(self, scalar: object, name: str, reflected: bool) -> object:
        if len(self._entries) > 1 and not defines(type(self), "from_real"):
            return NotImplemented
        if reflected:
            check_start(scalar, name, families_of(self))
        return self._operate(name, reflected, *align(self, scalar))

    @staticmethod
    def _operate(name: str, reflected: bool, own: object, other: object) -> object:
        return getattr(operator, name)(*((other, own) if reflected else (own, other)))

    def _checked(self, result: object, name: str) -> object:
        if name != "lt":
            return of_same_algebra(self, f"__{name}__", result)
        if not is_real(result):
            raise WrongResultError(
                f"{type(self).__name__}.__lt__ must return a truth value, got {kind_of(result)}"
            )
        return result

    __add__: Any = _default("add")
    __mul__: Any = _default("mul")
    __lt__: Any = _default("lt")
    __radd__: Any = _reflected("add")
    __rsub__: Any = _reflected("sub")
    __rmul__: Any = _reflected("mul")
    __rtruediv__: Any = _reflected("truediv")

    def _subtract(self, other: Self) -> object:
        if type(other) is not type(self):
            return NotImplemented
        if type(self).__neg__ is Algebra.__neg__:
            raise missing(type(self), "`-`", "__sub__(self, other)` or `__neg__(self)")
        return self + -other

    def _divide(self, other: Self) -> object:
        if type(other) is not type(self):
            return NotImplemented
        if type(self).inverse is Algebra.inverse:
            raise missing(type(self), "`/`", "__truediv__(self, other)` or `inverse(self)")
        return self * other.inverse()

    __sub__: Any = _mixing(_subtract, "sub", reflected=False)
    __truediv__: Any = _mixing(_divide, "truediv", reflected=False)

    def __neg__(self) -> Self:
        if type(self).__sub__ is Algebra.__sub__:
            raise missing(type(self), "negation", "__neg__(self)")
        negated: Self = identity_element(families_of(self), "zero") - self
        return negated

    def _bitwise(self, other: Any = None) -> Any:
        raise AlgebraError(f"&, |, ^, ~ and shifts take integers, not {type(self).__name__}")

    __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = _bitwise

    def __invert__(self) -> Any:
        return self._bitwise()

    def __floordiv__(self, other: Any) -> Any:
        raise missing(type(self), "`//`", "__floordiv__(self, other)")

    def __mod__(self, other: Any) -> Any:
        raise missing(type(self), "`%`", "__mod__(self, other)")

    def cast_to(self, algebra: Any) -> Any:
        """For `astype`: this element in another algebra, if it has a natural place there.

        Args:
            algebra: The other algebra, without a subscript.

        Returns:
            An element of it, or `NotImplemented`, as the default does.
        """
        return NotImplemented

    def __bool__(self) -> bool:
        return bool(differs_from_zero(self))

    def __pos__(self) -> Self:
        return self

    def __pow__(self, exponent: Any) -> Self:
        if is_unrelated(exponent):
            return NotImplemented
        result: Self = power(embed(self, closed(families_of(self))), exponent)
        return result

    def __rpow__(self, base: Any) -> Any:
        return power_by_element(base, self) if is_real(base) else NotImplemented

    def inverse(self) -> Self:
        """The x with `x * self = one`. Define this or `__truediv__`, and the other follows."""
        if type(self).__truediv__ is Algebra.__truediv__:
            raise missing(type(self), "inverse", "inverse(self)")
        inverse: Self = identity_element(families_of(self), "one") / self
        return inverse

    def conj(self) -> Self:
        """The conjugate, for `gt.conj` and a tensor's `H`. The default raises `AlgebraError`."""
        raise missing(type(self), "conjugate", "conj(self)")

    @placeholder
    def sqrt(self) -> Self:
        """The square root, for `gt.sqrt`. The default raises `AlgebraError`."""
        raise missing(type(self), "square root", "sqrt(self)")

    def abs2(self) -> Any:
        """The square of the size, a real, for `gt.abs2`. The default raises `AlgebraError`."""
        raise missing(type(self), "squared size", "abs2(self)")

    def __abs__(self) -> Any:
        raise missing(type(self), "size", "__abs__(self)")

    def _magnitude(self) -> Value:
        size: Value = abs(self)
        return size

    def weighted(self, weight: Any) -> Any:
        """How a layer's weight acts on this value. The default is `self * weight`.

        Args:
            weight: An element of the `weight_algebra`, or of this algebra if there is none.
        """
        return self * weight

    def __eq__(self, other: object) -> Any:
        if is_unrelated(other):
            return NotImplemented
        try:
            return equal(self, other)
        except AlgebraError:
            return NotImplemented

    def __ne__(self, other: object) -> Any:
        same = self == other
        return ~same if isinstance(same, Node) else not same

    def __gt__(self, other: Any) -> Any:
        return NotImplemented if is_unrelated(other) else operator.lt(*align(other, self))

    def __le__(self, other: Any) -> Any:
        return NotImplemented if is_unrelated(other) else (self < other) | tied(self, other)

    def __ge__(self, other: Any) -> Any:
        return NotImplemented if is_unrelated(other) else (self > other) | tied(self, other)

    def __hash__(self) -> int:
        return hash(self._values())

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({', '.join(repr(getattr(self, name)) for name in self._names)})"
        )
