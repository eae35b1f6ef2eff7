"""Which root of unity a transform takes: the default of an algebra, or one that is given."""

from __future__ import annotations

import math
from collections.abc import Hashable

from gentensor.algebras.protocol import laws
from gentensor.algebras.protocol.families import components_of, defines, embed, families_of
from gentensor.algebras.protocol.kinship import Families
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.proofs import lacking, qualifies
from gentensor.algebras.protocol.recall import remembered
from gentensor.algebras.protocol.values import Value
from gentensor.fft._exact_roots import Elements, prime_power_of, primitive_element, scalars_of
from gentensor.fft._powers import Root, by_squaring
from gentensor.fft._rounded_roots import (
    Decimals,
    Vector,
    near_default,
    table_of,
    tolerance_of,
    unit_of,
    without_bounds,
)
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.scalars import FLOAT64, exact

_OF_SUMS = laws.additive_group | laws.distributive


def over_reals(layout: Layout) -> Layout:
    return layout_for(without_bounds(layout.families), FLOAT64)


@remembered
def rounds(layout: Layout) -> bool:
    """Whether it is a bilinear algebra over floats, or over intervals."""
    return layout.scalar.is_float and table_of(over_reals(layout)) is not None


def _is_ring(layout: Layout) -> bool:
    """An alternative ring will do, since any two of its elements generate an associative one."""
    return qualifies(laws.ring, layout) or qualifies(laws.alternative_ring, layout)


def _no_ring(layout: Layout) -> AlgebraError:
    return lacking(
        laws.ring,
        layout,
        f"a transform needs a ring with a root of unity, and {layout} is not known to be a ring",
    )


def _not_principal(root: object, n: int, layout: Layout) -> ValueError:
    return ValueError(
        f"a transform of length {n} needs a principal root of unity of order {n}, which in a field "
        f"is one whose first power to equal 1 is root ** {n}. In {layout}, {root} is not one"
    )


def _rounded(layout: Layout, numbers: Decimals, root: Vector, n: int) -> Root:
    """Where the laws do not hold for all elements, they may for this root."""
    reals = over_reals(layout)
    if not _is_ring(reals):
        whole = Decimals(reals.families, layout.scalar)
        embedded = components_of(embed(numbers.element(root), reals.families))
        if not whole.regroups(whole.vector(embedded)):
            raise _no_ring(layout)
    return Root(numbers.cycle(root, n, layout))


@remembered
def default_root(layout: Layout, n: int) -> Root:
    scalars = scalars_of(layout)
    for own in (layout, scalars):
        if own.families and defines(own.families[0], "root_of_unity"):
            return given_root(layout, n, own.families[0].root_of_unity(n))
    if rounds(layout) and (unit := unit_of(over_reals(layout))):
        numbers = Decimals(unit[0], layout.scalar)
        root = numbers.polished(near_default(numbers, unit[1], n), n)
        assert root is not None
        return _rounded(layout, numbers, root, n)
    if not (field := prime_power_of(scalars)):
        raise AlgebraError(
            f"{layout} has no default root of unity: no basis element squares to -1, and it is not "
            "known to be a finite field. Give root=, define the class method `root_of_unity(cls, "
            "n)`, or convert a vector space A with astype(Complex[A])"
        )
    units = field[0] ** field[1] - 1
    if units % n:
        raise ValueError(
            f"{scalars} has no root of unity of order {n}, as that does not divide {units}. Choose "
            "such a length with n=; gt.fft.convolve takes any length"
        )
    if layout is not scalars and not qualifies(_OF_SUMS, layout):
        raise _no_ring(layout)
    elements = Elements(scalars)
    return Root(
        elements.cycle(by_squaring(primitive_element(scalars), units // n, elements.times), n)
    )


def given_root(layout: Layout, n: int, root: object) -> Root:
    """From a number or an element that embeds in the layout."""
    if rounds(layout):
        families, components = families_of(root), components_of(root)
        if without_bounds(families) != families:
            raise AlgebraError(f"give the root in floats, and its powers are enclosed; got {root}")
        if not all(math.isfinite(exact(c)) for c in components):
            raise _not_principal(root, n, layout)
        embed(root, over_reals(layout).families)  # It raises if the two do not mix.
        numbers = tuple(map(exact, components))
        return _given_rounded(layout, n, families, numbers, tolerance_of(components))
    if layout.scalar.objects:  # They may not be hashable, and equal ones may have other digits.
        return _exact(layout, n, Elements(layout).held(root))
    return _given_exact(layout, n, tuple(layout.encode(root)))


@remembered
def _given_rounded(
    layout: Layout, n: int, families: Families, components: tuple[Hashable, ...], tolerance: float
) -> Root:
    numbers = Decimals(families, layout.scalar)
    given = numbers.vector(components)
    root = numbers.polished(given, n)
    if not (root and numbers.is_near(given, root, tolerance) and numbers.is_principal(root, n)):
        shown = layout_for(families, FLOAT64).build([float(c) for c in given])
        raise _not_principal(shown, n, layout)
    return _rounded(layout, numbers, root, n)


@remembered
def _given_exact(layout: Layout, n: int, stored: tuple[Hashable, ...]) -> Root:
    return _exact(layout, n, layout.held(stored))


def _exact(layout: Layout, n: int, root: Value) -> Root:
    if not _is_ring(layout):
        raise _no_ring(layout)
    elements = Elements(layout)
    if not elements.is_principal(root, n):
        raise _not_principal(layout.decode(layout.encode(root)), n, layout)
    return Root(elements.cycle(root, n))
