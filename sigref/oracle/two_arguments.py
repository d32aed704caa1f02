"""Evaluates a function of two arguments from tables of unary functions."""

import numpy as np

from sigref.expressions.graph import Formula
from sigref.formats.registry import Floats
from sigref.functions.catalog import Function, Pairing
from sigref.jit import entry_points
from sigref.loops.records import FACTOR, LABEL, SHIFT, STICKY_RESIDUAL, FormatConstants, OracleValues
from sigref.oracle.tables.loader import get_table
from sigref.oracle.tables.pieces import WIDE, TableConfig


def fill_pair_values(
    oracle_values: OracleValues, function: Function, first: Floats, second: Floats, constants: FormatConstants
) -> None:
    """Fill `oracle_values` with `function` at (`first`, `second`), rounded to the format with `constants`.

    For a unary function, the argument is the unevaluated sum `first` + `second`.
    """
    pair_kind = {Pairing.LABEL: LABEL, Pairing.FACTOR: FACTOR}.get(function.pairing or Pairing.DIFFERENCE, SHIFT)
    tables = [get_table(curve, WIDE) for curve in function.get_unary_curves()]
    signed_second = -second if function.pairing is Pairing.DIFFERENCE else second
    entry_points.LOOK_UP_PAIR_VALUES(tables[0], tables[-1], constants, pair_kind, first, signed_second, oracle_values)
    entry_points.ROUND_VALUES(constants, oracle_values)


def _look_up_approximately(curve: Formula, x: Floats, config: TableConfig) -> Floats:
    values = np.empty(len(x))
    entry_points.LOOK_UP_APPROXIMATE_VALUES(get_table(curve, config), x, values)
    return values


def add_cancellation_terms(
    oracle_values: OracleValues,
    function: Function,
    x: Floats,
    second: Floats,
    config: TableConfig,
    constants: FormatConstants,
) -> None:
    """Fill the `cancellation` and `flushable_term` columns of `oracle_values` from the terms of `function`.

    The terms are looked up in tables with `config`. A row whose cancellation is not finite becomes undecided.
    """
    labels = second if function.takes_label else np.zeros(len(x))
    has_terms = ((labels > 0) & (labels < 1)) | (not function.definition.soft_terms)
    indices = np.flatnonzero(np.isfinite(x) & np.isfinite(oracle_values["high"]) & has_terms)
    x = x[indices]
    labels = labels[indices]
    scales = oracle_values["scale"][indices]
    with np.errstate(all="ignore"):
        curves_by_term = (
            [_look_up_approximately(curve, x, config) for curve in function.get_unary_curves(term)]
            for term in function.terms
        )
        terms = np.stack([(1 - labels) * curves[0] + labels * curves[-1] for curves in curves_by_term])
        cancelled = np.minimum(np.maximum(terms, 0).sum(axis=0), np.maximum(-terms, 0).sum(axis=0))
        max_subnormal_term = abs(terms).max(axis=0, where=abs(terms) < constants.smallest_normal, initial=0)
        oracle_values["cancellation"][indices] = 2 * (cancelled * scales)
        oracle_values["flushable_term"][indices] = (max_subnormal_term if function.takes_label else cancelled) * scales
    min_error_bounds = np.where(np.isfinite(oracle_values["cancellation"][indices]), STICKY_RESIDUAL, np.inf)
    oracle_values["abs_error_bound"][indices] = np.maximum(oracle_values["abs_error_bound"][indices], min_error_bounds)
