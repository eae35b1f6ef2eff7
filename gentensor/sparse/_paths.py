"""The paths that a search's parents trace: their cycles, and their weights on the tape."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._data import maps, views
from gentensor._engine import memory, routines
from gentensor._ops.grouping.groupings import picked
from gentensor._ops.shaping import gathering
from gentensor._ops.shaping.bounds import NOWHERE
from gentensor.algebras.protocol.selection import where
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.scalar.nodes import Node, select
from gentensor.sparse._search import Search, differs


def _place(parent: Node, node: Node, first_of_search: Node) -> Node:
    return select(parent == NOWHERE, NOWHERE, first_of_search + node)


def _predecessors(search: Search) -> Tensor:
    """For the nodes of all the searches in a row, the place of the node before each."""
    parents = search.parents
    firsts = memory.counter(parents.shape, (parents.shape[1], 0), parents._device)
    nodes = gathering.gather(search.sources, [parents])
    return views.reshape(maps.of_tensors(_place, parents, nodes, firsts), -1)


def _doubled(back: Tensor) -> Tensor:
    """The places that are twice as many steps back, or `NOWHERE` past the start of a path."""
    twice: Tensor = where(back == NOWHERE, NOWHERE, picked(back, back))
    return twice


class Cycles(NamedTuple):
    """Cycles of one length, each in a row: places among all the labels, and the edges into them."""

    places: HostArray
    edges: HostArray


def cycles_in(search: Search) -> list[Cycles]:
    """All those that the parents have, in order."""
    back = far = _predecessors(search)
    for _ in range(search.parents.shape[1].bit_length()):
        far = _doubled(far)
        if not (far != NOWHERE).any():
            return []
    places = np.unique(far[far != NOWHERE].numpy())
    before = dict(zip(places.tolist(), back.numpy()[places].tolist(), strict=True))
    by_length: dict[int, list[list[int]]] = defaultdict(list)
    while before:
        last, place = before.popitem()
        cycle = [last]
        while place != last:
            cycle.append(place)
            place = before.pop(place)
        by_length[len(cycle)].append(cycle[::-1])
    parents = search.parents.numpy().ravel()
    return [Cycles(np.array(found), parents[np.array(found)]) for found in by_length.values()]


def weights_of_paths(search: Search, first: Tensor) -> Tensor | None:
    """The labels again, as products along the paths, if one path accounts for each label.

    A float that `star` has given, after endless turns round a cycle, is a constant.
    """
    back, labels = _predecessors(search), views.reshape(search.labels, -1)
    last_steps = picked(search.weights, views.reshape(search.parents, -1))
    weights: Tensor = where(back == NOWHERE, views.reshape(first, -1), last_steps)
    if not search.chooses_floats:
        own = weights.detach()
        expected = where(back == NOWHERE, own, picked(labels, back) * own)
        if maps.of_tensors(differs, expected, labels).any():
            return None
    for _ in range(first.shape[1].bit_length() + 1):
        (longer,) = routines.nonzero(back != NOWHERE)
        if not len(longer):
            return views.reshape(weights, first.shape)
        products = picked(weights, picked(back, longer)) * picked(weights, longer)
        weights, back = weights.copy(), _doubled(back)
        weights[longer] = products
    if search.chooses_floats:
        return views.reshape(where(back == NOWHERE, weights, labels), first.shape)
    return None
