"""Replaces wide and elementary operations with plain ones, and evaluates graphs with NumPy."""
