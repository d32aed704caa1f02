"""Tests of user-defined formulas: exact values against MPFR, tables against mpmath, and invalid formulas."""

import math
import pickle
from fractions import Fraction

import numpy as np
import pytest

import sigref
from sigref import oracle
from sigref.accuracy.checker import AccuracyChecker
from sigref.formats.registry import ALL_FLOATS, FLOAT32, FLOAT64
from sigref.functions.catalog import BUILT_IN, Catalog, Derivation, Trait
from sigref.functions.operation import Operation
from sigref.inputs import edge_cases, sampling
from sigref.loops.records import OracleValue
from sigref.oracle import mp_oracle
from sigref.oracle.tables.pieces import NARROW, WIDE
from sigref.profiles.loader import load_builtin_profile
from tests.support import mpfr_oracle

# For each formula: the maximum |x| at which 3,400 bits are enough for MPFR, and its critical inputs.
FORMULAS = {
    # Textbook forms that cancel or overflow
    "0.5 * x * (1 + erf(x / sqrt(2)))": (60, [-20, -6]),
    "0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))": (28, [-10]),
    "log(1 + exp(x))": (800, [-200, 100]),
    "exp(x) / (1 + exp(x))": (800, [710]),
    "(exp(x) - exp(-x)) / (exp(x) + exp(-x))": (700, [1e-20]),
    "2 * sigmoid(2 * x) - 1": (700, [1e-30]),
    "1 - tanh(x)**2": (700, [30]),
    "x - log(1 + exp(x))": (800, [50]),
    "(exp(x) - 1) / x": (800, [1e-40]),
    "(exp(x) - 1 - x) / x**2": (100, [1e-10]),
    "(x + sqrt(x**2 + 4)) / 2": (1e300, [-1e10]),
    "x - tanh(x)": (700, [1e-8]),
    "1 - erf(x)": (45, [9]),
    # Exact ties
    "3 * x": (1e300, [1 + 2.0**-23, 1 + 2.0**-52, 1 + 2.0**-10]),
    "min(max(0.2 * x + 0.5, 0), 1)": (1e300, [2.5, -2.5, 5 * 2.0**-25, 5 * 2.0**-54]),
    "x + 1": (1e300, [2.0**-24, 2.0**-53, -1]),
    "max(0.01 * x, x)": (1e300, [-50 * 2.0**-149]),
    "x * x": (1e300, [4097, 2.0**-75]),
    "3 * softplus(x)": (800, [100 + 2.0**-17, 300 + 2.0**-15]),
    # Discontinuities and kinks
    "x if x > 0.3 else 0": (1e300, [0.3]),
    "1.05 * (x if x > 0 else 1.67 * (exp(x) - 1))": (800, [0]),
    "1 if 2 < x < 2.000001 or x == 5 else sigmoid(x)": (800, [2, 2.0000005, 2.000001, 5]),
    # Narrow peaks
    "sigmoid(x) + exp(-((x - 3.3) * 1e5)**2) / 100": (800, [3.3, 3.30001, 3.30003]),
    "1 + 1 / (1 + ((x - 77.7) * 1e4)**2)": (1e100, [77.7, 77.7001]),
    "sigmoid(x - 500) * sigmoid(520 - x)": (1000, [510, 400]),
    # Domains, poles and powers
    "sqrt(1 - x**2)": (1e300, [1, -1, 0.6]),
    "atan(x)": (1e300, [1e10]),
    "2**x / 3": (800, [128, -149]),
}


def choose_precision(x, x_limit):
    """Return a precision that covers the cancellation of a textbook formula at `x`, for |x| up to `x_limit`."""
    exponent = math.frexp(x)[1]
    tail_bits = int(3000 * abs(x) / x_limit) if x_limit > 6 else 0
    return 400 + (-3 * exponent if exponent < 0 else 2 * exponent) + tail_bits


def assert_matches_mpfr(text, x_limit, critical_inputs, dtypes, count):
    for float_format in map(ALL_FLOATS.get, dtypes):
        operation = Operation.from_names(text, float_format.name)
        rng = np.random.default_rng(2)
        critical_codes = edge_cases.add_neighbours(float_format, float_format.encode(critical_inputs), 2)
        x = np.concatenate(
            [
                critical_codes,
                sampling.sample_unsaturated_inputs(operation, count, rng),
                sampling.sample_stratified(float_format, count, rng),
            ]
        )
        x = np.unique(x[(abs(float_format.decode(x)) <= x_limit) & (float_format.decode(x) != 0)])
        exact_values = [
            mpfr_oracle.compute_exact(text, value, bits=choose_precision(value, x_limit))
            for value in float_format.decode(x).tolist()
        ]
        x = x[[t == t for t in exact_values]]
        exact_values = [t for t in exact_values if t == t]
        expected = float_format.decode(
            float_format.encode([mpfr_oracle.round_to_dtype(t, float_format.name) for t in exact_values])
        )
        tiled_x = np.resize(x, len(x) + 9)  # enough inputs to use the tables
        for actual in (
            oracle.round_correctly(operation, (tiled_x,))[: len(x)],
            oracle.round_with_mpmath(operation, (x,)),
        ):
            is_wrong = ~((float_format.decode(actual) == expected) | (np.isnan(expected) & float_format.is_nan(actual)))
            assert not is_wrong.any(), (
                text,
                float_format.name,
                float_format.decode(x[is_wrong])[:3],
                float_format.decode(actual[is_wrong])[:3],
            )


@pytest.mark.parametrize("text", FORMULAS)
def test_formula_matches_mpfr_in_every_float_format(text):
    assert_matches_mpfr(text, *FORMULAS[text], ALL_FLOATS, 12)


def make_random_formula(rng, depth):
    if not depth:
        return str(rng.choice(["x", "x", "x", "(x / 3)", "(-x)", "0.5", "1", "2", "0.3"]))
    a = make_random_formula(rng, depth - 1)
    b = make_random_formula(rng, int(rng.integers(depth)))
    forms = ["({} + {})", "({} - {})", "({} * {})", "({} / (1 + abs({})))", "max({}, {})", "({} if x < 0.7 else {})"]
    forms += ["tanh({})", "erf({})", "atan({})", "sigmoid({})", "softplus({})", "exp(-abs({}))", "sqrt(1 + {}**2)"]
    return str(rng.choice(forms)).format(a, b)


def assert_random_formula_matches_mpfr(seed, dtypes):
    rng = np.random.default_rng(seed)
    while not BUILT_IN.get_function(text := make_random_formula(rng, 3)).expression.free_variables:
        pass
    assert_matches_mpfr(text, 6, [0.7], dtypes, 20)


@pytest.mark.parametrize("seed", range(12))
def test_random_formula_matches_mpfr(seed):
    dtypes = ALL_FLOATS if seed % 3 == 0 else ALL_FLOATS.keys() - {"float64"}  # a float64 table is slow to fit
    assert_random_formula_matches_mpfr(seed, dtypes)


def assert_pieces_match_mpmath(function, config, float_format):
    """Check each piece at its endpoints, which are not nodes and include kinks and roots, and at one interior input."""
    operation = Operation.from_names(function, float_format.name)
    starts = float_format.encode(oracle.get_tables(operation.function, config, False)[0].starts[:-1].view(np.float64))
    interior = starts[:-1] + (np.diff(starts) // 7 * 3).astype(float_format.storage_dtype)
    x = np.unique(np.concatenate([starts, starts - float_format.storage_dtype.type(1), interior]))
    x = x[np.isfinite(float_format.decode(x))]
    table_values = oracle.evaluate_values(operation, (x,), with_terms=False)
    for code, row in zip(x.tolist(), table_values.tolist(), strict=True):
        oracle_value = dict(zip(OracleValue._fields, row, strict=True))
        exact_value = mp_oracle.evaluate_exact(operation.function, (float_format.decode_scalar(code),), float_format)
        assert repr(float(oracle_value["rounded"])) == repr(
            float_format.decode_scalar(float_format.round_to_code(exact_value))
        ), float_format.decode_scalar(code)
        if math.isfinite(oracle_value["rounded"]) and oracle_value["abs_error_bound"]:
            actual = Fraction(oracle_value["high"]) + Fraction(oracle_value["low"])
            error = abs(actual - exact_value * Fraction(oracle_value["scale"]))
            margin = Fraction(oracle_value["ulp"]) / 2**44  # a sticky residual is larger than the true one
            assert error <= Fraction(oracle_value["abs_error_bound"]) + margin, float_format.decode_scalar(code)


@pytest.mark.parametrize("function", [function.name for function in BUILT_IN.listed_functions if function.arity == 1])
def test_narrow_table_meets_error_bound_in_every_piece(function):
    assert_pieces_match_mpmath(function, NARROW, FLOAT32)


@pytest.mark.parametrize("function", ["tanh", "double_sigmoid", "hard_swish", "elu", "erf"])
def test_wide_table_meets_error_bound_in_every_piece(function):
    assert_pieces_match_mpmath(function, WIDE, FLOAT64)


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("0.5 * x * (1 + erf(x / sqrt(2)))", -20.0, -5.507248237212468e-88),
        ("log(1 + exp(x))", 1e30, 1e30),
        ("log(1 + exp(x))", math.inf, math.inf),
        ("exp(x) / (1 + exp(x))", math.inf, 1.0),
        ("(exp(x) - 1) / x", 0.0, 1.0),
        ("(exp(x) - 1 - x) / x**2", -0.0, 0.5),
        ("x * log(x)", 0.0, -0.0),
        ("log(x)", math.inf, math.inf),
        ("log(x)", -1.0, math.nan),
        ("atan(x)", -math.inf, -math.pi / 2),
        ("atan(x)", -0.0, -0.0),
        ("1 / x", -0.0, -math.inf),
        ("exp(exp(x))", 1e30, math.inf),
        ("x * 0.1", 3.0, 0.3),
        ("softplus(beta=2, threshold=20)", 10.5, 10.5),
        ("silu(beta=0)", 3.0, 1.5),
        ("sq = x**2", 3.0, 9.0),
        ("softsign_grad2", -1.0, 0.25),
    ],
)
def test_correctly_rounded_gives_limits_and_exact_values(text, x, expected):
    assert repr(float(sigref.correctly_rounded(text, x))) == repr(expected)


def get_acceptance(text, x, *ys, profile="exact"):
    operation = Operation.from_names(text, "float32")
    checker = AccuracyChecker(operation, load_builtin_profile(profile))
    return checker.accepts_outputs((FLOAT32.encode([x] * len(ys)),), FLOAT32.encode(ys)).tolist()


def test_checker_accepts_both_roundings_of_ambiguous_tie():
    assert get_acceptance("2**x", -150, 0, 2.0**-149, 2.0**-148) == [
        True,
        True,
        False,
    ]  # a tie that intervals cannot prove
    assert get_acceptance("x / 2", 2.0**-149, 0, 2.0**-149) == [True, False]  # a tie that fractions prove


def test_checker_skips_input_without_limit(write):
    operation = Operation.from_names("1 / (x - 1) + tanh(log(log(abs(x) + 2)) / 1000)", "float16")
    x = operation.input_format.encode([0, 1, math.inf])
    checker = AccuracyChecker(operation, load_builtin_profile("exact"))
    assert checker.get_checked_mask((x,)).tolist() == [True, False, False]
    write("f.yaml", "functions: {name: f, formula: tanh(log(log(abs(x) + 2)) / 1000), limits: {inf: 1}}")
    assert sigref.correctly_rounded("f", np.float16([math.inf] * 9), define="f.yaml")[0] == 1


def test_checker_accepts_any_subgradient_at_kink():
    assert get_acceptance("hard_swish_grad", 3, 0.99, 1, 1.25, 1.5, 1.51) == [False, True, True, True, False]
    assert get_acceptance("(abs(x))_grad", 0, -1, 0, 1, 1.1) == [True, True, True, False]
    assert get_acceptance("hard_swish_grad", 3 - 2.0**-22, 1) == [False]
    assert get_acceptance("hard_swish_grad", 3 - 2.0**-22, 1, profile="standard") == [True]
    assert get_acceptance("x if x > 0.3 else 0", 0.3, 0, 0.15, 0.3, profile="standard") == [True, False, True]


def test_get_function_resolves_names_parameters_and_derivations():
    get_function = BUILT_IN.get_function
    assert get_function("Softplus(threshold = 2e1, beta=2.0)").name == "softplus(beta=2, threshold=20)"
    assert get_function("hard_sigmoid(beta=1/3)").explicit_parameters == {"beta": 1 / 3}
    assert get_function("LogSigmoid").name == "log_sigmoid"
    elu_grad = get_function("elu(alpha=2)").derive_function(Derivation.GRAD)
    assert elu_grad.derive_function(Derivation.GRAD) == get_function("elu_grad2(alpha=2)")
    assert get_function("swiglu").bare_name == "silu_gated"
    assert get_function("swiglu").derive_function(Derivation.GRAD).name == "silu_backward"
    assert [get_function(text).monotonicity for text in ("softplus(beta=2)", "softplus(threshold=5)")] == [1, 0]
    assert [Trait.TIMES_X in get_function(text).traits for text in ("x / (1 + exp(-x))", "x / 2", "mish_grad")] == [
        1,
        0,
        1,
    ]
    assert len({get_function(text).identifier for text in ("x + 1", "x - 1", "elu(alpha=-1)", "elu(alpha=1)")}) == 4


def test_function_stores_only_definitions_it_depends_on(write):
    write("f.yaml", "functions:\n- {name: a, formula: x + b, parameters: {b: 4}}\n- {name: unused, formula: x}")
    function = Catalog.from_sources(["f.yaml"], ["c = a(x, b=1) * a_grad(x)"]).get_function("c_gated")
    assert [definition["name"] for definition in function.definitions] == ["a", "c"]
    assert pickle.loads(pickle.dumps(function)) == function
    assert Catalog.from_stored_definitions(function.definitions).get_function("c_gated") == function


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("gellu", "Did you mean 'gelu'"),
        ("x * sigmod(x)", "'sigmoid'"),
        ("t * sigmoid(t)", "unknown name 't'"),
        ("x ^ 2", "Write a power with **"),
        ("2x", "at character"),
        ("(x + 1", "brackets"),
        ("np.exp(x)", "Write exp by itself"),
        ("e**x", "exp(1)"),
        ("x²", "x**2"),
        ("x > 0", "a if condition else b"),
        ("__import__('os').system('touch x')", "dot"),
        ("[x for x in x]", "cannot be in a formula"),
        ("sqrt(-1 - x**2)", "no value at any input"),
        ("1 + 1", "must depend on x"),
        ("silu(alpha=2)", "beta"),
        ("sigmoid(beta=2)", "sigmoid(x / 2)"),
        ("softmax2(x)", "takes (a, b)"),
        ("gelu = x", "built in"),
        ("f = f(x) + 1", "f calls f"),
        ("x ** 1e6", "limit"),
        ("9 ** 999 ** 999 * x", "limit"),
        ("exp(" * 170 + "x" + ")" * 170, "limit"),
        ("1 if exp(x) * exp(x / 3) > exp(4 * x / 3) else 0", "cannot determine where its conditions are true"),
    ],
)
def test_truth_command_rejects_invalid_formula(run, work_directory, text, expected_message):
    assert run("truth", text, "1").assert_usage_error(expected_message)
    assert not (work_directory / "x").exists()


@pytest.mark.parametrize(
    ("entry", "line", "expected_message"),
    [
        ("formula: x * sigmoid(x)\nrange: [0, inf]", 4, "at -1 it is -0.2689"),
        ("formula: x * sigmoid(x)\nmonotone: rising", 4, "declared to be rising"),
        ("formula: log(x)\ndomain: [-1, 1]", 4, "no value there"),
        ("formula: tanh(x)\nlimits: {inf: 2}", 4, "but is 1"),
        ("formula: x + exp(x)\nterms: [x, exp(-x)]", 4, "terms add up to"),
        ("formula: x\nrange: [1, 0]", 4, "lower one first"),
        ("formula: x + b", 3, "unknown name 'b'"),
        ("formul: x", 2, "'formula'"),
        ("about: nothing", 2, "no formula"),
        ("formula: g(x)\n- name: g\n  formula: f_grad(x)", 3, "calls"),
        ("formula: x\n- name: F\n  formula: x", 4, "twice"),
        ("arguments: [a, b]\nformula: exp(a * b)", 4, "linear in the second"),
    ],
)
def test_truth_command_rejects_invalid_definition_with_line_number(run, write, entry, line, expected_message):
    body = entry.replace("\n", "\n  ").replace("\n  -", "\n-").replace("\n    ", "\n  ")
    write("f.yaml", f"functions:\n- name: f\n  {body}\n")
    assert run("truth", "f", "1", "--define", "f.yaml").assert_usage_error(f"f.yaml:{line}:", expected_message)


def test_check_rejects_range_violated_only_between_samples(write):
    write("f.yaml", "functions: {name: f, formula: sigmoid(x) + exp(-((x - 3.3) * 1e3)**2), range: [0, 1]}")
    with pytest.raises(sigref.UsageError, match=r"at 3\.(29|30)"):
        sigref.check(np.tanh, "f", define="f.yaml", effort="quick")


def test_correctly_rounded_uses_mpmath_where_no_table_fits():
    formula = "1 / (exp(x) - exp(x) * (1 - 1e-30) + 1)"
    expected = mpfr_oracle.round_to_dtype(mpfr_oracle.compute_exact(formula, 70), "float32")
    assert sigref.correctly_rounded(formula, np.float32(70)) == expected
    assert (sigref.correctly_rounded(formula, np.full(9, 70, np.float32)) == expected).all()
