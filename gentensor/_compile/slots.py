"""The tensors that come to a compiled call from outside, and what a recording assumes of them."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence

from numpy.lib.array_utils import byte_bounds

from gentensor._core.tensor import Tensor
from gentensor._ops.grouping.table_rows import gradient_of, tensors_of
from gentensor.kernels.runtime.arrays import Array, HostArray, reach


def is_tie(t: Tensor) -> bool:
    """Whether it is a recorded view of a leaf."""
    return t._origin is not None and t._view is not None and t._view.base._origin is None


class Slots:
    """Some tensors, each once, and then their gradients and the leaves that they view.

    Slots with equal keys differ only in their values and their addresses. Tensors on one allocation
    form a group, which is placed by the array of its first.
    """

    __slots__ = ("groups", "key", "tensors")

    def __init__(self, given: Iterable[Tensor]) -> None:
        self.tensors: list[Tensor] = []
        self.groups: list[Array] = []
        numbers: dict[int, int] = {}
        group_numbers: dict[Array, int] = {}
        tokens: list[Hashable] = []
        pending = list(given)
        for t in pending:  # The list grows on the way.
            number = numbers.setdefault(id(t), len(numbers))
            if number < len(self.tensors):
                tokens.append(number)
                continue
            self.tensors.append(t)
            array, view = t._array, None
            gradient = () if t._grad is None else tensors_of(gradient_of(t))
            group = group_numbers.setdefault(array.whole, len(group_numbers))
            if group == len(self.groups):
                self.groups.append(array)
            if t._view is not None:
                t._source()  # A write to its base may have moved it on the tape.
                view = t._view.base._is_leaf, t._view.on_tape, is_tie(t)
                if is_tie(t):
                    pending.append(t._view.base)
            pending += gradient
            distance = array.address - self.groups[group].address
            flags = t._is_leaf, t._origin is None, t._version.is_exposed, len(gradient)
            tokens.append((array.form, t._layout, t._device, group, distance, view, flags))
        self.key = tuple(tokens)

    def drop_gradients(self, gradients: Mapping[int, tuple[int, int]]) -> None:
        """Free those of some slots, each given by its own slot and group, which its owner fills."""
        for owner, (number, group) in gradients.items():
            t = self.tensors[owner]
            t._grad, self.tensors[number], self.groups[group] = None, t, t._array

    def _exposed_spans(self) -> list[tuple[int, int, Array]]:
        spans = []
        for t in self.tensors:
            array = t._array
            if t._version.is_exposed and array.form.nbytes:
                low, high = reach(array.form.shape, array.form.strides)
                end = array.address + high + array.form.element_bytes
                spans.append((array.address + low, end, array.whole))
        return spans

    def overlap_unseen(self) -> bool:
        """Whether two groups may share memory that other libraries have handed over."""
        return any(
            first[2] is not second[2] and first[0] < second[1] and second[0] < first[1]
            for first, second in itertools.combinations(self._exposed_spans(), 2)
        )

    def sharing(self, arrays: Sequence[HostArray]) -> tuple[int, ...]:
        """The numbers of those of NumPy's arrays that may share memory with a slot."""
        spans = self._exposed_spans() if arrays else []
        return tuple(
            number
            for number, (low, high) in enumerate(map(byte_bounds, arrays if spans else ()))
            if any(start < high and low < end for start, end, _ in spans)
        )
