"""The compiled code, in Numba with explicit vectors."""
