"""Reports that several test modules render."""

from functools import cache

import numpy as np

import sigref

QUICK_OPTIONS = {"effort": "quick", "keyword": "binade or thresholds or special_values"}


@cache
def get_two_fault_report():
    """Return the report of a softplus whose exp overflows, and which loses its lower tail to cancellation."""
    return sigref.check(lambda x: np.log(1 + np.exp(x)), "softplus", **QUICK_OPTIONS)
