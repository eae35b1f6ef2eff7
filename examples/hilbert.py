"""The 16x16 Hilbert system, whose condition number of 1e22 leaves float64 no digit."""

from fractions import Fraction

import gentensor as gt
from gentensor.algebras import DoubleDouble, Object

EXACT = Object(Fraction)


def main(n=16):
    """Returns, for each scalar, the largest error in a solution that should be all ones."""
    hilbert = gt.from_function(lambda i, j: Fraction(1, i + j + 1), (n, n), EXACT)
    sums = hilbert.sum(axis=1)
    errors = {}
    for name, scalar in (
        ("float64", gt.float64),
        ("DoubleDouble", DoubleDouble),
        ("Fraction", EXACT),
    ):
        x = gt.linalg.solve(hilbert.astype(scalar), sums.astype(scalar))
        errors[name] = float(gt.max(abs(x - 1)))
        print(f"{name:13} largest error {errors[name]:.1e}")
    return errors


if __name__ == "__main__":
    main()
