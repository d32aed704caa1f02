"""Search for inputs whose exact values lie nearest to a rounding tie, and write them to specs/hard-cases.csv.

    python -m tools.find_hard_cases [FUNCTION ...]

It replaces the rows of the functions named. By default these are the built-in functions of one argument that have none.
16-bit types are searched exhaustively, float32 for 2^-28 ≤ |x| < 2^17, and float64 by a seeded sample.
One case at most is kept from each binade, so that no family of near-ties dominates the list.
"""

import math
import sys
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from sigref import oracle
from sigref.formats.registry import COMMON_FLOATS, Codes, FloatFormat
from sigref.functions.catalog import BUILT_IN, Function
from sigref.functions.operation import Operation
from sigref.inputs import edge_cases, sampling
from sigref.oracle import mp_oracle

MAX_CASE_COUNT = 24
FLOAT64_SAMPLE_COUNT = 1 << 25


def generate_candidates(operation: Operation) -> Iterator[Codes]:
    """Yield batches of the input codes of `operation` to search."""
    float_format = operation.input_format
    rng = np.random.default_rng(0)
    if float_format.bits == 16:
        yield float_format.enumerate_codes()
    elif float_format.bits == 32:
        for sign in (1, -1):
            first_code = float_format.round_to_code(sign * 2.0**-28)
            last_code = float_format.round_to_code(sign * 2.0**17)
            yield from sampling.iterate_code_range(float_format, first_code, last_code, 2**32, rng)
    else:
        for _ in range(FLOAT64_SAMPLE_COUNT // sampling.BATCH_SIZE):
            yield sampling.sample_unsaturated_inputs(operation, sampling.BATCH_SIZE, rng)


def compute_hardness_bits(operation: Operation, float_format: FloatFormat, code: int) -> float:
    """Return −log2 of the distance in ULP between the exact value at the input `code` and the nearest tie."""
    value = mp_oracle.evaluate_exact(operation.function, (float_format.decode_scalar(code),), float_format)
    if isinstance(value, float):
        return 0
    value_in_ulps = value / Fraction(2) ** float_format.compute_ulp_exponent(value)
    distance = abs(2 * (value_in_ulps % 1) - 1) / 2
    return math.log2(distance.denominator) - math.log2(distance.numerator) if distance else math.inf


def find_hardest_cases(operation: Operation, float_format: FloatFormat) -> list[tuple[float, int]]:
    """Return (hardness in bits, input code) for the hardest inputs of `operation`, at most one per binade."""
    hardest_by_binade: dict[int, tuple[float, int]] = {}  # (absolute error in ULP, code)
    for codes in generate_candidates(operation):
        oracle_values = oracle.evaluate_values(operation, (codes,), with_terms=False)
        with np.errstate(all="ignore"):
            scaled_output = oracle_values["rounded"] * oracle_values["scale"]
            error = (scaled_output - oracle_values["high"] - oracle_values["low"]) / oracle_values["ulp"]
        abs_error = np.nan_to_num(abs(error), posinf=0)  # an overflow is near no tie
        if abs_error.max() <= 0.4999:
            continue
        for index in np.argpartition(-abs_error, 63)[:64]:
            binade = int(codes[index]) >> (float_format.precision - 1)
            candidate = abs_error[index], int(codes[index])
            hardest_by_binade[binade] = max(hardest_by_binade.get(binade, (0, 0)), candidate)
    cases = [(compute_hardness_bits(operation, float_format, code), code) for _, code in hardest_by_binade.values()]
    return sorted(cases, reverse=True)[:MAX_CASE_COUNT]


def generate_csv_rows(function: Function) -> Iterator[str]:
    """Yield the CSV rows of `function` for every common float format of at least 16 bits."""
    for float_format in COMMON_FLOATS.values():
        if float_format.bits < 16:
            continue
        cases = find_hardest_cases(Operation(function, float_format, float_format), float_format)
        for bits, code in cases:
            if bits > 8:
                yield f"{function.name},{float_format.name},{float_format.format_hex(code)},{bits:.1f}"


def main(names: list[str]) -> None:
    """Rewrite the rows of the functions `names`, or add rows for the unary functions that have none."""
    lines = edge_cases.HARD_CASES_PATH.read_text("utf-8").splitlines()
    present_names = {line.split(",")[0] for line in lines}
    missing_functions = [
        function for function in BUILT_IN.listed_functions if function.arity == 1 and function.name not in present_names
    ]
    for function in map(BUILT_IN.get_function, names) if names else missing_functions:
        lines = [*(line for line in lines if line.split(",")[0] != function.name), *generate_csv_rows(function)]
        edge_cases.HARD_CASES_PATH.write_text("\n".join(lines) + "\n", "utf-8", newline="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
