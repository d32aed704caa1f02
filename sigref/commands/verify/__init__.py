"""`sigref verify`: checks outputs that were logged elsewhere."""
