"""Declare an algebra, check it, and train a layer over it.

A tricomplex number is a + b j + c j², where j³ = 1. Multiplying two is a circular convolution, so
NumPy's FFT gives an independent answer.
"""

import numpy as np

import gentensor as gt
from gentensor import nn, optim
from gentensor.nn.functional import mse_loss
from gentensor.testing import check_laws


class Tricomplex(gt.VectorSpace, laws=gt.laws.commutative_ring):
    a: gt.Scalar
    b: gt.Scalar
    c: gt.Scalar
    one = (1, 0, 0)

    def __mul__(self, other):
        return Tricomplex(
            self.a * other.a + self.b * other.c + self.c * other.b,
            self.a * other.b + self.b * other.a + self.c * other.c,
            self.a * other.c + self.b * other.b + self.c * other.a,
        )


def main(steps=600):
    """Returns the largest error in the weights that were learnt."""
    print(check_laws(Tricomplex))

    random = np.random.default_rng(0)
    inputs, weights = random.normal(size=(256, 4, 3)), random.normal(size=(4, 2, 3))
    spectra = np.einsum("nif,iof->nof", np.fft.fft(inputs), np.fft.fft(weights))
    x, y = (gt.tensor(v, Tricomplex[gt.float32]) for v in (inputs, np.fft.ifft(spectra).real))

    gt.random.seed(0)
    layer = nn.Linear(4, 2, algebra=Tricomplex, bias=False)
    optimizer = optim.Adam(layer.parameters(), lr=0.03)

    @gt.compile
    def learn():
        optimizer.zero_grad()
        loss = mse_loss(layer(x), y)
        loss.backward()
        optimizer.step()
        return loss

    for step in range(1, steps + 1):
        loss = learn()
        if step % 100 == 0:
            print(f"step {step}  loss {loss:.2e}")
    error = np.abs(layer.weight.numpy() - weights).max()
    print(f"The learnt weights are within {error:.1e} of those behind the FFT's data.")
    return error


if __name__ == "__main__":
    main()
