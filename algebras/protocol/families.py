"""Nested elements: which algebras a value belongs to, and how it embeds in another."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any, TypeGuard, TypeVar, cast

from numpy.typing import DTypeLike

from gentensor._guard.memory import Guarded
from gentensor.algebras.protocol.kinship import Families as Families
from gentensor.algebras.protocol.kinship import are_alike, common, is_inner, refuse_namesakes
from gentensor.algebras.protocol.structure import Entry, Field
from gentensor.algebras.protocol.values import Condition, Element, Value
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.nodes import Node, as_node
from gentensor.kernels.scalar.scalars import type_of

T = TypeVar("T")
C = TypeVar("C", bound=Condition)
Method = TypeVar("Method", bound=Callable[..., object])


class AlgebraType(Guarded):
    """The type of algebras, which lets those that a function made be pickled."""

    _names: tuple[str, ...]
    _fields: tuple[Field, ...]
    _entries: tuple[Entry, ...]
    _whole: AlgebraType | None

    # A class statement may give these any value, until `check_declaration` has seen it.
    zero: object
    one: object
    rounding: object
    residues_modulo: object
    weight_algebra: object
    subspace_base: object
    _laws: object
    scalar: DTypeLike | None
    _limb: DTypeLike | None

    def __repr__(self) -> str:
        return self.__name__


def is_element(value: object) -> TypeGuard[Element]:
    return isinstance(type(value), AlgebraType)


def is_real(value: object) -> bool:
    """Whether `value` is a real number of any kind, or a traced one.

    Args:
        value: Anything. An element of an algebra, or a tensor, is no real number.

    >>> from gentensor.algebras.toolkit import is_real
    >>> is_real(1.5), is_real(1j)
    (True, False)
    """
    return isinstance(value, Node) or type_of(value) is not None


def is_traced(*values: object) -> bool:
    """Whether any of these is a traced real."""
    return any(isinstance(value, Node) for value in values)


def placeholder(method: Method) -> Method:
    """Mark a method of the base class that stands in until an algebra defines its own."""
    vars(method)["is_placeholder"] = True
    return method


def defines(family: type, name: str) -> bool:
    """Whether an algebra has a method of this name that is no placeholder."""
    method = getattr(family, name, None)
    return callable(method) and not hasattr(method, "is_placeholder")


def families_of(value: object) -> Families:
    if is_real(value) or not is_element(value):
        return ()
    return (type(value), *common_families(_free_values(value)))


def _free_values(x: Element) -> Sequence[Value]:
    """Those of its values that are no integer fields, and so hold what the subscript says."""
    if not x._has_integers:
        return x._values()
    return [value for value, entry in zip(x._values(), x._entries, strict=True) if not entry.fixed]


def _is_literal_zero(value: object) -> bool:
    return type(value) in (int, float) and value == 0


def common_families(values: Iterable[object]) -> Families:
    """The nesting that holds all of some elements and reals. A 0 fits in any subspace."""
    return common([families_of(value) for value in values if not _is_literal_zero(value)])


def describe(families: Families, innermost: str = "") -> str:
    """The name of a nesting, such as `Dual[Quaternion[float32]]`."""
    names = [family.__name__ for family in families]
    if innermost:
        names.append(innermost)
    return "[".join(names) + "]" * (len(names) - 1) if names else "a real number"


def kind_of(value: object) -> str:
    """What a value is, for a message.

    Args:
        value: Anything. An element is named by its nesting, and another object by its class.

    >>> from gentensor.algebras import Complex, Dual
    >>> from gentensor.algebras.toolkit import kind_of
    >>> kind_of(Complex(Dual(1, 2), 0)), kind_of(1.5)
    ('Complex[Dual]', 'a real number')
    """
    return type(value).__name__ if is_unrelated(value) else describe(families_of(value))


def holds_bounds(families: Families) -> bool:
    """Whether the components are bounds, which round outward as those of an interval do."""
    return bool(families and families[-1].rounding)


def bounds_its_powers(families: Families) -> bool:
    """Whether each level of a nesting over bounds has `integer_power`, which beats products."""
    return holds_bounds(families) and all(hasattr(own, "integer_power") for own in families)


def missing(family: type, what: str, definition: str) -> AlgebraError:
    return AlgebraError(f"{family.__name__} has no {what}; define `{definition}` in its class")


def not_an_algebra(given: object) -> AlgebraError:
    """The error for something else in an algebra's place, with what was probably meant."""
    found = repr(given)
    if isinstance(given, FunctionType):
        found = f"the function {given.__name__}. If it makes algebras, call it, as in GF(7)"
    elif is_element(given):
        found += f", which is an element. Pass its class, {type(given).__name__}"
    elif hasattr(type(given), "_apply_elementwise"):
        found = "a tensor. Pass its `.algebra`"
    elif isinstance(given, int):
        found += ". A shape is one argument, such as (2, 3)"
    elif given is complex:
        found = "complex. Use gt.algebras.Complex"
    elif isinstance(given, type):
        found += (
            f". Derive {given.__name__} from gt.Algebra or gt.VectorSpace, or hold its instances "
            f"as Python objects with gt.algebras.Object({given.__name__})"
        )
    return AlgebraError(
        f"expected an algebra, such as Quaternion, or a scalar, such as gt.float32; got {found}"
    )


class WrongResultError(AlgebraError):
    """A method exists, but returns the wrong kind of thing."""


def of_same_algebra(x: T, method: str, result: object) -> T:
    """The result of a method of x, checked. That of a subspace may lie in another subspace."""
    if type(result) is type(x):
        return result
    own, found = families_of(x), families_of(result)
    if not (found and are_alike(own[:1], found[:1])):
        refuse_namesakes(own, found)
        name = type(x).__name__
        raise WrongResultError(
            f"{name}.{method} must return a {name}, got {kind_of(result)}; end it with "
            f"`return {name}(...)`"
        )
    return cast(T, result if own[0]._whole else embed(result, (own[0], *found[1:])))


def own_method(x: T, name: str) -> T:
    """The result of a method of x that takes no arguments and stays within the algebra."""
    return of_same_algebra(x, name, getattr(x, name)())


def identity_element(families: Families, name: str) -> Any:
    """The `zero` or the `one` of a nested algebra."""
    if not families:
        return int(name == "one")
    family, inner = families[0], families[1:]
    components = getattr(family, name)
    if components is None:
        raise family._lacks_identity(name)

    def value(number: float, entry: Entry) -> object:
        if entry.fixed or not inner:
            return number
        if number in (0, 1):
            return identity_element(inner, "one" if number else "zero")
        return embed(number, inner)

    return family.from_components(*map(value, components, family._entries))


def _values_in(x: Element, inner: Families) -> list[Any]:
    """The values of an element, with all but the integer fields as elements of `inner`."""
    pairs = zip(x._values(), x._entries, strict=True)
    return [value if entry.fixed else embed(value, inner) for value, entry in pairs]


def by_name(x: Element, families: Families) -> Any:
    """The element of another subspace that has the fields of x, and zeros for the rest."""
    family, inner = families[0], families[1:]
    given = dict(zip((entry.name for entry in x._entries), x._values(), strict=True))
    zero = identity_element(inner, "zero")
    return family.from_components(*(embed(given.get(e.name, zero), inner) for e in family._entries))


def embed(value: Any, families: Families) -> Any:
    """`value`, which is a real or belongs to an inner algebra, as an element of `families`."""
    own = families_of(value)
    if own == families:
        return value
    if is_inner(own, families):
        return families[0]._embed(value, families[1:])
    if own[:1] == families[:1]:
        return families[0].from_components(*_values_in(value, families[1:]))
    if are_alike(own[:1], families[:1]):
        if lost := [name for name in own[0]._names if name not in families[0]._names]:
            raise AlgebraError(
                f"{families[0]} lacks the field {lost[0]} of {own[0]}; to drop what it lacks, use "
                "gt.project"
            )
        return by_name(value, families)
    refuse_namesakes(own, families)
    raise AlgebraError(
        f"{describe(own)} and {describe(families)} do not mix; convert one to the other"
    )


_STARTS = {"add": (0, "+", "zero", "sum", "gt.sum"), "mul": (1, "*", "one", "math.prod", "gt.prod")}
"""Where Python's own sums and products begin, and the words for them."""


def check_start(left: object, operation: str, families: Families) -> None:
    """Refuse `0 + x` and `1 * x`, as `sum` and `math.prod` begin, if they would change x."""
    if type(left) is not int or operation not in _STARTS or left != _STARTS[operation][0]:
        return
    _, symbol, identity, theirs, ours = _STARTS[operation]
    while operation == "mul" and families and families[0]._scales:  # It scales the fields.
        families = families[1:]
    if not families or families[0]._scales:  # A vector space takes 0 for its own zero.
        return
    try:
        start = embed(left, families)
    except AlgebraError:  # The algebra's own operator decides what a number means.
        return
    is_declared = all(getattr(family, identity) is not None for family in families)
    if not (is_declared and equal(start, identity_element(families, identity))):
        raise AlgebraError(
            f"Python's {theirs} begins with `{left} {symbol} x`, and {left} is not the "
            f"`{identity}` of {describe(families)}. Use {ours}(gt.stack(terms), axis=0), or give "
            f"it a start. If you mean the element that holds {left}, write {left}.0 or that element"
        )


def align(*values: object) -> list[Any]:
    """The values as elements of one algebra."""
    families = common_families(values)
    return [embed(value, families) for value in values]


def is_unrelated(value: object) -> bool:
    return not (is_real(value) or is_element(value))


def all_of(conditions: Iterable[C]) -> C:
    """`all`, for conditions that may be traced."""
    return functools.reduce(operator.and_, conditions)


def any_of(conditions: Iterable[C]) -> C:
    return functools.reduce(operator.or_, conditions)


def _component_pairs(first: object, second: object) -> Iterable[tuple[Value, Value]]:
    return zip(*map(components_of, align(first, second)), strict=True)


def equal(first: object, second: object) -> Condition:
    """Whether two values are equal in every component. Different algebras are an error."""
    matches: Iterable[Condition] = (a == b for a, b in _component_pairs(first, second))
    return all_of(matches)


def differs_from_zero(x: object) -> Any:
    """The truth of a number or an element. In an algebra with no `zero`, every element is true."""
    families = families_of(x)
    if all(family.zero is not None for family in families):
        return x != identity_element(families, "zero")
    return True


def tied(first: object, second: object) -> Condition:
    """Whether two values have one place in their order, in which derivatives play no part."""
    if is_carrier(first) or is_carrier(second):
        return equal(*map(primal, align(first, second)))
    return first == second


def trails(first: Value, second: Value) -> Condition:
    """Whether the first is less, or by the derivatives that they carry is about to be.

    A choice by this order gives the one-sided derivative at a tie. So a smooth function that is
    written with choices, such as `maximum(x, 0) + log1p(exp(-abs(x)))`, gets its true derivative.
    """
    if not (is_carrier(first) and is_real(primal(first))):
        return first < second
    return precedes(_component_pairs(first, second))


def precedes(pairs: Iterable[tuple[Value, Value]]) -> Condition:
    """Whether the first pair that differs has its lesser value first, as in a dictionary."""
    *leading, (a, b) = pairs
    is_less = a < b
    for a, b in reversed(leading):
        is_less = (a < b) | ((a == b) & is_less)
    return is_less


def is_unordered(value: object) -> Condition:
    """Whether it has a NaN that takes it out of the order. One in a derivative does not."""
    compared: object = primal(value)
    return compared != compared


def unequal(first: object, second: object) -> Node:
    return ~as_node(equal(first, second))


def components_of(value: object) -> list[Any]:
    """The real components of an element, depth first."""
    if is_real(value):
        return [value]
    if not is_element(value):
        raise AlgebraError(f"expected a number or an element, got {type(value).__name__}")
    return [
        part for own in _values_in(value, families_of(value)[1:]) for part in components_of(own)
    ]


def free_components(value: object) -> list[Any]:
    """The components that are no integer fields, and so decide the value's scalar."""
    families = families_of(value)
    if not any(family._has_integers for family in families):
        return components_of(value)
    values = _free_values(cast(Element, value))
    return [part for own in values for part in free_components(embed(own, families[1:]))]


def embedded_fields(x: Element) -> list[Any]:
    """The values of an element of a vector space, all as elements of one algebra."""
    return align(*x._values())


def carrier_depth(families: Families) -> int | None:
    """How many vector spaces lie around the outermost algebra that carries derivatives, if any."""
    for depth, family in enumerate(families):
        if not family._scales:
            break
        if callable(getattr(family, "chain_rule", None)):
            return depth
    return None


def is_carrier(value: object) -> TypeGuard[Element]:
    """Whether it is an element that holds a value and its derivatives, as a dual number does."""
    return is_element(value) and carrier_depth((type(value),)) == 0


def needs_chain_rule(value: object) -> TypeGuard[Element]:
    """Whether it carries derivatives, or has them inside an algebra with `analytic` functions."""
    if not callable(getattr(value, "analytic", None)):
        return is_carrier(value)
    return carrier_depth(families_of(value)) is not None


def primal(value: Any) -> Any:
    """The value without any derivatives that it carries."""
    if carrier_depth(families_of(value)) is None:
        return value
    fields = embedded_fields(value)
    return primal(fields[0]) if is_carrier(value) else value._unchecked(*map(primal, fields))


def map_components(function: Callable[..., object], first: T, /, *others: object) -> T:
    """The element whose components are `function` of the matching ones of elements alike."""
    if is_real(first):
        return cast(T, function(first, *others))
    on_fields = functools.partial(map_components, function)
    return cast(T, cast(Element, first)._fieldwise(on_fields, *others))
