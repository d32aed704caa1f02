"""Runs the command line, for `python -m sigref`."""

from sigref.cli import main

main()
