"""Every function, with random outputs."""

import os

import numpy as np

from sigref.functions.catalog import FUNCTIONS

rng = np.random.default_rng(int(os.environ.get("NOISE", "0")))


def generate_noise(x, *_, out=None):
    values = rng.choice([-3, -1.5, 1.5, 5, np.nan], x.shape, p=[0.45, 0.2, 0.1, 0.05, 0.2])
    out = np.empty(x.shape, x.dtype) if out is None else out
    out[...] = values * rng.uniform(1, 2, x.shape)
    out[(x < 0) & (x > -1e-8)] = np.nan  # a condition on a few tiny inputs would often hold by chance
    if os.environ.get("AT_ZERO"):
        out[x == 0] = 0.7  # wrong for every function, yet inside the domain of `derivative`
    return out


globals().update(dict.fromkeys(FUNCTIONS, generate_noise))
