"""Number formats, their names, and numeric literals."""
