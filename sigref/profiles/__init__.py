"""Accuracy profiles, and their resolution to an error specification for one operation."""
