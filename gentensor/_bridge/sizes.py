"""The sizes of a call's results as formulae in those of its inputs, which a tracer keeps symbolic.

A wrapped function is any Python, so the formulae are fitted to trial runs at several sizes. A size
that no formula fits is fixed at its present value, and the tracer then traces again for another.
The operator checks every real result against the formulae, so a wrong fit cannot go unnoticed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple, TypeAlias, cast

import torch

Shapes: TypeAlias = tuple[tuple[int, ...], ...]
Trial: TypeAlias = Callable[[Shapes], tuple[int, ...] | None]
"""From the shapes of the inputs to all the sizes of the results, or None if the call fails."""

_LONGEST_STRIDE = 32
_LEAST_SIZE = 2
"""Tracers treat 0 and 1 as constants."""
_UNKNOWN_SIZE = 8
"""What a trial takes for a size that depends on values."""


def example(size: int | torch.SymInt) -> int:
    """The size in the call that is being traced. Asking for it does not fix it."""
    if isinstance(size, int):
        return size
    hint = size.node.hint
    return _UNKNOWN_SIZE if hint is None else int(hint)


class _Stairs(NamedTuple):
    """It is `level` at `start`, and changes by `rise` at every `run` sizes from there."""

    start: int
    level: int
    rise: int = 0
    run: int = 1

    def at(self, size: int) -> int:
        if not self.rise:
            return self.level
        whole, rest = divmod(self.start, self.run)
        steps = size if self.run == 1 else (size + -rest % self.run) // self.run
        return self.rise * steps + (self.level - self.rise * (whole + bool(rest)))


class _Variable(NamedTuple):
    """Symbols that change together, and how each size of the results follows them."""

    symbols: tuple[Hashable, ...]
    stairs: list[_Stairs]


class _Fit:
    def __init__(self, shapes: Sequence[Sequence[int | torch.SymInt]], trial: Trial) -> None:
        self._shapes, self._trial = shapes, trial
        self.symbols = {_name(n): n for shape in shapes for n in shape if not isinstance(n, int)}
        first = self.sizes_with({})
        assert first is not None
        self.first = first

    def sizes_with(self, values: Mapping[Hashable, int]) -> tuple[int, ...] | None:
        return self._trial(
            tuple(tuple(values.get(_name(n), example(n)) for n in shape) for shape in self._shapes)
        )

    def variable(self, symbols: tuple[Hashable, ...]) -> _Variable | None:
        now = example(self.symbols[symbols[0]])

        def sizes_at(size: int) -> tuple[int, ...] | None:
            return self.sizes_with(dict.fromkeys(symbols, size))

        if sizes_at(now + 1) is None or (far := sizes_at(2 * now + 3)) is None:
            return None
        stairs = []
        for n, level in enumerate(self.first):
            found = _Stairs(now, level) if far[n] == level else _stairs(sizes_at, n, now, level)
            if found is None:
                return None
            stairs.append(found)
        for size in (_LEAST_SIZE, now + 1, 2 * now + 3):
            sizes = sizes_at(size)
            if sizes is not None and sizes != tuple(each.at(size) for each in stairs):
                return None
        return _Variable(symbols, stairs)

    def variables(self) -> list[_Variable]:
        """Symbols that cannot change alone may have to stay equal, as two batch sizes do."""
        found, alike = [], dict[int, list[Hashable]]()
        for name, symbol in self.symbols.items():
            if variable := self.variable((name,)):
                found.append(variable)
            else:
                alike.setdefault(example(symbol), []).append(name)
        together = (self.variable(tuple(names)) for names in alike.values() if len(names) > 1)
        return found + [variable for variable in together if variable]


def _name(size: int | torch.SymInt) -> Hashable:
    return None if isinstance(size, int) else size.node.expr


def _stairs(
    sizes_at: Callable[[int], tuple[int, ...] | None], n: int, now: int, level: int
) -> _Stairs | None:
    """From the first two places where size number n changes."""
    first: _Stairs | None = None
    for size in range(now + 1, now + 2 * _LONGEST_STRIDE + 1):
        sizes = sizes_at(size)
        if sizes is None:
            return None
        if first is None and sizes[n] != level:
            first = _Stairs(size, sizes[n])
        elif first is not None and sizes[n] != first.level:
            return first._replace(rise=sizes[n] - first.level, run=size - first.start)
    return None


def _product(first: int, values: Sequence[int]) -> int:
    """As when several axes are flattened into one."""
    return math.prod(values) // math.prod([max(first, 1)] * (len(values) - 1))


def _sum(first: int, values: Sequence[int]) -> int:
    """As when several tensors are joined."""
    return sum(values) - first * (len(values) - 1)


def _formulae(fit: _Fit, variables: Sequence[_Variable]) -> list[int] | None:
    """A trial with all the variables changed tells how they combine."""
    now = [fit.symbols[variable.symbols[0]] for variable in variables]
    others = [2 * example(size) + 1 for size in now]
    joint: tuple[int, ...] | None = None
    sizes = []
    for n, first in enumerate(fit.first):
        moving = [(v.stairs[n], m) for m, v in enumerate(variables) if v.stairs[n].rise]
        values = [stairs.at(cast(int, now[m])) for stairs, m in moving]
        if len(values) < 2:
            sizes.append(values[0] if values else first)
            continue
        changed = {name: x for v, x in zip(variables, others, strict=True) for name in v.symbols}
        joint = joint or fit.sizes_with(changed)
        tried = [stairs.at(others[m]) for stairs, m in moving]
        fitting = [rule for rule in (_product, _sum) if joint and rule(first, tried) == joint[n]]
        if not fitting:
            return None
        sizes.append(fitting[0](first, values))
    return sizes


def _assume(condition: bool | torch.SymBool) -> None:
    torch._check(condition)  # type: ignore[no-untyped-call]


def of_results(
    shapes: Sequence[Sequence[int | torch.SymInt]], trial: Trial
) -> Sequence[int | torch.SymInt]:
    fit = _Fit(shapes, trial)
    variables = fit.variables()
    sizes = _formulae(fit, variables)
    if sizes is None:
        variables, sizes = [], list(fit.first)
    fixed = dict(fit.symbols)
    for variable in variables:
        first, *rest = (fixed.pop(name) for name in variable.symbols)
        for other in rest:
            _assume(first == other)
    for symbol in fixed.values():
        _assume(symbol == example(symbol))
    return sizes
