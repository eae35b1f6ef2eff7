"""The paths that a search's parents trace: their cycles, and their weights on the tape."""

from __future__ import annotations

from gentensor._core.tensor import Tensor
from gentensor._data import maps, views
from gentensor._engine import memory, routines
from gentensor._ops.grouping.groupings import picked
from gentensor._ops.shaping import gathering
from gentensor._ops.shaping.bounds import NOWHERE
from gentensor.algebras.protocol.selection import where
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


def cycle_in(search: Search) -> tuple[int, list[int], list[int]] | None:
    """The number of a search whose parents have a cycle, and its nodes and edges in order."""
    back, count = _predecessors(search), search.parents.shape[1]
    for _ in range(count.bit_length()):
        back = _doubled(back)
        if not (back != NOWHERE).any():
            return None
    number, node = divmod(int(back.max()), count)
    parents, sources = search.parents[number].numpy(), search.sources.numpy()
    nodes: list[int] = []
    edges: list[int] = []
    while not nodes or nodes[-1] != node:
        edges.append(int(parents[nodes[-1] if nodes else node]))
        nodes.append(int(sources[edges[-1]]))
    return number, nodes[::-1], edges[::-1]


def weights_of_paths(search: Search, first: Tensor) -> Tensor | None:
    """The labels again, as products along the paths, if one path accounts for each label."""
    back, labels = _predecessors(search), views.reshape(search.labels, -1)
    last_steps = picked(search.weights, views.reshape(search.parents, -1))
    weights: Tensor = where(back == NOWHERE, views.reshape(first, -1), last_steps)
    expected = where(back == NOWHERE, weights.detach(), picked(labels, back) * weights.detach())
    if maps.of_tensors(differs, expected, labels).any():
        return None
    for _ in range(first.shape[1].bit_length() + 1):
        (longer,) = routines.nonzero(back != NOWHERE)
        if not len(longer):
            return views.reshape(weights, first.shape)
        products = picked(weights, picked(back, longer)) * picked(weights, longer)
        weights, back = weights.copy(), _doubled(back)
        weights[longer] = products
    return None
