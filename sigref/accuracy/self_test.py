"""Compares each fast path with the elementwise path, once per machine: compilers have miscompiled the fast loops."""

from functools import cache
from itertools import product

import numpy as np

from sigref import oracle
from sigref.accuracy.elementwise import ElementwiseAccumulator, FastPath
from sigref.functions.operation import Operation
from sigref.jit import native
from sigref.loops.records import KIND_MASK, ErrorCounters
from sigref.oracle import untabulated
from sigref.profiles.model import Profile, ProfileSet
from sigref.storage.cache import get_or_build, hash_packages

SELF_TEST_FAILED_NOTE = (
    "sigref's fast path failed its self-test on this machine, so outputs were checked elementwise. "
    "That is slower, and equally accurate."
)
TEST_INPUTS = 1e-30, 0.3, -7, 20  # near zero, in the unsaturated interval and in both tails
MAX_ULP_OFFSETS = 0, 1, 12, 999, 2**31 - 1  # of the test outputs: from correctly rounded to arbitrary


@cache
def run_self_test(fast_path: type[FastPath], operation: Operation, tiers: tuple[Profile, ...]) -> bool:
    """Return the outcome of `matches_elementwise_path`, from the disk cache if possible."""

    def compute_outcome() -> bytes:
        return bytes([matches_elementwise_path(fast_path, operation, tiers)])

    case_key = operation.function.expression.digest, operation.input_format, operation.output_format, fast_path.__name__
    key = native.get_cache_key(), hash_packages("accuracy"), case_key
    return get_or_build("self-test", key, compute_outcome) == b"\1"


def matches_elementwise_path(fast_path: type[FastPath], operation: Operation, tiers: tuple[Profile, ...]) -> bool:
    """Return True if `fast_path` gives the elementwise statuses and counts for `operation`, under the best `tiers`."""
    # The fast paths leave the inputs that have no table to the elementwise path, so those are not tested.
    test_codes = untabulated.subsample_inputs(operation, operation.input_format.encode(TEST_INPUTS), 0)
    for x in np.unique(test_codes)[:, None]:
        make_path, inputs = fast_path.make_self_test_case(operation, x)
        random = np.random.default_rng(0)
        expected = oracle.get_rounded_codes(operation, oracle.evaluate_values(operation, inputs))
        for max_offset, profile in product(MAX_ULP_OFFSETS, tiers[:3]):
            offsets = random.integers(-max_offset, max_offset + 1, len(expected))
            actual = ((expected + offsets) % (1 << operation.output_format.bits)).astype(expected.dtype)
            accumulator = ElementwiseAccumulator(operation, ProfileSet(profile, tiers))
            reference = ElementwiseAccumulator(operation, accumulator.profile_set)
            path = make_path(accumulator)
            flags = path.check_outputs(inputs, actual)
            path.flush_pending()
            reference_flags = reference.check_elementwise(inputs, actual)
            if flags is not None and not np.array_equal(flags & KIND_MASK, reference_flags & KIND_MASK):
                return False
            if not _have_equal_counts(accumulator.counters, reference.counters):
                return False
    return True


def _have_equal_counts(a: ErrorCounters, b: ErrorCounters) -> bool:
    names = ["misrounded", "flushed", "range_breaks", "failed_tier_count"]
    return bool(a.totals[names].item() == b.totals[names].item() and np.array_equal(a.counts, b.counts))
