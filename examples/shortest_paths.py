"""Shortest paths in a sparse graph of a million roads, where `+` is the minimum and `*` the sum."""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

import gentensor as gt
from gentensor.algebras import MinPlus

ROADS_PER_TOWN = 10


def road_map(towns):
    """Each town has a one-way road to each of its nearest neighbours."""
    places = np.random.default_rng(0).uniform(0, 1000, (towns, 2))
    lengths, ends = KDTree(places).query(places, range(2, 2 + ROADS_PER_TOWN))
    starts = np.repeat(np.arange(towns), ROADS_PER_TOWN)
    return scipy.sparse.csr_array((lengths.ravel(), (starts, ends.ravel())), (towns, towns))


def main(towns=100_000):
    """Returns the largest difference from SciPy's distances, and whether one route is SciPy's."""
    lengths = road_map(towns)
    roads = gt.sparse.asarray(lengths, MinPlus)
    roads.values.requires_grad = True
    distances = gt.sparse.closure(roads, gt.one_hot(0, towns, MinPlus))

    expected, previous = dijkstra(lengths, indices=0, return_predecessors=True)
    reached = np.isfinite(expected)
    assert (np.isfinite(distances.numpy()) == reached).all()
    error = np.abs(distances.numpy()[reached] - expected[reached]).max()
    print(f"Over {roads.nnz:,} roads, {reached.sum():,} distances are within {error:g} of SciPy's.")

    # A distance depends only on the roads of its path, so its gradient marks them.
    route = [int(np.where(reached, expected, 0).argmax())]
    distances[route[0]].backward()
    marked = gt.stack(roads.coordinates(), axis=1)[roads.values.grad.value != 0].tolist()
    while route[-1]:
        route.append(int(previous[route[-1]]))
    same = {*map(tuple, marked)} == set(zip(route[1:], route, strict=False))
    print(f"The gradient marks {len(marked)} roads from town 0 to {route[0]}. SciPy agrees: {same}")
    assert error < 1e-9
    assert same
    return error, same


if __name__ == "__main__":
    main()
