"""Fourier transforms over any algebra with a root of unity, and convolution over any at all."""

from gentensor import _moved
from gentensor.fft._convolution import convolve
from gentensor.fft._transforms import fft, fftn, ifft, ifftn

__all__ = ["convolve", "fft", "fftn", "ifft", "ifftn"]

_moved.publish_all(__name__)
