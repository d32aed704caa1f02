"""Seeded input generation: samples of a whole format, dense ranges, and the contents of batches."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache

import numpy as np

from sigref.errors import UsageError
from sigref.formats.bounds import hash_to_unit_interval
from sigref.formats.registry import Codes, Floats, Format, Integers
from sigref.functions.catalog import Pairing
from sigref.functions.operation import Inputs, Operation
from sigref.inputs import edge_cases

BATCH_SIZE = 1 << 17
ORDINARY_INPUT_PERIOD = 4099  # of ordinary inputs: a prime, so that no two lanes or blocks of a long batch are equal
MAX_CACHED_SAMPLE_SIZE = 1 << 19  # a larger sample is not cached for the next function
Random = np.random.Generator


def sample_stratified(
    input_format: Format, count: int, random: Random, first: int = 0, last: int | None = None
) -> Codes:
    """Return one code from each of `count` equal strata of the order indices `first` to `last`, or all if fewer."""
    code_count = ((1 << input_format.bits) - 1 if last is None else last) - first + 1
    if code_count <= count:
        return input_format.from_order_indices(np.arange(code_count, dtype=np.uint64) + np.uint64(first))
    stratum_size, remainder = divmod(code_count, count)
    strata = np.arange(count, dtype=np.uint64)
    starts = strata * np.uint64(stratum_size % 2**64) + np.minimum(strata, np.uint64(remainder))
    return input_format.from_order_indices(
        np.uint64(first) + starts + random.integers(0, stratum_size, count, np.uint64)
    )


def sample_unsaturated_inputs(operation: Operation, count: int, random: Random) -> Codes:
    """Return `count` inputs at which the output still varies: log-uniform, near the origin, and along both tails."""
    input_format = operation.input_format
    is_64_bit = input_format.bits == 64
    sign = random.choice([-1.0, 1.0], count)
    categories = random.integers(0, 4, count)
    magnitudes = 2 ** random.uniform(-60 if is_64_bit else -30, 5, count)
    for category, max_magnitude in enumerate((8, 40 if is_64_bit else 20, 760 if is_64_bit else 110), 1):
        magnitudes = np.where(categories == category, random.uniform(0, max_magnitude, count), magnitudes)
    return input_format.encode(edge_cases.scale_to_domain(operation.function, sign * magnitudes))


def sample_near_edge_cases(operation: Operation, count: int, random: Random) -> Codes:
    """Return `count` inputs at log-uniform distances from thresholds; a third from 0, ½, 1 or a breakpoint."""
    input_format = operation.input_format
    centres = input_format.to_ordinals(random.choice(edge_cases.get_threshold_inputs(operation, dense=False), count))
    main_centres = np.union1d([0, 0.5, 1], edge_cases.get_breakpoints(operation.function))
    centres[::3] = input_format.to_ordinals(input_format.encode(random.choice(main_centres, len(centres[::3]))))
    offset_bits = input_format.as_float.precision if input_format.as_float else max(4, input_format.bits - 8)
    offsets = (random.choice([-1, 1], count) * 2 ** random.uniform(0, offset_bits - 1, count)).astype(np.int64)
    return input_format.from_ordinals(np.clip(centres + offsets, *input_format.ordinal_limits))


def sample_binades(operation: Operation, count: int, random: Random) -> Codes:
    """Return about `count` ascending inputs that cover every binade, or every code of a format of up to 16 bits."""
    input_format = operation.input_format
    first, last = operation.bounds.get_index_range(input_format)
    if input_format.bits <= 16:
        return sample_stratified(input_format, 1 << 16, random, first, last)
    binade_starts = _get_binade_starts(input_format)

    def generate_subsamples() -> Iterator[Codes]:  # one at a time, since a sample may have millions of codes
        yield from (binade_starts, binade_starts - 1)
        yield sample_stratified(input_format, max(count // 2, len(binade_starts)), random, first, last)
        yield sample_unsaturated_inputs(operation, 3 * count // 8, random)
        yield sample_near_edge_cases(operation, count // 8, random)

    code_mask = (1 << input_format.bits) - 1
    order_indices = [
        input_format.to_order_indices(operation.bounds.confine_codes(input_format, codes & code_mask))
        for codes in generate_subsamples()
    ]
    all_indices = np.concatenate(order_indices)
    order_indices.clear()  # frees the subsamples before sorting
    return edge_cases.codes_from_order_indices(input_format, all_indices)


@dataclass(frozen=True)
class _SampleKey:
    """The `properties` of an operation that `sample_binades` depends on. Most functions share them."""

    properties: tuple[object, ...]
    operation: Operation = field(compare=False)


def get_binade_sample(operation: Operation, count: int, seed: int) -> Codes:
    """Return `sample_binades` for `seed`, cached across all the functions that would get the same sample."""
    function = operation.function
    properties = (
        operation.input_format,
        operation.output_format,
        operation.bounds,
        function.domain,
        function.x_scale,
        *function.breakpoints,
    )
    sample = _sample_binades_cached if count <= MAX_CACHED_SAMPLE_SIZE else _sample_binades_cached.__wrapped__
    return sample(_SampleKey(properties, operation), count, seed)


@lru_cache(maxsize=6)
def _sample_binades_cached(key: _SampleKey, count: int, seed: int) -> Codes:
    return sample_binades(key.operation, count, np.random.default_rng(seed))


def _get_binade_starts(input_format: Format) -> Codes:
    """Return the first code of each binade, including the power-of-two subnormals or integers."""
    if not (float_format := input_format.as_float):
        return input_format.from_ordinals(np.outer([1, -1], 1 << np.arange(input_format.bits)).ravel())
    normal_starts = np.arange(
        1 << (input_format.bits - float_format.precision + 1), dtype=input_format.storage_dtype
    ) << (float_format.precision - 1)
    subnormal_starts = [1 << bit | sign for bit in range(float_format.precision) for sign in (0, float_format.sign_bit)]
    return np.append(normal_starts, input_format.make_codes(subnormal_starts))


def get_saturation_intervals(operation: Operation, widening: float = 1) -> list[tuple[int, int]]:
    """Return the endpoint codes of each interval over which `operation` saturates, scaled outward by `widening`."""
    input_format = operation.input_format
    function = operation.function
    low, high = function.saturation_interval
    high *= widening * (2 if input_format.bits == 64 else 1)
    intervals = [np.clip([sign * low / widening, sign * high], *function.domain) for sign in (1, -1)]
    return [
        tuple(edge_cases.encode_saturating(input_format, interval).tolist())
        for interval in intervals
        if interval[0] != interval[1]
    ]


def iterate_code_range(
    input_format: Format, endpoint: int, other_endpoint: int, limit: int, random: Random
) -> Iterator[Codes]:
    """Yield batches of all the codes from `endpoint` to `other_endpoint`, or of a sample of `limit` of them.

    Batches overlap by one code, so that every adjacent pair is checked for monotonicity.
    """
    first, last = sorted(input_format.to_order_indices(input_format.make_codes([endpoint, other_endpoint])).tolist())
    if last - first >= limit:
        yield from split_into_batches(sample_stratified(input_format, limit, random, first, last))
        return
    for start in range(first, max(last, first + 1), BATCH_SIZE - 1):
        length = min(BATCH_SIZE, last + 1 - start)
        first_code, last_code = input_format.from_order_indices(
            np.array([start, start + length - 1], np.uint64)
        ).tolist()
        if abs(first_code - last_code) == length - 1:  # consecutive ascending codes take the fast path
            yield np.arange(length, dtype=input_format.storage_dtype) + input_format.storage_dtype.type(
                min(first_code, last_code)
            )
        else:
            yield sample_stratified(input_format, length, random, start, start + length - 1)


def get_ordinal_range(input_format: Format, low: float, high: float) -> tuple[int, int]:
    """Return the ordinals of the minimum and maximum value in [`low`, `high`]. Raise `UsageError` if it has none."""
    endpoints = edge_cases.encode_saturating(input_format, [low, high])
    first, last = input_format.to_ordinals(endpoints).tolist()
    rounded_low, rounded_high = input_format.decode(endpoints)
    first = first + int(rounded_low < low)
    last = last - int(rounded_high > high)
    if not low <= high or first > last:
        raise UsageError(f"{input_format.name} has no value from {low} to {high}.")
    return first, last


def tile_to_length(codes: Codes, length: int) -> Codes:
    """Return a new array of `length` elements that repeats `codes`."""
    return codes[:length].copy() if length <= len(codes) else np.tile(codes, -(-length // len(codes)))[:length]


def split_into_batches(codes: Codes) -> Iterator[Codes]:
    """Yield views of `codes` of at most `BATCH_SIZE` elements, each overlapping the next by one."""
    for start in range(0, max(len(codes) - 1, min(len(codes), 1)), BATCH_SIZE - 1):
        yield codes[start : start + BATCH_SIZE]


@lru_cache(maxsize=8)
def _sample_ordinary_period(operation: Operation, seed: int) -> Codes:
    scores = np.random.default_rng(seed).uniform(0.2, 4, ORDINARY_INPUT_PERIOD) * np.resize(
        [1, -1, -1, 1, -1], ORDINARY_INPUT_PERIOD
    )
    codes = edge_cases.encode_saturating(operation.input_format, edge_cases.scale_to_domain(operation.function, scores))
    return operation.bounds.confine_codes(operation.input_format, codes)


def sample_ordinary_inputs(operation: Operation, length: int, seed: int) -> Codes:
    """Return `length` moderate inputs with varied outputs. For one `seed`, a shorter batch is a prefix of a longer."""
    return tile_to_length(_sample_ordinary_period(operation, seed), length)


def sample_mixed_inputs(operation: Operation, length: int, seed: int) -> Codes:
    """Return `length` ordinary inputs with an extreme one at every third index. The offset varies with `length`."""
    codes = sample_ordinary_inputs(operation, length, seed)
    extremes = edge_cases.get_extreme_inputs(operation)
    indices = np.arange(length % 3, length, 3)
    codes[indices] = extremes[(indices // 3 + length) % len(extremes)]
    return codes


def complete_arguments(operation: Operation, x: Codes, seed: int) -> Inputs:
    """Return all the arguments for each `x`. A second depends only on x and `seed`, so that calls are comparable."""
    if not (pairing := operation.function.pairing):
        return (x,)
    input_format = operation.input_format
    categories = (hash_to_unit_interval(x, 2 * seed) * 16).astype(np.intp)
    with np.errstate(all="ignore"):
        second = _SECOND_ARGUMENT_GENERATORS[pairing](
            input_format, x, categories, hash_to_unit_interval(x, 2 * seed + 1)
        )
    return operation.confine_inputs((x, input_format.encode(second)))


# For each x, these generators receive a pseudorandom category from 0 to 15 and a fraction from 0 to 1.


def _make_labels(input_format: Format, _: Codes, categories: Integers, fraction: Floats) -> Floats:
    """Return labels: half are 0 or 1, and the others are 0.5, spread over [0, 1], near 1, or tiny."""
    base, weight, sign, first_exponent, last_exponent = _get_label_coefficients(input_format).take(categories, axis=1)
    uniform_part = fraction * (1 + fraction) / 2  # the product fills the low bits, which a small fraction lacks
    labels: Floats = (
        base + weight * uniform_part + sign * np.exp2(first_exponent + fraction * (last_exponent - first_exponent))
    )
    return labels


@cache
def _get_label_coefficients(input_format: Format) -> Floats:
    """Return a column (base, weight, sign, first exponent, last exponent) for each category.

    A label is base + weight · fraction + sign · 2^e, with e between the two exponents.
    """
    float_format = input_format.as_float
    assert float_format
    precision = float_format.precision
    min_exponent = min(float_format.min_exponent, -float_format.precision)
    fixed = [(label, 0, 0, 0, 0) for label in (0, 1) * 4 + (0.5,)]
    interior = [(0, 1, 0, 0, 0)] * 2
    near_one = [(1, 0, -1, -1, -precision)] * 3
    tiny = (0, 0, 1, -1, min_exponent - precision)
    near_smallest_normal = (0, 0, 1, min_exponent + precision, min_exponent - precision)
    return np.array([*fixed, *interior, *near_one, tiny, near_smallest_normal]).T.copy()


def _make_factors(input_format: Format, _: Codes, categories: Integers, fraction: Floats) -> Floats:
    """Return factors: most of moderate magnitude, like gradients and activations; some ±1, 0 or of any magnitude."""
    float_format = input_format.as_float
    assert float_format
    max_exponents = np.array([*[0] * 3, *[2] * 8, *[min(12, float_format.bias)] * 3, float_format.bias, 0])[categories]
    magnitudes = np.minimum(np.exp2(max_exponents * (2 * fraction - 1)), float_format.max_finite) * (categories < 15)
    factors: Floats = np.where(categories % 2, -magnitudes, magnitudes)
    return factors


def _make_second_scores(input_format: Format, x: Codes, categories: Integers, fraction: Floats) -> Floats:
    """Return scores: 0, the first score, a fraction of it, a moderate score, or one offset as far as either tail."""
    first_scores = input_format.decode(x)
    signed_fraction = 2 * fraction - 1
    shifted = [
        first_scores - signed_fraction * max_gap for max_gap in (1, 20, 40, 760 if input_format.bits == 64 else 110)
    ]
    scores: Floats = np.choose(
        categories // 2, [0, first_scores, first_scores * signed_fraction, signed_fraction * 30, *shifted]
    )
    return scores


_SECOND_ARGUMENT_GENERATORS = {
    Pairing.LABEL: _make_labels,
    Pairing.FACTOR: _make_factors,
    Pairing.DIFFERENCE: _make_second_scores,
}
