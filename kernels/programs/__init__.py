"""The primitives, and the loop nests that they run over."""
