"""Exact values of operations: polynomial tables give most of them, and mpmath those that the tables leave undecided."""

from sigref.expressions.float64 import evaluate_in_float64
from sigref.oracle.evaluator import (
    CHUNK_SIZE,
    MAX_DIRECT_EVALUATIONS,
    compute_ulp_errors,
    evaluate_exact_inputs,
    evaluate_in_chunks,
    evaluate_values,
    get_format_constants,
    get_rounded_codes,
    get_tables,
    make_empty_tables,
    precompile_loops,
    refine_values,
    round_correctly,
    round_with_mpmath,
    validate_declarations,
)

__all__ = [
    "CHUNK_SIZE",
    "MAX_DIRECT_EVALUATIONS",
    "compute_ulp_errors",
    "evaluate_exact_inputs",
    "evaluate_in_chunks",
    "evaluate_in_float64",
    "evaluate_values",
    "get_format_constants",
    "get_rounded_codes",
    "get_tables",
    "make_empty_tables",
    "precompile_loops",
    "refine_values",
    "round_correctly",
    "round_with_mpmath",
    "validate_declarations",
]
