"""Loads the table of a formula from the cache, or builds it: pieces with error bounds that cover every input."""

import math
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import Any

import numpy as np

from sigref.expressions.graph import Formula
from sigref.expressions.segments import ordinal_to_float64, split_into_segments
from sigref.formats.registry import FloatFormat
from sigref.functions import shapes
from sigref.loops import records
from sigref.loops.records import Array, Table
from sigref.oracle.tables.evaluation_limit import EvaluationLimit
from sigref.oracle.tables.mirrors import find_canonical_reflection
from sigref.oracle.tables.pieces import NAN_PIECE, UNTABULATED_PIECE, Piece, TableConfig
from sigref.storage.cache import get_or_build, hash_packages

MAX_PIECES = (1 << 16) - 1  # `Table.bucket_index` holds piece indices in 16 bits


@cache
def _get_source_key() -> tuple[str, ...]:
    """Return the part of a cache key that identifies the code that builds tables."""
    return *shapes.get_cache_key(), hash_packages("oracle", "loops")


@lru_cache(maxsize=8)
def get_table(formula: Formula, config: TableConfig) -> Table:
    """Return the table of the unary `formula` with `config`, fitting it if it is not in the cache."""

    def build_rows() -> bytes:
        rows = np.concatenate([*_build_side(formula, config, 1), *_build_side(formula, config, -1)])
        return _limit_piece_count(rows, config).tobytes()

    key = formula.digest, config, _get_source_key()
    rows = np.frombuffer(get_or_build("table", key, build_rows), _make_row_dtype(config))
    starts = rows["start"].view(np.uint64).copy()
    starts[np.isnan(rows["start"])] = starts[np.isinf(rows["start"])] + np.uint64(1)  # the first NaN of each sign
    first_buckets = (starts[1:] - 1 >> records.BUCKET_SHIFT).astype(np.int64) + 1
    bucket_counts = np.diff(first_buckets, prepend=0, append=1 << (64 - records.BUCKET_SHIFT))
    bucket_index = np.repeat(np.arange(len(rows), dtype=np.uint16), bucket_counts)
    return Table(rows["piece"].copy(), np.append(starts, np.uint64(0)), bucket_index)


def _limit_piece_count(rows: Array, config: TableConfig) -> Array:
    """Return at most `MAX_PIECES` rows, replacing each of the densest binades of `rows` by an untabulated piece."""
    while len(rows) > MAX_PIECES:
        binades = (rows["start"].view(np.uint64) >> np.uint64(52)).astype(np.intp)
        indices = np.flatnonzero((binades == np.bincount(binades).argmax()) & (rows["start"] != 0))
        rows["piece"][indices[0]] = UNTABULATED_PIECE.to_record(config)
        rows = np.delete(rows, indices[1:])
    return rows


def _make_row_dtype(config: TableConfig) -> np.dtype[Any]:
    """Return the dtype of a row: a piece with its first input."""
    return np.dtype([("start", "f8"), ("piece", config.piece_dtype)])


def _make_rows(pieces: Iterable[tuple[float, Piece]], config: TableConfig) -> Array:
    return np.array([(start, piece.to_record(config)) for start, piece in pieces], _make_row_dtype(config))


def _build_side(formula: Formula, config: TableConfig, sign: int) -> list[Array]:
    """Return the rows for the inputs of `sign`, outward from zero, including infinity and NaN."""
    from sigref.oracle.tables.fitter import make_single_input_piece  # not imported if the table is cached

    reflection = find_canonical_reflection(formula, sign)
    fitted_sign = sign * reflection.x_sign

    def build_rows() -> bytes:
        return _make_rows(_fit_side(reflection.formula, config, fitted_sign), config).tobytes()

    key = reflection.formula.digest, fitted_sign, config, _get_source_key()
    finite_rows = np.frombuffer(get_or_build("side", key, build_rows), _make_row_dtype(config)).copy()
    reflection.reflect_pieces(finite_rows["start"], finite_rows["piece"])
    zero, infinity = ((x, make_single_input_piece(formula, x)) for x in (math.copysign(0, sign), sign * math.inf))
    return [_make_rows([zero], config), finite_rows, _make_rows([infinity, (math.nan, NAN_PIECE)], config)]


def _fit_side(formula: Formula, config: TableConfig, sign: int) -> Iterator[tuple[float, Piece]]:
    """Yield the pieces of `formula` for the finite, nonzero inputs of `sign`, each with its first input."""
    from sigref.oracle.tables.fitter import Fitter, make_single_input_piece

    input_format = config.input_format
    limits = EvaluationLimit(config.max_evaluations), EvaluationLimit(config.max_evaluations)
    for segment in split_into_segments(formula)[::sign]:
        if segment.first * sign < 0:
            continue
        low, high = sorted(abs(ordinal_to_float64(ordinal)) for ordinal in (segment.first, segment.last))
        first, last = _get_code_range(input_format, low, high)
        if first == last:
            x = sign * input_format.decode_scalar(first)
            yield x, make_single_input_piece(formula, x)
        elif first < last:
            pieces = Fitter(segment.formula, config, sign, (first, last), limits).cover_all()
            magnitudes = input_format.decode(input_format.make_codes([code for code, _ in pieces])).tolist()
            yield from ((sign * magnitude, piece) for magnitude, (_, piece) in zip(magnitudes, pieces, strict=True))


def _get_code_range(input_format: FloatFormat, low: float, high: float) -> tuple[int, int]:
    """Return the first and the last code of `input_format` in the positive interval [`low`, `high`]."""
    first, last = input_format.encode([low, high]).tolist()
    if input_format.decode_scalar(first) < low:
        first += 1
    if input_format.decode_scalar(last) > high:
        last -= 1
    return first, last
