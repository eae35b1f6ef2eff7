"""All-pairs shortest paths, by squaring a matrix in which `+` is the minimum and `*` the sum."""

import numpy as np
from scipy.sparse.csgraph import shortest_path

import gentensor as gt
from gentensor.algebras import MinPlus


def main(towns=400):
    """Returns the largest difference from SciPy's distances, and whether one route is SciPy's."""
    places = np.random.default_rng(0).uniform(0, 100, (towns, 2))
    lengths = np.linalg.norm(places[:, None] - places, axis=-1)
    lengths[lengths > 200 / towns**0.5] = np.inf  # Only neighbours have a road.

    roads = distances = gt.tensor(lengths, MinPlus, requires_grad=True)
    for _ in range(towns.bit_length()):  # Each squaring doubles the roads that a path may take.
        distances = distances @ distances

    expected, previous = shortest_path(lengths, return_predecessors=True)
    reached = np.isfinite(expected)
    assert (np.isfinite(distances.numpy()) == reached).all()
    error = np.abs(distances.numpy()[reached] - expected[reached]).max()
    print(f"{reached.sum():,} distances are within {error:.1e} of SciPy's.")

    # A distance depends only on the roads of its path, so its gradient marks them.
    route = [int(np.where(reached[0], expected[0], 0).argmax())]
    distances[0, route[0]].backward()
    marked = {(a, b) for a, b in np.argwhere(roads.grad.numpy()).tolist() if a != b}
    while route[-1]:
        route.append(int(previous[0, route[-1]]))
    same = marked == set(zip(route[1:], route, strict=False))
    print(f"The gradient marks {len(marked)} roads from town 0 to {route[0]}. SciPy agrees: {same}")
    return error, same


if __name__ == "__main__":
    main()
