"""`gt.assume`: laws that cannot be proved for a nesting, which are tested and then relied on."""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

import numpy as np

from gentensor.algebras.protocol import proofs, samples, trials
from gentensor.algebras.protocol.equations import (
    LawViolation,
    divides,
    is_zero,
    show,
    show_example,
    sides,
    variables,
)
from gentensor.algebras.protocol.families import describe
from gentensor.algebras.protocol.laws import Law, Laws
from gentensor.algebras.protocol.nesting import Layout, layout_for, layout_of
from gentensor.kernels.errors import AlgebraError

_EXAMPLES = 100
"""How many a law is tested on, beside those of the quick test. `check_laws` takes as many."""


class FalseAssumptionError(LawViolation, AlgebraError):
    """A law that was to be assumed does not hold."""


def _name(layout: Layout) -> str:
    return describe(layout.families) if layout.scalar.is_float else repr(layout)


def _refusal(law: Law, layout: Layout, example: dict[str, object]) -> FalseAssumptionError:
    try:
        left, right = sides(law, layout, example)
        reason = f"the two sides are {show(left)} and {show(right)}"
    except ZeroDivisionError:
        reason = "it divides by zero"
    given = f", for {show_example(example, ', ')}" if example else ""
    message = f"{_name(layout)} breaks {law.name}, so nothing is assumed: {reason}{given}"
    return FalseAssumptionError(message, law.name, example)


def _examples(law: Law, layout: Layout) -> Iterator[dict[str, object]]:
    yield from samples.at_zero(law, layout)
    random, ranges = Random(law.name), variables(law, layout.families)
    layouts = {name: layout_for(own, layout.scalar) for name, own in ranges.items()}
    for _ in range(_EXAMPLES):
        example = {name: samples.drawn_element(own, random) for name, own in layouts.items()}
        is_whole = all(element is not None for element in example.values())
        if is_whole and not ("u" in example and is_zero(layout, example["u"])):
            yield example


def _fails(law: Law, layout: Layout, example: dict[str, object]) -> bool | None:
    """None if the example shows nothing. A method that is missing raises `AlgebraError`."""
    try:
        sides(law, layout, example)
    except ZeroDivisionError:
        is_promised = divides(law) and not samples.is_outside_group(law, layout, example)
        return True if is_promised else None
    except (ArithmeticError, ValueError):
        return None
    if divides(law):  # Without rounding, an inverse that is infinite here would raise.
        return trials.failure(law, layout, example) is not None
    return trials.is_surely_false(law, layout, example)


def _test(law: Law, layout: Layout) -> None:
    """Raise unless the law is proved, or holds on all of the examples."""
    verdict = proofs.decide(law, layout.families)
    if layout.scalar.is_float:
        if verdict:
            return
        if verdict is False and not samples.is_constrained(layout):
            raise _refusal(law, layout, proofs.counterexample(law, layout.families))
    tried, has_held = trials.tried_over(law, layout), False
    for example in _examples(law, tried):
        if fails := _fails(law, tried, example):
            raise _refusal(law, layout, example)
        has_held |= fails is not None
    if not has_held:
        raise AlgebraError(
            f"{law.name} has no value on any example of {_name(layout)}, so nothing is assumed; "
            "define `example` to make valid elements of any numbers"
        )
    if (found := trials.sure_counterexample(law, layout)) is not None:
        raise _refusal(law, layout, found)


def assume(algebra: object, laws: Laws, /) -> None:
    """Test laws that cannot be proved for a nesting, and then let operations rely on them.

    Each law is tested on 100 examples and on those of the quick test, the same in every run. From
    then on, in this process, it counts as a declared law does: `gt.laws_of` lists it, and it is
    tried again, and dropped if it fails, whenever the algebra's methods change.

    Args:
        algebra: A nesting, such as `MaxPlus[Dual]`, or another algebra. If it is bare or over a
            float, the laws are assumed over every float. Over an integer, they are assumed for
            that scalar alone.
        laws: Sets from `gt.laws`, joined with `|`. They add to any that were assumed before.

    Raises:
        AlgebraError: If a law fails, or needs an operation that the algebra lacks. None of the
            laws is then assumed. For a law that fails, the error is also a `LawViolation`, whose
            `example` is the counterexample.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Dual, MinPlus
    >>> class Cost(MinPlus):
    ...     pass
    >>> gt.laws.semiring <= gt.laws_of(Cost[Dual])
    False
    >>> gt.assume(Cost[Dual], gt.laws.semiring)
    >>> gt.laws.semiring <= gt.laws_of(Cost[Dual])
    True
    """
    if not isinstance(laws, Laws):
        raise TypeError(f"assume takes sets from gt.laws, joined with |; got {laws!r}")
    if laws.if_proved:
        raise TypeError("gt.laws.derived cannot be assumed; name the laws that the algebra has")
    layout = layout_of(algebra)
    if layout.scalar.objects:
        raise AlgebraError(
            f"laws cannot be assumed for {layout}, which holds Python objects; say which laws "
            "their class has, as in Object(cls, laws=gt.laws.field)"
        )
    if not layout.families:
        raise AlgebraError(f"assume takes an algebra, such as MaxPlus[Dual], and not {layout}")
    with np.errstate(all="ignore"):
        for law in laws:
            _test(law, proofs.over_any_float(layout))
    proofs.add_assumption(layout, laws)
