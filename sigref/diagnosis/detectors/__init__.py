"""One module for each family of causes. A `detect_` function returns the cause that it confirms, or None."""
