"""The base class of all elements, and the rules by which different operands meet."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import operator
from collections.abc import Callable, Iterable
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

from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.nodes import Node, as_node, power
from gentensor.kernels.scalars import type_of

if TYPE_CHECKING:
    from gentensor.algebras.protocol.laws import Laws

Scalar = TypeVar("Scalar", bound=Any)
"""The annotation of a field: it holds a float, a Fraction, another element or a traced value."""

Families: TypeAlias = tuple[Any, ...]
"""The classes of a nested element, outermost first. A real number has none."""

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "lt": "<"}


def is_real(value: Any) -> bool:
    """Whether `value` is a real number of any kind, or a traced one."""
    return isinstance(value, Node) or type_of(value) is not None


def families_of(value: Any) -> Families:
    if is_real(value) or not isinstance(value, Algebra):
        return ()
    return (type(value), *max(map(families_of, value._values()), key=len))


def describe(families: Families, innermost: str = "") -> str:
    """The name of a nesting, such as `Dual[Quaternion[float32]]`."""
    names = [family.__name__ for family in families] + [innermost] * bool(innermost)
    return "[".join(names) + "]" * (len(names) - 1) if names else "a real number"


def is_inner(inner: Families, outer: Families) -> bool:
    """Whether `inner` is what the fields of `outer` hold, at any depth."""
    return len(inner) < len(outer) and outer[len(outer) - len(inner) :] == inner


def missing(family: type, what: str, definition: str) -> AlgebraError:
    return AlgebraError(f"{family.__name__} has no {what}; define `{definition}` in its class")


def identity_element(families: Families, name: str) -> Any:
    """The `zero` or the `one` of a nested algebra."""
    if not families:
        return int(name == "one")
    family, inner = families[0], families[1:]
    components = getattr(family, name)
    if components is None:
        raise missing(family, name, f"{name} = ({', '.join(family._names)},)")
    return family(
        *(
            identity_element(inner, "one" if c else "zero")
            if inner and c in (0, 1)
            else embed(c, inner)
            for c in components
        )
    )


def embed(value: Any, families: Families) -> Any:
    """`value`, which is a real or belongs to an inner algebra, as an element of `families`."""
    own = families_of(value)
    if own == families:
        return value
    if own[:1] == families[:1] and not is_inner(own, families):
        return families[0](*(embed(field, families[1:]) for field in value._values()))
    if not is_inner(own, families):
        raise AlgebraError(
            f"{describe(own)} and {describe(families)} do not mix; convert one to the other"
        )
    return families[0]._embed(value, families[1:])


def align(*values: Any) -> list[Any]:
    """The values as elements of one algebra."""
    families = max(map(families_of, values), key=len)
    return [embed(value, families) for value in values]


def _mixing(method: Callable[[Any, Any], Any], name: str, reflected: bool) -> Any:
    """Wrap a binary operator, so that it can assume that `other` is of its own algebra."""

    @functools.wraps(method)
    def wrapped(self: Algebra[Any], other: Any) -> Any:
        if _is_unrelated(other):
            return NotImplemented
        return self._meet(other, method, name, reflected)

    return wrapped


def _default(name: str) -> Any:
    def method(self: Algebra[Any], other: Any) -> Any:
        if type(other) is not type(self):
            return NotImplemented
        raise missing(type(self), f"`{_SYMBOLS[name]}`", f"__{name}__(self, other)")

    return _mixing(method, name, reflected=False)


def _reflected(name: str) -> Any:
    return _mixing(lambda self, other: NotImplemented, name, reflected=True)


@dataclass_transform(frozen_default=True, eq_default=False)
class Algebra(Generic[Scalar]):
    """The base class of elements. A subclass is a frozen dataclass of components.

    Give it annotated fields, `zero` and `one` as tuples of components, and the operators that it
    supports, as plain arithmetic on the fields. Kernels and gradients are derived from those.

        class MinMax(gt.Algebra, laws=gt.laws.commutative_semiring):
            value: gt.Scalar
            zero, one = (math.inf,), (-math.inf,)

            def __add__(self, other):
                return MinMax(gt.minimum(self.value, other.value))

            def __mul__(self, other):
                return MinMax(gt.maximum(self.value, other.value))

    `A[S]` is the algebra A with components of type S, a scalar or another algebra.
    """

    zero: ClassVar[tuple[Any, ...] | None] = None
    one: ClassVar[tuple[Any, ...] | None] = None
    weight_algebra: ClassVar[type[Algebra[Any]] | None] = None
    """The algebra of a layer's weights, if it is not this one."""

    _laws: ClassVar[Laws | None] = None
    _names: ClassVar[tuple[str, ...]] = ()
    __array_ufunc__ = None

    def __init_subclass__(cls, *, laws: Laws | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        cls._names, cls._laws = tuple(field.name for field in fields), laws or cls._laws
        cls._check_declaration()
        own = dict(vars(cls))
        for name in _SYMBOLS:
            forward, backward = own.get(f"__{name}__"), own.get(f"__r{name}__")
            if forward:
                setattr(cls, f"__{name}__", _mixing(forward, name, reflected=False))
            if backward and backward is not forward:
                setattr(cls, f"__r{name}__", _mixing(backward, name, reflected=True))
            elif backward:  # `__rmul__ = __mul__` asks for scaling, which is there already.
                delattr(cls, f"__r{name}__")

    @classmethod
    def _check_declaration(cls) -> None:
        for name, annotation in inspect.get_annotations(cls).items():
            if name in cls._names and hasattr(Algebra, name):
                raise AlgebraError(
                    f"{cls.__name__} cannot have a field named `{name}`, which every algebra uses"
                )
            if isinstance(annotation, type) and issubclass(annotation, Algebra):
                raise AlgebraError(
                    f"annotate {cls.__name__}.{name} as gt.Scalar, and nest with "
                    f"{cls.__name__}[{annotation.__name__}]"
                )
        for name, value in (("zero", cls.zero), ("one", cls.one)):
            fits = isinstance(value, tuple | list) and len(value) == len(cls._names)
            if cls._names and value is not None and not (fits and all(map(is_real, value))):
                raise AlgebraError(
                    f"{cls.__name__}.{name} must be a tuple with a number for each of the fields "
                    f"{', '.join(cls._names)}; got {value!r}"
                )

    if not TYPE_CHECKING:

        def __class_getitem__(cls, scalar):
            if isinstance(scalar, TypeVar) or scalar is Any:
                return cls
            from gentensor.algebras.protocol.nesting import over

            return over(cls, scalar)

    def _values(self) -> tuple[Any, ...]:
        return tuple([getattr(self, name) for name in self._names])

    def _fieldwise(self, function: Callable[..., Any], *others: Self) -> Self:
        return type(self)(*map(function, self._values(), *(other._values() for other in others)))

    @classmethod
    def _embed(cls, value: Any, inner: Families) -> Self:
        if len(cls._names) != 1:
            raise AlgebraError(f"a number is not an element of {cls.__name__}; construct one")
        return cls(*[embed(value, inner)])

    def _meet(self, other: Any, method: Callable[..., Any], name: str, reflected: bool) -> Any:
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
        if mine[:1] == theirs[:1]:
            return self._checked(method(self, other), name)
        # A method that was not written for `other` fails to find a field, or would mistake it
        # for an element of its own algebra.
        result = NotImplemented
        if reflected or not all(hasattr(other, field) for field in self._names):
            try:
                result = method(self, other)
            except AttributeError as error:
                if error.obj is not other:
                    raise
        if result is NotImplemented and (reflected or not theirs or name == "lt"):
            left, right = map(describe, (theirs, mine) if reflected else (mine, theirs))
            raise AlgebraError(
                f"`{_SYMBOLS[name]}` is not defined between {left} and {right}; convert one to "
                f"the other's algebra, or handle the pair in `__{name}__` or `__r{name}__`"
            )
        return result

    def _meet_scalar(self, scalar: Any, name: str, reflected: bool) -> Any:
        if len(self._names) > 1:
            return NotImplemented
        return self._operate(name, reflected, *align(self, scalar))

    @staticmethod
    def _operate(name: str, reflected: bool, own: Any, other: Any) -> Any:
        return getattr(operator, name)(*((other, own) if reflected else (own, other)))

    def _checked(self, result: Any, name: str) -> Any:
        if isinstance(result, Algebra) or is_real(result):
            return result
        raise AlgebraError(
            f"{type(self).__name__}.__{name}__ must return an element, got {type(result).__name__}"
        )

    __add__: ClassVar[Callable[[Any, Any], Any]] = _default("add")
    __mul__: ClassVar[Callable[[Any, Any], Any]] = _default("mul")
    __lt__: ClassVar[Callable[[Any, Any], Any]] = _default("lt")
    __radd__: ClassVar[Callable[[Any, Any], Any]] = _reflected("add")
    __rsub__: ClassVar[Callable[[Any, Any], Any]] = _reflected("sub")
    __rmul__: ClassVar[Callable[[Any, Any], Any]] = _reflected("mul")
    __rtruediv__: ClassVar[Callable[[Any, Any], Any]] = _reflected("truediv")

    def _subtract(self, other: Any) -> Any:
        if type(other) is not type(self):
            return NotImplemented
        if type(self).__neg__ is Algebra.__neg__:
            raise missing(type(self), "`-`", "__sub__(self, other)` or `__neg__(self)")
        return self + -other

    def _divide(self, other: Any) -> Any:
        if type(other) is not type(self):
            return NotImplemented
        if type(self).inverse is Algebra.inverse:
            raise missing(type(self), "`/`", "__truediv__(self, other)` or `inverse(self)")
        return self * other.inverse()

    __sub__: ClassVar[Callable[[Any, Any], Any]] = _mixing(_subtract, "sub", reflected=False)
    __truediv__: ClassVar[Callable[[Any, Any], Any]] = _mixing(_divide, "truediv", reflected=False)

    def __neg__(self) -> Self:
        if type(self).__sub__ is Algebra.__sub__:
            raise missing(type(self), "negation", "__neg__(self)")
        return identity_element(families_of(self), "zero") - self  # type: ignore[no-any-return]

    def _bitwise(self, other: Any = None) -> Any:
        raise AlgebraError(f"&, |, ^ and ~ take booleans or integers, not {type(self).__name__}")

    __and__ = __or__ = __xor__ = __invert__ = _bitwise

    def __bool__(self) -> bool:
        return bool(self != identity_element(families_of(self), "zero"))

    def __pos__(self) -> Self:
        return self

    def __pow__(self, exponent: int) -> Self:
        return power(
            self, exponent, lambda: identity_element(families_of(self), "one"), self.inverse
        )

    def inverse(self) -> Self:
        """The x with `x * self = one`."""
        if type(self).__truediv__ is Algebra.__truediv__:
            raise missing(type(self), "inverse", "inverse(self)")
        return identity_element(families_of(self), "one") / self  # type: ignore[no-any-return]

    def conj(self) -> Self:
        """The conjugate."""
        raise missing(type(self), "conjugate", "conj(self)")

    def sqrt(self) -> Self:
        """The square root."""
        raise missing(type(self), "square root", "sqrt(self)")

    def abs2(self) -> Any:
        """The square of the size, a real."""
        raise missing(type(self), "squared size", "abs2(self)")

    def __abs__(self) -> Any:
        raise missing(type(self), "size", "__abs__(self)")

    def weighted(self, weight: Any) -> Any:
        """How a layer's weight acts on this value."""
        return self * weight

    def __eq__(self, other: object) -> Any:
        if _is_unrelated(other):
            return NotImplemented
        try:
            return equal(self, other)
        except AlgebraError:
            return NotImplemented

    def __ne__(self, other: object) -> Any:
        same = self == other
        return ~same if isinstance(same, Node) else not same

    def __gt__(self, other: Any) -> Any:
        return NotImplemented if _is_unrelated(other) else operator.lt(*align(other, self))

    def __le__(self, other: Any) -> Any:
        return NotImplemented if _is_unrelated(other) else (self < other) | (self == other)

    def __ge__(self, other: Any) -> Any:
        return NotImplemented if _is_unrelated(other) else (self > other) | (self == other)

    def __hash__(self) -> int:
        return hash(self._values())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._values()))})"


def _is_unrelated(value: Any) -> bool:
    return not (is_real(value) or isinstance(value, Algebra))


def all_of(conditions: Iterable[Any]) -> Any:
    """`all`, for conditions that may be traced."""
    return functools.reduce(operator.and_, conditions)


def equal(first: Any, second: Any) -> Any:
    """Whether two values are equal in every component. Different algebras are an error."""
    pairs = zip(*map(components_of, align(first, second)), strict=True)
    return all_of(a == b for a, b in pairs)


def unequal(first: Any, second: Any) -> Any:
    return ~as_node(equal(first, second))


def components_of(value: Any) -> list[Any]:
    """The real components of an element, depth first."""
    if is_real(value):
        return [value]
    if not isinstance(value, Algebra):
        raise AlgebraError(f"expected a number or an element, got {type(value).__name__}")
    inner = families_of(value)[1:]
    return [part for field in value._values() for part in components_of(embed(field, inner))]


def map_components(function: Callable[..., Any], *values: Any) -> Any:
    """The element whose components are `function` of the matching ones of elements alike."""
    if is_real(values[0]):
        return function(*values)
    return values[0]._fieldwise(lambda *fields: map_components(function, *fields), *values[1:])
