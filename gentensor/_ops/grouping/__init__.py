"""Sums of entries by their labels, on which sparse matrices are built."""
