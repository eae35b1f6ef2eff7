"""The parts of `gentensor.torch`."""
