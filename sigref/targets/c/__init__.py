"""C functions in shared libraries."""
