"""How scenarios run: what they send to the target, and when they pass, fail, or are not covered."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest

import sigref
from sigref import reference
from sigref.formats.registry import ALL_FLOATS, FLOAT32
from sigref.functions.operation import Operation
from sigref.inputs import sampling

SPEC_HEADER = "sigref: 1\nscenarios:\n  - name: mine\n"
PASSING_SCENARIO = "\n  - name: another\n    then: conforms(forward(0.75))\n"


@pytest.fixture
def check_scenario(write):
    """Return a function that checks a target against one scenario with the YAML `body`."""

    def check_scenario(body, target=reference.sigmoid, extra_scenarios="", **options):
        text = SPEC_HEADER + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ") + extra_scenarios
        return sigref.check(target, specs=write("my.sigref.yaml", text), **{"function": "sigmoid"} | options)

    return check_scenario


def get_statuses(report):
    return {outcome.scenario: outcome.status for outcome in report.scenarios}


def record_calls(function):
    """Return a wrapper of `function` that appends the arguments of each call to its `calls` attribute."""

    def target(*arguments):
        target.calls.append([np.array(argument, np.float64).ravel() for argument in arguments])
        return function(*arguments)

    target.calls = []
    return target


def get_sent_inputs(target, argument_index=0):
    return np.concatenate([call[argument_index] for call in target.calls])


@pytest.mark.parametrize(
    "body",
    [
        "then: all(forward([]) == 7)",
        "when:\n  y: forward([1, 2])\nthen: y[5:9] == 7",
        "when:\n  y: forward([1, 2])\nthen:\n  - y > 0\n  - not any(y[2:] > 0)",
        "when:\n  y: forward([1, 2])\n  fine: all(y[2:] == 7)\nthen: y[0] > 0 and fine",
        "then: sum(forward([1])[1:]) == 0",
        "for_each:\n  x: range(3, 3)\nthen: forward(x) > 0",
    ],
)
def test_condition_on_only_empty_batches_is_rejected(check_scenario, body):
    with pytest.raises(sigref.UsageError, match=r"my.sigref.yaml:\d+: .*cannot fail"):
        check_scenario(body)


def test_same_bits_without_equal_inputs_is_rejected(check_scenario):
    assert check_scenario("then: same_bits(forward([1, 2]), forward([1, 3]))").conforms
    with pytest.raises(sigref.UsageError, match=r"my.sigref.yaml:\d+: .*cannot fail.*identical"):
        check_scenario("then: same_bits(forward([1, 2]), forward([-1, -2]))")


def test_condition_accepts_some_empty_batches(check_scenario):
    body = "for_each:\n  n: one_by_one([0, 3])\nthen: all(forward(ordinary(n)) %s 0)"
    assert check_scenario(body % ">").conforms
    assert not check_scenario(body % "<").conforms


@pytest.mark.parametrize("input_set", ["one_by_one(range(0, 1000))", "range(0, 2000)"])
def test_input_product_limit_is_enforced_before_calls(check_scenario, input_set):
    target = record_calls(reference.sigmoid)
    with pytest.raises(sigref.UsageError, match="exceeds the limit"):
        check_scenario(
            f"for_each:\n  a: {input_set}\n  b: {input_set}\n  c: {input_set}\nthen: forward(a + b + c) > 0", target
        )
    assert len(target.calls) <= 5  # only the initial probe calls


def test_examples_report_wrong_output_in_row(check_scenario):
    def compute_wrong_at_three(x):
        return reference.sigmoid(np.where(x == 3, x / 2, x))

    report = check_scenario("examples:\n  - y: forward(3)\nthen: y > 0", compute_wrong_at_three)
    assert [failure.input for failure in report.results[0].failures] == [["0x40400000"]]


def test_unsupported_layout_does_not_hide_other_failures(check_scenario):
    def sigmoid(x):
        return reference.sigmoid(x)

    rows = "examples: [layout: in_place, layout: plain]\nthen: forward([3], layout=layout) %s 0"
    assert get_statuses(check_scenario(rows % ">", sigmoid, PASSING_SCENARIO))["mine"] == "not covered"
    assert not check_scenario(rows % "<", sigmoid).conforms
    assert not check_scenario("then:\n  - forward([3], layout=in_place) > 0\n  - forward(3) < 0", sigmoid).conforms


def test_short_calls_report_length_and_index_of_wrong_output(check_scenario):
    def compute_wrong_in_one_lane(x):
        y = reference.sigmoid(x)
        y[76:77] *= len(x) != 77
        return y

    report = check_scenario("for_each:\n  n: lengths\nthen: conforms(forward(ordinary(n)))", compute_wrong_in_one_lane)
    assert [(failure.length, failure.position, failure.count) for failure in report.results[0].failures] == [
        (77, 76, 1)
    ]


@pytest.mark.parametrize(
    "wrong_indices", [slice(0), slice(50_000, 50_001), slice(7, None, sampling.ORDINARY_INPUT_PERIOD)]
)
def test_long_call_counts_every_output(check_scenario, wrong_indices):
    def sigmoid(x):
        y = reference.sigmoid(x)
        y[wrong_indices] *= 0.5 if len(x) == 100_003 else 1
        return y

    (result,) = check_scenario("then: conforms(forward(ordinary(100003)))", sigmoid).results
    assert (result.inputs, result.violations) == (100_003, len(range(100_003)[wrong_indices]))


FOR_ALL_BODY = "for_all:\n  x: finite\n  xs: batches(any, 0, 9)\nthen: len(forward(xs)) <= 9 and forward(x) <= 1"


def test_for_all_examples_depend_only_on_seed(check_scenario, write):
    targets = [record_calls(reference.sigmoid) for _ in range(2)]
    for seed, target in enumerate(targets):
        check_scenario(FOR_ALL_BODY, target, seed=seed)
    assert get_sent_inputs(targets[0]).tobytes() != get_sent_inputs(targets[1]).tobytes()
    write("constants.py", f"NUMBERS = {np.linspace(-50, 50, 300).tolist()}")
    program = """
        import sys, constants, sigref, sigref.reference
        def sigmoid(x):
            sys.stdout.buffer.write(x.astype(float).tobytes())
            return sigref.reference.sigmoid(x)
        sigref.check(sigmoid, specs="my.sigref.yaml", seed=1)
        assert "hypothesis" not in sys.modules
    """
    process = subprocess.run([sys.executable, write("run.py", program)], capture_output=True, check=True)
    assert process.stdout == get_sent_inputs(targets[1]).tobytes()


@pytest.mark.parametrize(
    ("strategy", "condition", "simplest"),
    [
        ("finite", "forward(x) < 0.9", 3),
        ("between(-0.5, 0.5)", "forward(x) > 0.47", -0.2),
        ("integers(-1000, 1000)", "forward(x) > 1e-5", -12),
        ("batches(finite, 0, 30)", "forward(x) < 0.9", 3),
    ],
)
def test_for_all_shrinks_to_simplest_example(check_scenario, strategy, condition, simplest):
    (failure,) = check_scenario(f"for_all:\n  x: {strategy}\nthen: {condition}").results[0].failures
    assert (failure.input, failure.length or 1) == ([FLOAT32.format_hex(FLOAT32.round_to_code(float(simplest)))], 1)


BOUNDED_PROFILE = "sigref: 1\nextends: standard\nrules: {inputs_within: 10, nan_inputs: false}"


def compute_wrong_beyond_ten(x):
    return np.where(abs(x) <= 10, reference.sigmoid(x), x.dtype.type(-7))


def test_builtin_scenarios_ignore_unchecked_inputs(write):
    options = {"function": "sigmoid", "dtype": "float32,float16", "effort": "quick"}
    assert sigref.check(
        compute_wrong_beyond_ten, profile=write("near.profile.yaml", BOUNDED_PROFILE), **options
    ).conforms


@pytest.mark.parametrize(
    ("condition", "status"),
    [
        ("y > 0", "passed"),
        ("y > 0.8", "failed"),
        ("y[::-1] > [9, 9, 0]", "passed"),
        ("y[::-1] > [0, 0, 9]", "failed"),
        ("all([y, 5] > 0)", "passed"),
        ("all(y > 0.8)", "failed"),
        ("y[0] > 0.8 and y[1] > 0", "failed"),
        ("y[1] > 0", "not covered"),
        ("sum(y) > 0", "not covered"),
        ("forward(y[1]) > 0.5", "not covered"),
    ],
)
def test_condition_applies_only_to_checked_outputs(check_scenario, write, condition, status):
    body = f"when:\n  y: forward([1, 20, nan])\nthen: {condition}"
    report = check_scenario(
        body, compute_wrong_beyond_ten, PASSING_SCENARIO, profile=write("near.profile.yaml", BOUNDED_PROFILE)
    )
    assert get_statuses(report)["mine"] == status


@pytest.mark.parametrize(
    ("function", "dtype", "low", "high"),
    [
        ("sigmoid", "float32", -3, 5.5),
        ("sigmoid", "float16", 20, 30),
        ("softmax2", "float64", 0.25, 0.5),
        ("bce_with_logits", "float32", -30, -20),
    ],
)
def test_target_receives_no_out_of_bounds_input(function, dtype, low, high):
    target = record_calls(getattr(reference, function))
    assert sigref.check(target, function=function, dtype=dtype, low=low, high=high, effort="quick").conforms
    assert (get_sent_inputs(target).min(), get_sent_inputs(target).max()) == (low, high)
    assert np.isfinite(get_sent_inputs(target, -1)).all()
    assert function != "softmax2" or low <= get_sent_inputs(target, 1).min() <= get_sent_inputs(target, 1).max() <= high


def test_scenario_without_inputs_in_bounds_is_not_covered(check_scenario):
    for body in ("for_each:\n  x: [9, nan]", "for_each:\n  x: windows", "for_all:\n  x: between(2, 3)"):
        report = check_scenario(f"{body}\nthen: conforms(forward(x))", extra_scenarios=PASSING_SCENARIO, low=-1, high=1)
        assert get_statuses(report) == {"mine": "not covered", "another": "passed"}


@pytest.mark.parametrize(
    ("dtype", "output"),
    [
        *((name, name) for name in list(ALL_FLOATS)[6:]),
        ("bfloat16", "float32"),
        ("float32", "bfloat16"),
        ("float32", "float64"),
        ("float64", "float32"),
        ("float16", "float4_e2m1fn"),
        ("float32", "uint8"),
        ("q3.4", "float32"),
        ("q4.27", "q0.31"),
    ],
)
def test_builtin_scenarios_pass_reference_in_every_dtype(dtype, output):
    functions = "sigmoid,logit,derivative,softmax2" if {dtype, output} <= set(ALL_FLOATS) else "sigmoid,tanh"
    options = {"keyword": "not batch or sigmoid_is_right_at_any_offset", "effort": "quick", "jobs": 1}
    assert sigref.check("reference", function=functions, dtype=dtype, output_dtype=output, **options).conforms


def test_spec_calls_parameterized_and_user_defined_functions(write):
    write("my.yaml", "sigref: 1\nfunctions:\n  - {name: bump, formula: 1 / (b + x * x), parameters: {b: 4}}")
    spec = """
        sigref: 1
        scenarios:
          - name: with_parameters
            when:
              σ: softplus(0, beta=2)
            then:
              - agrees(σ, 0.34657) and abs(σ - exact.softplus(0, beta=2)) < 1e-7
              - agrees(σ + exact.bump(2, b=1) + exact.gelu_grad(0) + exact.swiglu(1, 2), 2.50869)
          - name: is_positive
            functions: [softplus(beta=2, threshold=20), log(1 + exp(2 * x)) / 2]
            then: abs(f(1) - exact.f(1)) < 1e-6 < f(1)
    """

    def softplus(x):
        return reference.softplus(x, beta=2)

    for function, names in {
        "softplus(beta=2.0)": ["with_parameters"],
        "softplus(threshold=20, beta=2)": ["softplus_beta_2_threshold_20_is_positive"],
    }.items():
        report = sigref.check(softplus, function=function, define="my.yaml", specs=write("my.sigref.yaml", spec))
        assert [name for name, status in get_statuses(report).items() if status == "passed"] == names
    assert sigref.check(softplus, function="log(1 + exp(2 * x)) / 2", define="my.yaml", specs="my.sigref.yaml").conforms


def test_inputs_cover_formula_breakpoints_and_domain():
    breakpoint_x = np.float32(1.2345678)

    def compute_wrong_above_breakpoint(x):
        expected = np.sqrt(np.maximum(x.astype(float), 1.2345678) - 1).astype(x.dtype)
        return np.where(x == np.nextafter(breakpoint_x, 2), 2 * expected, expected)

    report = sigref.check(compute_wrong_above_breakpoint, function="sqrt(max(x, 1.2345678) - 1)", effort="quick")
    assert {tuple(failure.input) for failure in report.results[0].failures} == {
        (hex(breakpoint_x.view(np.uint32) + 1),)
    }
    ordinary_inputs = FLOAT32.decode(
        sampling.sample_ordinary_inputs(Operation.from_names("log(-3 - x)", "float32"), 100, 0)
    )
    assert -1000 < ordinary_inputs.min() < ordinary_inputs.max() < -3


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_labels_cover_the_unit_interval_at_full_precision(dtype):
    operation = Operation.from_names("bce_with_logits", dtype)
    input_format = operation.input_format
    codes = sampling.complete_arguments(operation, sampling.sample_ordinary_inputs(operation, 4000, 0), 0)[1]
    labels = input_format.decode(codes)
    min_normal = input_format.smallest_normal
    assert (labels.min(), labels.max()) == (0, 1)
    for low, high in [
        (0, min_normal),
        (min_normal, 64 * min_normal),
        (0.1, 0.4),
        (0.97, 0.999),
        (1 - 16 * input_format.eps, 1),
    ]:
        assert (codes[(labels > low) & (labels < high)] & 1).any(), (low, high)


@pytest.mark.parametrize(
    "perturb_label",
    [lambda y: y.astype(ALL_FLOATS["bfloat16"].native_dtype).astype(y.dtype), lambda y: np.where(y > 0.97, 1, y)],
)
def test_loss_with_perturbed_label_fails(perturb_label):
    def bce_with_logits(x, y):
        return reference.bce_with_logits(x, perturb_label(y))

    assert not sigref.check(bce_with_logits, effort="quick", keyword="smoothed_labels").conforms
