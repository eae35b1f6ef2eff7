"""Sums of products, on the `contract` primitive."""
