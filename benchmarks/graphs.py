"""Sparse matrices, against SciPy's and SuiteSparse's hand-written code."""

from functools import partial

import graphblas
import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import dijkstra

import gentensor as gt
from benchmarks.timing import Contest, Row, check, random
from gentensor.algebras import MinPlus


def random_graph(nodes, edges):
    places = random.integers(0, nodes, (2, edges))
    return scipy.sparse.csr_array((random.random(edges), places), (nodes, nodes))


def grid(side):
    """Its paths are long, which takes a frontier many rounds."""
    line = scipy.sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(side, side))
    graph = scipy.sparse.kronsum(line, line, "csr")
    graph.data = random.random(graph.nnz)
    return graph


def shortest_paths(make):
    theirs = make()
    a, source = gt.sparse.asarray(theirs, MinPlus), gt.one_hot(0, theirs.shape[0], MinPlus)
    ours, peer = partial(gt.sparse.closure, a, source), partial(dijkstra, theirs, indices=0)
    np.testing.assert_array_equal(ours().numpy(), peer())
    return Contest(ours, {"SciPy's Dijkstra": peer})


def min_plus_product(nodes, edges):
    graphblas.ss.config["nthreads"] = gt.get_num_threads()
    graph, numbers = random_graph(nodes, edges), random.random(nodes)
    a, x = gt.sparse.asarray(graph, MinPlus), gt.tensor(numbers, MinPlus)
    matrix, vector = graphblas.io.from_scipy_sparse(graph), graphblas.Vector.from_dense(numbers)

    def theirs():
        return matrix.mxv(vector, graphblas.semiring.min_plus).new()

    np.testing.assert_array_equal((a @ x).numpy(), theirs().to_dense(fill_value=np.inf))
    return Contest(lambda: a @ x, {"python-graphblas": theirs}, (16 * (edges + nodes), "bytes"))


def real_product(nodes, edges, columns):
    theirs = random_graph(nodes, edges).astype(np.float32)
    numbers = random.normal(size=(nodes, columns)).astype(np.float32)
    a, x = gt.sparse.asarray(theirs), gt.tensor(numbers)
    check((a @ x).numpy(), theirs @ numbers, 1e-6)
    return Contest(lambda: a @ x, {"SciPy": lambda: theirs @ numbers})


ROWS = [
    Row(
        "Sparse shortest paths, 10⁵ nodes, 10⁶ edges",
        1,
        partial(shortest_paths, partial(random_graph, 10**5, 10**6)),
    ),
    Row("Sparse shortest paths, a grid of 300²", 1, partial(shortest_paths, partial(grid, 300))),
    Row(
        "Sparse min-plus matrix times vector, 10⁶ edges", 1, partial(min_plus_product, 10**5, 10**6)
    ),
    Row(
        "Sparse float32 matrix times 32 columns, 10⁶ edges",
        1,
        partial(real_product, 10**5, 10**6, 32),
    ),
]
