"""The array libraries that a Python target may take its arguments from."""
