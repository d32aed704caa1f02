"""Compiles the loops with Numba, caches their object code, and loads it."""
