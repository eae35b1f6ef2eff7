"""Plans many calls as one, so that products which share an operand pack it only once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from gentensor.kernels.programs.loops import Loop, Nest, Walk, points
from gentensor.kernels.programs.primitives import Contract, Program
from gentensor.kernels.runtime.arrays import Form
from gentensor.kernels.runtime.device import Device, plan, walk_of
from gentensor.kernels.runtime.plans import Packing, Place, Plan, Temporaries, in_turn

LEAST_USES = 8
"""Fewer products do not repay the memory of a packed copy."""


class Placed(NamedTuple):
    """A program on arrays of some forms at some places.

    `contents` has a key for each input, or None. Inputs with equal keys hold the same values.
    """

    program: Program
    nest: Nest
    forms: Sequence[Form]
    places: Sequence[Place]
    contents: Sequence[Hashable]


class _Product(NamedTuple):
    """A contraction, apart from where its arrays begin, and the input that it may share."""

    program: Contract
    kept: tuple[Loop, ...]
    reduced: tuple[Loop, ...]
    shared: int


@lru_cache(maxsize=1024)
def _packing(device: Device, threads: int, product: _Product) -> Packing | None:
    walk = Walk((0, 0, 0), list(product.kept), list(product.reduced))
    return device.plan_packing(product.program, walk, product.shared)


_Uses = dict[int, list[Place]]
"""For the number of each call, where its arrays begin."""


def _sharing(calls: Sequence[Placed]) -> Iterator[tuple[_Product, _Uses]]:
    found: defaultdict[tuple[_Product, Place, Hashable], _Uses] = defaultdict(dict)
    for number, (program, nest, forms, places, contents) in enumerate(calls):
        if not isinstance(program, Contract) or any(form.dtype.hasobject for form in forms):
            continue
        offsets, kept, reduced = walk_of(program, nest, forms)
        starts = [Place(x.array, x.offset + more) for x, more in zip(places, offsets, strict=True)]
        for side, key in enumerate(contents):
            if key is not None and points(kept + reduced):
                product = _Product(program, tuple(kept), tuple(reduced), side)
                found[product, starts[side], key][number] = starts
    return ((key[0], uses) for key, uses in found.items() if len(uses) >= LEAST_USES)


def plan_together(device: Device, threads: int, calls: Sequence[Placed]) -> Plan:
    """The calls in turn. Plans are remembered for each number of `threads`."""
    parts: dict[int, list[tuple[Plan, Sequence[Place]]]] = {}
    temporaries = Temporaries()
    last_uses: defaultdict[int, dict[Place, int]] = defaultdict(dict)
    for product, uses in _sharing(calls):
        packing = _packing(device, threads, product) if parts.keys().isdisjoint(uses) else None
        if packing is None:
            continue
        first, side, of_size = min(uses), product.shared, last_uses[packing.nbytes]
        free = (place for place, last in of_size.items() if last < first)
        packed = next(free, None) or temporaries.add(packing.nbytes)
        of_size[packed] = max(uses)
        for number, starts in uses.items():
            parts[number] = [(packing.use, [*starts[:side], packed, *starts[side + 1 :]])]
        parts[first].insert(0, (packing.pack, [uses[first][side], packed]))
    for number, call in enumerate(calls):
        if number not in parts:
            parts[number] = [(plan(device, call.program, call.nest, *call.forms), call.places)]
    return in_turn((part for number in sorted(parts) for part in parts[number]), temporaries)
