"""Finds the outputs that the accuracy checker accepts for each input, as an interval and a few other codes.

The accepted outputs form a few ranges of consecutive ordinals. The checker is queried on both sides of each candidate
endpoint. Where two adjacent probes get different answers, bisection finds the endpoint between them.
"""

from collections.abc import Iterator

import numpy as np

from sigref import oracle
from sigref.accuracy.checker import AccuracyChecker
from sigref.formats.registry import Codes, Integers, Mask
from sigref.functions.operation import Inputs
from sigref.loops.records import Array

MAX_ALSO_RANGE_LENGTH = 16  # the longest range of outputs that is listed in `also`
Probes = tuple[Array, Integers]  # row indices into the inputs, and an output ordinal for each


def distinguishes_zero_signs(checker: AccuracyChecker) -> bool:
    """Return True if `checker` may accept one of +0 and −0 and reject the other."""
    error_spec = checker.error_spec
    requires_sign = error_spec.signed_zero or error_spec.zero_keeps_sign or error_spec.limit_keeps_sign
    return bool(requires_sign) and checker.operation.output_format.has_negative_zero


class AcceptedIntervals:
    """The outputs that pass for each input: `expected`, the interval [`low`, `high`], and the codes in `also`."""

    def __init__(self, checker: AccuracyChecker, inputs: Inputs) -> None:
        self._checker = checker
        self._inputs = inputs
        self._output_format = checker.operation.output_format
        self._oracle_values = oracle.evaluate_values(checker.operation, inputs)
        self.expected = oracle.get_rounded_codes(checker.operation, self._oracle_values)
        self.low = self.expected.copy()
        self.high = self.expected.copy()
        self.also: dict[int, set[int]] = {}
        self.unrepresentable: set[int] = set()  # rows that accept two wide intervals, which no vector can represent
        with np.errstate(all="ignore"):
            self._assign_ranges(*self._find_accepted_ranges())
            self._add_nan_and_opposite_zero()

    def _accepts_outputs(self, rows: Array, outputs: Codes) -> Mask:
        """Return a mask of the `outputs` that pass for the inputs at `rows`."""
        accepted = np.empty(len(rows), bool)
        for start in range(0, len(rows), oracle.CHUNK_SIZE):
            chunk = slice(start, start + oracle.CHUNK_SIZE)
            chunk_rows = rows[chunk]
            inputs = tuple(column[chunk_rows] for column in self._inputs)
            accepted[chunk] = self._checker.accepts_outputs(inputs, outputs[chunk], self._oracle_values[chunk_rows])
        return accepted

    def _ordinals_to_codes(self, rows: Array, ordinals: Integers) -> Codes:
        """Return the codes of `ordinals`. A zero gets the sign of the expected output at its row."""
        codes = self._output_format.from_ordinals(ordinals)
        if (float_format := self._output_format.as_float) and float_format.has_negative_zero:
            codes[ordinals == 0] = self.expected[rows[ordinals == 0]] & float_format.sign_bit
        return codes

    def _iterate_candidate_endpoints(self) -> Iterator[tuple[Array, Codes]]:
        """Yield (rows, codes) of the outputs near which a range of accepted outputs may end."""
        checker = self._checker
        oracle_values = self._oracle_values
        output_format = self._output_format
        all_rows = np.arange(len(self.expected))
        yield all_rows, self.expected
        yield all_rows, np.zeros_like(self.expected)
        tolerances = checker.compute_tolerances(self._inputs, oracle_values) * oracle_values["ulp"]
        for sign in (-1, 1):
            stored_values = np.clip(
                (oracle_values["high"] + sign * tolerances) / oracle_values["scale"], *checker.operation.output_range
            )
            yield (
                all_rows,
                output_format.from_stored_values(np.nan_to_num(stored_values, posinf=np.inf, neginf=-np.inf)),
            )
        yield from checker.list_alternative_outputs(self._inputs)

    def _make_probes(self) -> Probes:
        """Return the distinct probes, sorted by row and then by ordinal, including the type's limits for each row."""
        minimum, maximum = self._output_format.ordinal_limits
        input_count = len(self.expected)
        radius = 2 if self._output_format.bits == 64 else 1  # in float64, computing an endpoint also rounds
        candidates = [
            (np.arange(input_count), np.full(input_count, centre)) for centre in (minimum - radius, maximum + radius)
        ]
        candidates += [
            (rows, np.clip(self._output_format.to_ordinals(codes), minimum, maximum))
            for rows, codes in self._iterate_candidate_endpoints()
        ]
        rows, centres = map(np.concatenate, zip(*candidates, strict=True))
        order = np.argsort(centres)
        order = order[np.argsort(rows.astype(np.min_scalar_type(input_count - 1))[order], kind="stable")]
        rows = rows[order]
        centres = centres[order]
        # Each centre contributes the ordinals within `radius` of it that the previous centre has not.
        last = np.minimum(centres + radius, maximum)
        first = np.where(centres < minimum, minimum, np.maximum(centres - radius, np.roll(last, 1) + 1))
        counts = last - first + 1
        return rows.repeat(counts), (last + 1 - counts.cumsum()).repeat(counts) + np.arange(counts.sum())

    def _find_accepted_ranges(self) -> tuple[Array, Integers, Integers]:
        """Return the row, first ordinal and last ordinal of each range of accepted outputs."""
        rows, ordinals = self._make_probes()
        passes = self._accepts_outputs(rows, self._ordinals_to_codes(rows, ordinals))
        endpoints = []
        for sign, limit in zip((-1, 1), self._output_format.ordinal_limits, strict=True):
            last = np.flatnonzero(passes & ((ordinals == limit) | ~np.roll(passes, -sign)))
            rejected = np.where(ordinals[last] == limit, limit + sign, ordinals[(last + sign) % len(ordinals)])
            endpoints.append(self._bisect_endpoints(rows[last], ordinals[last], rejected))
        return rows[last], endpoints[0], endpoints[1]

    def _bisect_endpoints(self, rows: Array, accepted: Integers, rejected: Integers) -> Integers:
        """Return the last accepted ordinal from each of `accepted` towards `rejected`. Both arrays are overwritten."""
        while len(unresolved := np.flatnonzero((accepted + 1 != rejected) & (accepted - 1 != rejected))):
            a = accepted[unresolved]
            b = rejected[unresolved]
            middle = (a >> 1) + (b >> 1) + (a & b & 1)  # their sum may overflow
            passes = self._accepts_outputs(rows[unresolved], self._ordinals_to_codes(rows[unresolved], middle))
            accepted[unresolved] = np.where(passes, middle, a)
            rejected[unresolved] = np.where(passes, b, middle)
        return accepted

    def _assign_ranges(self, rows: Array, first: Integers, last: Integers) -> None:
        """Store one range of each row as its interval, and list the other ranges in `also`.

        The interval is the range that contains the expected output, unless only another range is too long to list.
        """
        centre = self._output_format.to_ordinals(self.expected[rows])
        is_long = last - MAX_ALSO_RANGE_LENGTH >= first
        is_main = np.where(np.isin(rows, rows[is_long]), is_long, (first <= centre) & (centre <= last))
        self.low[rows[is_main]] = self._ordinals_to_codes(rows[is_main], first[is_main])
        self.high[rows[is_main]] = self._ordinals_to_codes(rows[is_main], last[is_main])
        self.unrepresentable.update(np.flatnonzero(np.bincount(rows[is_long]) > 1).tolist())
        rows = rows[~is_main]
        first = first[~is_main]
        last = last[~is_main]
        for offset in range(MAX_ALSO_RANGE_LENGTH):
            in_range = first + offset <= last
            self._add_also(rows[in_range], self._ordinals_to_codes(rows[in_range], first[in_range] + offset))

    def _add_nan_and_opposite_zero(self) -> None:
        """Add to `also` the accepted outputs that have no ordinal of their own: NaN, and the zero of opposite sign."""
        if not (float_format := self._output_format.as_float):
            return
        candidates = []
        if float_format.has_nan:
            rows = np.flatnonzero(~float_format.is_nan(self.expected))
            candidates.append((rows, np.full(len(rows), float_format.nan_code, float_format.storage_dtype)))
        if float_format.has_negative_zero:
            spans_zero = (float_format.decode(self.low) <= 0) & (float_format.decode(self.high) >= 0)
            rows = np.flatnonzero(distinguishes_zero_signs(self._checker) | ~spans_zero)
            candidates.append((rows, ~self.expected[rows] & float_format.sign_bit))
        for rows, codes in candidates:
            passes = self._accepts_outputs(rows, codes)
            self._add_also(rows[passes], codes[passes])

    def _add_also(self, rows: Array, codes: Codes) -> None:
        """Add `codes` to `also` at `rows`, except those that equal the expected output."""
        is_unexpected = codes != self.expected[rows]
        for index, code in zip(rows[is_unexpected].tolist(), codes[is_unexpected].tolist(), strict=True):
            self.also.setdefault(index, set()).add(code)
