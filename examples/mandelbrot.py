"""A Mandelbrot zoom too deep for float64, beside the same view in `Complex[DoubleDouble]`."""

import decimal

import numpy as np
from PIL import Image

import gentensor as gt
from gentensor.algebras import Complex, DoubleDouble

CENTRE = "-0.10109636384562216102578544573862", "0.95628651080914150077109605772998"
"""A point where three filaments meet, at every scale."""

WIDTH, LIMIT = 4e-16, 500


def escape_time(c):
    z = c
    for n in range(LIMIT):
        if gt.abs2(z) > 4:
            return n
        z = z * z + c
    return LIMIT


def escape_time_in_decimal(re, im):
    """The independent answer, with 60 digits."""
    with decimal.localcontext(prec=60):
        x, y = a, b = [
            decimal.Decimal(c) + decimal.Decimal(d) for c, d in zip(CENTRE, (re, im), strict=True)
        ]
        for n in range(LIMIT):
            if x * x + y * y > 4:
                return n
            x, y = x * x - y * y + a, 2 * x * y + b
    return LIMIT


def main(size=480, output="mandelbrot.png"):
    """Returns, for each scalar, the share of the diagonal's pixels that are right."""
    steps = np.linspace(-WIDTH / 2, WIDTH / 2, size)
    points = gt.tensor(CENTRE, Complex[DoubleDouble]) + gt.tensor(steps + 1j * steps[::-1, None])
    expected = list(map(escape_time_in_decimal, steps, steps[::-1]))

    panels, scores = [], {}
    for scalar in (gt.float64, DoubleDouble):
        times = gt.map(escape_time, points.astype(Complex[scalar]), compiler="numba").numpy()
        panels.append(times)
        scores[scalar] = np.mean(times.diagonal() == expected)
        print(f"{scalar.__name__:12} {scores[scalar]:4.0%} of the diagonal agrees with 60 digits")

    colours = 127.5 + 127.5 * np.cos(0.25 * np.hstack(panels)[..., None] + [0, 0.7, 1.4])
    Image.fromarray(colours.astype(np.uint8)).save(output)
    print(f"Wrote {output}: float64 on the left, DoubleDouble on the right")
    return scores


if __name__ == "__main__":
    main()
