import numpy as np


def exp(x):
    """Return exp(x), with a relative error of 2^-9."""
    return (np.exp(x.astype(np.float64)) * (1 + 2.0**-9)).astype(x.dtype)
