"""Sparse matrices over any algebra. What is absent is the algebra's zero."""

from gentensor import _moved
from gentensor.sparse._building import asarray, from_coordinates
from gentensor.sparse._closure import closure
from gentensor.sparse._matrix import SparseMatrix

__all__ = ["SparseMatrix", "asarray", "closure", "from_coordinates"]

_moved.publish_all(__name__)
