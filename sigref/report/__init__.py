"""Writes reports as terminal text, JSON, JUnit XML, HTML and GitHub annotations."""
