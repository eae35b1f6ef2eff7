"""What can be learnt from a graph: its derivatives, its linearity and its schemes."""
