"""Subspaces: algebras that store only some fields of a bilinear one. The others are zero."""

from __future__ import annotations

import functools
import inspect
import operator
import types
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self, TypeVar

from gentensor.algebras.protocol import known_zeros, laws
from gentensor.algebras.protocol.algebra import Algebra, Scalar
from gentensor.algebras.protocol.factories import factory
from gentensor.algebras.protocol.families import (
    AlgebraType,
    by_name,
    describe,
    embed,
    families_of,
    is_element,
    kind_of,
)
from gentensor.algebras.protocol.kinship import are_alike, refuse_namesakes, wholes
from gentensor.algebras.protocol.lifting import elementwise
from gentensor.algebras.protocol.multiples import sum_of_multiples
from gentensor.algebras.protocol.nesting import Layout, layout_for, layout_of, parse, subscripted
from gentensor.algebras.protocol.recall import remembered
from gentensor.algebras.protocol.vector_space import VectorSpace
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.scalars import FLOAT64

T = TypeVar("T")

_WIDEST_CHECKED = 32
"""Of a larger algebra, only the products that are used are checked to be bilinear."""

_OWN_OPERATORS = ("__abs__", "__pow__", "__lt__", "__invert__", "__and__", "__or__", "__xor__")
"""Those that a subspace takes from its whole, as it does every public method."""


def _in_whole(x: Any) -> Any:
    """An element of a subspace as one of its algebra. Anything else stays."""
    if not (is_element(x) and type(x)._whole):  # type: ignore[attr-defined]
        return x
    families = families_of(x)
    return by_name(x, (families[0]._whole, *families[1:]))


def _field_of(entry: str) -> str:
    return entry.partition(".")[0].partition("[")[0]


def _spanning(whole: Any, entries: Iterable[str]) -> Any:
    """The least subspace that has these components. For none, it is that of the scalars."""
    return _spanned(whole, frozenset(entries))


@functools.lru_cache(maxsize=4096)
def _spanned(whole: Any, entries: frozenset[str]) -> Any:
    wanted = {*map(_field_of, entries)} or {*_scalar_fields(whole)} or {whole._names[0]}
    names = tuple(name for name in whole._names if name in wanted)
    return whole if names == whole._names else _subspace(whole, names)


def _scalar_fields(whole: Any) -> list[str]:
    units = zip(whole._entries, whole.one or (), strict=False)
    return [_field_of(entry.name) for entry, unit in units if unit]


class Subspace(VectorSpace[Scalar]):
    """The base of what `subspace` makes."""

    _whole: ClassVar[Any]

    @classmethod
    def _holding(cls, other: AlgebraType | None) -> Any:
        """The least subspace that also has the fields of another, or for None the scalars."""
        if other is not None and not are_alike((cls,), (other,)):
            return cls
        more = _scalar_fields(cls._whole) if other is None else other._names
        return _spanning(cls._whole, [*cls._names, *more])

    @classmethod
    def _closed(cls) -> Any:
        """The least subspace around this one that holds its own products."""
        wider = cls._holding(_spanning(cls._whole, known_zeros.product_terms(cls, cls)))
        return wider if wider in (cls, cls._whole) else wider._closed()

    @classmethod
    def _lacks_identity(cls, name: str) -> AlgebraError:
        if cls._whole.one is None:
            error: AlgebraError = cls._whole._lacks_identity(name)
            return error
        return AlgebraError(
            f"{cls} holds neither `one` nor any other number but 0; use a subspace that has the "
            f"field {' and '.join(_scalar_fields(cls._whole))}"
        )

    @staticmethod
    def _between(name: str, left: Any, right: Any) -> object:
        """An operator on two elements, of which one or both are of subspaces."""
        mine, theirs = families_of(left), families_of(right)
        if name == "lt" or not are_alike(mine[:1], theirs[:1]):
            refuse_namesakes(mine, theirs)
            return getattr(operator, name)(_in_whole(left), _in_whole(right))
        if name == "truediv":
            return left * right.inverse()
        if name == "mul":
            return _product(left, right)
        return _sum(left, right, subtracts=name == "sub")

    def _meet_scalar(self, scalar: object, name: str, reflected: bool) -> object:
        if name == "truediv" and reflected:
            return scalar * self.inverse()
        return super()._meet_scalar(scalar, name, reflected)

    def __mul__(self, other: Any) -> Any:
        return _product(self, other)

    def inverse(self) -> Self:
        """That of the whole algebra."""
        inverse: Self = _forwarded("inverse")(self)
        return inverse

    def __hash__(self) -> int:
        return hash(_in_whole(self))


def _by_entry(x: Any) -> dict[str, Any]:
    return dict(zip((entry.name for entry in x._entries), x._values(), strict=True))


def _element(whole: Any, values: dict[str, Any]) -> Any:
    family = _spanning(whole, values)
    return family._unchecked(*(values.get(entry.name, 0) for entry in family._entries))


def _sum(left: Any, right: Any, subtracts: bool) -> Any:
    """A field that only one of them has costs no addition."""
    total = _by_entry(left)
    for name, value in _by_entry(right).items():
        if name in total:
            total[name] = total[name] - value if subtracts else total[name] + value
        else:
            total[name] = -value if subtracts else value
    return _element(left._whole or right._whole, total)


def _product(left: Any, right: Any) -> Any:
    whole = left._whole or right._whole
    terms = known_zeros.product_terms(left.__class__, right.__class__)
    inner = max(families_of(left), families_of(right), key=len)[1:]
    if not terms:
        return embed(0, (_spanning(whole, ()), *inner))
    if inner and not hasattr(whole.__mul__, "is_by_table"):
        # A table cannot tell in which order, or how conjugated, the method takes such fields.
        product = _in_whole(left) * _in_whole(right)
        return by_name(product, (_spanning(whole, terms), *families_of(product)[1:]))
    a, b = left._values(), right._values()
    sums = {
        name: sum_of_multiples((constant, a[i] * b[j]) for i, j, constant in own)
        for name, own in terms.items()
    }
    return _element(whole, sums)


def _forwarded(name: str) -> Callable[..., Any]:
    """A method of the whole. A result of that algebra keeps the fields that it can reach."""

    def method(self: Any, *arguments: object, **options: object) -> Any:
        result = getattr(_in_whole(self), name)(*map(_in_whole, arguments), **options)
        families = families_of(result)
        if options or not all(map(inspect.isfunction, arguments)) or families[:1] != (self._whole,):
            return result
        reached = known_zeros.reached_by(layout_for(families_of(self), FLOAT64), name, arguments)
        if reached is None:
            return result
        return by_name(result, (_spanning(self._whole, reached), *families[1:]))

    method.__name__ = name
    return method


def _attribute(name: str, x: object) -> object:
    return getattr(_in_whole(x), name)


def _methods(whole: Any, base: type) -> dict[str, object]:
    """Those of the whole that its subspaces do not inherit."""
    found: dict[str, object] = {}
    for name in {*(name for name in dir(whole) if not name.startswith("_")), *_OWN_OPERATORS}:
        member = inspect.getattr_static(whole, name)
        if member is inspect.getattr_static(base, name, None) or name in whole._names:
            continue
        if inspect.isfunction(member):
            found[name] = _forwarded(name)
        elif isinstance(member, property):
            found[name] = property(functools.partial(_attribute, name))
    return found


def _laws_within(whole: Any, has_one: bool) -> laws.Laws:
    """An equation that holds throughout an algebra holds in a part, if it can be stated there."""
    declared = whole._laws or laws.Laws()
    kept = (law for law in declared if has_one or not {"one", "u"} & {*law.parameters})
    return laws.Laws(tuple(law for law in kept if law not in laws.action), declared.if_proved)


def _annotation(field: Any) -> object:
    item = subscripted(field.families, field.scalar) if field.families else Scalar
    return item if field.count is None else types.GenericAlias(tuple, (item,) * field.count)


@factory
def _subspace(whole: Any, names: tuple[str, ...]) -> type:
    base = whole.subspace_base or VectorSpace
    kept = [_field_of(entry.name) in names for entry in whole._entries]
    has_one = whole.one is not None and {*_scalar_fields(whole)} <= {*names}
    body = {
        **_methods(whole, base),
        "__annotations__": {
            own.name: _annotation(own) for own in whole._fields if own.name in names
        },
        "__module__": __name__,
        "_whole": whole,
        "one": tuple(c for c, keep in zip(whole.one, kept, strict=True) if keep)
        if has_one
        else None,
        "scalar": whole.scalar,
        "subspace_base": None,
    }
    bases = (Subspace,) if base in Subspace.__mro__ else (base, Subspace)
    name = f"subspace({whole.__name__}, {list(names)})"
    options = {"laws": _laws_within(whole, has_one)}
    return types.new_class(name, bases, options, lambda namespace: namespace.update(body))


@remembered
def _check_bilinear(layout: Layout) -> None:
    (algebra,), is_free = layout.families, not (layout.validates or layout.has_integers)
    if not (is_free and known_zeros.adds_by_components(algebra)):
        raise AlgebraError(
            f"{algebra} has no subspaces: they need an algebra that adds by components, with no "
            "constraints and a bilinear product"
        )
    if len(algebra._entries) <= _WIDEST_CHECKED and algebra.__mul__ is not Algebra.__mul__:
        known_zeros.product_terms(algebra, algebra)


def subspace(algebra: object, names: Iterable[str], /) -> Any:
    """The algebra that stores only some fields of a bilinear one, whose other fields are zero.

    A sum or a product of subspaces of one algebra is of the smallest subspace that can hold it.

    Args:
        algebra: An algebra that adds by components and has a bilinear product, or a subspace of
            one. Its subscript, if it has one, carries over.
        names: The fields to keep, in any order. Equal sets give the same class, and all of an
            algebra's fields give that algebra.

    Raises:
        AlgebraError: If a name is no field, or the algebra has constraints or is not bilinear.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> Plane = gt.subspace(Quaternion, ["x", "y"])
    >>> Plane(1, 0) * Plane(0, 1)
    subspace(Quaternion, ['w', 'z'])(0, 1)
    """
    families, scalar = parse(algebra)
    if not families:
        raise AlgebraError(f"subspace takes an algebra with fields, got {algebra!r}")
    if isinstance(names, str):
        raise AlgebraError(f"subspace takes a list of names, such as [{names!r}]; got one string")
    family, wanted = families[0], list(names)
    unknown = [name for name in wanted if name not in family._names]
    if unknown or not wanted:
        raise AlgebraError(
            f"a subspace of {family} has one or more of the fields {', '.join(family._names)}; got "
            f"{repr(unknown[0]) if unknown else 'none'}"
        )
    (whole,) = wholes((family,))
    _check_bilinear(layout_for((whole,), FLOAT64))
    return subscripted((_spanning(whole, wanted), *families[1:]), scalar)


@functools.lru_cache(maxsize=256)
def _projection(family: AlgebraType) -> Callable[[Any], Any]:
    def project(x: Any) -> Any:
        own = families_of(x)
        if not are_alike(own[:1], (family,)):
            refuse_namesakes(own, (family,))
            (whole,) = wholes((family,))
            raise AlgebraError(
                f"a projection onto {family} takes a {whole} or a subspace of it, got {kind_of(x)}"
            )
        return by_name(x, (family, *own[1:]))

    return elementwise(project)


def project(x: object, algebra: object, /) -> Any:
    """The part of a tensor or an element that lies in a subspace. Other fields are dropped.

    Args:
        x: A tensor or an element, of an algebra or of any of its subspaces.
        algebra: The subspace, which is the result's. Its fields that x lacks are 0, and the scalar
            stays that of x.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> gt.project(Quaternion(1, 2, 3, 4), gt.subspace(Quaternion, ["y", "z"]))
    subspace(Quaternion, ['y', 'z'])(3, 4)
    """
    if not (families := parse(algebra)[0]):
        raise AlgebraError(f"project takes a subspace, got {algebra!r}; for a field, use x.name")
    return _projection(families[0])(x)


def basis(algebra: object, /) -> dict[str, Any]:
    """The elements of a vector space that have one component 1 and the others 0.

    Args:
        algebra: A vector space. The components of a nested one have names such as "eps.w".

    Returns:
        A dict from each component's name to its element, in the order of the components.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> gt.basis(Quaternion)["y"]
    Quaternion(0, 0, 1, 0)
    """
    (families, scalar), layout = parse(algebra), layout_of(algebra)
    if not (families and layout.is_vector_space):
        raise AlgebraError(f"basis takes a VectorSpace over reals, got {describe(families)}")
    units = ([int(k == n) for k in range(layout.width)] for n in range(layout.width))
    elements = list(map(layout.build, units))
    if scalar is not None:
        elements = [layout.held(layout.encode(element)) for element in elements]
    return dict(zip(layout.names, elements, strict=True))
