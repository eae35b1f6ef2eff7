"""Linear algebra over any algebra, whose laws choose the method. Leading axes are a batch."""

from gentensor import _moved
from gentensor.linalg._closure import closure
from gentensor.linalg._determinants import adjugate, det
from gentensor.linalg._echelon import add_row, row_echelon, rref, scale_row, swap_rows
from gentensor.linalg._exponential import expm
from gentensor.linalg._logarithms import SlogdetResult, slogdet
from gentensor.linalg._matrices import SingularMatrixError
from gentensor.linalg._orthogonal import cholesky, lstsq, qr
from gentensor.linalg._polar import polar
from gentensor.linalg._pseudoinverse import null_space, pinv
from gentensor.linalg._sizes import matrix_rank, norm
from gentensor.linalg._solving import inv, lu, matrix_power, solve
from gentensor.linalg._spectral import eigh, svd

__all__ = [
    "SingularMatrixError",
    "SlogdetResult",
    "add_row",
    "adjugate",
    "cholesky",
    "closure",
    "det",
    "eigh",
    "expm",
    "inv",
    "lstsq",
    "lu",
    "matrix_power",
    "matrix_rank",
    "norm",
    "null_space",
    "pinv",
    "polar",
    "qr",
    "row_echelon",
    "rref",
    "scale_row",
    "slogdet",
    "solve",
    "svd",
    "swap_rows",
]

_moved.publish_all(__name__)
