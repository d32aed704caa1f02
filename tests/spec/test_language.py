"""The spec language: parsing, exact arithmetic, and the errors for invalid specs."""

import json
import math
import operator
import textwrap
from fractions import Fraction

import jsonschema
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import sigref
from sigref import reference
from sigref.formats.registry import FLOAT32, FLOAT64
from sigref.spec import loader
from sigref.spec.builtins import arithmetic
from sigref.spec.values import ExactArray
from sigref.storage import documents
from sigref.storage.files import SPECS_DIRECTORY

SPEC_HEADER = "sigref: 1\nscenarios:\n  - name: mine\n"


@pytest.fixture
def write_spec(write):
    """Return a function that writes a spec of one scenario with the YAML `body`, and returns its path."""

    def write_spec(body, header=SPEC_HEADER):
        return write("my.sigref.yaml", header + textwrap.indent(textwrap.dedent(body).strip("\n"), "    "))

    return write_spec


def check_spec(path, target=reference.sigmoid, **options):
    return sigref.check(target, specs=path, **options)


@pytest.mark.parametrize(
    "condition",
    [
        "0.1 + 0.2 == 0.3 + 0 * y",
        "y + 1e-300 > y",
        "1e400 * y == 5e399",
        "2 ** -2 == y * y and 4 ** y == 2",
        "0x1p-1 == y == 0x3f000000",
        "−y ≤ 0",
        "identical(rounded(-0) * y, -0) and not identical(y - y, -0)",
        "is_nan(y * inf - .inf) and 1 / (y - y) == inf",
        "agrees(exp(y), 1.65) and not agrees(exp(y), 1.650) and agrees(-y, -5e-1)",
        "abs(log(exp(y)) - y) < 1e-70 and sqrt(y * 8) == 2",
        "exact.sigmoid(1e-30) > y and agrees(exact.logit(y + 0.3), 1.3862943611)",
        "sum([y, 1, [2, 3]]) == 6.5 and mean([y, 1.5]) == 1 and min([3, y, 2]) == y and max(y, 7) == 7",
        "[1, y, 3][-2] == y and len(range(0, 9)[1::2] * y) == 4",
        "all(linspace(0, 1, 1001)[::100] * 10 == range(0, 11) + 0 * y)",
        "(1 if y > 0 else 2) == 1 and any([y, 2] > 1)",
        "ulp_error(y) == 0 and expected(y) == y and conforms(y) and tolerance(y) < 1e-6",
        # Rounded to float64 first, this literal would be a tie, and round down to 1.
        "forward(1.00000005960464477539062500000000001) == forward(0x3f800001) != forward(1) + 0 * y or "
        "rounded(1.00000005960464477539062500000000001) > 1 + 0 * y",
        "rounded(1.00000005960464477539062500000000001) == 0x3f800001 + 0 * y",
    ],
)
def test_condition_passes_and_its_negation_fails(write_spec, condition):
    assert check_spec(write_spec(f"dtypes: f32\nwhen: {{y: forward(0)}}\nthen: '{condition}'")).conforms
    assert not check_spec(write_spec(f"dtypes: f32\nwhen: {{y: forward(0)}}\nthen: 'not ({condition})'")).conforms


FRACTIONS = st.fractions(max_denominator=1000) | st.floats(allow_nan=False, allow_infinity=False).map(Fraction)


@given(st.lists(st.tuples(FRACTIONS, FRACTIONS, FRACTIONS), min_size=1, max_size=3))
def test_arithmetic_on_batches_is_exact(rows):
    columns = list(zip(*(rows * 70)[:70], strict=True))
    a, b, c = (ExactArray.from_exact(column, (70,)) for column in columns)
    with np.errstate(all="ignore"):
        actual = arithmetic.subtract_values(
            arithmetic.multiply_values(a, b), arithmetic.divide_values(c, ExactArray(3))
        )
        expected = [x * y - z / 3 for x, y, z in zip(*columns, strict=True)]
        assert arithmetic.compare_values(operator.eq, actual, ExactArray.from_exact(expected, (70,))).all()
        assert arithmetic.compare_values(operator.lt, actual, a).tolist() == list(
            map(operator.lt, expected, columns[0])
        )
        for number_format in (FLOAT32, FLOAT64):
            assert number_format.decode(actual.round_to_codes(number_format)).tolist() == [
                number_format.decode_scalar(number_format.round_to_code(value)) for value in expected
            ]


def test_failure_reports_example_row_and_line(write_spec):
    path = write_spec("examples:\n  - {x: 0, p: 0.5}\n  - {x: 2, p: 0.7}\nwhen: {y: forward(x)}\nthen: agrees(y, p)")
    (failure,) = check_spec(path).results[0].failures
    assert (failure.input, failure.values, failure.where) == (["0x40000000"], {"p": "0.7"}, "my.sigref.yaml:8")


def test_for_each_checks_product_of_input_sets(write_spec):
    path = write_spec("for_each:\n  x: every_value(1, 1.5)\n  s: [1, -1]\nwhen: {y: forward(s * x)}\nthen: y > 0.25")
    (result,) = check_spec(path).results
    assert result.inputs >= 2 * (2**22 + 1)
    assert [FLOAT32.decode_scalar(int(text, 16)) for text in result.failures[0].span] == pytest.approx(
        [-1.5, -math.log(3)]
    )


def test_outputs_are_checked_regardless_of_conditions(write_spec):
    report = check_spec(write_spec("when: {y: forward(3)}\nthen: y > 0"), lambda x: reference.sigmoid(x / 2))
    assert [failure.kind for failure in report.results[0].failures] == ["value"]


def test_unsupported_layout_does_not_hide_wrong_output(write_spec):
    path = write_spec("when:\n  y: forward([3])\nthen: forward([3], layout=in_place) == y")
    assert not check_spec(path, lambda x: reference.sigmoid(x / 2)).conforms


def test_scenario_applies_only_to_its_profiles_and_dtypes(write_spec):
    path = write_spec("dtypes: 16_bit\ndown_to: strict\nthen: forward(0) > 1")
    assert check_spec(path, dtype="bf16", profile="strict").results[0].best_profile == "standard"
    for options in ({"dtype": "bf16"}, {"profile": "strict"}):
        with pytest.raises(sigref.UsageError, match="nothing ran"):
            check_spec(path, **options)


VALID_SPEC = SPEC_HEADER + (
    "    dtypes: [float32]\n    given: &g\n      x: -0\n    when:\n      y: "
    "forward(x)\n    then:\n      - abs(y - 0.5) < 1e-6\n"
)


@pytest.mark.parametrize(
    "contents",
    [
        VALID_SPEC.replace("\n", "\r\n").encode(),
        VALID_SPEC.encode("utf-8-sig"),
        VALID_SPEC.encode("utf-16"),
        f"---\n{VALID_SPEC}...\n".encode(),
        VALID_SPEC.replace("[float32]", "Float32").replace("\n      - abs", " abs").encode(),
        VALID_SPEC.replace("sigref: 1", 'sigref: "1"').replace("float32", "f32").replace("-0", "'-0.0'").encode(),
    ],
)
def test_loader_accepts_encodings_and_yaml_variants(write, contents):
    assert check_spec(write("a.sigref.yaml", contents)).results[0].worst_input == ["0x80000000"]


@pytest.mark.parametrize(
    ("body", "line", "expected_message"),
    [
        ("when: {y: forward(0)}", 3, "'then' is missing"),
        ("then: []", 4, "empty"),
        ("then: 1 < 2", 4, "cannot fail"),
        ("when: {y: forward(0)}\nthen: exact.sigmoid(0) == 0.5", 5, "cannot fail"),
        ("examples: []\nthen: forward(0) > 0", 4, "empty"),
        ("for_each: {x: []}\nthen: forward(x) > 0", 4, "no inputs"),
        ("then: forward(0)", 4, "condition"),
        ("thn: forward(0) > 0", 4, "'then'"),
        ("then: forward(0) > 0\nthen: forward(1) > 0", 5, "also on line 4"),
        ("then: foward(0) > 0", 4, "'forward'"),
        ("given: {up: 1}\nthen: forward(upp) > 0", 5, "'up'"),
        ("given: {x: 1}\nwhen: {x: forward(x)}\nthen: x > 0", 5, "in use"),
        ("when: {y: softmax2(1, 2)}\nthen: y > 0", 4, "quotes"),
        ("then: [softmax2(1, 2) > 0]", 4, "quotes"),
        ("when: {y: forward([1])}\nthen: y > 0", 4, "quote"),
        ("then: softmax2(1) > 0", 4, "(a, b)"),
        ("dtypes: float33\nthen: forward(0) > 0", 4, "float32"),
        ("profiles: stricte\nthen: forward(0) > 0", 4, "strict"),
        ("given: {x: binades}\nthen: forward(x) > 0", 4, "for_each"),
        ("for_all: {x: 3}\nthen: forward(x) > 0", 4, "strategy"),
        ("then: conforms(forward(0) + 1)", 4, "straight from the target"),
        ("then: forward(0x3c00) > 0", 4, "bit pattern"),
        ("then: __import__('os').system('touch x') > forward(0)", 4, "Remove"),
        ("then: open('x') > forward(0)", 4, "unknown function"),
        ("then: forward(0).real > 0", 4, "Remove"),
        ("then: sigmoid(2) == 0.8808", 4, "agrees(y, 0.8808)"),
        ("when: {y: forward(0)}\nthen: y.len == 1", 5, "Write len(y)"),
        ("then: np.exp(forward(0)) > 1", 4, "Write exp in place of np.exp"),
        ("then: not np.isnan(forward(0))", 4, "Write is_nan"),
        ("for_all: {x: [-5, 5]}\nthen: forward(x) > 0", 4, '"between(-5, 5)"'),
        ("given: {a: 1}\ngiven: {b: 2}\nthen: forward(a) > b", 5, "with the entries of both"),
        ("dtypes: int33\nthen: forward(0) > 0", 4, "2 to 32"),
        ("then: !!python/object/apply:os.system [touch x]", 4, "plain data"),
        ("then: forward(0) = 1", 4, "=="),
        ("then: forward(1e99999) > 0", 4, "limit"),
        ("then: forward(0) < 9 ** 9 ** 9", 4, "limit"),
        ("then: forward(range(0, 1e12)) > 0", 4, "limit"),
        ("repeat: {times: 1e9, steps: {y: forward(0)}}\nthen: y > 0", 4, "limit"),
        ("then: forward([1, 2]) > [1, 2, 3]", 4, "lengths 2 and 3"),
        ("then: forward(0) > " + "1 + " * 600 + "1", 4, "2,000"),
        ("then: " + "[" * 40 + "]" * 40, 4, "32 levels"),
        ("\tthen: x", 4, "not valid YAML"),
    ],
)
def test_invalid_spec_is_rejected_with_line_number(
    run, in_process, write_spec, work_directory, body, line, expected_message
):
    path = write_spec(body) if body[0] != "\t" else write_spec("", SPEC_HEADER + body)
    assert run("check", "reference", "--dtype", "f32", "--specs", path).assert_usage_error(
        f"my.sigref.yaml:{line}:", expected_message
    )
    assert not (work_directory / "x").exists()


def test_loader_gives_same_scenarios_without_libyaml(write, monkeypatch):
    def load_specs():
        with pytest.raises(sigref.UsageError, match=r"bad.sigref.yaml:4: .*UTF-8"):
            loader.load_scenarios([write("bad.sigref.yaml", SPEC_HEADER.encode() + b"    why: caf\xe9 noir\n")])
        return repr(loader.load_scenarios([SPECS_DIRECTORY / "sigmoid.sigref.yaml"]))

    with_libyaml = load_specs()
    monkeypatch.setattr(documents, "_LOADER", yaml.SafeLoader)
    assert load_specs() == with_libyaml


def test_loader_rejects_oversized_and_malformed_files(write):
    alias_bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
        f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 10)
    )
    duplicate_names = f"{SPEC_HEADER}    then: forward(0) > 0\n  - name: mine\n    then: forward(1) > 0\n"
    for text, expected_message in (
        (alias_bomb, "1,000,000 nodes"),
        ("#" * 2**23 + "\n", "8 MB"),
        ("", "empty"),
        (duplicate_names, "also at"),
        (VALID_SPEC.replace("1\n", "2\n", 1), "Upgrade"),
    ):
        with pytest.raises(sigref.UsageError, match=expected_message):
            loader.load_scenarios([write("a.sigref.yaml", text)])


def test_arithmetic_cost_is_bounded_for_long_chains(write_spec):
    assert check_spec(write_spec("then: forward(0) < " + "1 + " * 450 + "1")).conforms
    assert check_spec(
        write_spec("given: {a: 1.1}\nrepeat: {times: 300, steps: {a: a * a + 0.1}}\nthen: forward(0) < a")
    ).conforms


def test_schemas_are_current_and_accept_builtin_files(run):
    for kind, pattern in (("spec", "*.sigref.yaml"), ("profile", "profiles/*.yaml")):
        schema = json.loads((SPECS_DIRECTORY / "schemas" / f"{kind}.schema.json").read_text())
        assert json.loads(run("schema", kind).out) == schema
        for path in SPECS_DIRECTORY.glob(pattern):
            jsonschema.validate(yaml.safe_load(path.read_text()), schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"sigref": 1, "scenario": []}, schema)
