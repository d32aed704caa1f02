"""Checks outputs against the oracle under a profile, and accumulates the error statistics.

`checker` classifies outputs and `elementwise` counts them. The fast paths (`code_ranges`, `prefilter` and
`pair_prefilter`) give the same counts sooner, once `self_test` has verified them. `accumulator` is the entry point.
"""
