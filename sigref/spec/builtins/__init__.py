"""The built-in functions and constants of the spec language."""
