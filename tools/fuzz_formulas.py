"""Compare sigref's values of seeded random formulas, and of their derivatives, with MPFR's.

    python -m tools.fuzz_formulas --seed 1 --count 2000 --jobs 2

Formula number i depends only on the seed and i, so `--start i --count 1` reproduces a failure. The exit status is 1 if
any formula raises anything but a `UsageError`, or has a value outside MPFR's interval.
"""

import argparse
import math
import random
import sys
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import Any

import gmpy2
import numpy as np

import sigref
from sigref import oracle
from sigref.functions.catalog import Catalog
from sigref.functions.operation import Operation
from sigref.loops.records import AMBIGUOUS, UNKNOWN
from sigref.oracle import untabulated
from tools.mpfr_reference import DomainError, Evaluator, Interval, Tree, UndecidedError

X: Tree = ("x",)
ONE: Tree = ("constant", "1")
CONSTANTS = ("0.25", "0.5", "1", "1", "2", "3", "10", "0.1", "1.702", "0.044715", "55", "1e-3", "-1", "-0.5", "-3")
SINGULARITIES = ("1", "2", "-55", "0.25", "-1.5", "0.3", "7", "-0.001", "100.5")
UNARY = ("exp", "expm1", "log", "log1p", "sqrt", "tanh", "atan", "erf", "erfc", "abs", "sigmoid", "softplus", "-")
BINARY = ("+", "+", "-", "-", "*", "*", "*", "/", "/", "min", "max")
EXPONENTS = ("2", "2", "3", "4", "-1", "-2", "1.5", "0.3")
PRECISIONS = (192, 1024, 6144)
SINGULAR_PERIOD = 3  # one formula in this many has a removable singularity
FLOAT64_PERIOD = 101  # one in this many also gets a float64 table
CHECK_PERIOD = 53  # one in this many also runs `sigref.check`


@dataclass
class Outcome:
    """The result of testing one formula."""

    index: int
    formula: str
    counts: Counter[str] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)
    usage_error: str | None = None
    cpu_seconds: float = 0.0


def generate_tree(rng: random.Random, operator_count: int) -> Tree:
    """Return a random tree that depends on x and has `operator_count` operators."""
    if not operator_count:
        return X
    remaining = operator_count - 1
    choice = rng.random()
    if choice < 0.42:
        return rng.choice(UNARY), generate_tree(rng, remaining)
    if choice < 0.5:
        return "**", generate_tree(rng, remaining), rng.choice(EXPONENTS)
    constant = "constant", rng.choice(CONSTANTS)
    if choice < 0.75:
        return rng.choice(BINARY), *rng.sample([generate_tree(rng, remaining), constant], 2)
    left_count = rng.randint(0, remaining)
    left = generate_tree(rng, left_count)
    right = generate_tree(rng, remaining - left_count)
    if choice < 0.79:
        return "if", generate_tree(rng, rng.randint(0, 1)), constant, left, right
    return ("*" if left == right else rng.choice(BINARY)), left, right


def generate_singular_tree(rng: random.Random, singularity: str) -> Tree:
    """Return a random tree that contains a quotient which is 0/0 at x = `singularity`."""
    offset: Tree = "-", X, ("constant", singularity)
    scaled = rng.choice([offset, ("*", ("constant", rng.choice(CONSTANTS)), offset)])
    vanishing: list[Tree] = [(name, scaled) for name in ("expm1", "log1p", "tanh", "atan", "erf")]
    vanishing += [("-", ONE, ("exp", ("-", scaled))), ("-", ("sqrt", ("+", ONE, scaled)), ONE)]
    vanishing += [("log", ("/", X, ("constant", singularity))), ("-", ("sigmoid", scaled), ("constant", "0.5"))]
    operands = [rng.choice(vanishing), rng.choice([offset, offset, rng.choice(vanishing)])]
    quotient = "/", *rng.sample(operands, 2)
    combined = rng.choice("+*"), quotient, generate_tree(rng, rng.randint(0, 2))
    return rng.choice([quotient, combined, (rng.choice(UNARY), quotient)])


def format_tree(tree: Tree) -> str:
    """Return `tree` in sigref's formula syntax."""
    match tree:
        case ("x",):
            return "x"
        case ("constant", text):
            return f"({text})" if text.startswith("-") else str(text)
        case ("**", base, exponent):
            return f"({format_tree(base)} ** {exponent})"
        case ("if", left, right, if_less, otherwise):
            return (
                f"({format_tree(if_less)} if {format_tree(left)} < {format_tree(right)} else {format_tree(otherwise)})"
            )
        case ("+" | "-" | "*" | "/" as operator, left, right):
            return f"({format_tree(left)} {operator} {format_tree(right)})"
        case ("-", operand):
            return f"(-{format_tree(operand)})"
    return f"{tree[0]}({', '.join(map(format_tree, tree[1:]))})"


def generate_inputs(rng: random.Random, dtype: str, center: float, count: int) -> Any:
    """Return `center` and its neighbours, and `count` random inputs each at all scales, near `center` and moderate."""
    limits = np.finfo(dtype)
    exponents = [rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 1) for _ in range(count)]
    values = [center, *(np.nextafter(limits.dtype.type(center), limits.dtype.type(end)) for end in (-np.inf, np.inf))]
    values += [rng.choice((-1, 1)) * 2**exponent for exponent in exponents]
    values += [center * (1 + rng.choice((-1, 1)) * 2 ** -rng.uniform(0, limits.nmant)) for _ in range(count)]
    values += [rng.choice((-1, 1)) * 2 ** rng.uniform(-6, 10) for _ in range(count)]
    return np.array(values, dtype)


def round_interval(interval: Interval, dtype: str) -> tuple[float, float]:
    """Return the endpoints of `interval`, each rounded to nearest in `dtype`."""
    context = gmpy2.ieee(np.finfo(dtype).bits)
    return float(context.plus(interval.low)), float(context.plus(interval.high))


def compute_expected(tree: Tree, x: Fraction, dtype: str, *, is_derivative: bool) -> tuple[float, float] | None:
    """Return the bounds of the correctly rounded value at `x`: NaNs outside the domain, and None if there are none."""
    bounds = None
    for precision in PRECISIONS:
        try:
            dual = Evaluator(x, precision, with_derivative=is_derivative).evaluate_tree(tree)
        except DomainError:
            return None if is_derivative else (math.nan, math.nan)  # sigref does not check a derivative there
        except UndecidedError:
            continue
        bounds = round_interval(dual.derivative if is_derivative else dual.value, dtype)
        if bounds[0] == bounds[1]:
            break
    return bounds if bounds and bounds[0] <= bounds[1] else None


def compute_expected_limit(tree: Tree, x: Fraction, dtype: str, *, is_derivative: bool) -> tuple[float, float] | None:
    """Return the rounded limit at `x`, twice, if the values at distances of 2^−1200 and 2^−1500 on both sides agree."""
    probes = [x + Fraction(sign, 2**shift) for sign in (-1, 1) for shift in (1200, 1500)]
    values = {compute_expected(tree, probe, dtype, is_derivative=is_derivative) for probe in probes}
    return values.pop() if len(values) == 1 else None


def compare_values(
    outcome: Outcome, tree: Tree, name: str, inputs: Any, singularity: str | None, *, use_table: bool
) -> None:
    """Record in `outcome` how sigref's values of the function `name` at `inputs` compare with MPFR's."""
    dtype = inputs.dtype.name
    is_derivative = name != outcome.formula
    operation = Operation.from_names(Catalog.from_sources((), [name]).get_function(name), dtype)
    # `correctly_rounded` evaluates a few inputs directly, and fits a table for more.
    batches = [inputs] if use_table else np.split(inputs, len(inputs))
    actuals = np.concatenate([sigref.correctly_rounded(name, batch) for batch in batches])
    for x, actual in zip(inputs.tolist(), actuals.tolist(), strict=True):
        compute = compute_expected_limit if singularity and x == Fraction(singularity) else compute_expected
        expected = compute(tree, Fraction(x), dtype, is_derivative=is_derivative)
        if expected is None:
            category = "undecided by MPFR"
        elif expected[0] <= actual <= expected[1] or (math.isnan(expected[0]) and math.isnan(actual)):
            category = "undecided by MPFR" if expected[0] < expected[1] else "equal"
        else:
            category = classify_difference(operation, x, actual, expected, use_table=use_table)
        outcome.counts[f"{dtype} {'table' if use_table else 'direct'} values {category}"] += 1
        if category == "wrong":
            source = "table" if use_table else "direct"
            outcome.failures.append(f"{name} at {dtype} x = {x!r} ({source}): {actual!r}, expected {expected}")


def classify_difference(
    operation: Operation, x: float, actual: float, expected: tuple[float, float], *, use_table: bool
) -> str:
    """Return "wrong", unless sigref declares that it has no value at `x`, or that it accepts both sides of a tie."""
    codes = (operation.input_format.encode([x]),)
    oracle_value = (
        oracle.evaluate_values(operation, codes, with_terms=False)
        if use_table
        else oracle.evaluate_exact_inputs(operation, [x])
    )
    if oracle_value["status"][0] == UNKNOWN:
        return "unknown to sigref"
    is_tie = (
        abs((expected[0] * oracle_value["scale"][0] - oracle_value["high"][0]) - oracle_value["low"][0])
        == oracle_value["ulp"][0] / 2
    )
    return "on a declared tie" if oracle_value["status"][0] == AMBIGUOUS and is_tie else "wrong"


def run_case(seed: int, index: int) -> Outcome:
    """Test formula number `index` of `seed` and its derivative directly, and one of the two through its tables."""
    rng = random.Random(f"{seed} {index}")
    singularity = rng.choice(SINGULARITIES) if index % SINGULAR_PERIOD == 0 else None
    tree = generate_singular_tree(rng, singularity) if singularity else generate_tree(rng, rng.randint(2, 6))
    center = float(singularity or rng.choice(CONSTANTS))
    outcome = Outcome(index, format_tree(tree))
    names = outcome.formula, f"({outcome.formula})_grad"
    tabulated_name = names[index % 2]
    start_time = time.process_time()
    try:
        for name in names:
            for dtype in ("float32", "float64"):
                compare_values(
                    outcome, tree, name, generate_inputs(rng, dtype, center, 2), singularity, use_table=False
                )
        for dtype in ("float32", "float64") if index % FLOAT64_PERIOD == FLOAT64_PERIOD - 1 else ("float32",):
            inputs = generate_inputs(rng, dtype, center, 32)
            compare_values(outcome, tree, tabulated_name, inputs, singularity, use_table=True)
        if index % CHECK_PERIOD == CHECK_PERIOD - 1:
            run_check(outcome, tabulated_name)
    except sigref.UsageError as error:
        outcome.usage_error = str(error)
    except Exception:
        outcome.failures.append(traceback.format_exc(limit=-6))
    outcome.cpu_seconds = time.process_time() - start_time
    return outcome


def run_check(outcome: Outcome, name: str) -> None:
    """Record a failure in `outcome` unless `sigref.check` passes the correctly rounded float32 function `name`."""
    report = sigref.check(lambda x: sigref.correctly_rounded(name, x), name, "float32", effort="quick")
    outcome.counts["checks"] += 1
    outcome.counts["checks with an untabulated range"] += bool(untabulated.find_ranges(report.results[0].operation))
    if not report.passed:
        outcome.failures.append(f"sigref.check fails the correctly rounded {name}")


def run_cases(seed: int, indices: range, job_count: int) -> Iterator[Outcome]:
    """Yield the outcome for each of `indices`, in order, using `job_count` processes."""
    if job_count == 1:
        yield from map(partial(run_case, seed), indices)
        return
    with ProcessPoolExecutor(job_count) as executor:
        yield from executor.map(partial(run_case, seed), indices)


def main() -> int:
    """Run the cases that the command line selects, print a summary, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=2000, help="the number of formulas")
    parser.add_argument("--start", type=int, default=0, help="the index of the first formula")
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    parser.add_argument("--verbose", action="store_true", help="print every formula, with its CPU time")
    options = parser.parse_args()
    outcomes = []
    for outcome in run_cases(options.seed, range(options.start, options.start + options.count), options.jobs):
        outcomes.append(outcome)
        if options.verbose or outcome.failures or outcome.usage_error:
            status = "FAILED" if outcome.failures else "refused" if outcome.usage_error else "ok"
            heading = f"{outcome.index} {status} {outcome.cpu_seconds:.1f} s: {outcome.formula}"
            print(heading, *outcome.failures[:3], *filter(None, [outcome.usage_error]), sep="\n    ", flush=True)
    for category, count in sorted(sum((outcome.counts for outcome in outcomes), Counter[str]()).items()):
        print(f"{count:>9,} {category}")
    failed_count = sum(bool(outcome.failures) for outcome in outcomes)
    refused_count = sum(bool(outcome.usage_error) for outcome in outcomes)
    cpu_seconds = sum(outcome.cpu_seconds for outcome in outcomes)
    print(
        f"{len(outcomes):,} formulas: {failed_count:,} failed, {refused_count:,} refused "
        f"({refused_count / len(outcomes):.1%}), {cpu_seconds / len(outcomes):.2f} CPU seconds each"
    )
    return int(failed_count > 0)


if __name__ == "__main__":
    sys.exit(main())
