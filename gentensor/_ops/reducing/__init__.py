"""Sums, extremes, sorts and running results, on the `fold` and `scan` primitives."""
