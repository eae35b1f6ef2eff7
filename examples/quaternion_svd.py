"""A colour photograph as one quaternion matrix, compressed to its largest singular values."""

import numpy as np
import skimage.data
from PIL import Image

import gentensor as gt
from gentensor.algebras import Quaternion, Trivector


def singular_values_by_numpy(pixels):
    """The independent answer. The complex matrix of twice the size has each value twice."""
    a, b = 1j * pixels[..., 0], pixels[..., 1] + 1j * pixels[..., 2]
    return np.linalg.svd(np.block([[a, b], [-b.conj(), a.conj()]]), compute_uv=False)[::2]


def main(step=1, ranks=(5, 20, 60), output="quaternion_svd.png"):
    """Returns the PSNR at each rank, and the largest difference from NumPy's singular values."""
    pixels = skimage.data.chelsea()[::step, ::step] / 255
    u, s, vh = gt.linalg.svd(gt.tensor(pixels, Trivector).astype(Quaternion), full_matrices=False)
    error = np.abs(s.numpy() - singular_values_by_numpy(pixels)).max()
    print(f"The singular values are within {error:.1e} of NumPy's.")

    panels, scores = [pixels], []
    for rank in ranks:
        panels.append((u[:, :rank] * s[:rank] @ vh[:rank]).numpy()[..., 1:].clip(0, 1))
        scores.append(-10 * np.log10(np.mean((panels[-1] - pixels) ** 2)))
        share = rank * (4 * sum(pixels.shape[:2]) + 1) / pixels.size
        print(f"rank {rank:3}: {share:4.0%} of the numbers, {scores[-1]:.1f} dB")
    Image.fromarray(np.round(np.hstack(panels) * 255).astype(np.uint8)).save(output)
    print(f"Wrote {output}")
    return scores, error


if __name__ == "__main__":
    main()
