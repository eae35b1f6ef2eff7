"""Scalar graphs in, running code out. Internal: nothing here is part of the public API."""

if __name__ != "gentensor.kernels":
    raise ImportError("import gentensor.kernels: a bare `import kernels` duplicates its classes")

__all__: list[str] = []
