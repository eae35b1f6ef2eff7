"""Whether a replay may ask an optimiser for its rates anew, or must use those it recorded."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Protocol, runtime_checkable

from gentensor._compile.floats import Formulae
from gentensor.kernels.runtime.arrays import HostArray


@runtime_checkable
class _OfOptimizer(Protocol):
    def optimizer(self) -> object: ...


class Rates:
    """Knows the attributes that some optimisers have as a call begins."""

    def __init__(self, optimizers: Iterable[object], formulae: Formulae) -> None:
        self._first = {id(each): (each, list(vars(each).values())) for each in optimizers}
        self._formulae = formulae

    def _is_as_it_came(self, optimizer: object) -> bool:
        now, (_, first) = vars(optimizer).values(), self._first.get(id(optimizer), (None, []))
        return len(now) == len(first) and all(map(operator.is_, now, first))

    @property
    def have_changed(self) -> bool:
        return not all(self._is_as_it_came(each) for each, _ in self._first.values())

    def settled(self, values: Callable[[], HostArray]) -> tuple[HostArray, Callable[[], HostArray]]:
        """Some late values as they are now, and what gives them in a replay.

        If the call itself has made an optimiser or set its options, those are constants.
        """
        if not isinstance(values, _OfOptimizer):
            return values(), values
        if self._is_as_it_came(values.optimizer()):
            with self._formulae.unheard():
                return values(), values
        now = values()
        return now, now.copy
