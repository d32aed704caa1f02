"""The functions that can be checked. Each is data: a formula and its declared properties."""
