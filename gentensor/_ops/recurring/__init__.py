"""Recurrences whose step is a product with a weight, and then gates on the components."""
