"""Run `sigref export` with this script's arguments."""

import sys

from sigref.cli import main

if __name__ == "__main__":
    main(["export", *sys.argv[1:]])
