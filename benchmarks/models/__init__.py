"""Networks of float32 quaternions, each with a twin in PyTorch that has the same weights."""
