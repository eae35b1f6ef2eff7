"""Nodes, graphs and the types of single numbers."""
