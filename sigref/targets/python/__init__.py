"""Python callables and modules."""
