"""The one guard for everything that remembers a Python function, so that nothing goes stale.

It is conservative: what it cannot see through counts as changed, and the function runs again.
"""
