"""The presets: every function of a known library."""
