"""Every function, with the maximum error that a profile accepts. BORDER holds the profile and the error's direction."""

import os
from functools import partial

import numpy as np

from sigref.accuracy.checker import AccuracyChecker
from sigref.commands.export.accepted_intervals import AcceptedIntervals
from sigref.functions.catalog import FUNCTIONS
from sigref.functions.operation import Operation
from sigref.profiles.loader import load_profile
from sigref.vectors.vector_set import make_input_keys


def compute_borderline_outputs(function, *arrays):
    profile, direction = os.environ["BORDER"].split()
    operation = Operation.from_names(function, arrays[0].dtype)
    inputs = tuple(array.flatten().view(operation.input_format.storage_dtype) for array in arrays)
    # Long batches repeat a few distinct inputs.
    _, first_indices, inverse_indices = np.unique(make_input_keys(inputs), return_index=True, return_inverse=True)
    accepted = AcceptedIntervals(
        AccuracyChecker(operation, load_profile(profile)), tuple(array[first_indices] for array in inputs)
    )
    is_positive = operation.input_format.decode(inputs[0]) > 0
    use_upper_bound = {"low": False, "high": True, "outward": is_positive, "inward": ~is_positive}[direction]
    return (
        np.where(use_upper_bound, accepted.high[inverse_indices], accepted.low[inverse_indices])
        .view(arrays[0].dtype)
        .reshape(arrays[0].shape)
    )


globals().update({name: partial(compute_borderline_outputs, name) for name in FUNCTIONS})
