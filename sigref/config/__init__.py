"""The options of a run: their declarations, their validation, and the targets that they expand to."""
