"""Fits piecewise polynomial tables to the mpmath oracle."""
