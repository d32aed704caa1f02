"""`sigref compare`: finds the regressions between two targets, or between two sweep results."""
