"""The table of gradient rules, and the ways to ask for a gradient."""
