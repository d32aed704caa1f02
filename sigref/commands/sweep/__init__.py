"""`sigref sweep`: a plan splits the inputs into work units, runners check them, and their results are merged."""
