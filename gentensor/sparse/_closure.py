"""The closure of a sparse matrix, from some sources."""

from __future__ import annotations

import math
import reprlib

from gentensor._core import tape
from gentensor._core.profiling import timed
from gentensor._core.tensor import Element, GenTensor, Tensor
from gentensor._data import maps, views
from gentensor._data.concatenation import concatenated
from gentensor._data.creation import alike
from gentensor._data.filling import ones, zeros
from gentensor._data.halves import in_float32
from gentensor._engine.recording import reads_values
from gentensor._ops.reducing.scans import prod
from gentensor.algebras.protocol import laws
from gentensor.algebras.protocol.proofs import insist
from gentensor.algebras.protocol.selection import where
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import ShapeError
from gentensor.linalg._closure import star
from gentensor.sparse import _arithmetic, _paths
from gentensor.sparse._arithmetic import Entries
from gentensor.sparse._matrix import SparseMatrix
from gentensor.sparse._paths import Cycles
from gentensor.sparse._patterns import Pattern
from gentensor.sparse._search import Search, differs, is_gain, worsened


def _weights_of(search: Search, cycles: Cycles) -> Tensor:
    """Floats are rounded for the worse, so a cycle gains only if that is beyond their rounding."""
    steps = search.weights[cycles.edges.T]
    if not search.chooses_floats:
        return prod(steps, 0)
    while len(steps) > 1:
        steps, even = maps.of_tensors(worsened, steps), len(steps) // 2 * 2
        steps = concatenated([steps[:even:2] * steps[1:even:2], steps[even:]], 0)
    return steps[0]


def _after_all_turns(label: Value, weight: Value) -> object:
    """A cycle with a NaN has made its labels NaN already."""
    return label * star(where(weight == weight, weight, weight**0))


def _go_round(search: Search, cycles: Cycles, weights: Tensor) -> bool:
    """Give a node on each cycle all the turns round it. Tell whether that changed any."""
    labels, waiting = (views.reshape(t, -1) for t in (search.labels, search.waiting))
    places = cycles.places[:, -1]
    try:
        new = maps.of_tensors(_after_all_turns, labels[places], weights)
        is_new = maps.of_tensors(differs, new, labels[places])
        has_changed = bool(is_new.any())
    except ValueError as error:
        if middle := len(places) // 2:  # One of the halves has the cycle to blame.
            for some in (slice(middle), slice(middle, None)):
                _go_round(search, Cycles(cycles.places[some], cycles.edges[some]), weights[some])
        nodes = (cycles.places[0] % search.labels.shape[1]).tolist()
        cause = str(error).partition(" (at index")[0]
        raise ValueError(f"{cause}. The cycle has the nodes {reprlib.repr(nodes)}") from None
    labels[places], waiting[places] = new, waiting[places] | is_new
    return has_changed


def _unsettled(rounds: int) -> ValueError:
    return ValueError(
        f"the closure diverges: it still changes after {rounds} rounds, which is enough for every "
        "path, so going round some cycle always adds to it"
    )


@tape.no_grad
def _settle(search: Search) -> bool:
    """Cycles are looked for as the search goes on, less and less often, and at its end.

    It gives up, and says so, if a search that is not cautious has gone round one by rounding alone.
    """
    limit = 2 * search.labels.shape[1]  # A NaN may arise at the end of one lap, and take another.
    rounds = next_look = restarts = 0
    while search.waiting.any():
        if search.may_gain and (rounds > limit or restarts > search.labels.size):
            raise _unsettled(limit)
        rounds += search.advance()
        if not search.may_gain or (rounds < min(next_look, limit) and search.waiting.any()):
            continue
        for cycles in _paths.cycles_in(search):
            weights = _weights_of(search, cycles)
            if _go_round(search, cycles, weights):
                rounds, restarts = 0, restarts + 1
            may_drift = search.chooses_floats and not search.is_cautious
            if may_drift and not maps.of_tensors(is_gain, weights).all():
                return False
        next_look = 2 * rounds
    return True


def _settled(graph: Entries, first: Tensor) -> Search:
    """A finished search, which is a cautious one if the plain one gave up."""
    search = Search(graph, first)
    if not _settle(search):
        search = Search(graph, first, is_cautious=True)
        _settle(search)
    return search


def _by_rounds(graph: Entries, first: Tensor) -> Tensor:
    """The definition, on the tape, for labels that are sums over several paths."""
    labels = first
    for _ in range(first.shape[1] + 1):
        before, labels = labels, first + _arithmetic.dense_times(labels, graph)
        if not maps.of_tensors(differs, labels.detach(), before.detach()).any():
            return labels
    raise _unsettled(first.shape[1])


@tape.no_grad
def _check_far_cycles(graph: Entries, labels: Tensor) -> None:
    """A large label rounds a cycle's gain away, so this starts at `one` from each reached node."""
    zero, one = (make((), labels.algebra, device=labels._device) for make in (zeros, ones))
    first = where(maps.of_tensors(differs, labels, zero).any(0, keepdims=True), one, zero)
    _settled(graph, first)


@reads_values
@in_float32
def _closure(pattern: Pattern, weights: Tensor, first: Tensor) -> Tensor:
    graph = Entries(pattern, weights)
    if not (weights.size and first.size):
        return first.forward()
    search = _settled(graph, first)
    if search.may_gain and search.chooses_floats:
        _check_far_cycles(graph, search.labels)
    if search.is_cautious:
        unbiased = _paths.weights_of_paths(search, first)
        assert unbiased is not None
        return unbiased
    if not tape.wanted([weights, first]):
        return search.labels
    if (recorded := _paths.weights_of_paths(search, first)) is None:
        return _by_rounds(graph, first)
    result = search.labels.forward()
    tape.record("closure", [recorded], [result], tape.Custom(lambda cotangent: [cotangent]))
    return result


@timed
def closure(a: SparseMatrix[Element], b: object) -> GenTensor[Element]:
    """`b + b @ a + b @ a @ a + ...`, such as the shortest paths from the sources in b.

    It is `b @ gt.linalg.closure(a.dense())`, but follows only the edges that leave the nodes whose
    values have changed. The gradient of each value goes to one best path.

    Args:
        a: A sparse matrix `(n, n)`, in which `a[i, j]` is the edge from i to j. Its algebra must
            be a semiring whose `+` is idempotent, as those of `MinPlus` and `Boolean` are.
        b: A dense tensor `(..., n)`. For one source, it has `one` there and `zero` elsewhere.

    Raises:
        ValueError: If the sum has no limit, as where b reaches a cycle of negative length.

    >>> import math
    >>> import gentensor as gt
    >>> from gentensor.algebras import MinPlus
    >>> roads = gt.sparse.from_coordinates([0, 1, 0], [1, 2, 2], [1.0, 2.0, 5.0], (3, 3), MinPlus)
    >>> gt.sparse.closure(roads, gt.tensor([0, math.inf, math.inf], MinPlus)).value.tolist()
    [0.0, 1.0, 3.0]
    """
    if not isinstance(a, SparseMatrix):
        raise TypeError(
            f"sparse.closure takes a SparseMatrix, got {type(a).__name__}; convert it with "
            "gt.sparse.asarray"
        )
    weights, first = alike([a.values, b])
    if not first.ndim or a.shape != (first.shape[-1],) * 2:
        raise ShapeError(
            f"closure takes shapes (n, n) and (..., n), got {a.shape} and {first.shape}"
        )
    insist(
        laws.semiring | laws.idempotent_addition,
        first._layout.computed,
        f"sparse.closure needs a semiring in which x + x is x, and {first._layout} is not known to "
        "be one; gt.linalg.closure takes others",
    )
    rows = views.reshape(first, (math.prod(first.shape[:-1]), a.shape[0]))
    return views.reshape(_closure(a._entries.pattern, weights, rows), first.shape)
