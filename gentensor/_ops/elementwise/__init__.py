"""Functions that apply to each element, on the `map` primitive."""
