"""Covers a smooth formula with pieces, by bisecting its inputs until each range has a trivial or polynomial piece."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from sigref.expressions import intervals
from sigref.expressions.enclosures import DomainError, UndecidedSignError
from sigref.expressions.evaluation import RoundingStatus
from sigref.expressions.graph import Formula, Op, walk_nodes
from sigref.formats.literals import floor_log2, to_float
from sigref.oracle import mp_oracle
from sigref.oracle.tables.chebyshev import Series
from sigref.oracle.tables.evaluation_limit import EvaluationLimit
from sigref.oracle.tables.pieces import (
    NAN_PIECE,
    NARROW,
    NO_EXACT_PART,
    UNTABULATED_PIECE,
    ExactPart,
    Piece,
    TableConfig,
)
from sigref.oracle.tables.polynomials import MIN_NODE_U, PolynomialFitter
from sigref.oracle.tables.sample_points import (
    INITIAL_BITS,
    MAX_BITS,
    Sample,
    estimate_exponent,
    find_asymptotes,
    find_chords,
)
from sigref.oracle.tables.smoothness import SmoothnessCheck
from sigref.oracle.tables.trivial_pieces import SampledInterval, find_trivial_piece

FAILED_SMOOTHNESS_COST = 10  # in evaluations; these checks are most of the work for a formula that is nowhere smooth
SINGLE_INPUT_COST = 4  # of the piece for one input, in evaluations
MAX_SINGLE_INPUTS = 2  # a range of at most this many inputs gets one piece for each
MIN_RETRY_BINADES = 4  # after consecutive failures, only ranges of at least this many binades are tried
ASYMPTOTE_BITS = 16  # a value that agrees with an asymptote to this many bits is near it
MIN_DOMINANCE_BITS = 3  # an exact part must exceed its residual by this many bits

CodedPiece = tuple[int, Piece]  # a piece with the code of its first input


class CodeBlock(NamedTuple):
    """An aligned range of `width` codes, without their sign bit. Within a binade, its inputs are evenly spaced."""

    start: int
    width: int

    def split_in_half(self) -> tuple["CodeBlock", "CodeBlock"]:
        """Return the lower and the upper half."""
        half_width = self.width // 2
        return CodeBlock(self.start, half_width), CodeBlock(self.start + half_width, half_width)


def make_single_input_piece(formula: Formula, x: float) -> Piece:
    """Return a piece that holds mpmath's value and sensitivity of `formula` at `x`, which may be ±0 or ±inf."""
    number, status = mp_oracle.evaluate_curve(formula, x)
    if status is RoundingStatus.UNKNOWN:  # the function may declare a limit
        return UNTABULATED_PIECE
    if isinstance(number, float) and number != 0:
        return Piece(constant=number)
    high, low, scale = mp_oracle.to_double_double(number)
    is_differentiable = not any(node.op is Op.MINIMUM for node in walk_nodes(formula))
    sensitivity = to_float(mp_oracle.compute_sensitivity(formula, (x,)) * Fraction(scale)) if is_differentiable else 0.0
    return Piece(constant=high, coefficients=(low, sensitivity), scale=scale, u_offset=1.0, status=status)


class Fitter:
    """Fits the branch-free `formula` at the inputs of `sign` whose unsigned codes are in the closed `code_range`.

    `limits` has one evaluation limit for |x| < 2 and one for |x| ≥ 2, so that neither range can starve the other.
    """

    def __init__(
        self,
        formula: Formula,
        config: TableConfig,
        sign: int,
        code_range: tuple[int, int],
        limits: tuple[EvaluationLimit, EvaluationLimit],
    ) -> None:
        self._formula = formula
        self._config = config
        self._sign = sign
        self._first_code, self._last_code = code_range
        self._limits = limits
        self._limit = limits[0]
        self._binade_width = 1 << (config.input_format.precision - 1)  # in codes
        self._smoothness = SmoothnessCheck(formula)
        self._allows_quadratic = config is NARROW
        self._asymptotes: list[ExactPart] = []
        if config.accuracy_bits >= 32:
            self._asymptotes = find_asymptotes(formula, sign, allow_quadratic=self._allows_quadratic)
        self._get_sample = lru_cache(maxsize=256)(lambda code: self._take_sample(self._decode_input(code)))

    def cover_all(self) -> list[CodedPiece]:
        """Return the pieces for all the codes, in order."""
        root = CodeBlock(0, self._config.input_format.sign_bit)
        if pieces := list(self._try_fit(root) or ()):
            return pieces
        for block, limit in zip(root.split_in_half(), self._limits, strict=True):
            self._limit = limit
            limit.reset_failures()
            pieces += self._cover_block(block)
        return pieces

    def _cover_block(self, block: CodeBlock) -> list[CodedPiece]:
        """Return the pieces for `block`, in order. Inputs that get no fit have `UNTABULATED_PIECE`."""
        first, last = self._clip_block(block)
        if first > last:
            return []
        is_binade = block.width <= self._binade_width
        if self._limit.is_exhausted or (is_binade and not self._limit.allows_subdivision):
            return [(first, UNTABULATED_PIECE)]
        if is_binade:
            return self._cover_binade(block)
        if pieces := list(self._try_fit(block) or ()):
            self._limit.reset_failures()
            return pieces
        if not self._limit.allows_subdivision and block.width <= MIN_RETRY_BINADES * self._binade_width:
            return [(first, UNTABULATED_PIECE)]
        lower, upper = block.split_in_half()
        if abs(self._decode_input(block.start)) >= 2:
            return self._cover_block(lower) + self._cover_block(upper)
        upper_pieces = self._cover_block(upper)  # inputs nearer to 1 have priority for the remaining evaluations
        return self._cover_block(lower) + upper_pieces

    def _cover_binade(self, block: CodeBlock) -> list[CodedPiece]:
        """Return the pieces for the binade `block`. If it exceeds its limit, the last one is `UNTABULATED_PIECE`."""
        pieces: list[CodedPiece] = []
        with self._limit.limit_binade():
            for piece in self._subdivide_block(block):
                pieces.append(piece)
            return pieces
        if not pieces or self._limit.failure_count > 1:  # so that consecutive failures form one range
            return [(self._clip_block(block)[0], UNTABULATED_PIECE)]
        return [*pieces[:-1], (pieces[-1][0], UNTABULATED_PIECE)]

    def _subdivide_block(self, block: CodeBlock) -> Iterator[CodedPiece]:
        """Yield the pieces for `block`, which lies within one binade, bisecting it until each part has a fit."""
        first, last = self._clip_block(block)
        if last - first < MAX_SINGLE_INPUTS:
            for code in range(first, last + 1):
                self._limit.spend_evaluations(SINGLE_INPUT_COST)
                yield code, make_single_input_piece(self._formula, float(self._decode_input(code)))
        elif pieces := self._try_fit(block):
            yield from pieces
        else:
            for half in block.split_in_half():
                yield from self._subdivide_block(half)

    def _try_fit(self, block: CodeBlock) -> Iterable[CodedPiece] | None:
        """Return the pieces from one fit over `block`, or None if it must be bisected."""
        first, last = self._clip_block(block)
        if last - first < MAX_SINGLE_INPUTS or not first < block.start + block.width // 2 <= last:
            return None
        try:
            is_smooth = self._is_smooth(self._decode_input(first), self._decode_input(last))
            return self._fit_block(block, first, last) if is_smooth else None
        except DomainError:  # only the smoothness check raises it, and proves it for the entire block
            return [(first, NAN_PIECE)]
        except UndecidedSignError:
            return None

    def _clip_block(self, block: CodeBlock) -> tuple[int, int]:
        """Return the first and the last code of `block` that are in the range to fit."""
        return max(block.start, self._first_code), min(block.start + block.width - 1, self._last_code)

    def _decode_input(self, code: int) -> Fraction:
        """Return the signed input with the unsigned `code`. The code of infinity gives the next power of two."""
        input_format = self._config.input_format
        fraction_bits = input_format.precision - 1
        binade_index = max(code >> fraction_bits, 1) - 1
        significand = code - (binade_index << fraction_bits)
        exponent = binade_index + input_format.min_exponent - fraction_bits
        return Fraction(self._sign * significand << max(exponent, 0), 1 << max(-exponent, 0))

    def _decode_endpoints(self, block: CodeBlock) -> tuple[Fraction, Fraction]:
        """Return the first input of `block`, and the first input after it."""
        return self._decode_input(block.start), self._decode_input(block.start + block.width)

    def _take_sample(self, x: Fraction, bits: int = INITIAL_BITS) -> Sample:
        """Sample the formula at `x`, and charge the evaluation limit in proportion to the precision it needed."""
        try:
            sample = Sample(self._formula, x, bits)
        except UndecidedSignError:
            self._limit.spend_evaluations(MAX_BITS // INITIAL_BITS)
            raise
        self._limit.spend_evaluations(sample.bits // INITIAL_BITS)
        return sample

    def _is_smooth(self, a: Fraction, b: Fraction) -> bool:
        """Return True if the formula is smooth on the finite inputs from `a` to `b`, and charge the evaluation limit.

        Raise `DomainError` if all of them are outside the domain.
        """
        max_finite = Fraction(self._config.input_format.max_finite)
        low, high = sorted(min(abs(x), max_finite) * self._sign for x in (a, b))
        is_smooth = self._smoothness.is_smooth(float(low), float(high))
        self._limit.spend_evaluations(1 if is_smooth else FAILED_SMOOTHNESS_COST)
        return is_smooth

    def _is_defined_and_smooth(self, a: Fraction, b: Fraction) -> bool:
        """Return `_is_smooth`, or False outside the domain: a fit may extend beyond the inputs that it serves."""
        try:
            return self._is_smooth(a, b)
        except DomainError:
            return False

    def _fit_block(self, block: CodeBlock, first: int, last: int) -> Iterable[CodedPiece] | None:
        """Return pieces for the codes `first` to `last` of `block`, where the formula is smooth, or None."""
        samples = [self._get_sample(code) for code in (first, (first + last + 1) // 2, last)]
        interval = SampledInterval(self._config, self._select_exact_part(samples), samples)
        margin = max(min((last - first) >> 6, self._binade_width >> 6), 1)
        extra_codes = (first + margin, (3 * first + last) // 4, (first + 3 * last) // 4, last - margin)
        if piece := find_trivial_piece(interval, map(self._get_sample, extra_codes)):
            return [(first, piece)]
        fitter = PolynomialFitter(interval, self._take_sample)
        if block.start and block.width <= self._binade_width:
            start, end = self._decode_endpoints(block)
            is_unclipped = (first, last + 1) == (block.start, block.start + block.width)
            series = fitter.fit_series(start, end) if is_unclipped or self._is_defined_and_smooth(start, end) else None
            return self._split_series(block, fitter, series) if series else None
        if interval.exact_part == NO_EXACT_PART and self._is_near_asymptote(samples):
            return None  # without the asymptote as the exact part, every tie there would be left to mpmath
        piece = self._fit_power_series(fitter, samples[0].x, samples[-1].x)
        return [(first, piece)] if piece else None

    def _fit_power_series(self, fitter: PolynomialFitter, first_x: Fraction, last_x: Fraction) -> Piece | None:
        """Return one piece from `first_x` to `last_x`, in powers of x or, for float64, of 1 / x; or None.

        The formula must also be smooth at the nodes, which extend to u = `MIN_NODE_U`.
        """
        outer_radius = self._sign * Fraction(2) ** (floor_log2(last_x) + 1)
        inner_radius = self._sign * Fraction(2) ** floor_log2(first_x)
        piece = None
        if self._is_defined_and_smooth(min(first_x, outer_radius * MIN_NODE_U, key=abs), outer_radius):
            piece = fitter.fit_power_series(outer_radius, is_inverse=False)
        if piece or self._config.input_format.bits != 64:
            return piece
        if self._is_defined_and_smooth(inner_radius, max(last_x, inner_radius / MIN_NODE_U, key=abs)):
            return fitter.fit_power_series(inner_radius, is_inverse=True)
        return None

    def _is_near_asymptote(self, samples: list[Sample]) -> bool:
        """Return True if any of `samples` agrees with an asymptote to `ASYMPTOTE_BITS` bits."""
        return any(
            intervals.get_max_exponent(sample.compute_residual(asymptote))
            < estimate_exponent(asymptote(sample.x)) - ASYMPTOTE_BITS
            for sample, asymptote in product(samples, self._asymptotes)
        )

    def _select_exact_part(self, samples: list[Sample]) -> ExactPart:
        """Return the exact part with the smallest residual at `samples`, if that is small and of constant sign."""
        candidates = [*self._asymptotes, *find_chords(samples)]
        if self._allows_quadratic and not self._is_near_asymptote(samples):  # a sweep is faster along a line
            candidates += find_chords(samples, times_x=True)
        best_candidate = NO_EXACT_PART
        best_exponent: float = -MIN_DOMINANCE_BITS
        for candidate in dict.fromkeys(candidates):
            values = [candidate(sample.x) for sample in samples]
            if values[0] * values[-1] <= 0:
                continue
            residuals = [sample.compute_residual(candidate) for sample in samples]
            relative_exponent = max(
                intervals.get_max_exponent(residual) - estimate_exponent(value)
                for residual, value in zip(residuals, values, strict=True)
            )
            signs = {intervals.get_sign(residual) for residual in residuals} - {None}
            if relative_exponent < best_exponent and len(signs) < 2:
                best_candidate = candidate
                best_exponent = relative_exponent
        return best_candidate

    def _split_series(self, block: CodeBlock, fitter: PolynomialFitter, series: Series) -> Iterator[CodedPiece]:
        """Yield the pieces for `block`, bisecting its `series` until each part can be truncated to a piece."""
        first, last = self._clip_block(block)
        if last - first < MAX_SINGLE_INPUTS:
            yield from self._subdivide_block(block)
            return
        piece = fitter.truncate_to_piece(series)
        if piece and fitter.assign_interval(piece, *self._decode_endpoints(block)):
            yield first, piece
        elif piece or not fitter.is_accurate_at_maximum(series):  # it failed verification, or is too close to a root
            for half in block.split_in_half():
                yield from self._subdivide_block(half)
        else:
            for half, half_series in zip(block.split_in_half(), series.bisect_domain(), strict=True):
                yield from self._split_series(half, fitter, half_series)
