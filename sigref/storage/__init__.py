"""File handling: YAML documents, JSON schemas, atomic writes and the disk cache."""
