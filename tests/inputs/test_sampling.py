"""A cached sample must equal the one that each function would draw itself."""

import numpy as np

from sigref.functions.catalog import FUNCTIONS
from sigref.functions.operation import Operation
from sigref.inputs import sampling


def test_get_binade_sample_equals_uncached_sample():
    for name in FUNCTIONS:
        operation = Operation.from_names(name, "float32")
        expected = sampling.sample_binades(operation, 2000, np.random.default_rng(5))
        assert np.array_equal(sampling.get_binade_sample(operation, 2000, 5), expected), name
