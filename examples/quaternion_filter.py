"""A colour photograph filtered as one quaternion signal, whose transform turns about the grey axis.

A pixel is a pure quaternion. Its brightness lies along the grey axis, and its colour at right
angles to that. The transform keeps the two apart, so a filter can blur the colour and no edge.
"""

import math

import numpy as np
import scipy.ndimage
import skimage.data
from PIL import Image

import gentensor as gt
from gentensor.algebras import Quaternion, Trivector

GREY = Quaternion(0, 1, 1, 1) / math.sqrt(3)


def gaussian(shape, width):
    """The gain at each frequency of a blur that is `width` pixels wide."""
    rows, columns = np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij")
    return gt.tensor(np.exp(-2 * (math.pi * width) ** 2 * (rows**2 + columns**2)))


def blur_colour(frequency, gain):
    """Conjugating by the axis keeps what commutes with it, and negates the rest."""
    mirrored = GREY * frequency * gt.conj(GREY)
    return (frequency + mirrored) / 2 + (frequency - mirrored) / 2 * gain


def filtered(pixels, width):
    """The image with its colour blurred, and with all of it blurred."""
    image = gt.tensor(pixels, Trivector).astype(Quaternion)
    roots = tuple(gt.exp(GREY * (-2 * math.pi / n)) for n in image.shape)
    spectrum, gain = gt.fft.fftn(image, root=roots), gaussian(image.shape, width)
    spectra = gt.map(blur_colour, spectrum, gain), spectrum * gain
    return [gt.fft.ifftn(each, root=roots).numpy()[..., 1:] for each in spectra]


def filtered_by_scipy(pixels, width):
    """The independent answer, with no transform: sums over each pixel's neighbours."""
    blurred = scipy.ndimage.gaussian_filter(pixels, width, mode="wrap", truncate=9, axes=(0, 1))
    return [blurred + (pixels - blurred).mean(-1, keepdims=True), blurred]


def main(step=1, width=4.0, output="quaternion_filter.png"):
    """Returns the PSNR of each image, and the largest difference from SciPy's results."""
    clean = skimage.data.chelsea()[::step, ::step] / 255
    noise = np.random.default_rng(0).normal(0, 0.15, clean.shape)
    noisy = clean + noise - noise.mean(-1, keepdims=True)  # It stains, but does not darken.
    results = filtered(noisy, width)
    error = np.abs(np.array(results) - filtered_by_scipy(noisy, width)).max()
    print(f"The filtered images are within {error:.1e} of SciPy's.")
    assert error < 1e-12

    panels = dict(zip(["noisy", "colour blurred", "all blurred"], [noisy, *results], strict=True))
    scores = {name: -10 * np.log10(np.mean((x - clean) ** 2)) for name, x in panels.items()}
    for name, score in scores.items():
        print(f"{name:>14}: {score:.1f} dB")
    picture = np.hstack([*panels.values()]).clip(0, 1)
    Image.fromarray(np.round(picture * 255).astype(np.uint8)).save(output)
    print(f"Wrote {output}")
    return scores, error


if __name__ == "__main__":
    main()
