"""Test vectors in memory, and the schema and reader of their JSON files."""
