"""The result model of a run, its file schema, and the exit status that follows from it."""
