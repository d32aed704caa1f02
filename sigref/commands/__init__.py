"""One subpackage for each command: check, sweep, compare, export and verify."""
